"""Sentinel holds an agent's file changes until a person confirms, then applies all of them or none."""

__version__ = "0.1.0"
