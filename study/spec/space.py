"""The values that each parameter of a model may take."""

import hashlib
import json
import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from models import catalogue
from reports.wording.phrases import short

Params = dict[str, Any]


@dataclass(frozen=True)
class Choice:
    """A list of values. A fixed parameter is a choice of one."""

    values: Sequence[Any]

    def __contains__(self, value: Any) -> bool:
        return value in self.values

    def own(self, value: Any) -> Any:
        """The listed value that equals `value`, such as 2 for 2.0."""
        return self.values[self.values.index(value)]

    def written(self) -> Any:
        # With `choice` spelt out, a stored study can be read without knowing the options' types.
        if len(self.values) > 1 or isinstance(self.values[0], dict):
            return {"choice": list(self.values)}
        return self.values[0]


@dataclass(frozen=True)
class Range:
    """Whole numbers if its ends are ints, else real numbers. Both ends are included."""

    low: float
    high: float
    log: bool = False

    @property
    def values(self) -> Sequence[int] | None:
        if isinstance(self.low, int) and isinstance(self.high, int):
            return range(self.low, self.high + 1)
        return None

    def __contains__(self, value: Any) -> bool:
        if not isinstance(value, int | float) or not self.low <= value <= self.high:
            return False
        return self.values is None or value == int(value)

    def own(self, value: float) -> float:
        return float(value) if self.values is None else int(value)

    def written(self) -> Any:
        return {"min": self.low, "max": self.high} | ({"log": True} if self.log else {})


Dimension = Choice | Range


def from_written(value: Any) -> Dimension:
    """Reads what a dimension's `written` gave. It checks nothing."""
    if not isinstance(value, dict):
        return Choice([value])
    if "choice" in value:
        return Choice(value["choice"])
    return Range(value["min"], value["max"], value.get("log", False))


def size(dimension: Dimension) -> float:
    return math.inf if dimension.values is None else len(dimension.values)


def first_value(dimension: Dimension) -> Any:
    return dimension.low if isinstance(dimension, Range) else dimension.values[0]


def _value_at(dimension: Dimension, position: float) -> Any:
    """The value that lies this fraction of the way through a list or a range."""
    if isinstance(dimension, Range) and dimension.log:
        value = dimension.low * (dimension.high / dimension.low) ** position
        return value if dimension.values is None else round(value)
    if (values := dimension.values) is not None:
        return values[int(position * len(values))]
    assert isinstance(dimension, Range)
    return dimension.low + position * (dimension.high - dimension.low)


def axis_values(dimension: Dimension, most: int) -> list[Any]:
    """All of a list or a short range, and otherwise `most` values from one end to the other.

    Counts such as heads matter by their ratios, so 1 to 16 gives 1, 2, 4, 8 and 16.
    """
    if isinstance(dimension, Choice) or size(dimension) <= most:
        return list(dimension.values or [])
    low, high, is_whole = dimension.low, dimension.high, dimension.values is not None
    by_ratio = dimension.log or (is_whole and low > 0)
    values: list[Any] = []
    for index in range(most):
        share = index / (most - 1)
        value = low * (high / low) ** share if by_ratio else low + share * (high - low)
        if is_whole:
            values.append(max(round(value), values[-1] + 1) if values else low)
        else:
            values.append(min(max(float(f"{value:.4g}"), low), high))
    return list(dict.fromkeys(values))


def respell(architecture: str, spell_path: Callable[[str], str]) -> str:
    path, colon, class_name = architecture.rpartition(":")
    return f"{spell_path(path)}:{class_name}" if colon else architecture


def covers(wide: Dimension, narrow: Dimension) -> bool:
    if isinstance(wide, Range) and isinstance(narrow, Range):
        finer = wide.values is None or narrow.values is not None
        return finer and narrow.low in wide and narrow.high in wide
    return narrow.values is not None and all(value in wide for value in narrow.values)


def digest(*parts: Any) -> str:
    """A stable hash of JSON values. 30 and 30.0 count as the same number."""
    as_floats = json.loads(json.dumps(parts), parse_int=float)
    return hashlib.sha256(json.dumps(as_floats, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class ModelSpace:
    label: str
    architecture: str  # a built-in model's name, or `path/to/file.py:Class`
    dimensions: Mapping[str, Dimension]  # every model and training option, by bare name
    code: str | None = None  # the text of a user's model file; not loaded with a run folder
    left_out: frozenset[str] = field(default=frozenset(), compare=False)  # by the study file

    @property
    def is_custom(self) -> bool:
        return ":" in self.architecture

    @property
    def family(self) -> catalogue.Family:
        return catalogue.family_of(self.architecture)

    @property
    def name(self) -> str:
        """The architecture without its folder, as records store it."""
        return respell(self.architecture, lambda path: Path(path).name)

    @cached_property
    def searched(self) -> dict[str, Dimension]:
        return {name: each for name, each in self.dimensions.items() if size(each) > 1}

    @property
    def size(self) -> float:
        return math.prod(size(each) for each in self.dimensions.values())

    def params(self, chosen: Mapping[str, Any]) -> Params:
        """A whole configuration: the chosen values, and each other parameter's first."""
        return {
            name: chosen[name] if name in chosen else first_value(each)
            for name, each in self.dimensions.items()
        }

    def spread(self, count: int, seed: int = 0) -> list[Params]:
        """A Latin hypercube: configurations that cover each list and range evenly."""
        draw, positions = random.Random(seed), [(index + 0.5) / count for index in range(count)]
        columns = {
            name: [_value_at(dimension, each) for each in draw.sample(positions, count)]
            for name, dimension in self.searched.items()
        }
        rows = range(int(min(count, self.size)))
        return [self.params({name: each[row] for name, each in columns.items()}) for row in rows]

    def described(self, params: Mapping[str, Any]) -> str:
        """The label and the values of the searched parameters, as the console shows a trial."""
        return " ".join([self.label, *(f"{name}={short(params[name])}" for name in self.searched)])

    def largest(self, name: str) -> Any:
        dimension = self.dimensions[name]
        return dimension.high if isinstance(dimension, Range) else max(dimension.values)
