"""A run folder as it stood when it was read, and what the `reports` package takes of it."""

from dataclasses import replace
from typing import Any

from models import catalogue
from reports.analysis.ranking import is_number
from reports.inputs import Searched, Study
from reports.records import BlendRecord
from reports.wording.latency import limit_sentence
from study.results.notes import decisions, notes
from study.results.status import status_of
from study.spec.document import dump_yaml
from study.spec.options import Option
from study.spec.space import ModelSpace, Range
from study.spec.study import portable
from study.stages.confirm import ConfirmStage
from study.stages.grid import GridStage
from study.stages.ledger import Candidate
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

        return render(self.study, status_of(self.plan, self.folder), self.path.name)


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
    study = Study(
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
        winner_yaml=dump_yaml(_winner_file(plan, winner)) if winner else "",
        needs=needs,
        lacks_data=settings.data.kind == "table" and settings.data.path is None,
        command=f"python -m study.{facts.command} --space study.yaml",
        notes=remarks,
        decisions=decisions(plan),
        reference=settings.confirm.reference,
        blend=blend,
        latency_limit_ms=settings.serving.latency_ms,
        timed_rows=settings.serving.candidates,
        too_slow=len(ledger.too_slow),
    )
    return replace(study, decisions=[*study.decisions, *filter(None, [limit_sentence(study)])])


def _winner_file(plan: Plan, winner: Candidate) -> dict[str, Any]:
    spec = plan.spec.fixed_at(winner.model, winner.params).with_settings(ensemble=False)
    # The paths are spelt as in the whole study's file, which may have to tell namesakes apart.
    whole, document = portable(plan.spec)[0], portable(spec)[0]
    document["data"] = whole["data"]
    document["models"][winner.model]["model"] = whole["models"][winner.model]["model"]
    document["confirm"]["seeds"] = len(plan.ledger.seeds("confirm", winner.configuration)) or 1
    del document["grid"]
    return document


def _searched(space: ModelSpace, name: str) -> Searched:
    dimension, is_training = space.dimensions[name], name in space.family.training.model_fields
    if isinstance(dimension, Range):
        ends = [dimension.low, dimension.high]
        found = Searched(low=dimension.low, high=dimension.high, log=dimension.log)
    else:
        ends = [value for value in dimension.values if is_number(value)]
        found = Searched(choices=list(dimension.values))
    if not ends:
        return replace(found, is_training=is_training)
    step, allows = 1 if all(isinstance(end, int) for end in ends) else 1e-12, found.allows
    if is_training or not space.is_custom:  # a user's model is not loaded to ask
        owner = space.family.training if is_training else catalogue.options_type(space.architecture)
        allows = Option(owner, name).accepts
    return replace(
        found,
        can_go_lower=allows(min(ends) - step),
        can_go_higher=allows(max(ends) + step),
        allows=allows,
        is_training=is_training,
    )
