import pytest

from tests.formats.releases import RELEASES, Release, speak_as_then
from tests.torture.scenarios import populate


@pytest.fixture(params=RELEASES, ids="format {}".format)
def released(request, idle, scratch, monkeypatch):
    """An instance that an earlier release serves, until it is restarted."""
    speak_as_then(monkeypatch)
    (idle.files / "there").mkdir()
    populate(idle.files, idle.files / "there")
    idle.stored_format = request.param
    idle.start(Release(request.param, scratch).daemon)
    return idle
