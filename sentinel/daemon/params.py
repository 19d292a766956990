"""The params of each method."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from sentinel.approval.records import timestamp
from sentinel.approval.validation import absolute
from sentinel.protocol.messages import State


def _moment(text: str) -> str:
    moment = datetime.fromisoformat(text)
    try:
        return timestamp(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    except OverflowError as error:
        raise ValueError(error) from None


Path = Annotated[str, AfterValidator(lambda path: absolute("it", path, None))]
Moment = Annotated[str, AfterValidator(_moment)]


class Params(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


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
    results: list[ReportedResult]


class Undo(ById):
    only: Annotated[list[int], Field(min_length=1)] | None = None
    key: str | None = None


class Search(Params):
    state: State | None = None
    claw_id: str | None = None
    path: Path | None = None
    id_prefix: str | None = None
    since: Moment | None = None
    until: Moment | None = None
    before: str | None = None
    limit: Annotated[int, Field(ge=1, le=10_000)] = 100


class Review(ById):
    skip: list[int] | None = None


class Diff(ById):
    index: int


class Decide(Review):
    digest: str
    phrase: str
    irreversible_phrase: str | None = None
    reason: str | None = None


class Resolve(ById):
    outcome: Literal["keep", "rollback"]
    phrase: str


class Restore(Params):
    path: Path
    to: Path | None = None
    from_id: str | None = None


class Purge(Params):
    ids: list[str] | None = None
    older_than_days: Annotated[float, Field(ge=0, le=365_000)] | None = None

    @model_validator(mode="after")
    def _says_what(self) -> Self:
        if self.ids is None and self.older_than_days is None:
            raise ValueError("give ids or older_than_days")
        return self


class Confine(Params):
    claw_id: str
