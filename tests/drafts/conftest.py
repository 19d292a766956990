import subprocess

import pytest

from sentinel_client.sandbox.removing import remove_tree
from tests.drafts.support import TREE, attempt, names
from tests.support.trees import plant


@pytest.fixture
def project(shared):
    """A shared daemon without drafts, and a small tree."""
    plant(shared.files, TREE)
    yield shared
    subprocess.run(["chmod", "-R", "u+rwX", shared.files], check=True)
    for name in ("drafts", "homes"):
        remove_tree(shared.places.private / name)


@pytest.fixture(params=["overlay", "copy"])
def begin(project, request):
    """Runs a script in a new draft that is kept, and returns the draft's name."""

    def begin(script):
        if request.param == "copy":
            attempt(project, script, "--draft", "work", check=True)
        else:
            assert attempt(project, f"{script}; exit 9").returncode == 9
        return names(project)[0]

    return begin
