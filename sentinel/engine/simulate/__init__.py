"""Running a plan against a model of the files, without changing any.

A `Tree` resolves paths, and loads real entries only as they are needed. A `Script` applies each change to that tree and
records the steps that will do the same on the disk. A `Simulation` holds both, with each operation's effect or problem.
The result is the `Work` that the executor carries out.

Example: after `move a b`, the tree has no `a`, and its `b` is the node that was loaded from the real `a`. So a
following `delete a` is refused, and an `edit b` reads the real `a`.
"""
