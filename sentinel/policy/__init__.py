"""The settings, and the permission gate that they configure.

`settings` reads the user's TOML file. `gate` judges a Claw's actions and resolved paths by it. The simulator asks the
gate before it looks at a file, so a refusal reveals nothing about what is there.

Example: with `roots = ["~/notes"]`, a write to `~/notes/link/x` is refused if `link` leads to `~/.ssh`, whether or not
`x` exists. A mistake in the settings refuses every plan, because guessing could allow too much.
"""
