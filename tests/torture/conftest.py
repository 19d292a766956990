import ctypes
import os
import random

import pytest
import structlog

from sentinel.engine import volumes
from sentinel.engine.simulate import owners
from tests.torture.faults import tally
from tests.torture.workshop import Workshop


def pytest_terminal_summary(terminalreporter):
    if tally:
        terminalreporter.write_line("torture: " + ", ".join(f"{number:,} {what}" for what, number in tally.items()))


@pytest.fixture(autouse=True)
def as_a_user():
    """Root's thread gives up its capabilities. The programs that it starts, such as mount, have them again."""
    libc, header, held = ctypes.CDLL(None), (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, held) == 0
    dropped = (ctypes.c_uint32 * 6)(*held)
    dropped[0], dropped[3] = 0, 0  # the effective sets
    assert libc.capset(header, dropped) == 0
    owners.may_chown.cache_clear()
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    yield
    libc.capset(header, held)
    structlog.reset_defaults()


@pytest.fixture
def sample(request):
    """All of the choices under --torture, and otherwise a few of them."""
    chance = random.Random(f"{request.config.option.seed} {request.node.name}")

    def sample(choices, few, full=None):
        size = full if request.config.option.torture else few
        return list(choices) if size is None else chance.sample(choices, min(size, len(choices)))

    return sample


@pytest.fixture
def make_shop(request, scratch, mount, monkeypatch):
    """On two volumes where they can be mounted. A `foreign` filesystem is driven as a FUSE mount is."""

    def make_shop(filesystem="native"):
        if filesystem != "native":
            monkeypatch.setattr(volumes, "NATIVE", frozenset())
        folders = [mount("tmpfs").path for _ in range(2)] if os.geteuid() == 0 else [scratch]
        shop = Workshop(folders, hard_links=filesystem != "foreign without links")
        request.addfinalizer(shop.stop)
        return shop

    return make_shop
