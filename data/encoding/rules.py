"""Rules that turn a column's values into a field's tokens, in training and in prediction."""

import math
import zlib
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from data.reading.cells import (
    TEXT,
    as_dictionary,
    as_text,
    booleans_as_digits,
    bytes_of,
    clean,
    is_missing,
    split_items,
    to_numbers,
    to_numpy,
)
from data.reading.dates import Zones, on_same_clock, require_dates, try_dates, zones_of
from data.shaping.spelling import null_spelling

_HOURS = [f"{hour:02}" for hour in range(24)]
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class _Rule(BaseModel):
    """`tokens` gives one text per value, or a list of them; a null or empty one is unknown."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    role: ClassVar[str]

    @property
    def keeps_text(self) -> bool:
        """Whether its tokens are the values as they are spelt."""
        return False

    def with_habits_of(self, values: pa.Array) -> Self:
        """Records how training writes its values, where rows to score might do otherwise."""
        return self


class _Hashable(_Rule):
    hash_buckets: int | None = None
    # A hash hides that a value is known in another letter case, so the case is restored first.
    letter_case: Literal["lower", "upper"] | None = None

    @property
    def keeps_text(self) -> bool:
        return not self.hash_buckets

    def with_habits_of(self, values: pa.Array) -> Self:
        content = bytes_of(values) if self.hash_buckets else b""
        case = "lower" if content.islower() else "upper" if content.isupper() else None
        return self.model_copy(update={"letter_case": case})

    def _hashed(self, tokens: pa.Array) -> pa.Array:
        if (buckets := self.hash_buckets) is None:
            return tokens
        if self.letter_case:
            tokens = (pc.ascii_lower if self.letter_case == "lower" else pc.ascii_upper)(tokens)
        texts = to_numpy(tokens)
        return pa.array([t and f"#{zlib.crc32(t.encode()) % buckets}" for t in texts], TEXT)


def _named(names: Sequence[str], indexes: NDArray[np.intp], missing: NDArray[np.bool_]) -> pa.Array:
    return _by_index(["", *names], np.where(missing, 0, indexes + 1))


def _by_index(names: list[str], indexes: NDArray[np.intp]) -> pa.Array:
    """Returns a dictionary array, so that each name is looked up once and not once per row."""
    return pa.DictionaryArray.from_arrays(indexes, pa.array(names, TEXT), safe=False)


class Category(_Hashable):
    kind: Literal["category"] = "category"
    role: ClassVar[str] = "categorical"
    missing: str = ""  # the token of an empty cell, where that is a category of its own
    date_format: str | None = None  # set if the categories are dates, whose spelling varies
    zones: Zones | None = None  # of training's dates, if that is known
    time_zone: str | None = Field(default=None, exclude=True)  # set only while rows are scored
    numbers: bool = False  # set if the categories are numbers: NA is then missing, and true is 1

    @property
    def keeps_text(self) -> bool:
        return not (self.hash_buckets or self.date_format)

    def with_habits_of(self, values: pa.Array) -> Self:
        if self.date_format:
            return self.model_copy(update={"zones": zones_of(values, self.date_format)})
        missing = self.missing or (
            null_spelling(values) if self.keeps_text and not self.numbers else ""
        )
        return super().with_habits_of(values).model_copy(update={"missing": missing})

    def tokens(self, values: pa.Array) -> pa.Array:
        values = clean(values)
        if format := self.date_format:
            moments = try_dates(values, format)
            moments = on_same_clock(values, moments, format, self.zones, self.time_zone)
            dates = as_text(pa.array(moments.astype("datetime64[s]"), from_pandas=True))
            values = pc.if_else(np.isnat(moments) & ~is_missing(values), values, dates)
        if self.numbers:
            values = pc.if_else(is_missing(values), pa.scalar("", TEXT), booleans_as_digits(values))
        tokens = self._hashed(values)
        if self.missing and (empty := to_numpy(pc.binary_length(tokens)) == 0).any():
            return pc.if_else(empty, pa.scalar(self.missing, TEXT), tokens)
        return tokens


class Categories(_Hashable):
    kind: Literal["categories"] = "categories"
    role: ClassVar[str] = "multi_valued"
    separator: str = "|"
    max_values: int = 32
    brackets: bool = False  # set if a cell such as ['a', 'b'] is a list
    keep_last: bool = False  # set if the items are taken from the last one backwards

    def tokens(self, values: pa.Array) -> pa.Array:
        lists = split_items(values, self.separator, self.brackets)
        items = clean(lists.flatten())
        present = to_numpy(pc.binary_length(items)) > 0
        owners = to_numpy(pc.list_parent_indices(lists))[present]
        offsets = np.searchsorted(owners, np.arange(len(values) + 1))
        items = self._hashed(items.filter(present))
        if self.keep_last:
            items = items.take(offsets[owners] + offsets[owners + 1] - 1 - np.arange(len(items)))
        return pa.LargeListArray.from_arrays(offsets, items)


class Quantiles(_Rule):
    kind: Literal["quantiles"] = "quantiles"
    role: ClassVar[str] = "numeric"
    edges: list[float]

    def tokens(self, values: pa.Array) -> pa.Array:
        numbers = to_numbers(values)
        # Edges are training values, and pandas' parser can be one bit below such a value.
        slack = np.abs(numbers) * 1e-14
        buckets = np.searchsorted(self.edges, numbers + slack, side="right")
        buckets += np.abs(numbers - np.array(self._twins)[buckets]) <= slack
        return _named(self._names, buckets, np.isnan(numbers))

    @cached_property
    def _twins(self) -> list[float]:
        """For each bucket, the number just below its end that stands for that end, if any."""
        twins = [twin if (twin := _float32_twin(edge)) < edge else math.nan for edge in self.edges]
        return [*twins, math.nan]

    def ascending(self, tokens: list[str]) -> list[str]:
        present = set(tokens)
        return [name for name in dict.fromkeys(self._names) if name in present]

    @cached_property
    def _names(self) -> list[str]:
        bounds = ["-inf", *(f"{edge:.14g}" for edge in self.edges), "inf"]
        return [f"[{low}, {high})" for low, high in pairwise(bounds)]


def _float32_twin(number: float) -> float:
    """Gives 9.989999771118164 for 9.99, which is its float32 as a double, and the reverse."""
    if abs(number) >= 2**24:
        return number
    single = np.float32(number)
    wide, short = float(single), float(str(single))
    if float(f"{wide:.11g}") == wide:  # so short a number may have been meant as it is
        return number
    return (
        wide if number == short else short if math.isclose(number, wide, rel_tol=1e-14) else number
    )


class Scaled(_Rule):
    kind: Literal["scaled"] = "scaled"
    role: ClassVar[str] = "scaled"
    mean: float
    deviation: float

    def tokens(self, values: pa.Array) -> pa.Array:
        return _named(["number"], np.zeros(len(values), np.intp), np.isnan(to_numbers(values)))

    def scales(self, values: pa.Array) -> NDArray[np.float32]:
        """Standardises the numbers. A missing one gives 1, which leaves its embedding unscaled."""
        standard = (to_numbers(values) - self.mean) / self.deviation
        return np.nan_to_num(np.clip(standard, -1e6, 1e6), nan=1.0).astype(np.float32)


class LogSquare(_Rule):
    """Criteo's counts: z above 2 falls in bucket floor(ln(z)²); any other is its own bucket."""

    kind: Literal["log_square"] = "log_square"
    role: ClassVar[str] = "numeric"

    def tokens(self, values: pa.Array) -> pa.Array:
        numbers = to_numbers(values)
        # Buckets start at 3, above every number that is kept as it is.
        keys = np.where(numbers > 2, 3 + np.floor(np.log(np.maximum(numbers, 2)) ** 2), numbers)
        keys[np.isnan(keys)] = math.inf
        encoded = pa.array(keys).dictionary_encode()
        return _by_index(list(map(_bucket_name, encoded.dictionary.tolist())), encoded.indices)

    def ascending(self, tokens: list[str]) -> list[str]:
        buckets = set(tokens) - {_bucket_name(math.inf)}
        return sorted(buckets, key=lambda name: ("=" in name, float(name.rpartition("=")[2])))


