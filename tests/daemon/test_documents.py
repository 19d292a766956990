"""The reference pages name all that is public."""

import re
from inspect import getmodule
from pathlib import Path

from pydantic import BaseModel

import sentinel_client
from sentinel.protocol import actions, errors, messages, params, plan

TOP = Path(__file__).parents[2]


def words_in_code(page):
    prose = re.sub(r"(?s)```.*?```", "", (TOP / "docs" / page).read_text())
    return set(re.findall(r"[\w.]+", " ".join(re.findall(r"`([^`]+)`", prose))))


def test_the_protocol():
    methods = re.findall(r'"(\w+\.\w+)": self', (TOP / "sentinel/daemon/methods.py").read_text())
    shapes = [plan.Plan]  # for a draft's report, the page refers to the source
    for module in (actions, messages, params):
        shapes += [each for each in vars(module).values() if isinstance(each, type) and getmodule(each) is module]
    fields = {name for each in shapes if hasattr(each, "__total__") for name in each.__annotations__}
    models = [each for each in shapes if issubclass(each, BaseModel)]
    fields |= {name for each in models for name in each.model_fields}
    assert len(methods) > 20 and {"mtime_ns", "ran_since", "waits_for"} < fields
    assert {*methods, *fields} - words_in_code("protocol.md") == set()
    page = (TOP / "docs/protocol.md").read_text()
    assert all(str(each.code) in page for each in errors.SentinelError.__subclasses__())


def test_the_sdk():
    methods = {name for name in vars(sentinel_client.Claw) if not name.startswith("_")}
    assert methods == {name for name in vars(sentinel_client.AsyncClaw) if not name.startswith("_")}
    assert {*methods, *sentinel_client.__all__} - words_in_code("sdk.md") == set()
