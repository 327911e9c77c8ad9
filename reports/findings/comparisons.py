"""The finalists against each other, on the test split."""

from dataclasses import dataclass
from typing import Literal

from reports.analysis import paired
from reports.analysis.finalists import Finalist
from reports.analysis.intervals import Interval
from reports.analysis.ranking import CEILING
from reports.inputs import Study
from reports.records import Objective, direction

Outcome = Literal["better", "worse", "equivalent", "inconclusive"]


@dataclass(frozen=True)
class Comparison:
    first: Finalist
    second: Finalist
    differences: dict[Objective, paired.Estimate]  # first minus second
    outcome: Outcome  # of the first, judged by the objective


def reference(study: Study, finalists: list[Finalist]) -> Finalist | None:
    """The best finalist of `confirm.reference` once it has test scores, and else the winner."""
    confirmed = [finalist for finalist in finalists if finalist.confirmed]
    named = (finalist for finalist in confirmed if finalist.model == study.reference)
    return next(named, next((finalist for finalist in confirmed if finalist.is_winner), None))


def comparisons(
    study: Study, finalists: list[Finalist], first: Finalist | None = None
) -> list[Comparison]:
    """Every pair of finalists, or `first` against each other one, corrected for those alone."""
    confirmed = [finalist for finalist in finalists if finalist.confirmed]
    if len(confirmed) < 2:
        return []
    index, units = confirmed.index(first) if first else None, _units(confirmed[0])
    found = {
        metric: paired.differences([_runs(f, metric) for f in confirmed], units, index)
        for metric in study.metrics
    }
    return [
        Comparison(
            first=confirmed[i],
            second=confirmed[j],
            differences={m: _within_range(found[m][i, j], m, confirmed[i]) for m in found},
            outcome=_outcome(study, difference, confirmed[i].diverged or confirmed[j].diverged),
        )
        for (i, j), difference in found[study.objective].items()
    ]


def interval_on_test(finalist: Finalist, metric: Objective) -> paired.Estimate:
    found = paired.estimate(list(_runs(finalist, metric).values()), _units(finalist))
    return found.within(0.0, CEILING[metric])


def _within_range(gap: paired.Estimate, metric: Objective, first: Finalist) -> paired.Estimate:
    """No score is negative, so two scores differ by at most the larger of them."""
    scores = [run.value for run in _runs(first, metric).values()]
    reach = min(CEILING[metric], max(scores) + max(0.0, -gap.estimate))
    return gap.within(-reach, reach)


def _outcome(study: Study, difference: paired.Estimate, diverged: bool) -> Outcome:
    # The seeds on which a configuration didn't diverge are no fair sample of it.
    if difference.seed_error is None or diverged:
        return "inconclusive"
    return outcome_of(difference, study.objective, study.margin)


def outcome_of(difference: Interval, metric: Objective, margin: float) -> Outcome:
    if abs(difference.estimate) + difference.half_width < margin:
        return "equivalent"
    if abs(difference.estimate) > difference.half_width:
        return "better" if direction(metric) * difference.estimate > 0 else "worse"
    return "inconclusive"


def seeds_may_decide(gap: paired.Estimate, margin: float) -> bool:
    """More seeds leave only the test split's noise. They also move the estimate itself."""
    if gap.seed_error is None:
        return True
    size, floor = abs(gap.estimate), gap.test_half_width
    movement = max(2 * gap.seed_error, gap.half_width - floor)
    return size + movement > floor or max(0.0, size - movement) + floor < margin


def _runs(finalist: Finalist, metric: Objective) -> paired.Runs:
    return {seed: paired.bootstrapped(test, metric) for seed, test in finalist.evaluations.items()}


def _units(finalist: Finalist) -> int | None:
    return next(iter(finalist.evaluations.values())).resampled_units
