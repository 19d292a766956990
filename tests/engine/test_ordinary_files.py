"""Files and paths as they really come. A refusal names the cause, and never quotes a file."""

import pytest

from sentinel_client import Conflict, InvalidParams
from tests.support.instance import target
from tests.support.trees import plant, read

MANY = "".join(f"x = {number % 150}\n" for number in range(20_000))


def edit(old, new, path="f", **fields):
    return target("edit", path, edits=[{"old": old, "new": new}], **fields)


def refusal(sentinel, *targets):
    with pytest.raises(Conflict) as refused:
        sentinel.submit(*targets)
    return refused.value.message


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("a\nb\nc\r\nd\r\ne\n", "b\nc\nd", "b\nC\nd", "a\nb\nC\r\nd\r\ne\n"),
        ("a\nb\r\nc\n", "a\r\nb\r\n", "A\r\nb\r\n", "A\nb\r\nc\n"),
        ("a\rb\rc\r", "a\nb", "a\nx\nb", "a\rx\rb\rc\r"),
        ("a\r\nb\r\n", "a", "a\nnew", "a\r\nnew\r\nb\r\n"),
        ("a\r\nb", "b", "b\nnew", "a\r\nb\r\nnew"),
        ("a = 1 # x\r\n", "a = 1", "b = 0\na = 1", "b = 0\r\na = 1 # x\r\n"),
        ("a\nb\r\nc\n", "a\nb\nc", "b\nc", "b\r\nc\n"),
        ("a\nb\r\nc\n", "b\nc", "b", "a\nb\r\n"),
        ("a\r\nb\r\nc\r\n", "\nb", "", "a\r\nc\r\n"),
        ("a\r\nb\r\nc\r\n", "b\n", "", "a\r\nc\r\n"),
        ("a\r\nb\r\n", "a\r\n", "a\n", "a\nb\r\n"),
        ("a\nb a\r\nb", "a\nb", "x", "x a\r\nb"),
        ("a\rb\nc", "b", "", "a\r\n\nc"),
        pytest.param(
            MANY.replace("\n", "\r\n"),
            MANY,
            MANY.replace("7", "8"),
            MANY.replace("7", "8").replace("\n", "\r\n"),
            id="long",
        ),
        ("\ufeffa\r\nb\r\n", "a\nb", "é\nb", "\ufeffé\r\nb\r\n"),
    ],
)
def test_each_line_keeps_its_own_end(shared, before, old, new, after):
    plant(shared.files, {"f": before})
    shared.apply(edit(old, new))
    assert read(shared.files) == {"f": after}


def test_a_passage_that_occurs_twice_with_other_line_ends_is_refused(shared):
    plant(shared.files, {"f": "a\r\nb\r\na\rb\r"})
    assert "more than once" in refusal(shared, edit("a\nb", "x"))


@pytest.mark.parametrize(
    ("encoding", "saved_as", "start", "new"),
    [
        ("utf-16", "utf-16-le", b"\xff\xfe", "née"),
        ("UTF16", "utf-16-be", b"\xfe\xff", "n😀e"),
        ("utf-16-le", "utf-16-le", b"", "née"),
        ("utf-32", "utf-32-be", b"\0\0\xfe\xff", "née"),
        ("Windows-1252", "cp1252", b"\x81", "n€e"),  # a byte that it does not define
        ("cp932", "cp932", b"\x87\x90", "新"),  # one of two spellings of a character
    ],
)
def test_an_edit_in_another_encoding_leaves_all_other_bytes(shared, encoding, saved_as, start, new):
    plant(shared.files, {"f": start + "hidden\r\nold §\r\n".encode(saved_as)})
    said = refusal(shared, edit("old §\n", "x"))
    assert "not UTF-8" in said and '"encoding"' in said and "hidden" not in said
    shared.apply(edit("old §\n", f"{new}\n§\n", encoding=encoding))
    assert (shared.files / "f").read_bytes() == start + f"hidden\r\n{new}\r\n§\r\n".encode(saved_as)


def test_encodings_are_never_mixed_or_guessed(shared):
    plant(shared.files, {"f": "café old".encode("cp1252"), "wide": "xyz".encode("utf-16")})
    assert "cannot hold" in refusal(shared, edit("old", "新", encoding="cp1252"))
    assert "would mix" in refusal(shared, edit("old", "née"))
    assert "would mix" in refusal(shared, edit("y", "why", "wide"))
    assert "not in the encoding" in refusal(shared, edit("old", "x", encoding="utf-32"))
    for wrong in ("cp1252", "utf-8", "utf-16-be"):
        assert "not in the encoding" in refusal(shared, edit("y", "why", "wide", encoding=wrong))
    assert "read as cp437" in refusal(shared, edit("café", "x", encoding="cp437"))
    for name in ("klingon", "base64", "a\0"):
        with pytest.raises(InvalidParams, match="is not an encoding"):
            shared.submit(edit("old", "x", encoding=name))
    shared.apply(edit("old", "new"))
    assert (shared.files / "f").read_bytes() == "café new".encode("cp1252")


