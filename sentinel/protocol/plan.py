"""A plan as a Claw writes it. Plain typed dictionaries, which `validation` checks with pydantic."""

from typing import Literal, Required

from typing_extensions import TypedDict

Executor = Literal["sentinel", "claw"]


class Edit(TypedDict):
    """Replace `old`, which must occur exactly once, with `new`."""

    old: str
    new: str


class Target(TypedDict, total=False):
    """One operation. It sees the effects of those before it."""

    action: Required[str]
    path: Required[str]
    destination: str
    overwrite: bool
    content: str
    content_base64: str
    edits: list[Edit]
    mode: str
    target: str
    description: str
    reversible: bool
    expect_sha256: str
    executor: Executor


class Plan(TypedDict, total=False):
    claw_id: Required[str]
    operation_type: Required[str]
    targets: Required[list[Target]]
    reversible: bool
    cwd: str
    executor: Executor
    description: str


SYNONYMS = {"rename": "move", "overwrite": "write"}

# For each action that Sentinel performs: the fields that it needs, and those that it may have.
ACTIONS: dict[str, tuple[set[str], set[str]]] = {
    "move": ({"destination"}, {"overwrite"}),
    "copy": ({"destination"}, {"overwrite"}),
    "create": (set(), {"content", "content_base64", "mode"}),
    "write": (set(), {"content", "content_base64", "mode"}),
    "append": (set(), {"content", "content_base64"}),
    "edit": ({"edits"}, set()),
    "mkdir": (set(), {"mode"}),
    "delete": (set(), set()),
    "chmod": ({"mode"}, set()),
    "symlink": ({"target"}, set()),
}
