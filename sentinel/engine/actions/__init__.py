"""The actions that a plan can ask for, such as `move` and `write`.

Each action is one function. It checks that the operation can run, declares its `Effect` for the briefing, and then
calls the `Script`, which changes the simulated tree and records the steps. Actions never touch a real file.

Example: for a `move` with `overwrite`, `moving.move` finds both paths, declares that a file is replaced, and records
two steps: the old file goes into a slot, and the source is renamed. `catalog` maps each action's name to its function.
"""
