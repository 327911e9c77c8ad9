"""A study's results, as tables and figures in Python and as files in its run folder.

They are built from the records alone. Nothing here needs the data, torch or Ray.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
from pydantic import BaseModel

from data.atomic import remove
from models import catalogue
from reports.inputs import Searched, Study
from reports.records import BlendRecord, Objective
from reports.status import Status
from study.errors import InputError, StudyError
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
from study.store.folder import RunFolder, write_file
from study.store.records import RunFacts

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

# Only some studies have these, so an old one is removed when it no longer applies.
_OCCASIONAL = {"best.yaml", "grid_auc.csv", "grid_logloss.csv", "grid_gauc.csv"}


class StudyResult:
    """A study as its records stood when it was loaded. `run_study` and `load_run` return one.

    Attributes:
        folder: The run folder, or the zip that was opened.
        report: The path of report.html, which `study.run` and `study.report` write.

    Example:
        >>> result = study.load_run("runs/movielens")
        >>> result.summary["best"]["test_auc"]["mean"]
    """

    def __init__(self, plan: Plan, facts: RunFacts, source: RunFolder, path: Path) -> None:
        self._plan, self._facts, self._source = plan, facts, source
        self._blend = current_blend(plan, source)
        self._study = _report_input(plan, facts, source.damaged(), self._blend)
        self.folder: Path = path
        self.report: Path = _results_folder(path) / "report.html"

    def __repr__(self) -> str:
        return f"<StudyResult {self._study.name!r}, {len(self._study.trials)} trials>"

    @property
    def finished(self) -> bool:
        """Whether every planned trial has run."""
        return self._study.done == self._study.planned

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        from reports.exports.summary import summary_json
        from reports.findings.overview import findings

        summary: dict[str, Any] = json.loads(summary_json(findings(self._study)))
        return summary

    @property
    def trials(self) -> "pd.DataFrame":
        """A row per trial, as in trials.csv."""
        from reports import tables

        return tables.trials(self._study)

    @property
    def leaderboard(self) -> "pd.DataFrame":
        """A row per confirmed configuration, the best by validation first, and then the blend."""
        from reports import tables

        return tables.leaderboard(self._study)

    @property
    def comparisons(self) -> "pd.DataFrame":
        """A row per pair of finalists, with their difference on test, as in comparisons.csv."""
        from reports import tables
        from reports.findings.overview import findings

        return tables.comparisons(findings(self._study))

    def grid(self, metric: Objective = "auc") -> "pd.DataFrame":
        """Returns the grid's validation scores, with the values of its two axes as labels.

        Args:
            metric: "auc", "logloss" or, where it is the objective, "gauc".

        Example:
            >>> result.grid("auc").loc[2, 4]  # 2 layers, 4 heads
        """
        from reports import tables

        if metric not in self._study.metrics:
            known = " or ".join(map(repr, self._study.metrics))
            raise InputError(f"the metric should be {known}, but is {metric!r}")
        if self._study.grid is None:
            raise InputError("this study has no grid: no model searches the grid's axes")
        return tables.grid(self._study, metric)

    @property
    def figures(self) -> "dict[str, Figure]":
        """The report's plotly figures by name."""
        from reports.figures import figures

        return figures(self._study)


def _results_folder(run: Path) -> Path:
    """A zip is never written to, so its results go into a folder beside it."""
    return run.with_name(f"{run.stem}-report") if run.is_file() else run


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
    return Study(
        name=settings.name,
        objective=settings.objective,
        margin=settings.margin,
        trials=sorted(ledger.records, key=lambda each: each.trial),
        searched={
            label: {name: _searched(space, name) for name in space.searched}
            for label, space in spec.spaces.items()
        },
        rungs={label: [rung] if rung else [] for label, rung in first_rungs.items()},
        reduction_factor=settings.search.asha.reduction_factor if settings.search.asha else 1,
        grid=plan[GridStage].layout(spec.grid_space) if spec.grid_space else None,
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


@contextmanager
def one_writer(folder: RunFolder) -> Iterator[None]:
    """Without this lock, a slow `study.report` could overwrite the driver's newer results."""
    with folder.readable() as source:
        source.read_study()  # raises before anything is written to a folder that is not ours
    try:
        lock = filelock.FileLock(_results_folder(folder.path) / ".outputs.lock").acquire()
    except OSError as error:
        raise StudyError(f"cannot write to {error.filename}: {error.strerror}") from None
    with lock:
        yield


def write_page(result: StudyResult, status: Status) -> None:
    from reports.findings.overview import findings
    from reports.page.document import report_html

    write_file(result.report, report_html(findings(result._study), status))


def write_results(result: StudyResult) -> None:
    from reports.outputs import render
    from study.stages.proposals import journal

    plan, folder = result._plan, result.report.parent
    files = render(result._study, status_of(plan, result._source))
    files |= {"optuna.journal": journal(plan.ledger)}
    if winner := plan[ConfirmStage].winner():
        spec = plan.spec.fixed_at(winner.model, winner.params)
        spec = spec.with_settings(name=f"{spec.settings.name[:195]}-best")
        document = spec.written(result._source.relative)
        del document["grid"]
        files["best.yaml"] = "# The study's winner, with every value fixed.\n" + dump_yaml(document)
    for name, text in files.items():
        write_file(folder / name, text)
    for name in _OCCASIONAL - files.keys():
        remove(folder / name)
    if result.finished and not result._source.has_other_driver():
        remove(result._source.status_script)  # which tells an open page to load this one


def load_result(folder: RunFolder) -> StudyResult:
    with folder.readable() as source:
        spec, facts = source.read_study()
        plan = Plan(spec, (each for each in source.records() if each.model in spec.spaces))
        return StudyResult(plan, facts, source, folder.path)


def report(folder: RunFolder) -> StudyResult:
    """Rebuilds every output from the records."""
    with one_writer(folder):
        result = load_result(folder)
        write_results(result)
    return result
