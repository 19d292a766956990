"""`sentinel mcp`: an MCP server through which a model proposes changes.

The server is an ordinary Claw. It speaks only to the Claw socket, so no tool can approve anything.

For example, a model calls `propose_changes` with one `move`. The server turns the arguments into a plan, submits it
and waits for a while. If the person has not answered by then, the model gets the state `pending` with the id, and
calls `wait_for_outcome` later.

- `server` is the MCP transport, and `tools` lists the tools with their descriptions. `agent` carries them out.
- `arguments` and `schemas` define what a tool takes, and `leniency` repairs the usual mistakes of models.
- `plans` turns arguments into a plan, `files` reads the files that they name, and `results` words the answers.
"""
