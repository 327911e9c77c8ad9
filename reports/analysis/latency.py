"""What each result of a study costs in latency, and what a limit on latency cost in score."""

from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from reports.analysis.finalists import finalists
from reports.analysis.ranking import scored, validation
from reports.inputs import Study
from reports.records import direction, is_within


@dataclass(frozen=True)
class Timed:
    name: str
    kind: Literal["search", "finalist", "blend"]
    latency_ms: float
    score: float  # the objective on validation
    is_saved: bool = False
    trial: int | None = None


@dataclass(frozen=True)
class LimitCost:
    saved: Timed
    better: Timed | None  # the best finalist or blend over the limit, if it beats the saved model

    @property
    def score(self) -> float:
        return abs(self.better.score - self.saved.score) if self.better else 0.0


def timed_results(study: Study) -> list[Timed]:
    """The search's trials, the finalists as the mean of their seeds, and the blends."""
    objective, blend = study.objective, study.blend
    found = [
        Timed(t.model, "search", t.latency_ms, validation(t, objective), trial=t.trial)
        for t in scored(study.of_stage("search"))
        if t.latency_ms
    ]
    for each in finalists(study):
        if each.confirmed and (latency := each.best_run(objective).latency_ms):
            score = fmean(validation(trial, objective) for trial in each.confirmed)
            may_be_saved = each.is_winner and is_within(latency, study.latency_limit_ms)
            is_saved = may_be_saved and not (blend and blend.is_saved)
            found.append(Timed(each.name, "finalist", latency, score, is_saved))
    if blend and blend.latency_ms:
        score = getattr(blend.validation, objective)
        found.append(Timed("blend", "blend", blend.latency_ms, score, blend.is_saved))
    if blend and (whole := blend.unlimited):
        score = getattr(whole.validation, objective)
        found.append(Timed("the blend without a limit", "blend", whole.latency_ms, score))
    return found


def limit_cost(study: Study) -> LimitCost | None:
    """A search trial is no rival, since the best of many single seeds is overrated."""
    results, limit = timed_results(study), study.latency_limit_ms
    if limit is None or not (saved := next((each for each in results if each.is_saved), None)):
        return None
    rivals = [each for each in results if each.kind != "search" and each.latency_ms > limit]
    best = max([saved, *rivals], key=lambda each: direction(study.objective) * each.score)
    return LimitCost(saved, None if best is saved else best)
