"""The bodies of requests and answers, and the limits past which a request is refused."""

from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json

from data.errors import MAX_COLUMNS, quoted
from study.errors import InputError

Scalar = int | str | float | bool | None
Row = dict[str, Scalar | list[Scalar]]
Columns = dict[str, list[Any]]

# The context is repeated for each candidate, and a column that one row names is a cell in all. So a
# small body can stand for a large table, which may be this many times the largest body.
_MOST_GROWTH = 8
_CELL_BYTES = 8


class TooLarge(InputError):
    pass


@dataclass(frozen=True)
class Limits:
    rows: int
    body_bytes: int

    def columns_of(self, rows: list[Row], context: Row) -> Columns:
        """The rows as one table, each with the context's values."""
        if len(rows) > self.rows:
            raise TooLarge(
                f"The request has {len(rows):,} rows, and the limit is {self.rows:,}. Send fewer "
                "at a time, or start the server with a higher --max-rows."
            )
        names = dict.fromkeys(chain.from_iterable(rows))
        if both := next((name for name in context if name in names), None):
            raise InputError(f"{quoted(both)} is both in the context and in a candidate.")
        width = len(names) + len(context)
        size = len(rows) * (_CELL_BYTES * width + len(to_json(context)))
        if width > MAX_COLUMNS or size > _MOST_GROWTH * self.body_bytes:
            raise TooLarge(
                f"The request stands for a table of {len(rows):,} rows, {width:,} columns and "
                f"{size / 1e6:,.0f} MB, which is too large. Send only the model's columns."
            )
        own = {name: [row.get(name) for row in rows] for name in names}
        return {name: [value] * len(rows) for name, value in context.items()} | own


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    @classmethod
    def parsed(cls, content: bytes) -> Self:
        try:
            return cls.model_validate_json(content)
        except ValidationError as error:
            raise InputError(_first_mistake(error)) from None


def _first_mistake(error: ValidationError) -> str:
    first = error.errors(include_url=False, include_input=False, include_context=False)[0]
    place, problem = first["loc"], first["msg"]
    cell_depth = 2 if place[:1] == ("context",) else 3
    if len(place) > cell_depth:  # the rest names the types that were tried
        place = place[:cell_depth]
        problem = "A value must be a number, text, true, false, null or a list of those"
        problem += ". Give a nested column a name such as 'geo.city'"
    return f"{quoted('.'.join(map(str, place))) if place else 'The body'}: {problem}."


class PredictRequest(Body):
    rows: list[Row] = Field(
        fail_fast=True, description="Raw rows, with the columns that /health lists."
    )


class RankRequest(Body):
    context: Row = Field({}, description="The columns that all candidates share, such as the user.")
    candidates: list[Row] = Field(fail_fast=True, description="Each candidate's own columns.")
    top: int | None = Field(None, ge=1, description="How many to return; left out, all.")


class PredictAnswer(BaseModel):
    probabilities: list[float] = Field(description="One for each row, in order.")


class Ranked(BaseModel):
    index: int = Field(description="Its position among the request's candidates, from 0.")
    probability: float
    candidate: Row


class RankAnswer(BaseModel):
    ranked: list[Ranked] = Field(description="The likeliest first. Of two equals, the earlier.")


class Refusal(BaseModel):
    detail: str = Field(description="What is wrong with the request.")


class ModelIdentity(BaseModel):
    id: str = Field(description="A digest of the model's files. Each answer has it as X-Model-Id.")
    label: str
    members: dict[str, float]
    columns: list[str] = Field(description="The columns that a row needs.")
    loaded: datetime


class Health(BaseModel):
    status: str = Field(description="`ok`, or `degraded` while there are problems.")
    model: ModelIdentity
    state_end: datetime | None = Field(description="The last event that `past` has counted.")
    state_age_seconds: float | None
    problems: list[str] = Field(description="Why a new model or a log file could not be read.")
