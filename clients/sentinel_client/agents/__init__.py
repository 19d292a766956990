"""`sentinel agent`: an agent works in a draft all day, and its work is proposed turn by turn.

The agent's host, such as Claude Code, runs under `try` with two hooks. Each hook is a tiny program inside the sandbox
that says one word on a socket, `start` or `end`. The process outside does the rest, so an agent that speaks on that
socket itself gains nothing but a sync or a proposal.

For example, the agent edits `a.py`, and its turn ends. The edit becomes a proposal. The person presses Ctrl-], drops
one hunk with a note, confirms, and edits `b.py` by hand. When the next turn starts, the draft is synced, so the agent
sees the new `b.py`, and the model is told of the dropped hunk and the note.

- `hosts` is the table of known hosts, and how each one's hooks are set.
- `running` starts one in a draft, and sees the last proposal through.
- `hook` is the program inside, and `channel` answers it outside.
- `turns` decides when to sync and to propose. `context` writes what the model is told, and `outcomes` keeps track of
  the proposals that it has not heard of.
"""
