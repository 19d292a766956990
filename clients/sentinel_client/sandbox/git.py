"""Moved to sentinel.git."""

from sentinel.git.folders import git_folders as repository_of

__all__ = ["repository_of"]
