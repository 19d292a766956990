import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.disks import Disk, keep_mounts_private
from tests.support.instance import Instance


def pytest_addoption(parser):
    parser.addoption("--torture", action="store_true", help="run tests/torture in full instead of a sample")
    parser.addoption("--seed", type=int, default=1, help="what tests/torture samples and generates")


def pytest_configure(config):
    config.addinivalue_line("markers", "seeds(few, torture): how many values `seed` takes, without and with --torture")
    # A script's background job ignores Ctrl-C, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    keep_mounts_private()
    # Only --torture looks for new examples, and the speed of the machine fails none.
    settings.register_profile(
        "sentinel",
        derandomize=not config.getoption("torture"),
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    settings.load_profile("sentinel")


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("seeds"):
        first = 1000 * metafunc.config.getoption("seed")
        number = marker.kwargs["torture"] if metafunc.config.getoption("torture") else marker.args[0]
        metafunc.parametrize("seed", range(first, first + number))


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def scratch():
    """A folder with a short path, so that briefings and socket addresses stay short."""
    folder = Path(tempfile.mkdtemp(prefix="st")).resolve()
    yield folder
    subprocess.run(["chmod", "-R", "u+rwX", folder], capture_output=True)
    shutil.rmtree(folder)


@pytest.fixture
def mount(scratch):
    """Call it with a kind of filesystem to get a fresh Disk."""
    disks = []

    def mount(kind, **options):
        disks.append(Disk(scratch / f"{kind}{len(disks)}", kind, **options))
        return disks[-1]

    yield mount
    for disk in reversed(disks):
        disk.unmount("--lazy")


@pytest.fixture
def idle(scratch):
    """An instance whose daemon has not been started."""
    instance = Instance(scratch / "home")
    yield instance
    instance.kill()


@pytest.fixture
def sentinel(idle):
    idle.start()
    return idle


@pytest.fixture(scope="module")
def one_daemon():
    with tempfile.TemporaryDirectory(prefix="st") as folder:
        instance = Instance(Path(folder).resolve() / "home")
        instance.start()
        yield instance
        instance.kill()


@pytest.fixture
def shared(one_daemon):
    """Like `sentinel`, but with the history of the module's earlier tests, which saves a start."""
    yield one_daemon
    for header in one_daemon.approver("proposal.list", state="pending", limit=10_000)["proposals"]:
        one_daemon.claw("proposal.withdraw", id=header["id"])
    one_daemon.places.settings.unlink(missing_ok=True)
    shutil.rmtree(one_daemon.files)
    one_daemon.files.mkdir()
