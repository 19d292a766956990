"""Leaving with everything."""

import os

from tests.support.instance import target
from tests.support.trees import plant, portrait, read


def export(sentinel, folder):
    result = sentinel.run("sentinel", "export", folder)
    return result, [plan / sentinel.files.relative_to("/") for plan in sorted(folder.iterdir())]


def test_every_version_comes_out_under_its_own_path_with_no_daemon(sentinel, scratch):
    plant(sentinel.files, {"taxes/2025 \udcff": "only copy", "f": "first", "outside/": None})
    (sentinel.files / "taxes/link").symlink_to("nowhere")
    (sentinel.files / "way").symlink_to(sentinel.files / "outside")
    (sentinel.files / "taxes").chmod(0o550)
    taxes = portrait(sentinel.files / "taxes")
    sentinel.apply(
        *(target("delete", name) for name in ("taxes", "f", "way")),
        *(each for name in ("f", "way/g") for each in (target("create", name, content="2"), target("delete", name))),
    )
    sentinel.kill()
    result, (first, second) = export(sentinel, scratch / "out")
    assert (result.returncode, portrait(first / "taxes"), os.stat(first / "taxes").st_mode) == (0, taxes, 0o40550)
    assert ((first / "f").read_text(), read(second)) == ("first", {"f": "2", "way/g": "2"})
    assert read(sentinel.files / "outside") == {}
    assert "not empty" in export(sentinel, scratch / "out")[0].stderr


def test_what_cannot_be_copied_is_named_and_the_rest_is(sentinel, scratch):
    plant(sentinel.files, {"a": "gone", "b": "here"})
    sentinel.apply(target("delete", "a"), target("delete", "b"))
    next(slot for slot in sentinel.places.area.glob("*/[0-9]*") if slot.read_text() == "gone").unlink()
    result, (plan,) = export(sentinel, scratch / "out")
    assert (result.returncode, "~/files/a" in result.stderr, read(plan)) == (1, True, {"b": "here"})
