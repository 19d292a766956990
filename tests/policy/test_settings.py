"""The settings file, as people write it."""

import re
from pathlib import Path

import pytest

from sentinel.policy.settings import Settings, SettingsFile
from tests.daemon.peer import refusal
from tests.support.instance import target

PLAIN = '[claws.tidy]\nname = "Zoë"\nroots = ["~/files/docs"]\n'


@pytest.mark.parametrize(
    "text",
    [PLAIN, "\ufeff" + PLAIN, PLAIN.replace("\n", "\r\n"), '[Claws.TIDY]\nName = "Zoë"\nROOTS = ["~/files/docs/"]'],
)
def test_spellings(shared, text):
    shared.configure(text)
    assert shared.submit(target("mkdir", "docs"))["summary"].startswith("Zoë wants")
    assert "roots" in refusal(-32003, shared.submit, target("mkdir", "other")).message


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("[claws.tidy]\nroot = ['~']", "claws.tidy.root"),
        ("[claw.tidy]", "claw:"),
        ("[claws.tidy]\nroots = '~'", "claws.tidy.roots"),
        ("[claws.tidy]\nroots = ['docs']", "claws.tidy.roots.0"),
        ("[claws.tidy]\nroots = ['~']\nRoots = []", "Roots and roots"),
        ("[claws.tidy]\nmutation_default = true", "mutation_default = true needs roots"),
        ("[claws.tidy]\nroots = ['~']\nmutation_default = 'false'", "claws.tidy.mutation_default"),
        ("[claws.tidy]\ndeny = ['$HOME/.ssh']", "claws.tidy.deny.0"),
        ("[claws.tidy]\ndeny = ['a', '../b']", "claws.tidy.deny.1"),
        ("[claws.tidy]\ndeny = ['{1..9999}']", "claws.tidy.deny.0"),
        ("[limits]\nconnections = 0", "limits.connections"),
        ("[notify]\ncommand = 'notify-send'", "notify.command"),
        ("\n[claws.tidy\n", "line 2"),
        ("\r\n[claws.tidy]\r\nroots =\u00a0[]", "column 8); there is a no-break space"),
        ("[claws.tidy]\nname = \u201cTidy\u201d", "left double quotation mark"),
        pytest.param("a = " + "[" * 5_000, "nested", id="deep"),
        (PLAIN.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_mistake_is_named_and_shuts_the_gate(shared, text, told):
    shared.configure(text)
    message = refusal(-32003, shared.submit, target("mkdir", "d")).message
    assert "sentinel.toml" in message and told in message
    assert told in shared.claw("sentinel.status")["settings_error"]


@pytest.mark.parametrize("pattern", ["*.{pem, key}", "*.{ key ,pem}", " *.key", "*.key\u00a0"])
def test_a_stray_space_does_not_open_what_a_pattern_denies(shared, pattern):
    shared.configure(f'[claws.tidy]\ndeny = ["{pattern}", " "]')
    assert "claws.tidy.deny" in refusal(-32003, shared.submit, target("create", "my.key")).message
    shared.submit(target("create", "my.txt"))


def test_the_queue_outlives_a_mistake(sentinel):
    kept, denied = sentinel.submit(target("mkdir", "a")), sentinel.submit(target("mkdir", "b"))
    sentinel.configure("[claws.tidy]\nrots = []")
    sentinel.restart()
    refusal(-32003, sentinel.decide, kept)
    sentinel.decide(denied, "no")
    sentinel.configure("[claws.tidy]")
    assert sentinel.claw("sentinel.status")["settings_error"] is None
    sentinel.commit(kept)


def test_settings_out_of_reach_shut_the_gate(sentinel):
    sentinel.configure("[claws]")
    file, folder = sentinel.places.settings, sentinel.places.settings.parent

    def shut():
        return "gate is shut" in refusal(-32003, sentinel.submit, target("mkdir", "d")).message

    for closed in (file, folder):
        closed.chmod(0)
        assert shut()
        closed.chmod(0o700)
    for link, remove in ((file, file.unlink), (folder, lambda: file.unlink() or folder.rmdir())):
        remove()
        link.symlink_to("on-an-absent-disk")
        assert shut()


def test_the_documented_examples_are_sound_and_show_the_defaults(tmp_path):
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    claws, defaults = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    (file := tmp_path / "sentinel.toml").write_text(claws)
    assert SettingsFile(file).read()[1] is None
    file.write_text(defaults)
    assert SettingsFile(file).read() == (Settings(), None)
