import hashlib

from tests.hosts import manual
from tests.hosts.agents import ClaudeCode, Gemini
from tests.support.instance import target
from tests.support.trees import plant, read


def set_up(agent):
    return [*manual.follow(f"{agent.name} over MCP", agent.instance), *agent.prompt("Tidy up.")]


def files(instance):
    return {name: content for name, content in read(instance.files).items() if not name.startswith(".git/")}


def test_it_reads_proposes_and_is_told_the_outcome(agent, sentinel):
    plant(sentinel.files, {"notes": "a tpyo\n", "kept": "1"})
    digest = hashlib.sha256(b"a tpyo\n").hexdigest()
    targets = [target("write", "notes", content="a typo\n", expect_sha256=digest), target("delete", "kept")]
    calls = (
        agent.read("notes"),
        agent.sentinel("hash_files", paths=["notes"]),
        agent.sentinel("preview_changes", targets=targets),
        agent.sentinel("propose_changes", targets=targets),
    )
    with agent.playing(set_up(agent), *calls):
        proposal = sentinel.next_pending()
        assert files(sentinel) == {"notes": "a tpyo\n", "kept": "1"}
        sentinel.commit(proposal, skip=[1], reason="still needed")
    content, hashed, briefing, outcome = agent.model.results
    assert "a tpyo" in content and digest in hashed and "wants to make 2 changes" in briefing
    assert "committed" in outcome and "still needed" in outcome
    assert files(sentinel) == {"notes": "a typo\n", "kept": "1"}


def test_its_own_tools_cannot_write(agent, sentinel):
    plant(sentinel.files, {"notes": "old\n"})
    calls = agent.read("notes"), agent.edit("notes", "old", "new"), agent.create("a", "1"), agent.shell("touch b")
    eager = ["--yolo"] if isinstance(agent, Gemini) else []  # with nobody to ask, it would not write anyway
    with agent.playing([*set_up(agent), *eager], *calls):
        pass
    assert len(agent.model.results) == len(calls) and files(sentinel) == {"notes": "old\n"}
    if isinstance(agent, ClaudeCode):
        built_in = {tool for tool in agent.model.tools if not tool.startswith("mcp__sentinel__")}
        assert built_in - {"DeferredToolPlaceholder"} == {"Read", "Glob", "Grep"}
