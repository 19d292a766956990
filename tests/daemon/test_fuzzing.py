"""Every input gets a well-formed answer, and none an internal error."""

import json
from itertools import pairwise

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sentinel.daemon.framing import Lines, frame, holds_more_values
from sentinel.protocol import json_steps
from sentinel.protocol.actions import ACTIONS
from sentinel.protocol.errors import OverLimit
from sentinel.protocol.plan import Plan
from tests.daemon.peer import Peer, request
from tests.support.instance import target
from tests.support.trees import plant, read

CODES = {-32700, -32600, -32601, -32602, *range(-32006, -32000)}
fuzz = settings(max_examples=250, suppress_health_check=list(HealthCheck))

# No slash, dot or tilde: a path made of this text stays in the test's folder.
text = st.text(
    st.characters(exclude_characters="/.~") | st.sampled_from("\0\n\x1b\ud800\udc80\udcff\u2028"), max_size=8
)
scalars = st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats(-1e308, 1e308) | text
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(text, inner), max_leaves=6)
paths = st.sampled_from(["file", "folder", "folder/", "folder/inner", "file/below", "loop", "loop/x", "x" * 300]) | text
FIELDS = {
    "destination": paths,
    "target": paths,
    "overwrite": st.booleans(),
    "reversible": st.booleans(),
    "content": text,
    "description": text,
    "content_base64": st.sampled_from(["", "aGk=", "aG\u2028k=", "a"]),
    "mode": st.sampled_from(["644", "4755", "000", "9"]),
    "edits": st.lists(st.fixed_dictionaries({"old": st.just("old") | text, "new": text}), max_size=2),
    "expect_sha256": st.just("0" * 64),
    "executor": st.sampled_from(["claw", "sentinel"]),
}


@st.composite
def targets(draw):
    """Mostly sound, so that they get past the first check."""
    action = draw(st.sampled_from([*ACTIONS, "import"]))
    shape = ACTIONS.get(action)
    needed, optional = (shape.required & FIELDS.keys(), FIELDS.keys() & shape.fields) if shape else (set(), set(FIELDS))
    names = needed | draw(st.sets(st.sampled_from(sorted(optional | {"description", "reversible", "executor"}))))
    return {"action": action, "path": draw(paths), **{name: draw(FIELDS[name]) for name in sorted(names)}}


def spoiled(sound, names):
    return st.builds(dict.__or__, sound, st.dictionaries(st.sampled_from(sorted(names)) | text, values, max_size=1))


def check(reply):
    for each in reply if isinstance(reply, list) else [reply]:
        assert each.keys() in ({"jsonrpc", "id", "result"}, {"jsonrpc", "id", "error"})
        if "error" in each:
            assert each["error"]["code"] in CODES, each
            assert each["error"]["message"].isprintable()


@fuzz
@given(st.lists(st.sampled_from([b"\n", b" ", b"a", b"bcd"])).map(b"".join), st.lists(st.integers(0, 60)))
def test_lines_do_not_depend_on_how_the_bytes_arrive(stream, cuts):
    lines, stream = Lines(), stream + b"\n"
    found = [each for start, end in pairwise([0, *sorted(cuts), None]) for each in lines.feed(stream[start:end], 5)]
    expected = [each if len(each) <= 5 else None for each in stream.split(b"\n") if each.strip() or len(each) > 5]
    assert [None if isinstance(each, OverLimit) else each for each in found] == expected


@settings(fuzz, max_examples=50)
@given(values, st.sampled_from([0, 1, 1_000, 1_001, 2_000]))
def test_pieces_add_up_to_plain_json(value, length):
    message = {"z": value, "a": {"long": [value] * length, "short": [value]}}
    assert json_steps.encode(message, sort_keys=True) == json.dumps(message, sort_keys=True, separators=(",", ":"))
    assert b"".join(frame([message, message])) == json.dumps([message] * 2, separators=(",", ":")).encode() + b"\n"


@fuzz
@given(st.lists(st.text('\\",[{n'), min_size=1), st.integers(1, 9))
def test_values_are_counted_outside_strings_only(strings, step):
    line = bytearray(json.dumps(strings).encode())
    assert holds_more_values(line, len(strings) - 1, step) and not holds_more_values(line, len(strings), step)


def test_any_bytes(peer):
    tokens = [b"[", b"]", b"{", b"}", b",", b":", b'"', b"\\", b"1", b"e", b"-", b'"id"', b"\xff", b"\0", b"null"]

    @fuzz
    @given(st.lists(st.sampled_from(tokens), min_size=1).map(b"".join) | st.binary().map(lambda raw: b"x" + raw))
    def answer(sent):
        check(peer.ask(sent.replace(b"\n", b"")))

    answer()
    assert peer.is_usable()


def test_any_plan(shared, peer):
    plant(shared.files, {"file": "old text", "folder/inner": "1"})
    (shared.files / "loop").symlink_to("loop")
    before = read(shared.files)
    fields = sorted({name for shape in ACTIONS.values() for name in shape.fields})
    members = st.lists(targets() | spoiled(targets(), fields), min_size=1, max_size=2)
    plans = st.builds(lambda some: shared.plan(*some), members)

    @settings(fuzz, max_examples=400)
    @given(plans | spoiled(plans, Plan.__annotations__))
    def answer(plan):
        check(reply := peer.ask(request("proposal.submit", plan=plan)))
        if "result" in reply:
            assert all(row.isprintable() for row in reply["result"]["summary"].split("\n"))
            shared.approver("proposal.review", id=reply["result"]["id"], skip=[0])
            shared.approver("proposal.diff", id=reply["result"]["id"], index=0)
            shared.decide(reply["result"], "no")

    answer()
    assert read(shared.files) == before


def test_any_params(shared):
    known = shared.apply(target("mkdir", "d"))
    methods = {
        "proposal.get": ["id"],
        "proposal.wait": ["id"],
        "proposal.report": ["id", "results"],
        "proposal.undo": ["id", "ids", "since", "claw_id", "path", "only", "exclude", "merge", "key"],
        "proposal.changes": ["id"],
        "sentinel.versions": ["path", "claw_id"],
        "proposal.list": ["state", "claw_id", "path", "id_prefix", "since", "until", "before", "limit"],
        "proposal.diff": ["id", "index"],
        "proposal.decide": ["id", "digest", "phrase"],
        "proposal.resolve": ["id", "outcome", "phrase"],
        "sentinel.restore": ["path", "to", "from_id", "at"],
        "sentinel.purge": ["ids", "older_than_days"],
        "claw.confine": ["claw_id"],
    }
    likely = st.sampled_from([known["id"], [known["id"]], [0], "keep", "0001-01-01T00:00+23:00", "9999-12-31", None])
    anything = likely | values | text.map(lambda name: f"{shared.files}/{name}")

    with Peer(shared.places.approver_socket) as approver:

        @settings(fuzz, max_examples=600)
        @given(st.sampled_from(sorted(methods)), st.data())
        def answer(method, data):
            params = data.draw(st.dictionaries(st.sampled_from(methods[method]), anything, max_size=3))
            check(approver.ask(request(method, **params)))

        answer()
