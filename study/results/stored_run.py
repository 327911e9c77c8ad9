"""A run folder as it stood when it was read, and what the `reports` package takes of it."""

from typing import Any

from pydantic import BaseModel

from models import catalogue
from reports.inputs import Searched, Study
from reports.records import BlendRecord
from study.results.notes import decisions, notes
from study.results.status import status_of
from study.spec.document import dump_yaml
from study.spec.options import Option
from study.spec.space import ModelSpace, Range
from study.spec.study import portable
from study.stages.confirm import ConfirmStage
from study.stages.grid import GridStage
from study.stages.plan import Plan
from study.stages.saving import current_blend
from study.stages.search import SearchStage
from study.store.folder import RunFolder
from study.store.records import RunFacts


class StoredRun:
    """Reads a run's records. It needs no data, torch or Ray."""

    def __init__(self, folder: RunFolder) -> None:
        self.path = folder.path  # of the run folder, or of its zip
        with folder.readable() as self.folder:
            self.spec, self.facts = self.folder.read_study()
            records = (each for each in self.folder.records() if each.model in self.spec.spaces)
            self.plan = Plan(self.spec, records)
            self.blend = current_blend(self.plan, self.folder)
            self.study = _report_input(self.plan, self.facts, self.folder.damaged(), self.blend)

    @property
    def is_finished(self) -> bool:
        return self.study.done == self.study.planned

    def files(self) -> dict[str, str]:
        """The report and its tables, by their file names."""
        from reports.outputs import render

        return render(self.study, status_of(self.plan, self.folder))


def _report_input(
    plan: Plan, facts: RunFacts, damaged: list[str], blend: BlendRecord | None
) -> Study:
    """Converts a study and its records to what the `reports` package takes."""
    spec, settings, ledger = plan.spec, plan.spec.settings, plan.ledger
    done, planned = plan.counts()
    winner, remarks = plan[ConfirmStage].winner(), notes(plan)
    if damaged:
        remarks.append(f"These records are damaged, and are left out: {', '.join(damaged)}.")
    devices = {each.device: None for each in ledger.records if each.device}
    threads = sorted({each.threads for each in ledger.records if each.threads})
    used = {"devices": ", ".join(devices), "threads per trial": ", ".join(map(str, threads))}
    hardware = facts.environment["hardware"] | {name: each for name, each in used.items() if each}
    document, needs = portable(spec)
    first_rungs = {label: plan[SearchStage].grace_epochs(s) for label, s in spec.spaces.items()}
    maps = plan[GridStage].layouts(spec.grid_space) if spec.grid_space else []
    return Study(
        name=settings.name,
        objective=settings.objective,
        margin=settings.margin,
        trials=sorted(ledger.records, key=lambda each: each.trial),
        searched={
            label: {name: _searched(space, name) for name in space.searched}
            for label, space in spec.spaces.items()
        },
        first_rung={label: rung for label, rung in first_rungs.items() if rung},
        reduction_factor=settings.search.asha.reduction_factor if settings.search.asha else 1,
        grid=next(iter(maps), None),
        further_maps=maps[1:],
        finalists={
            label: [each.configuration for each in plan[ConfirmStage].leaders(space)]
            for label, space in spec.spaces.items()
        },
        winner=winner.configuration if winner else None,
        planned=planned,
        done=done,
        dataset=facts.dataset,
        environment=facts.environment | {"hardware": hardware},
        study_yaml=dump_yaml(document),
        needs=needs,
        lacks_data=settings.data.kind == "table" and settings.data.path is None,
        command=f"python -m study.{facts.command} --space study.yaml",
        notes=remarks,
        decisions=decisions(plan),
        reference=settings.confirm.reference,
        blend=blend,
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
    owner: type[BaseModel] = space.family.training
    if name not in owner.model_fields:
        if space.is_custom:
            return {"can_go_lower": low > (1 if isinstance(low, int) else 0)}
        owner = catalogue.options_type(space.architecture)
    step = 1 if isinstance(low, int) and isinstance(high, int) else 1e-12
    option = Option(owner, name)
    return {
        "can_go_lower": option.accepts(low - step),
        "can_go_higher": option.accepts(high + step),
    }
