"""What a plan can ask for: one type for each action, told apart by its `action` field.

Validation, the MCP schemas and the SDK's types all derive from `Action`. A docstring here is what a model is told.
"""

from typing import Annotated, Any, Literal, NamedTuple, NotRequired, Required, get_args, get_type_hints

from typing_extensions import TypedDict

# The marks tell validation what more to check.
Path = Annotated[str, "path"]  # absolute, or from ~/ or the plan's cwd
LinkText = Annotated[str, "link text"]
Mode = Annotated[str, "mode"]  # octal, such as "755"
Sha256 = Annotated[str, "sha256"]
Encoding = Annotated[str, "encoding"]  # one of Python's, such as "utf-16" or "cp1252"
Time = Annotated[int, "time"]  # nanoseconds since 1970
Group = Annotated[int, "group"]  # a gid
Xattrs = Annotated[dict[str, str], "xattrs"]  # in base64: all of user.* and system.posix_acl_* that the entry will have


class Passage(TypedDict):
    """Replace `old`, which must occur exactly once, with `new`."""

    old: str
    new: str


Passages = Annotated[list[Passage], "passages"]


class _Common(TypedDict, total=False):
    path: Required[Path]
    description: str
    reversible: bool
    expect_sha256: Sha256
    executor: Literal["sentinel"]


class _Relocation(_Common):
    destination: Path
    overwrite: NotRequired[bool]


class _Content(_Common, total=False):
    """One of these at most. The client sends a `content_file` as an upload, and puts its number in its place."""

    content: str
    content_base64: str
    content_file: str


class _Times(TypedDict, total=False):
    """One of these at most. With neither, the entry gets the time at which the plan runs."""

    mtime_ns: Time
    written_ns: Time  # also gives it that time, but entries with a later written_ns come out newer


class _Rights(TypedDict, total=False):
    mode: Mode
    group: Group
    xattrs: Xattrs


class Delete(_Common):
    """Removes a file, a link or a whole folder. It can be undone."""

    action: Literal["delete"]


class Write(_Content, _Rights, _Times):
    """Creates or replaces a whole file."""

    action: Literal["write", "overwrite"]


class Edit(_Common):
    """Replaces literal text: each `old` in edits must occur exactly once. Best for changing part of a file.

    Line ends need not match. For a file that is not UTF-8, give its encoding.
    """

    action: Literal["edit"]
    edits: Passages
    encoding: NotRequired[Encoding]


class Move(_Relocation):
    """Moves or renames. destination is the exact new name, or ends in "/" for "into this folder"."""

    action: Literal["move", "rename"]


class Copy(_Relocation):
    """Copies a file, a link or a whole folder. As with move, a file at the destination needs overwrite."""

    action: Literal["copy"]


class Mkdir(_Common, _Rights):
    """Makes a folder. An existing one is left as it is."""

    action: Literal["mkdir"]
    mtime_ns: NotRequired[Time]


class Create(_Content, _Rights, _Times):
    """Makes a new file. Refused if the name exists."""

    action: Literal["create"]


class Symlink(_Common, _Times):
    """Makes a link at path, pointing to target."""

    action: Literal["symlink"]
    target: LinkText


class Link(_Common):
    """Makes path a hard link to the file at source. A file at path needs overwrite."""

    action: Literal["link"]
    source: Path
    overwrite: NotRequired[bool]


class Append(_Content):
    """Adds content at the end of a file, or creates it."""

    action: Literal["append"]


class Chmod(_Common):
    """Sets the mode, an octal string such as "755"."""

    action: Literal["chmod"]
    mode: Mode
    xattrs: NotRequired[Xattrs]


class Touch(_Common, _Times):
    """Gives an existing entry the present time."""

    action: Literal["touch"]


# In a briefing's order.
Action = Delete | Write | Edit | Move | Copy | Mkdir | Create | Symlink | Link | Append | Chmod | Touch

Executor = Literal["sentinel", "claw"]


class ClawAction(TypedDict, total=False):
    """An operation that the Claw performs itself. To Sentinel its fields are only words."""

    action: Required[str]
    executor: Required[Literal["claw"]]
    path: Required[str]
    destination: str
    overwrite: bool
    content: str
    content_base64: str
    edits: list[Passage]
    mode: str
    target: str
    description: str
    reversible: bool
    expect_sha256: str


class Shape(NamedTuple):
    """A member of `Action`, for code that reads types."""

    type: Any
    names: tuple[str, ...]  # its own, then its synonyms
    fields: dict[str, Any]
    required: frozenset[str]

    @classmethod
    def of(cls, member: Any) -> "Shape":
        fields = get_type_hints(member)
        return cls(member, get_args(fields["action"]), fields, member.__required_keys__)


ACTIONS = {shape.names[0]: shape for shape in map(Shape.of, get_args(Action))}
SYNONYMS = {synonym: name for name, shape in ACTIONS.items() for synonym in shape.names[1:]}


def normal_action(action: str) -> str:
    return SYNONYMS.get(action.lower(), action.lower())
