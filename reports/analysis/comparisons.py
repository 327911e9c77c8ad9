"""On the test split: the finalists against each other, the blend, and the saved model."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from reports.analysis import paired
from reports.analysis.calibration import Calibration, Rate, calibration, rate
from reports.analysis.finalists import Finalist
from reports.analysis.intervals import Interval, OverSeeds, over_seeds
from reports.analysis.ranking import CEILING, by_seed, rank_key
from reports.inputs import Study
from reports.records import BlendRecord, Evaluation, Objective, TrialRecord, direction, is_within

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
    """`first` against each other finalist, corrected for those pairs alone. Or else every pair,
    in which those with the reference keep their intervals, so that no pair has two verdicts."""
    if first:
        return _family(study, finalists, first)
    chosen = reference(study, finalists)
    known = {}
    for pair in _family(study, finalists, chosen) if chosen else []:
        known[pair.first.name, pair.second.name] = pair
        known[pair.second.name, pair.first.name] = _reversed(pair)
    return [known.get((p.first.name, p.second.name), p) for p in _family(study, finalists, None)]


def _reversed(pair: Comparison) -> Comparison:
    opposite: dict[Outcome, Outcome] = {"better": "worse", "worse": "better"}
    gaps = {metric: -gap for metric, gap in pair.differences.items()}
    return Comparison(pair.second, pair.first, gaps, opposite.get(pair.outcome, pair.outcome))


def _family(study: Study, finalists: list[Finalist], first: Finalist | None) -> list[Comparison]:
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


def earlier_winner(study: Study) -> list[TrialRecord]:
    """The confirm trials of the configuration that validated best of all that were tested."""
    tested = by_seed(trial for trial in study.of_stage("confirm") if trial.test)
    runs = (list(own.values()) for own in tested.values())
    return max(runs, key=lambda own: rank_key(own, study.objective), default=[])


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


@dataclass(frozen=True)
class BlendShare:
    """One finalist's part in the blend."""

    name: str
    weight: float
    trials: list[int]


@dataclass(frozen=True)
class Blended:
    """The blend, with the figures that a finalist has. It is one model, so they have no spread."""

    name: str
    record: BlendRecord
    shares: list[BlendShare]  # largest first
    differences: dict[Objective, paired.Estimate]  # on test, minus the winner
    outcome: Outcome
    device: str = "CPU"  # where its speed was measured

    @property
    def latency_ms(self) -> float | None:
        return self.record.latency_ms

    @property
    def calibration(self) -> Calibration | None:
        return calibration([self.record.test])

    def validation(self, metric: Objective) -> OverSeeds:
        return over_seeds([getattr(self.record.validation, metric)])

    def test(self, figure: str) -> OverSeeds:
        value = getattr(self.record.test, figure)
        return over_seeds([] if value is None else [value])

    def interval_on_test(self, metric: Objective) -> paired.Estimate:
        test = self.record.test
        found = paired.estimate([paired.bootstrapped(test, metric)], test.resampled_units)
        return found.within(0.0, CEILING[metric])


@dataclass(frozen=True)
class Saved:
    """What model/ holds."""

    name: str
    trial: int | None  # None for the blend
    test: Evaluation
    rate: Rate | None


def blended(study: Study, finalists: list[Finalist]) -> Blended | None:
    """Compares this very blend with the winner's mean, so only the winner has seed noise."""
    blend, winner = study.blend, _confirmed_winner(finalists)
    if blend is None or winner is None:
        return None
    differences = {}
    for metric in study.metrics:
        own = paired.bootstrapped(blend.test, metric)
        gaps = [own - paired.bootstrapped(test, metric) for test in winner.evaluations.values()]
        found = paired.estimate(gaps, blend.test.resampled_units)
        differences[metric] = found.within(-CEILING[metric], CEILING[metric])
    gap = differences[study.objective]
    is_measured = gap.seed_error is not None and not winner.diverged
    name = "blend"
    while name in study.searched:  # a user's own label
        name += "+"
    return Blended(
        name=name,
        record=blend,
        shares=_shares(blend, finalists),
        differences=differences,
        outcome=outcome_of(gap, study.objective, study.margin) if is_measured else "inconclusive",
    )


def saved(study: Study, finalists: list[Finalist], blend: Blended | None) -> Saved | None:
    if blend and blend.record.is_saved:
        test = blend.record.test
        return Saved(blend.name, None, test, rate(test, blend.record.correction))
    if (winner := _confirmed_winner(finalists)) is None:
        return None
    run = winner.best_run(study.objective)
    if not is_within(run.latency_ms, study.latency_limit_ms):
        return None
    test = winner.evaluations[run.seed]
    return Saved(winner.name, run.trial, test, rate(test, run.correction))


def _confirmed_winner(finalists: list[Finalist]) -> Finalist | None:
    return next((each for each in finalists if each.is_winner and each.confirmed), None)


def _shares(blend: BlendRecord, finalists: list[Finalist]) -> list[BlendShare]:
    names = {finalist.configuration: finalist.name for finalist in finalists}
    members = defaultdict(list)
    for member in blend.members:
        members[names.get(member.configuration, member.model)].append(member)
    shares = (
        BlendShare(name, sum(each.weight for each in own), [each.trial for each in own])
        for name, own in members.items()
    )
    return sorted(shares, key=lambda share: -share.weight)
