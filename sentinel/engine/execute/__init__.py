"""Changing the real files, by the steps that a simulation has recorded.

`staging` builds all new content in slots, which are names in Sentinel's own folder on the same volume. `journal` orders
the steps into waves, and `playback` applies them or takes them back. `litter` removes the slots that are no longer
needed. Every system call that changes something goes through `kernel`.

Example: to overwrite `notes`, staging writes the new text to slot 1, and one step exchanges slot 1 with `notes`. A
rollback exchanges them again. After a commit, slot 1 holds the earlier version.
"""
