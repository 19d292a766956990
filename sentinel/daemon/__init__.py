"""The daemon: its sockets, JSON-RPC, start-up and shut-down.

One event loop moves the bytes of all clients. Each call that needs the store or the user's files runs in a
worker thread, so a slow client or a mount that hangs delays only its own calls. What a call means is decided one
layer down, in `sentinel.proposals`.

Example: a Claw sends `proposal.submit`. `listening` accepts it and notes who is calling, `connection` reads the line,
`framing` decodes it within the limits, `dispatch` checks the params, and `methods` runs the submission in a thread of
`working`. Then `sending` writes the answer, and `announcing` tells the attached approvers. To add a method, give it
params in `protocol/params.py` and an entry in `methods`.
"""
