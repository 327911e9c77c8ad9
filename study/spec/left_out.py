"""The values of the keys that a study file leaves out.

A study that goes on in its folder keeps that folder's values. A new one gets the defaults, some of
which follow the size of the data.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel

from data.stored_options import with_stored
from models.training import Training, scaled_recipe
from study.spec.space import Choice, Dimension, ModelSpace
from study.spec.study import StudySpec

# Models are kept option by option. The other two describe a machine, and a folder may move.
_NOT_KEPT = {"models", "training", "resources", "tracking"}
_Section = TypeVar("_Section", bound=BaseModel)


def with_recipe(spec: StudySpec, training_rows: int) -> StudySpec:
    spaces = dict(spec.spaces)
    for label, space in spaces.items():
        if space.family.training is Training:
            recipe = scaled_recipe(
                training_rows,
                None if "batch_size" in space.left_out else space.largest("batch_size"),
                sparse_embeddings=space.largest("sparse_embeddings"),
                is_deep="dense_layers" in space.dimensions,
            )
            spaces[label] = _filled(space, {name: Choice([each]) for name, each in recipe.items()})
    return replace(spec, spaces=spaces)


def with_values_of(spec: StudySpec, stored: StudySpec, labels: Collection[str]) -> StudySpec:
    """Takes the stored study's values, and those of its models with these labels."""
    spaces = dict(spec.spaces)
    for label in spaces.keys() & stored.spaces.keys() & set(labels):
        if spaces[label].name == stored.spaces[label].name:
            spaces[label] = _filled(spaces[label], stored.spaces[label].dimensions)
    return StudySpec(_section_like(spec.settings, stored.settings), spaces)


def differing_keys(new: StudySpec, kept: StudySpec) -> list[str]:
    """Where a folder's values differ from those that the same file gives in a new folder. It skips
    the keys of `data` that are guessed, which have no value until the data is read."""
    ours, theirs = (each.settings.model_dump(exclude=_NOT_KEPT) for each in (new, kept))
    ours["data"] = {k: v for k, v in ours["data"].items() if v and not isinstance(v, dict)}
    options = (
        name
        for label, space in new.spaces.items()
        for name, dimension in space.dimensions.items()
        if dimension != kept.spaces[label].dimensions[name]
    )
    return [*_differing(ours, theirs), *dict.fromkeys(options)]


def _differing(ours: dict[str, Any], theirs: dict[str, Any]) -> Iterator[str]:
    for key, value in ours.items():
        if isinstance(value, dict) and isinstance(theirs[key], dict):
            yield from (f"{key}.{inner}" for inner in _differing(value, theirs[key]))
        elif value != theirs[key]:
            yield key


def _filled(space: ModelSpace, dimensions: Mapping[str, Dimension]) -> ModelSpace:
    taken = {name: each for name, each in dimensions.items() if name in space.left_out}
    whole = {**space.dimensions, **taken}
    return replace(space, dimensions=whole, left_out=space.left_out - taken.keys())


def _section_like(section: _Section, stored: BaseModel) -> _Section:
    values: dict[str, Any] = {}
    for name, own in section:
        before = getattr(stored, name)
        if name in _NOT_KEPT:
            continue
        if name == "data":
            values[name] = with_stored(own, before)
        elif isinstance(own, BaseModel) and type(own) is type(before):
            values[name] = _section_like(own, before)
        elif name not in section.model_fields_set:
            values[name] = before
    return section.model_copy(update=values)
