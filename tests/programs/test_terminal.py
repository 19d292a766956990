"""The terminal's filter, and the key."""

import pytest

from sentinel.protocol.errors import SentinelError
from sentinel_client.sandbox.keys import parse_key
from sentinel_client.sandbox.screen import Screen
from tests.sandbox.support import needs_sandbox


@pytest.mark.parametrize("code", ["\x1b]9;It waits\x07", "\x1b]777;notify;Agent;It waits\x1b\\", "\x1b]9;4;1;50\x07"])
def test_notifications_pass_however_they_are_cut(code):
    screen = Screen()
    assert "".join(map(screen.filter, code)) == code


@pytest.mark.parametrize("code", ["\x1b]9;7;rm\x07", "\x1b]9;12\x07", "\x1b]777;other;x\x07", "\x1b]52;c;aGk=\x07"])
def test_commands_to_the_terminal_do_not(code):
    assert Screen().filter(f"a{code}b") == "ab"


@pytest.mark.parametrize(("term", "shown"), [("xterm", "ab"), ("tmux-256color", "a\x1bkname\x1b\\b")])
def test_a_window_name_is_never_text(monkeypatch, term, shown):
    monkeypatch.setenv("TERM", term)
    assert Screen().filter("a\x1bkname\x1b\\b") == shown


def test_modes_are_switched_off_and_on_again():
    screen = Screen()
    screen.filter("\x1b[=5u\x1b[?1049h\x1b[?2031;2048h\x1b[>1u\x1b[>4;2m\x1b[6n\x1b[2Jdrawn\x1b[6n")
    left, back = screen.leave(), screen.come_back()
    assert left.startswith("\x1b[<99u\x1b[=0u\x1b[?1049l\x1b[<99u\x1b[=0u")
    assert all(code in left for code in ("\x1b[?2031l", "\x1b[?2048l", "\x1b[>4m"))
    assert back == "\x1b[=5u\x1b[?1049h\x1b[H\x1b[2J\x1b[>1udrawn\x1b[?2031h\x1b[?2048h\x1b[>4;2m"


@pytest.mark.parametrize("typed", [b"\x1d", b"\x1b[93;5u", b"\x1b[93;133:1u", b"\x1b[1098::93;5u", b"\x1b[27;5;93~"])
def test_the_key_is_known_under_each_protocol(typed):
    assert parse_key("Ctrl-]").find(b"ab" + typed) == 2


@pytest.mark.parametrize("typed", [b"]", b"\x1b[93u", b"\x1b[93;7u", b"\x1b[93;5:3u", b"\x1b[91;5u"])
def test_other_keys_are_not_it(typed):
    assert parse_key("ctrl-]").find(typed) is None


@pytest.mark.parametrize("text", ["ctrl-c", "ctrl-[", "x", "ctrl-ab"])
def test_a_key_that_cannot_serve_is_refused(text):
    with pytest.raises(SentinelError, match="ctrl-g"):
        parse_key(text)


@needs_sandbox
def test_the_key_takes_the_terminal_and_gives_it_back_redrawn(bare):
    script = r"""trap 'echo resized >>told' WINCH; printf '\033[?1049h\033[2Jpicture\n'
    until read x; do :; done; echo got $x; cat told; read x"""
    with bare.on_terminal(script) as terminal:
        terminal.expect("picture")
        terminal.send("\x1d")
        terminal.expect("review>")
        assert b"\x1b[?1049l" in terminal.raw
        terminal.send("yes\r")
        terminal.until(lambda: terminal.raw.count(b"picture") == 2)
        assert b"heard yes" in terminal.raw and terminal.raw.count(b"\x1b[?1049h") == 2
        terminal.send("mine\r")
        terminal.until(lambda: b"got mine" in terminal.raw and b"resized" in terminal.raw)


@needs_sandbox
@pytest.mark.parametrize("key", ["off", "ctrl-g"])
def test_the_key_can_be_changed_or_turned_off(bare, key):
    with bare.on_terminal("echo ready; head -n 1 | od -An -tx1", SENTINEL_KEY=key) as terminal:
        terminal.expect("ready")
        terminal.send("\x1d\r")
        assert terminal.exit_status() == 0 and "1d 0a" in terminal.text
