"""Drafts: what a command wrote under `sentinel try`, and the proposal that it becomes. See docs/drafts.md."""
