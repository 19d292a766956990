"""What has run and what is kept, and the plans that Sentinel writes from that: undo, restore and purge.

Every operation that has run has its steps in a journal. Whatever a step displaced is kept at a path of Sentinel's, its
*slot*, and whatever it brought in is known by a hash, its *seal*. An undo is a new plan that does the inverse of those
steps, newest first. Its operations are recorded like any others, so an operation, its undo and the undo of that form a
*chain*.

Example: Coder edits line 3 of `a`, Tidy renames `a` to `b`, you edit line 30, and then you run
`sentinel undo --since 14:00 --claw coder --merge`.

1. `choosing` finds the operations that are meant: Coder's edit. `repositories` sets aside those on git's own files.
2. `undo` adds the later operations of their chains, and `cancelling` drops each that has been undone, with its undo.
3. `inverting` writes a request for each that remains. `names` tells it that `a` is now `b`, and `written` finds the
   text that Coder wrote.
4. The engine simulates the requests (`engine/actions/undo.py`). `b` no longer matches the seal of Coder's step, so it
   is merged: the base is what Coder wrote, one side is `b` as it is now, and the other is the version from before.
5. If a request fails, `obstacles` either leaves it out, and the plan is worked out again from step 3, or refuses the
   whole undo and says whose work is in the way (`blame`).

`proposals/going_back.py` calls these in that order, and is the place to start reading.

A new rule goes where its question is answered: which operations are meant (`choosing`), which rest on which
(`overlaps`), what the inverse of a step is (the engine), how two texts or modes merge (`merge/`), what may be left out
(`obstacles`), or how refs and indexes go back (`git/going_back.py`).

Restore and diff only look back. `past` plays steps backwards over today's tree in memory, and refuses nothing.
`restore` copies one version back, `restore_at` turns a path into what it was, and `changes` compares before and after.

Why is an undo not the tree merge that lands drafts? One Claw's operations lie among those of others, so there is no
single tree from before them and none from after. And each operation must stay known by itself, to be skipped, marked as
undone, or done again.
"""
