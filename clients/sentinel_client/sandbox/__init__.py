"""The one sandbox, in which `sentinel try`, `sentinel agent` and `sentinel run` confine a command.

The command sees this machine's files at their real paths, but only through overlays. An overlay sends writes to a
draft, or refuses them, and no socket in it leads anywhere. `layout` decides what shows at each path, and `view` mounts
that. Bubblewrap then takes away the network, other processes and all capabilities. The first process inside is the
`supervisor`, which starts the command. `session.run` ties these together.

Example: under `sentinel try -- cp a ~/Documents/`, the copy goes to `upper/home/me/Documents/a` in the draft, and
`~/.ssh` cannot be read. `sentinel run` is a narrower layout: it shows only the system and the Claw's roots, read-only.

The files that make the view, in the order in which they act:

    secrets, hiding, programs   find what must be hidden, and what must be readable
    encrypted                   finds what must not be copied into a draft
    layout                      turns that into a table of paths
    overlays, masks, ownership  make an overlay for each folder in the table
    claw_home, claw_mounts      add the files that last for a Claw
    assembly                    mounts it all as one tree
    refreshing, advice          keep the tree of `run` up to date, and explain a failure

docs/sandbox.md says what a command has, and docs/threat-model.md what stays within its reach.
"""
