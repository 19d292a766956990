"""What a person is shown before deciding, as data: the briefing, the diffs, and the groups of repeated changes.

All of it comes from a simulation of the plan, and none from the Claw's account of it. The approver only lays it out.

- `briefing` puts the parts together: the `rows` that sum up the operations, the `warnings`, and what is special to
  `drafts`, `repositories`, `going_back` and `purges`.
- `plan_diff` keeps each operation's content before and after, and `amendments` applies a person's changes to it.
- `repeats` groups the hunks that make the same change, by their `edits` and their `moved_lines`.

Example: a command renames a function in 60 files, and adds `verify = False` to one. The briefing has the row
"Overwrite 60 files", the group "old_name → new_name, 120 times in 60 files", and one hunk that is in no group.
"""
