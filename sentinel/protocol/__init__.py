"""What the daemon and its clients agree on: the shapes on the wire, errors, locations and safe text.

It imports nothing else of `sentinel`, so a client that uses it stays quick to start. docs/protocol.md describes the
same shapes for readers in other languages.

Example: a client builds a `plan.Plan` from the types in `actions`. The daemon checks the call against `params.Submit`
and answers with a `messages.Proposal`, or raises an `errors.Conflict`, which the client raises again. Either side
passes a Claw's words through `text.escape` before it shows them.
"""
