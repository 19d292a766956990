"""What each action does, how it is briefed and how it is undone. `catalog` leads to them all."""
