import pytest

from sentinel_client.sandbox.removing import remove_tree
from tests.git.support import Project


@pytest.fixture
def empty(shared):
    """A shared daemon, and a folder that is no repository yet."""
    yield Project(shared)
    for name in ("drafts", "homes"):
        remove_tree(shared.places.private / name)
    for each in shared.home.iterdir():
        if each not in (shared.files, shared.places.home):
            remove_tree(each)


@pytest.fixture
def project(empty):
    """It has one commit, "base", with a.txt, b.txt and mine.txt."""
    return empty.begin()