@pytest.mark.parametrize("line", ["\treturn 1", "    return\u00a01", "  return  1"])
def test_a_miss_by_whitespace_gives_the_line(shared, line):
    plant(shared.files, {"f": f"if hidden:\r\n\r\n{line}\n"})
    said = refusal(shared, edit("    return 1", ""))
    assert "line 3" in said and "whitespace" in said and "hidden" not in said
    assert "whitespace" not in refusal(shared, edit("return 2", ""))


@pytest.mark.parametrize("line", ["cafe\u0301", "ca\u200bf\u00e9"])
def test_a_miss_by_what_cannot_be_seen_gives_the_line(shared, line):
    plant(shared.files, {"f": f"hidden\n{line}\n"})
    assert "line 2 if not for Unicode normalisation or invisible" in refusal(shared, edit("caf\u00e9", ""))


@pytest.mark.parametrize(
    ("there", "asked", "offered"),
    [
        ("9.41\u202fAM.png", "9.41 AM.png", r"9.41\u202fAM.png"),
        ("cafe\u0301", "caf\u00e9", r"cafe\u0301"),
        ("Docs/README.md", "docs/readme.md", "Docs/README.md"),
    ],
)
def test_a_name_that_looks_the_same_is_offered_if_the_gate_allows(shared, there, asked, offered):
    plant(shared.files, {there: ""})
    assert f'did you mean "~/files/{offered}"' in refusal(shared, target("delete", asked))
    shared.configure(f'[claws.tidy]\ndeny = ["{there}"]')
    assert refusal(shared, target("delete", asked)).endswith("does not exist")


def test_waiting_edits_run_for_as_long_as_their_passages_stand(shared):
    plant(shared.files, {"f": "one two\nsize = 5\n"})
    hashed = {"expect_sha256": shared.run("sha256sum", "f").stdout[:64]}
    edits = [edit("one", "1"), edit("two", "2"), edit("5", "50")]
    overtaken = [edit("one", "uno"), edit("size = 5", "size = 6"), edit("size", "width", **hashed)]
    waiting = [shared.submit(each) for each in (*edits, *overtaken)]
    assert [shared.settle(each)["state"] for each in waiting] == ["committed"] * 3 + ["stale"] * 3
    assert read(shared.files) == {"f": "1 2\nsize = 50\n"}


@pytest.mark.parametrize(
    "operation",
    [
        target("create", "new/"),
        target("write", "new/.", content=""),
        target("append", "f/", content="x"),
        target("symlink", "new/", target="f"),
        target("delete", "f/"),
        target("delete", "link/"),
        target("move", "f/", "g"),
        target("chmod", "f/.", mode="600"),
        edit("1", "2", "f/"),
    ],
    ids=lambda each: f"{each['action']} {each['path']}",
)
def test_a_final_slash_names_a_folder(shared, operation):
    plant(shared.files, {"f": "1", "d/": None})
    (shared.files / "link").symlink_to("d")
    assert "names a folder" in refusal(shared, operation)
    shared.submit(
        target("mkdir", "link/"), target("mkdir", "e/"), target("move", "d/", "e/."), target("delete", "e/d/")
    )


@pytest.mark.parametrize("copy", ["d/A", "D/a"])
def test_a_copy_onto_another_spelling_of_itself_is_refused(mount, shared, copy):
    stick = mount("exfat").path
    plant(stick, {"d/a": "only copy"})
    plan = target("copy", stick / "d/a", stick / copy, overwrite=True), target("delete", stick / "d/a")
    assert "ignores case" in refusal(shared, *plan)


def test_a_delete_of_what_the_plan_has_just_spelled_otherwise_is_refused(mount, shared):
    stick = mount("exfat").path
    plant(stick, {"a": "only copy"})
    for respell in (target("write", stick / "A", content="new"), target("move", stick / "a", stick / "A")):
        assert "ignores case" in refusal(shared, respell, target("delete", stick / "a"))
    shared.apply(target("delete", stick / "A"))
    assert read(stick) == {}
