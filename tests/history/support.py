from tests.support.trees import portrait, timeless


def tree(root):
    """All that going back must bring back. Times have tests of their own."""
    return timeless(portrait(root))
