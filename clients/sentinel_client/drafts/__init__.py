"""Drafts: what a command wrote under `sentinel try`, and the proposal that it becomes. See docs/drafts.md.

There are three trees. The *base* is a record of what your folders held when the draft began, or last landed or synced.
The *draft* is what its commands made of that, and the *real* tree is what you have made of it meanwhile. To propose is
to merge the draft's changes into the real tree, and to sync is to merge the real tree's into the draft. Afterwards the
base advances by just those changes that were carried over, so whatever was skipped is still a change next time.

Example: a command edits `a` and `b`. You land `a`, skip `b`, and then edit `a` yourself. The base now has the
command's `a` and the old `b`. So the next proposal holds only `b`, and the next command sees your `a`.

| Job | Files |
|---|---|
| Keeping a draft | `store`, `base`, `upgrading` |
| Running a command on it | `running`, `copies`, `recording` |
| Reading the three trees | `comparison`, `reading`, `log`, `scratch`, `contents`, `files` |
| Proposing | `landing`, `actions`, `proposing`, `repositories`, `telling` |
| Afterwards | `outcomes`, `advancing`, `syncing`, `layers` |
"""
