"""Whether trials that were run under one study can stand beside those of another."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from study.spec.space import covers
from study.spec.study import StudySpec, respell


def conflicts(old: StudySpec, new: StudySpec, trained: Collection[str]) -> list[str]:
    """The differences that make old trials incomparable. `trained` are the labels that have any.

    Counts may change, models may be added and ranges may be widened: every old trial is then
    still a trial of the new study.
    """
    found = [
        _difference("objective", old.settings.objective, new.settings.objective),
        _difference("search.seed", old.settings.search.seed, new.settings.search.seed),
    ]
    for label in trained:
        if label in new.spaces:
            found += _model_conflicts(old, new, label)
        else:
            found.append(f"models.{label}: has trials, but is no longer in the file")
    return [line for line in dict.fromkeys(found) if line]


def data_differences(old: StudySpec, new: StudySpec) -> list[str]:
    before, after = (spec.settings.data.model_dump(mode="json") for spec in (old, new))
    keys = [key for key in before | after if key != "path"]
    found = (_difference(f"data.{key}", before.get(key), after.get(key)) for key in keys)
    return [line for line in found if line]


def _model_conflicts(old: StudySpec, new: StudySpec, label: str) -> Iterator[str]:
    before, after = old.spaces[label], new.spaces[label]
    names = (respell(space.architecture, lambda path: Path(path).name) for space in (before, after))
    if difference := _difference(f"models.{label}.model", *names):
        yield difference
        return
    for name, dimension in before.dimensions.items():
        wider = after.dimensions.get(name)
        if wider is None or not covers(wider, dimension):
            yield _difference(f"{name} of {label}", dimension.written(), wider and wider.written())
    if old.trials_for(before) and old.rungs(before) + new.rungs(after):
        rules = (spec.settings.search.asha for spec in (old, new))
        kept = (rule and rule.model_dump(exclude={"audit"}) for rule in rules)
        yield _difference("search.asha", *kept)


def _difference(key: str, before: Any, after: Any) -> str:
    return "" if before == after else f"{key}: was {json.dumps(before)}, is now {json.dumps(after)}"
