"""The terminal's filter, and the key."""

import pytest

from sentinel.protocol.errors import SentinelError
from sentinel_client.sandbox.keys import parse_key
from sentinel_client.sandbox.screen import Screen
from tests.sandbox.support import needs_sandbox


@pytest.mark.parametrize("end", ["\x07", "\x1b\\"])
@pytest.mark.parametrize("text", ["9;It waits", "777;notify;Agent;It waits", "9;4;1;50", "99;i=7:d=0:p=title;It waits"])
def test_notifications_pass_however_they_are_cut(text, end):
    code, screen = f"\x1b]{text}{end}", Screen()
    assert "".join(map(screen.filter, code)) == code


@pytest.mark.parametrize("code", ["9;7;rm", "9;12", "777;other;x", "52;c;aGk=", "99;i=x:a=report;Hi", "99;p=?;"])
def test_commands_to_the_terminal_do_not(code):
    assert Screen().filter(f"a\x1b]{code}\x07b") == "ab"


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


@pytest.mark.parametrize(
    ("term", "inner", "passes"), [("tmux", "9;Hi", 1), ("tmux", "52;c;aGk=", 0), ("xterm", "9;Hi", 0)]
)
def test_of_what_is_wrapped_for_tmux_only_a_notification_passes(monkeypatch, term, inner, passes):
    monkeypatch.setenv("TERM", term)
    code, screen = f"\x1bPtmux;\x1b\x1b]{inner}\x1b\x1b\\\x1b\\", Screen()
    assert "".join(map(screen.filter, f"a{code}b")) == Screen().filter(f"a{code}b") == f"a{code * passes}b"


@needs_sandbox
def test_ctrl_c_in_the_review_does_not_end_the_command(bare):
    with bare.on_terminal("printf ready; read x; echo got $x") as terminal:
        terminal.expect("ready")
        terminal.send("\x1d")
        terminal.expect("review>")
        terminal.send("\x03")
        terminal.until(lambda: terminal.raw.count(b"ready") == 2)
        terminal.send("mine\r")
        assert terminal.exit_status() == 0 and "got mine" in terminal.text


@needs_sandbox
def test_the_review_does_not_mix_with_rows_below_the_cursor(bare):
    with bare.on_terminal(r"printf 'box\n------------------\033[A'; read x") as terminal:
        terminal.expect("box", "---")
        terminal.send("\x1d")
        terminal.expect("review>")
        assert terminal.visible == ["box", "review>"]
