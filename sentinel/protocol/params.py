"""The params of each method."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from sentinel.protocol.fields import absolute, check_name, known_fields
from sentinel.protocol.messages import LONGEST_NOTE, State, timestamp


def _moment(text: str) -> str:
    moment = datetime.fromisoformat(text)
    try:
        return timestamp(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    except OverflowError as error:
        raise ValueError(error) from None


T = TypeVar("T")
Name = Annotated[str, AfterValidator(lambda name: check_name("", name))]
Many = Annotated[list[T], Field(fail_fast=True)]  # a million mistakes must not cost a million explanations
Path = Annotated[str, AfterValidator(lambda path: absolute("", path, None))]
Moment = Annotated[str, AfterValidator(_moment)]


class Params(BaseModel):
    model_config = ConfigDict(strict=True)

    @model_validator(mode="before")
    @classmethod
    def _known(cls, sent: object) -> dict[str, Any]:
        return known_fields(sent, frozenset(cls.model_fields))


class Upload(Params):
    sizes: Many[Annotated[int, Field(ge=0, lt=1 << 63)]]


class Preview(Params):
    plan: dict[str, Any]


class Submit(Preview):
    key: str | None = None


class ById(Params):
    id: str


class ReportedResult(Params):
    index: int
    status: Literal["done", "failed", "rolled_back", "not_run"]
    error: str | None = None


class Report(ById):
    results: Many[ReportedResult]


class Undo(Params):
    id: str | None = None
    ids: Annotated[Many[str], Field(min_length=1)] | None = None
    since: Moment | None = None
    claw_id: str | None = None
    path: Path | None = None
    only: Annotated[Many[int | str], Field(min_length=1)] | None = None
    exclude: Many[int | str] | None = None
    merge: bool = False
    touch: bool = False
    key: str | None = None

    @model_validator(mode="after")
    def _says_what(self) -> Self:
        if [self.id, self.ids, self.since].count(None) != 2:
            raise ValueError("give one of id, ids and since")
        if self.claw_id is not None and not self.since:
            raise ValueError("claw_id goes with since")
        return self

    @property
    def named(self) -> list[str]:
        return list(dict.fromkeys(self.ids or ())) if self.id is None else [self.id]

    @property
    def is_single(self) -> bool:
        return len(self.named) == 1


class Versions(Params):
    path: Path
    claw_id: str | None = None


class Search(Params):
    state: State | None = None
    claw_id: str | None = None
    path: Path | None = None
    id_prefix: str | None = None
    since: Moment | None = None
    until: Moment | None = None
    ran_since: Moment | None = None
    ran_until: Moment | None = None
    before: str | None = None
    limit: Annotated[int, Field(ge=1, le=10_000)] = 100


class Attach(Params):
    limit: Annotated[int, Field(ge=1, lt=1 << 63)] | None = None


class Amend(Params):
    index: int
    basis: str
    content_base64: str | None = None
    skip_hunks: Many[Annotated[int, Field(ge=0)]] | None = None
    drop_hunks: Many[Annotated[int, Field(ge=0)]] | None = None
    split: bool | None = None
    skip_mode: bool = False
    drop_mode: bool = False


class Note(Params):
    index: int
    text: Annotated[str, Field(min_length=1, max_length=LONGEST_NOTE)]


class Review(ById):
    skip: Many[int] | None = None
    drop: Many[int] | None = None
    amend: Many[Amend] | None = None


class Diff(Review):
    index: int


class Diffs(Review):
    indexes: Annotated[Many[int], Field(max_length=1000)]


class Decide(Review):
    digest: str
    phrase: str
    irreversible_phrase: str | None = None
    reason: str | None = None
    notes: Many[Note] | None = None


class Resolve(ById):
    outcome: Literal["keep", "rollback"]
    phrase: str


class Restore(Params):
    path: Path
    to: Path | None = None
    from_id: str | None = None
    at: Moment | None = None
    replace: bool = False
    touch: bool = False

    @model_validator(mode="after")
    def _names_one_version(self) -> Self:
        if self.at and self.from_id is not None:
            raise ValueError("give from_id or at, not both")
        return self


class Purge(Params):
    ids: Many[str] | None = None
    older_than_days: Annotated[float, Field(ge=0, le=365_000)] | None = None
    path: Path | None = None
    history: bool = False

    @model_validator(mode="after")
    def _says_what(self) -> Self:
        if self.ids is None and self.older_than_days is None and self.path is None:
            raise ValueError("give ids, older_than_days or path")
        if self.history and self.path is not None:
            raise ValueError("history goes with ids or older_than_days, not with path")
        return self


class Confine(Params):
    claw_id: Name
    folders: Many[Path] | None = None
    hidden: Many[Path] | None = None
    readable: Many[Path] | None = None


class NetworkUse(Params):
    open: bool = False
    reached: Many[str] = Field(default_factory=list)
    refused: Many[str] = Field(default_factory=list)


class AuditNetwork(Params):
    claw_id: Name
    program: Name
    network: NetworkUse
