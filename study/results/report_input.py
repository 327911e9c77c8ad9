"""Converts a study and its records to what the `reports` package takes."""

from pathlib import Path
from typing import Any, cast

from pydantic import BaseModel

from models import catalogue
from reports.inputs import Searched, Study
from study.spec.document import dump_yaml
from study.spec.options import Option
from study.spec.space import ModelSpace, Range
from study.stages.confirm import ConfirmStage
from study.stages.grid import GridStage
from study.stages.plan import Plan
from study.stages.search import SearchStage
from study.store.records import RunFacts
from study.training.options import Training


def report_input(plan: Plan, facts: RunFacts, damaged: list[str]) -> Study:
    spec, settings, ledger = plan.spec, plan.spec.settings, plan.ledger
    done, planned = plan.counts()
    winner, notes = plan[ConfirmStage].winner(), plan.notes()
    if damaged:
        notes.append(f"These records are damaged, and are left out: {', '.join(damaged)}.")
    devices = {each.device: None for each in ledger.records if each.device}
    threads = sorted({each.threads for each in ledger.records if each.threads})
    used = {"devices": ", ".join(devices), "threads per trial": ", ".join(map(str, threads))}
    hardware = facts.environment["hardware"] | {name: each for name, each in used.items() if each}
    return Study(
        name=settings.name,
        objective=settings.objective,
        margin=settings.margin,
        trials=sorted(ledger.reported, key=lambda each: each.trial),
        searched={
            label: {name: _searched(space, name) for name in space.searched}
            for label, space in spec.spaces.items()
        },
        rungs={label: plan[SearchStage].rungs(space) for label, space in spec.spaces.items()},
        reduction_factor=settings.search.asha.reduction_factor if settings.search.asha else 1,
        grid=plan[GridStage].layout(),
        finalists={
            label: [each.configuration for each in plan[ConfirmStage].leaders(space)]
            for label, space in spec.spaces.items()
        },
        winner=winner.configuration if winner else None,
        planned=cast(Any, planned),
        done=cast(Any, done),
        dataset=facts.dataset,
        environment=facts.environment | {"hardware": hardware},
        # A report is passed around, so it names files and no folders.
        study_yaml=dump_yaml(spec.written(lambda path: Path(path).name)),
        command=f"python -m study.{facts.command} --space study.yaml",
        notes=notes,
        decisions=plan.decisions(),
        reference=settings.confirm.reference,
    )


def _searched(space: ModelSpace, name: str) -> Searched:
    dimension = space.dimensions[name]
    if isinstance(dimension, Range):
        room = _room(space, name, dimension.low, dimension.high)
        return Searched(low=dimension.low, high=dimension.high, log=dimension.log, **room)
    choices = list(dimension.values)
    if all(type(value) in (int, float) for value in choices):
        return Searched(choices=choices, **_room(space, name, min(choices), max(choices)))
    return Searched(choices=choices)


def _room(space: ModelSpace, name: str, low: float, high: float) -> dict[str, Any]:
    """Whether the option takes values beyond these. A user's model is not loaded to ask."""
    owner: type[BaseModel] = Training
    if name not in Training.model_fields:
        if space.is_custom:
            return {"can_go_lower": low > (1 if isinstance(low, int) else 0)}
        owner = catalogue.options_type(space.architecture)
    step = 1 if isinstance(low, int) and isinstance(high, int) else 1e-12
    option = Option(owner, name)
    return {
        "can_go_lower": option.accepts(low - step),
        "can_go_higher": option.accepts(high + step),
    }
