"""Changing files all or nothing. The engine is synchronous, and knows nothing of sockets or approvals.

A plan's `actions` are first run against a model of the files (`simulate`), which yields a list of steps. Then
`execute` carries those out, in this order:

    stage new content, sync, recheck what was read, write the journal, apply, sync, commit.

Each plan has a *stage*, which is a folder of Sentinel's own on each volume that it changes. A *slot* is a name in
that stage. New content is built in a slot, and what leaves the tree is renamed into one, so nearly every step is a
rename that can be reversed.

Example: `write notes` and `delete old` become two steps. The first exchanges `notes` with slot 1, where its new text
was built, and the second renames `old` to slot 2. If the second fails, the first is exchanged back. After a commit,
the two slots hold what an undo needs.

Invariants:

1. Before the journal is durable, no name of the user's has changed.
2. No step destroys anything. What leaves the tree is renamed into a slot, and no rename overwrites a file's
   last name. What is cut from a file is in a slot first.
3. Each step lies on one volume, so two disks need no coordination.
4. Steps run in numbered waves, and the steps of a wave share no name. A cursor file on the volume is
   renamed to the wave's number before the wave runs, forwards or backwards. A journalling filesystem keeps
   renames in order, so after any crash no wave beyond the cursor is in effect, and the steps of the
   cursor's own wave can each tell from their own names whether they ran. File data keeps no such order,
   so the volume is synced before a wave that changes a file in place, or before a run of appends.
5. Reverting a step that is not in effect does nothing, so unwinding can be interrupted and repeated.
6. Content is taken back only while it matches its seal: it holds nothing that someone else wrote since. The check that
   counts is made in the stage, where no other program writes by name: a slot is checked after the rename into it, and
   again by any recovery of that wave, and a file is renamed aside to be checked and cut. What differs goes back, or
   stays where it is and is named.
7. Slots are removed only after the store durably lists them as litter. No other file in a stage is ever removed.
8. A step that is coalesced into an earlier one is never played. It is in effect exactly when that one is.
"""
