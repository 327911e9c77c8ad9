"""The `data:` block of a study file. It imports quickly, so mistakes are reported at once."""

import math
import re
from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from data.errors import DataError
from data.log_options import CLICKED, Impressions, Join, PastOptions
from data.option_types import ColumnName, Options, ReadingOptions

THRESHOLD = re.compile(r"\s*(>=|<=|>|<)\s*(-?\d+(?:\.\d+)?)\s*")
SplitName = Literal["train", "validation", "test"]
SPLITS: tuple[SplitName, ...] = ("train", "validation", "test")
Role = Literal["categorical", "numeric", "scaled", "multi_valued", "dates", "ignore"]
ROLES: tuple[Role, ...] = get_args(Role)


def _date_as_text(value: object) -> object:
    """YAML reads a bare date as a date, and a stored study must be plain JSON."""
    return value.isoformat() if isinstance(value, date) else value


LabelValue = bool | int | float | str
Positive = LabelValue | list[LabelValue] | None
_Mark = Annotated[str, Field(min_length=1)]
ValueSeparator = _Mark | dict[ColumnName, _Mark]
HashBuckets = Annotated[int, Field(ge=2, le=1 << 30)]
NegativeRate = Annotated[float, Field(ge=1e-6, le=1)]
Cut = Annotated[int | float | str, BeforeValidator(_date_as_text)]


OptionsT = TypeVar("OptionsT", bound=Options)


