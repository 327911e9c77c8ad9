"""Reads a block of model or training options. Each is a fixed value, a choice or a range."""

import itertools
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from study.spec.document import Key
from study.spec.mistakes import Mistake, mistakes_in, rule_of, unknown
from study.spec.space import Choice, Dimension, Range, size

MAX_CHOICES = 1000
MAX_COMBINATIONS_CHECKED = 5000


class Option:
    """One field of an options type, checked apart from the others."""

    def __init__(self, owner: type[BaseModel], name: str) -> None:
        self.field = owner.model_fields[name]
        annotation: Any = self.field.annotation
        if self.field.metadata:
            annotation = Annotated[annotation, *self.field.metadata]
        self.adapter = TypeAdapter(list[annotation], config=owner.model_config)

    def checked(self, value: Any) -> Any:
        """Converts a value to the option's type. Raises a ValueError with the broken rule."""
        try:
            valid = self.adapter.validate_python([value])
        except ValidationError as failure:
            raise ValueError(rule_of(failure.errors())) from None
        return self.adapter.dump_python(valid, mode="json")[0]

    def accepts(self, value: Any) -> bool:
        try:
            self.checked(value)
        except ValueError:
            return False
        return True

    def default(self) -> Dimension:
        value = self.field.get_default(call_default_factory=True)
        return Choice(self.adapter.dump_python([value], mode="json", warnings=False))

    def dimension(self, written: Any) -> Dimension:
        if isinstance(written, dict) and set(written) == {"choice"}:
            return self._choice(written["choice"])
        if not isinstance(written, dict | list) or self.accepts(written):
            return Choice([self.checked(written)])
        if isinstance(written, dict):
            return self._range(written)
        if self._takes_lists():
            if written and all(map(self.accepts, written)):
                raise ValueError("here a list is the value; to search, write {choice: [...]}")
            return Choice([self.checked(written)])
        return self._choice(written)

    def _takes_lists(self) -> bool:
        schema = self.adapter.json_schema()["items"]
        return any(each.get("type") == "array" for each in schema.get("anyOf", [schema]))

    def _choice(self, listed: Any) -> Choice:
        if not isinstance(listed, list) or not listed:
            raise ValueError("a choice needs a list that is not empty")
        if len(listed) > MAX_CHOICES:
            raise ValueError(
                f"a choice may list {MAX_CHOICES:,} values at most, but has {len(listed):,}; "
                "for numbers, write a range such as {min: 1, max: 100}"
            )
        values = [self.checked(value) for value in listed]
        for value in values:
            if values.count(value) > 1:
                raise ValueError(f"a choice lists each value once, but {value!r} is repeated")
        return Choice(values)

    def _range(self, written: dict[str, Any]) -> Dimension:
        for key in written.keys() - {"min", "max", "log"}:
            raise ValueError(f"`{key}`: {unknown(key, ['min', 'max', 'log', 'choice'])}")
        if not {"min", "max"} <= written.keys():
            raise ValueError("a range needs both `min` and `max`")
        low, high = self.checked(written["min"]), self.checked(written["max"])
        log = written.get("log", False)
        if not {type(low), type(high)} <= {int, float}:
            raise ValueError("a range needs numbers; write a list to choose among other values")
        if low > high:
            raise ValueError(f"the range is reversed: min {low} is above max {high}")
        if not isinstance(log, bool):
            raise ValueError(f"`log` should be true or false, but is {log!r}")
        if log and low <= 0:
            raise ValueError(f"a log range needs a min above 0, but it is {low}")
        if type(low) is not type(high):
            low, high = float(low), float(high)
        return Choice([low]) if low == high else Range(low, high, log)


def read_options(
    owner: type[BaseModel], block: Mapping[str, Any], key: Key, mistakes: list[Mistake]
) -> dict[str, Dimension]:
    """Returns the block's valid options, and appends its invalid ones to `mistakes`."""
    dimensions = {}
    for name, written in block.items():
        if name not in owner.model_fields:
            mistakes.append(Mistake((*key, name), unknown(name, owner.model_fields)))
            continue
        try:
            dimensions[name] = Option(owner, name).dimension(written)
        except ValueError as error:
            mistakes.append(Mistake((*key, name), str(error)))
    return dimensions


def with_defaults(owner: type[BaseModel], given: Mapping[str, Dimension]) -> dict[str, Dimension]:
    return {
        name: given[name] if name in given else Option(owner, name).default()
        for name, field in owner.model_fields.items()
        if name in given or not field.is_required()
    }


def clashes(owner: type[BaseModel], dimensions: Mapping[str, Dimension], key: Key) -> list[Mistake]:
    """The first combination of values that breaks a rule between options."""
    samples = [
        [each.low, each.high] if isinstance(each, Range) and size(each) > 64 else each.values or []
        for each in dimensions.values()
    ]
    for values in itertools.islice(itertools.product(*samples), MAX_COMBINATIONS_CHECKED):
        options = dict(zip(dimensions, values, strict=True))
        try:
            owner.model_validate(options)
        except ValidationError as failure:
            return [Mistake(key + at, rule) for at, rule in mistakes_in(failure, owner, options)]
    return []
