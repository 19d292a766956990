"""Git repositories: how a change lands in one, is taken back, and is described.

The files of a git folder refer to each other, so they cannot be merged one by one. This package merges what they
mean. Objects are only ever added. Refs merge by name. HEAD, the index and the files of the work tree move together,
or stay together.

Example: a draft commits on `main`, and you fetch and make a tag. `main` moves, your tag stays, and the index follows
the commit. Had you committed on `main` too, your `main` would stay, and the draft's would land as `sentinel/NAME`.

Git itself reads and writes its formats, but never in your repository. `snapshots` copies the few files that hold the
refs and the index, `scratch` makes a repository of them that has no config and no hooks, and `running` confines the
git that works on it. `merging` is the rule. `carrying` applies it to a draft, in either direction, and `going_back` to
plans that have run. Both give back files to write, which go into a plan like any others. `describing` puts the
difference into a report, `wording` turns that into the briefing's sentences, and `checking` looks again just before
the plan runs.
"""

from sentinel.git.folders import git_folders, work_tree
from sentinel.git.work_trees import tracked

__all__ = ["git_folders", "tracked", "work_tree"]
