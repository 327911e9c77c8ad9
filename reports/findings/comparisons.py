"""The finalists against each other, on the test split."""

from dataclasses import dataclass
from typing import Literal

from reports import wording
from reports.findings.finalists import Finalist
from reports.inputs import Objective, Study
from reports.ranking import direction
from reports.statistics import paired

Outcome = Literal["better", "worse", "equivalent", "inconclusive"]


@dataclass(frozen=True)
class Comparison:
    first: Finalist
    second: Finalist
    differences: dict[Objective, paired.Estimate]  # first less second
    outcome: Outcome  # for the first, by the objective


def comparisons(study: Study, finalists: list[Finalist]) -> list[Comparison]:
    confirmed = [finalist for finalist in finalists if finalist.confirmed]
    if len(confirmed) < 2:
        return []
    found = {
        metric: paired.differences([_runs(f, metric) for f in confirmed], _units(confirmed[0]))
        for metric in wording.METRICS
    }
    return [
        Comparison(
            first=confirmed[i],
            second=confirmed[j],
            differences={metric: found[metric][i, j] for metric in found},
            outcome=_outcome(study, difference, confirmed[i].diverged or confirmed[j].diverged),
        )
        for (i, j), difference in found[study.objective].items()
    ]


def interval_on_test(finalist: Finalist, metric: Objective) -> paired.Estimate:
    return paired.estimate(list(_runs(finalist, metric).values()), _units(finalist))


def _outcome(study: Study, difference: paired.Estimate, diverged: bool) -> Outcome:
    # The seeds on which a configuration didn't diverge are no fair sample of it.
    if difference.seed_error is None or diverged:
        return "inconclusive"
    if abs(difference.estimate) + difference.half_width < study.margin:
        return "equivalent"
    if abs(difference.estimate) > difference.half_width:
        return "better" if direction(study.objective) * difference.estimate > 0 else "worse"
    return "inconclusive"


def _runs(finalist: Finalist, metric: Objective) -> paired.Runs:
    return {seed: paired.bootstrapped(test, metric) for seed, test in finalist.evaluations.items()}


def _units(finalist: Finalist) -> int | None:
    return next(iter(finalist.evaluations.values())).resampled_units
