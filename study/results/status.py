"""Describes where a study stands, for the top of its report."""

import math
from collections.abc import Sequence
from contextlib import suppress

from reports.records import TrialRecord, Validation, best_point
from reports.status import Begun, Curve, Status
from reports.wording import phrases
from study.spec.study import StudySpec
from study.stages.clock import Clock
from study.stages.plan import Plan
from study.store.folder import RunFolder
from study.store.records import Unfinished

# These bound the cost of a heartbeat.
MOST_TRIALS = 16
MOST_POINTS = 60


def status_of(plan: Plan, folder: RunFolder) -> Status | None:
    """The status as a folder shows it, or None if its study is finished."""
    from reports.page.status import read_status_script

    done, planned = plan.counts()
    # A killed driver leaves its script behind, so the lock decides whether it still runs.
    with suppress(OSError, ValueError):
        status = read_status_script(folder.status_script.read_text(encoding="utf-8"))
        if folder.has_other_driver():
            return status
    if done == planned:
        return None
    records = plan.ledger.records
    begun = [each for each in folder.unfinished() if each.spec.model in plan.spec.spaces]
    return trials_status(plan.spec, records, begun).model_copy(
        update={
            "at": records[-1].finished if records else None,
            "done": done,
            "planned": planned,
            "seconds_left": Clock(plan).seconds_left(),
        }
    )


def trials_status(
    spec: StudySpec, records: Sequence[TrialRecord], begun: Sequence[Unfinished]
) -> Status:
    """The part of a status that is about single trials."""
    objective = spec.settings.objective
    metric = phrases.METRICS[objective]
    rivals = (each for each in records if each.best and each.stage != "ablation")
    scored = sorted(rivals, key=lambda each: each.score)
    leaders = {each.model: each.curve for each in scored}

    def thinned(curve: list[Validation]) -> Curve:
        step = math.ceil(len(curve) / MOST_POINTS) or 1
        return [(point.epoch, getattr(point, objective)) for point in curve[::-step][::-1]]

    def shown(each: Unfinished) -> Begun:
        trial, best = each.spec, best_point(each.curve, objective)
        return Begun(
            trial=trial.trial,
            stage=trial.stage,
            name=spec.spaces[trial.model].described(trial.params),
            unit=trial.unit,
            curve=thinned(each.curve),
            best=getattr(best, objective) if best else None,
            to_beat=thinned(leaders.get(trial.model, [])),
        )

    best = ""
    if scored:
        first = scored[-1]
        best = (
            f"validation {metric} {phrases.score(getattr(first.best, objective))} in trial "
            f"{first.trial} ({spec.spaces[first.model].described(first.params)})"
        )
    return Status(
        ended=len(records),
        metric=metric,
        best=best,
        begun=[shown(each) for each in begun[:MOST_TRIALS]],
        begun_unlisted=len(begun[MOST_TRIALS:]),
    )
