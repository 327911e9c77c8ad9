"""The values of the keys that a study file leaves out.

A study that goes on in its folder keeps that folder's values. A new one gets the defaults, some of
which follow the size of the data.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel

from models import catalogue
from models.training import scaled_recipe
from study.spec.space import Choice, ModelSpace
from study.spec.study import StudySpec

# Models are kept option by option. The other two describe a machine, and a folder may move.
_NOT_KEPT = {"models", "training", "resources", "tracking"}
_Section = TypeVar("_Section", bound=BaseModel)


def with_recipe(spec: StudySpec, training_rows: int) -> StudySpec:
    spaces = dict(spec.spaces)
    for label, space in spaces.items():
        if space.family is catalogue.NETWORK:
            given = space.dimensions.keys() & {"batch_size", "validate_every"} - space.left_out
            recipe = scaled_recipe(training_rows, **{name: space.largest(name) for name in given})
            spaces[label] = _filled(space, {name: Choice([each]) for name, each in recipe.items()})
    return replace(spec, spaces=spaces)


def with_values_of(
    spec: StudySpec, stored: StudySpec, labels: Collection[str]
) -> tuple[StudySpec, list[str]]:
    """Takes the stored study's values, and those of its models with these labels. Also returns the
    keys outside `data` and `models` in which that differs from the defaults."""
    changed: list[str] = []
    settings = _section_like(spec.settings, stored.settings, "", changed)
    spaces = dict(spec.spaces)
    for label in spaces.keys() & stored.spaces.keys() & set(labels):
        if spaces[label].name == stored.spaces[label].name:
            spaces[label] = _filled(spaces[label], dict(stored.spaces[label].dimensions))
    return StudySpec(settings, spaces), [key for key in changed if not key.startswith("data.")]


def _filled(space: ModelSpace, dimensions: dict[str, Any]) -> ModelSpace:
    taken = {name: each for name, each in dimensions.items() if name in space.left_out}
    whole = {**space.dimensions, **taken}
    return replace(space, dimensions=whole, left_out=space.left_out - taken.keys())


def _section_like(
    section: _Section, stored: BaseModel, prefix: str, changed: list[str]
) -> _Section:
    values = {}
    for name, own in section:
        before = getattr(stored, name)
        if prefix + name in _NOT_KEPT:
            continue
        if isinstance(own, BaseModel) and type(own) is type(before):
            values[name] = _section_like(own, before, f"{prefix}{name}.", changed)
        elif name not in section.model_fields_set:
            values[name] = before
            changed += [prefix + name] if own != before else []
    return section.model_copy(update=values)