class SplitOptions(Options):
    """How rows are divided into training, validation and test."""

    by: Literal["auto", "random", "time", "order", "group", "files"] = Field(
        default="auto",
        description="`random` rows; the latest by `time`; the last in file `order`; whole "
        "`group`s, so that no user is on two sides; or your own `files`. `auto` keeps files that "
        "are named after splits, and splits your own table by time if it has times.",
    )
    column: ColumnName | Annotated[list[ColumnName], Field(min_length=2, max_length=4)] | None = (
        Field(
            default=None,
            description="The column of times or of groups. A time may also be a list of its "
            "parts, such as the columns of the year, the month and the day, or of the year and the "
            "week.",
        )
    )
    fractions: list[Annotated[float, Field(gt=0, lt=1)]] = Field(
        default=[0.8, 0.1, 0.1],
        min_length=3,
        max_length=3,
        description="The shares of training, validation and test rows.",
    )
    at: list[Cut] | None = Field(
        default=None,
        min_length=2,
        max_length=2,
        description="With `by: time`, in place of `fractions`: the two dates at which validation "
        "and test begin.",
    )
    min_positives: int = Field(
        default=10,
        ge=0,
        description="A split with fewer positives, or negatives, is refused. Cuts by time move to "
        "give each split up to ten times as many.",
    )
    train: str | None = Field(
        default=None, description="With `by: files`: a file or glob in `path`; default `train*`."
    )
    validation: str | None = Field(default=None, description="Likewise; default `val*`.")
    test: str | None = Field(default=None, description="Likewise; default `test*`.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not math.isclose(sum(self.fractions), 1):
            raise ValueError(f"fractions must add up to 1, not {sum(self.fractions):g}")
        if self.column is not None and self.by not in ("time", "group", "files") and not self.at:
            raise ValueError("`column` needs `by: time` or `by: group`")
        if self.by == "group" and isinstance(self.column, list):
            raise ValueError("a split by group takes one `column`")
        if self.by != "files" and (self.train or self.validation or self.test):
            raise ValueError("`train`, `validation` and `test` need `by: files`")
        if self.by == "files" and self.fractions != [0.8, 0.1, 0.1]:
            raise ValueError("`fractions` has no effect with `by: files`; remove it")
        if self.at and self.by not in ("time", "auto"):
            raise ValueError("`at` needs `by: time`")
        if self.at and self.fractions != [0.8, 0.1, 0.1]:
            raise ValueError("`fractions` has no effect beside `at`; remove one of them")
        return self

    @property
    def columns(self) -> list[str]:
        return [self.column] if isinstance(self.column, str) else self.column or []

    @property
    def time(self) -> str | None:
        """The column by whose times the rows are split, if there is just one."""
        return self.columns[0] if self.by in ("time", "files") and len(self.columns) == 1 else None


def fewest_of_a_class(rows: int, min_positives: int) -> int:
    """A toy table's split needs only a tenth of its rows in each class."""
    return max(1, min(min_positives, rows // 10))


class ScoringOptions(ReadingOptions):
    """How rows to score are written. What is not given follows from the rows, or from training."""

    date_format: str | None = Field(default=None, pattern="%")
    value_separator: ValueSeparator | None = None
    time_zone: str | None = Field(default=None, min_length=1)  # of the times that have none


class Target(Options):
    """What a model predicts, and how much each row counts."""

    label: ColumnName | None = None  # format 1 stored none of these
    positive: Positive = None
    group: ColumnName | None = None
    request: ColumnName | None = None
    weight: ColumnName | None = None
    negative_rate: NegativeRate = 1.0
    trusted: list[ColumnName] = Field(default=[])


class EvaluationOptions(Target, ScoringOptions):
    """How labelled rows to evaluate are written, and where their target differs from training's."""


def checked(kind: type[OptionsT], given: Mapping[str, object]) -> OptionsT:
    """Validates options that come from flags or arguments, where no study file has a line."""
    try:
        return kind.model_validate(given)
    except ValidationError as failure:
        mistake = failure.errors()[0]
        key, rule = ".".join(map(str, ("data", *mistake["loc"]))), mistake["msg"]
        if mistake["type"] == "extra_forbidden":
            rule = f"no such option; there are {', '.join(kind.model_fields)}"
        value = f" {mistake['input']!r}" if mistake["loc"] else ""
        raise DataError(f"{key}{value}: {rule.removeprefix('Value error, ')}") from None


def separator_of(column: str, separator: ValueSeparator | None, default: str = "|") -> str:
    return (separator.get(column) if isinstance(separator, dict) else separator) or default


class _Rows(Options):
    seed: int = Field(default=0, ge=0, description="Seeds the split and the sample.")
    split: SplitOptions = Field(
        default=SplitOptions(), description="By default 80/10/10 per cent of the rows."
    )
    sample: float = Field(
        default=1.0, gt=0, le=1, description="Keeps each row with this probability."
    )
    past: PastOptions | None = Field(
        default=None, description="Adds fields that count what had happened before each row."
    )


class MovieLensOptions(_Rows):
    """MovieLens ratings; one above 3 is a positive."""

    kind: Literal["movielens"] = Field(default="movielens", description="The kind of data.")
    path: str | None = Field(
        default=None,
        description="The folder or the publisher's zip, of any release. "
        "Without it, `version` is downloaded once.",
    )
    version: Literal["1m", "100k"] = Field(
        default="1m", description="The release to download when there is no `path`."
    )
    genres: bool = Field(default=False, description="Adds the movie's genres, pooled.")
    year: bool = Field(default=False, description="Adds the movie's year.")
    min_count: int = Field(
        default=1, ge=1, description="Values seen fewer times in training become unknown."
    )


class _ClickLog(_Rows, ReadingOptions):
    path: str | None = Field(default=None, description="A file, a folder or a glob.")
    hash_buckets: HashBuckets | None = Field(
        default=None, description="A column with more values than this is hashed into as many."
    )
    negative_rate: NegativeRate = Field(
        default=1.0,
        description="The share of the negatives that was kept. Probabilities and figures are then "
        "those of the full log.",
    )

    @model_validator(mode="after")
    def _groups_have_a_column(self) -> Self:
        if self.split.by == "group" and not (self.split.column or getattr(self, "group", None)):
            raise ValueError("a split by group needs `split.column`")
        return self


class CriteoOptions(_ClickLog):
    """Criteo's display advertising logs: 13 counts and 26 categories."""

    kind: Literal["criteo"] = Field(default="criteo", description="The kind of data.")
    min_count: int = Field(
        default=10, ge=1, description="Values seen fewer times in training become unknown."
    )

    @model_validator(mode="after")
    def _dates_have_a_column(self) -> Self:
        if self.split.at and not self.split.column:
            raise ValueError("Criteo's rows have no times for `split.at`; use `split.fractions`")
        return self


class AvazuOptions(_ClickLog):
    """Avazu's mobile advertising logs."""

    kind: Literal["avazu"] = Field(default="avazu", description="The kind of data.")
    min_count: int = Field(
        default=4, ge=1, description="Values seen fewer times in training become unknown."
    )


def _label_or_impressions(schema: dict[str, Any]) -> None:
    schema["required"].remove("label")
    schema["anyOf"] = [{"required": ["label"]}, {"required": ["impressions"]}]


class TableOptions(_ClickLog):
    """Your own table. Columns that are given no role get a guessed one."""

    model_config = ConfigDict(json_schema_extra=_label_or_impressions)

    kind: Literal["table"] = Field(default="table", description="The kind of data.")
    label: ColumnName = Field(
        description="The column to predict; in a file without a header, its position from 0."
    )
    impressions: Impressions | None = Field(
        default=None, description="In place of `label`: makes a row of each item that was shown."
    )
    time: ColumnName | None = Field(
        default=None, description="The column of the rows' times. It implies a split by time."
    )
    join: list[Join] = Field(default=[], description="Side tables, which are joined in order.")
    positive: Positive = Field(
        default=None,
        description='The positive label, a list of them, or a threshold such as "> 3". '
        "Not needed for 0/1, -1/1, true/false and yes/no.",
    )
    group: ColumnName | None = Field(
        default=None, description="The column of users, for per-user AUC and the bootstrap."
    )
    request: ColumnName | None = Field(
        default=None,
        description="The column that rows of one request share. It is no field, no split cuts a "
        "request, and it gives AUC within a request, MRR and nDCG.",
    )
    weight: ColumnName | None = Field(
        default=None, description="The column of row weights, for the loss and for every figure."
    )
    categorical: list[ColumnName] = Field(default=[], description="Columns of categories.")
    numeric: list[ColumnName] = Field(
        default=[], description="Columns of numbers, bucketed by training quantiles."
    )
    scaled: list[ColumnName] = Field(
        default=[], description="Columns of numbers that, standardised, scale an embedding."
    )
    multi_valued: list[ColumnName] = Field(
        default=[], description="Columns with several categories per row, pooled."
    )
    dates: list[ColumnName] = Field(
        default=[], description="Columns of dates; each gives the weekday, and the hour if any."
    )
    ignore: list[ColumnName] = Field(default=[], description="Columns to leave out.")
    trusted: list[ColumnName] = Field(
        default=[],
        description="Columns that are right as they are: one that predicts the label but is known "
        "beforehand, uneven weights, labels that look alike, or a very common user.",
    )
    min_count: int = Field(
        default=1, ge=1, description="Categories seen fewer times in training become unknown."
    )
    buckets: int = Field(
        default=32, ge=2, le=10_000, description="The most buckets of a numeric column."
    )
    value_separator: ValueSeparator = Field(
        default="|",
        description="Between the values of a multi-valued cell; one for all, or one per column.",
    )
    max_values: int = Field(
        default=32, ge=1, le=1_000, description="A multi-valued cell keeps this many values."
    )
    keep_last: list[ColumnName] = Field(
        default=[],
        description="Multi-valued columns, such as histories, whose cells keep their last values "
        "rather than their first.",
    )
    date_format: str | None = Field(
        default=None,
        pattern="%",
        description="Such as `%d/%m/%Y`, where dates could be read in two ways; `%s` is Unix time.",
    )
    stored_fields: dict[str, int] | None = Field(
        default=None,
        description="Written for run folders of formats 1 and 2, which stored the sizes of their "
        "fields and not all roles. A column without a role gives these fields, or none.",
    )

    @model_validator(mode="before")
    @classmethod
    def _impressions_give_the_label(cls, values: Any) -> Any:
        has_impressions = isinstance(values, dict) and values.get("impressions")
        return {"label": CLICKED} | values if has_impressions else values

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        seen = {self.label: "label"}
        for role in ROLES:
            for name in getattr(self, role):
                if name in seen:
                    raise ValueError(f"{name!r} is in `{seen[name]}` and again in `{role}`")
                seen[name] = role
        for key, names, fitting in (
            ("weight", filter(None, [self.weight]), "ignore"),
            ("request", filter(None, [self.request]), "ignore"),
            ("keep_last", self.keep_last, "multi_valued"),
        ):
            for name in names:
                if seen.get(name, fitting) != fitting:
                    raise ValueError(f"{name!r} is in `{seen[name]}`, so it can't be in `{key}`")
        if self.split.by == "time" and not (self.split.column or self.time):
            raise ValueError("a split by time needs `split.column` or `time`")
        if (
            self.time
            and self.split.by != "group"
            and {name.casefold() for name in self.split.columns} - {self.time.casefold()}
        ):
            raise ValueError("`time` and `split.column` name different columns; remove the second")
        return self


class SyntheticOptions(Options):
    """Generated clicks with planted pairwise interactions."""

    kind: Literal["synthetic"] = Field(default="synthetic", description="The kind of data.")
    rows: int = Field(default=30_000, ge=10, le=50_000_000, description="Rows to generate.")
    users: int = Field(default=60, ge=2, le=1_000_000, description="Distinct users.")
    items: int = Field(default=40, ge=2, le=1_000_000, description="Distinct items.")
    seed: int = Field(default=0, ge=0, description="Seeds the split.")


FileOptions = MovieLensOptions | CriteoOptions | AvazuOptions | TableOptions
DataOptions = Annotated[FileOptions | SyntheticOptions, Field(discriminator="kind")]
