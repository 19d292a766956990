"""Confining a command under bubblewrap, for `sentinel run` and `sentinel try`. docs/threat-model.md says how far."""
