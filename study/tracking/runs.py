"""What MLflow is told about a study: a run for each trial and for the blend, under the study's."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reports.records import REQUEST_FIGURES, BlendRecord, Evaluation, TrialRecord, Validation
from reports.wording.phrases import exact
from study.results.result import StudyResult
from study.results.stored_run import StoredRun
from study.spec.sections import BLEND
from study.spec.space import digest
from study.store.resuming import first_start

_STATUS = {"complete": "FINISHED", "pruned": "FINISHED", "diverged": "FAILED", "failed": "FAILED"}


class Figure(NamedTuple):
    name: str
    value: float
    step: int = 0


@dataclass(frozen=True)
class TrackedRun:
    key: str  # the same for the same record, wherever and whenever it is sent from
    name: str
    status: str
    started: float  # Unix time
    finished: float
    params: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    figures: list[Figure] = field(default_factory=list)


def study_run(stored: StoredRun) -> TrackedRun:
    records, settings = stored.plan.ledger.records, stored.spec.settings
    started = first_start(stored.facts, records)
    tags = {
        "dcap.objective": settings.objective,
        "dcap.data_fingerprint": stored.facts.dataset["fingerprint"],
    }
    status, figures = "RUNNING", []
    if not stored.folder.has_other_driver():
        ending = "FINISHED" if any(each.best for each in records) else "FAILED"
        status, summary = ending if stored.is_finished else "KILLED", StudyResult(stored).summary
        tags |= _answer_tags(summary)
        figures = _winner_figures(summary, step=max((each.trial for each in records), default=0))
    finished = records[-1].finished if records else started
    return TrackedRun(repr(started), settings.name, status, started, finished, {}, tags, figures)


def trial_run(record: TrialRecord) -> TrackedRun:
    params = {"model": record.model, "seed": record.seed, **record.params}
    tagged = {"trial", "stage", "architecture", "configuration", "state", "ended_by", "error"}
    tags = record.model_dump(include=tagged | {"device"})
    figures = [
        Figure(name, value, step)
        for step, point in enumerate(record.curve, start=1)
        for name, value in _validation(point).items()
    ]
    summary = {f"best_{name}": value for name, value in _validation(record.best).items()}
    summary |= _test(record.test)
    summary |= record.model_dump(include={"seconds", "parameters", "scored_rows_per_second"})
    return TrackedRun(
        key=f"{record.trial} {record.finished!r}",
        name=f"{record.model} {record.stage} {record.trial}",
        status=_STATUS[record.state],
        started=record.started,
        finished=record.finished,
        params={name: exact(value) for name, value in params.items()},
        tags={f"dcap.{name}": str(value) for name, value in tags.items() if value},
        figures=figures + _figures(summary.items()),
    )


def blend_run(blend: BlendRecord, moment: float) -> TrackedRun:
    weights = {f"weight of trial {each.trial}": str(each.weight) for each in blend.members}
    summary = {
        f"best_{name}": value
        for name, value in _validation(blend.validation).items()
        if name.startswith("val_")
    }
    summary |= _test(blend.test) | blend.model_dump(include={"gain", "scored_rows_per_second"})
    return TrackedRun(
        key=f"{BLEND} {digest(blend.model_dump_json(include={'members', 'correction'}))}",
        name=BLEND,
        status="FINISHED",
        started=moment,
        finished=moment,
        params={"model": BLEND, **weights},
        tags={"dcap.stage": BLEND, "dcap.is_saved": exact(blend.is_saved)},
        figures=_figures(summary.items()),
    )


def _answer_tags(summary: Mapping[str, Any]) -> dict[str, str]:
    """Tags and not parameters, because a longer study may find another winner."""
    # MLflow shows a run's note as Markdown.
    sentences = (re.sub(r"[\\`*_\[\]<>&~|#]", r"\\\g<0>", each) for each in summary["answer"])
    tags = {"mlflow.note.content": "\n\n".join(sentences)}
    if best := summary["best"]:
        tags |= {"dcap.winner": best["model"], "dcap.winner_params": exact(best["params"])}
    return tags


def _winner_figures(summary: Mapping[str, Any], step: int) -> list[Figure]:
    """The winner's means over its seeds."""
    entries = (summary["best"] or {}).items()
    own = ((name, each) for name, each in entries if name.startswith(("val_", "test_")))
    means = ((name, each["mean"]) for name, each in own if isinstance(each, dict))
    return [figure._replace(step=step) for figure in _figures(means)]


def _figures(named: Iterable[tuple[str, float | None]]) -> list[Figure]:
    return [Figure(name, value) for name, value in named if value is not None]


def _validation(point: Validation | None) -> dict[str, float]:
    figures = point.model_dump(exclude_none=True) if point else {}
    unprefixed = ("epoch", "train_loss")
    return {name if name in unprefixed else f"val_{name}": each for name, each in figures.items()}


def _test(test: Evaluation | None) -> dict[str, float]:
    names = {"auc", "logloss", "normalised_entropy", "group_auc", "rate_ratio", *REQUEST_FIGURES}
    figures = test.model_dump(include=names) if test else {}
    return {f"test_{name}": value for name, value in figures.items()}
