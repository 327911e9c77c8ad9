"""What `data.past` was worth: the winner against itself without those fields."""

from dataclasses import dataclass

from reports.analysis import paired
from reports.analysis.comparisons import Outcome, outcome_of
from reports.analysis.finalists import Finalist
from reports.analysis.intervals import OverSeeds, over_seeds
from reports.analysis.ranking import CEILING, by_seed
from reports.inputs import Study
from reports.records import Objective


@dataclass(frozen=True)
class PastGain:
    """A test figure over the seeds that ran both ways."""

    with_past: OverSeeds
    without: OverSeeds
    difference: paired.Estimate


@dataclass(frozen=True)
class PastWorth:
    model: str  # the winner's name
    gains: dict[Objective, PastGain]  # empty until a seed has run both ways
    outcome: Outcome  # of the model with the past, by the objective
    importance: dict[str, OverSeeds]  # the validation AUC lost with each field, the largest first
    error: str | None  # of a trial without the past


def past_worth(study: Study, winner: Finalist | None) -> PastWorth | None:
    if not ((fields := study.dataset.get("past_fields")) and winner and winner.confirmed):
        return None
    runs = by_seed(study.of_stage("ablation")).get(winner.configuration, {})
    own = winner.evaluations
    pairs = [(own[seed], run.test) for seed, run in runs.items() if run.test and seed in own]
    gains = {}
    for metric in study.recorded if pairs else ():
        both = [[paired.bootstrapped(test, metric) for test in pair] for pair in pairs]
        gap = paired.estimate([one - other for one, other in both], pairs[0][0].resampled_units)
        gains[metric] = PastGain(
            over_seeds(one.value for one, _ in both),
            over_seeds(other.value for _, other in both),
            gap.within(-CEILING[metric], CEILING[metric]),
        )
    error = next((run.error for run in runs.values() if run.error), None)
    outcome: Outcome = "inconclusive"
    if len(pairs) > 1 and not (error or winner.diverged):
        outcome = outcome_of(gains[study.objective].difference, study.objective, study.margin)

    shuffled = [run.shuffle_loss for run in winner.confirmed]
    losses = {name: over_seeds(run[name] for run in shuffled if name in run) for name in fields}
    ranked = sorted(losses.items(), key=lambda each: -(each[1].mean or 0))
    return PastWorth(winner.name, gains, outcome, dict(ranked), error)
