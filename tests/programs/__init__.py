"""Ordinary programs in a draft: their processes, streams and terminal, and what the supervisor does for them."""
