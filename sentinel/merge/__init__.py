"""Merging and comparing trees and texts. Nothing here touches a disk.

Landing a draft, and bringing your changes into one, ask the same question: what does a change from a *base* become
on the tree as it is *now*? The answer is a three-way merge. It takes three steps:

1. `pairing` finds out which entry of each side is which entry of the base.
2. `trees` merges the place, the content and the mode of each entry, each on its own. `text` merges a content that
   both sides changed, and `modes` a mode. The result is a tree and a list of conflicts.
3. `planner` puts the difference between the tree as it is now and that result in an order that can be carried out.

Example: a draft renamed `a` to `b`, and you edited `a`. The place comes from the draft and the content from you, so
the plan is one move, and `b` has your edit.

`lines` and `diff` compare two texts, for the merge and for a person to read.
"""