@lru_cache(maxsize=4096)
def _bucket_name(key: float) -> str:
    if key == math.inf:
        return "(missing)"
    return f"ln²={key - 3:g}" if key > 2 else f"{key + 0:.14g}"


class Calendar(_Rule):
    kind: Literal["calendar"] = "calendar"
    role: ClassVar[str] = "dates"
    part: Literal["hour", "weekday"]
    date_format: str
    zones: Zones | None = None  # of training's times, if that is known
    time_zone: str | None = Field(default=None, exclude=True)  # set only while rows are scored

    def with_habits_of(self, values: pa.Array) -> Self:
        return self.model_copy(update={"zones": zones_of(values, self.date_format)})

    def tokens(self, values: pa.Array) -> pa.Array:
        values = clean(values)
        moments = try_dates(values, self.date_format)
        require_dates(values, moments)
        moments = on_same_clock(values, moments, self.date_format, self.zones, self.time_zone)
        hours = moments.astype("datetime64[h]").astype(np.intp)
        if self.part == "hour":
            return _named(_HOURS, hours % 24, np.isnat(moments))
        return _named(_WEEKDAYS, (hours // 24 + 3) % 7, np.isnat(moments))  # 0 was a Thursday


Rule = Annotated[
    Category | Categories | Quantiles | Scaled | LogSquare | Calendar, Field(discriminator="kind")
]


class Recipe(BaseModel):
    """One field: the column that it is made from, and how."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    name: str
    column: str
    rule: Rule
    # A side table, such as user -> age: the rule is applied to what the column's value maps to.
    lookup: dict[str, str] | None = None

    def looked_up(self, values: pa.Array) -> pa.Array:
        if self.lookup is None:
            return values
        keys = as_dictionary(values)
        found = [self.lookup.get(key, "") for key in to_numpy(clean(keys.dictionary))]
        return pa.array(found, TEXT).take(keys.indices)
