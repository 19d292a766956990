"""The plans that Sentinel writes itself, from the versions that it has kept: undo, restore and purge."""
