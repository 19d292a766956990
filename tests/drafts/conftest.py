import subprocess

import pytest

from sentinel_client.sandbox.removing import remove_tree
from tests.drafts.support import TREE
from tests.support.trees import plant


@pytest.fixture
def project(shared):
    """A shared daemon without drafts, and a small tree."""
    plant(shared.files, TREE)
    yield shared
    subprocess.run(["chmod", "-R", "u+rwX", shared.files], check=True)
    for name in ("drafts", "homes"):
        remove_tree(shared.places.private / name)
