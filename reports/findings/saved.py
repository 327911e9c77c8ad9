"""The blend of the confirm trials, and which of it and the winner is the saved model."""

from collections import defaultdict
from dataclasses import dataclass

from reports.analysis import paired
from reports.analysis.finalists import Finalist
from reports.analysis.intervals import OverSeeds, over_seeds
from reports.analysis.ranking import CEILING
from reports.findings.calibration import Calibration, Rate, calibration, rate
from reports.findings.comparisons import Outcome, outcome_of
from reports.inputs import Study
from reports.records import BlendRecord, Evaluation, Objective
from reports.wording import phrases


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
    def members(self) -> str:
        return ", ".join(f"{share.name} {phrases.percent(share.weight)}" for share in self.shares)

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
