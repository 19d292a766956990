"""Drafts: what a command wrote under `sentinel try`, and the proposal that it becomes. See docs/drafts.md.

There are three trees. The *base* is a record of what your folders held when the draft began, or last landed or synced.
The *draft* is what its commands made of that, and the *real* tree is what you have made of it meanwhile. To propose is
to merge the draft's changes into the real tree, and to sync is to merge the real tree's into the draft. Afterwards the
base advances by just those changes that were carried over, so whatever was skipped is still a change next time.

A *stamp* is an entry's inode, size and times. The base keeps one for each side, so that an unchanged file need not be
read. Whoever reads or changes a draft holds its *turn*, which is a lock.

Example: a command edits `a` and `b`. You land `a`, skip `b`, and then edit `a` yourself. The base now has the
command's `a` and the old `b`. So the next proposal holds only `b`, and the next command sees your `a`.

| Job | Files |
|---|---|
| Keeping a draft | `store`, `base`, `recorded`, `upgrading` |
| Running a command on it | `running`, `placing`, `copies`, `recording`, `live` |
| Reading the three trees | `comparison`, `reading`, `real`, `log`, `contents`, `files` |
| Deciding what counts as a change | `scratch`, `corrections`, `lost_moves`, `times` |
| Proposing | `landing`, `actions`, `proposing`, `repositories`, `telling` |
| Afterwards | `outcomes`, `advancing`, `syncing`, `staging`, `layers` |
"""
