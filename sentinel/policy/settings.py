"""config/sentinel.toml. It is read again whenever it changes, and a mistake in it shuts the gate."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Annotated, Any, Self

import bracex
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator, model_validator

from sentinel.protocol.actions import normal_action
from sentinel.protocol.fields import absolute, explain
from sentinel.protocol.hosts import check_host
from sentinel.protocol.keys import lower_keys
from sentinel.protocol.text import escape, show_path

Positive = Annotated[int, Field(gt=0)]
NotNegative = Annotated[int, Field(ge=0)]


def _lower_keys(table: Any) -> Any:
    return lower_keys(table) if isinstance(table, dict) else table


def _pattern(pattern: str) -> str:
    """Refuse a pattern that can match no resolved path. It would seem to protect something, and would not."""
    for each in alternatives(pattern):
        if ".." in each.split("/") or re.match(r"\$HOME\b|~\w+/", each):
            raise ValueError(f'"{pattern}" can match nothing: write ~/ for the home folder, and no ".."')
    return pattern


def alternatives(pattern: str) -> list[str]:
    """Expand braces. A space, as in "{pem, key}", may or may not be meant, so both readings are returned."""
    pattern = pattern.replace("${HOME}", "$HOME")
    tight = re.sub(r"\{[^{}]*\}", lambda choices: re.sub(r"\s*([{,}])\s*", r"\1", choices[0]), pattern.strip())
    try:
        spellings = dict.fromkeys([pattern, tight or pattern])
        return [each for spelling in spellings for each in bracex.expand(spelling, keep_escapes=True)]
    except bracex.ExpansionLimitException as error:
        raise ValueError(error) from None


Glob = Annotated[str, Field(min_length=1), AfterValidator(_pattern)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    _any_case = model_validator(mode="before")(_lower_keys)


class ClawRules(Table):
    name: str | None = None
    roots: list[Annotated[str, AfterValidator(lambda root: absolute("root", root, None))]] | None = None
    deny: list[Glob] = []
    actions: list[Annotated[str, AfterValidator(normal_action)]] | None = None
    mutation_default: bool = False
    hosts: list[Annotated[str, AfterValidator(check_host)]] = []
    hide: list[Glob] = []

    @property
    def is_only_for_the_sandbox(self) -> bool:
        return bool(self.model_fields_set) and self.model_fields_set <= {"hosts", "hide"}

    @model_validator(mode="after")
    def _default_needs_roots(self) -> Self:
        if self.mutation_default and not self.roots:
            raise ValueError("mutation_default = true needs roots")
        return self


class Limits(Table):
    message_bytes: Positive = 256 << 20
    json_depth: Annotated[int, Field(ge=8, le=500)] = 64
    batch_calls: Positive = 1_000
    plan_operations: Positive = 250_000
    pending_per_claw: Positive = 10_000
    pending_content_bytes: Positive = 16 << 30
    connections: Positive = 1_024


class Audit(Table):
    """How much of what is permanently deleted the trail keeps."""

    file_bytes: NotNegative = 1 << 20
    plan_bytes: NotNegative = 64 << 20


class Notify(Table):
    enabled: bool = True
    command: Annotated[list[str], Field(min_length=1)] | None = None
    interval_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 60


class Settings(Table):
    hide: list[Glob] = []
    claws: dict[str, ClawRules] | None = None
    limits: Limits = Limits()
    audit: Audit = Audit()
    notify: Notify = Notify()

    _ids_in_any_case = field_validator("claws", mode="before")(_lower_keys)

    def rules_for(self, claw_id: str) -> ClawRules | None:
        """None for a Claw that may propose nothing. Giving one Claw its hosts does not shut out the others."""
        if self.claws is None:
            return ClawRules()
        if claw_id.lower() in self.claws:
            return self.claws[claw_id.lower()]
        if self.claws and all(rules.is_only_for_the_sandbox for rules in self.claws.values()):
            return ClawRules()
        return None

    def hidden_globs(self, rules: ClawRules) -> list[str]:
        return [each for pattern in (*self.hide, *rules.hide) for each in alternatives(pattern)]


def _odd_character(text: bytes, complaint: str) -> str:
    """Name the character at a TOML error if it is not ASCII. A pasted no-break space or curly quote is hard to see."""
    if not (place := re.search(r"line (\d+), column (\d+)", complaint)):
        return ""
    found = text.decode("utf-8-sig").split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
    return "" if found.isascii() else f"; there is a {unicodedata.name(found, 'character that is not ASCII').lower()}"


class SettingsFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._state: tuple[bytes, Settings, str | None] = (b"", Settings(), None)
        self.last_read: tuple[Settings, str | None] = Settings(), None  # for the event loop, which reads no disk

    def read(self) -> tuple[Settings, str | None]:
        """The last good settings, and what is wrong with the file if it is no longer those."""
        self.last_read = found = self._read()
        return found

    def _read(self) -> tuple[Settings, str | None]:
        seen, settings, mistake = self._state
        try:
            text = self._path.read_bytes()
        except OSError as error:
            if not self._is_absent(error):
                return settings, f"{show_path(str(self._path))}: {error.strerror}"
            text = b""
        if text != seen:
            try:
                settings, mistake = Settings.model_validate(tomllib.loads(text.decode("utf-8-sig"))), None
            except UnicodeDecodeError:
                mistake = f"{show_path(str(self._path))}: it is not saved as UTF-8"
            except tomllib.TOMLDecodeError as error:
                mistake = f"{show_path(str(self._path))}: {escape(str(error))}{_odd_character(text, str(error))}"
            except RecursionError:
                mistake = f"{show_path(str(self._path))}: it is nested too deeply"
            except ValueError as error:
                mistake = f"{show_path(str(self._path))}: {escape(explain(error))}"
            self._state = text, settings, mistake
        return settings, mistake

    def _is_absent(self, error: OSError) -> bool:
        """Settings that are merely out of reach, behind a dead link or a closed folder, must not open the gate."""
        ways = (self._path, self._path.parent)
        return isinstance(error, FileNotFoundError) and not any(way.is_symlink() and not way.exists() for way in ways)

    @property
    def current(self) -> Settings:
        return self.read()[0]
