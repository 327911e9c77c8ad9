"""Why a trial is pruned, and ASHA with `grace_epochs: auto`, which stops a trial only when the
curves show it to be behind.

Plain ASHA stops every trial below its cut, however small the gap. Early in training that gap is
mostly noise, or the head start of a model that learns quickly and then stalls.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from reports import wording
from study.store.records import TrialRecord, merit

FEWEST_CURVES = 4  # no trial is pruned until this many have run to their end
_EPOCH_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Cut:
    """The bar that a trial missed at a rung. The scores are merits, so higher is better."""

    score: float
    rung: float
    needed: float
    peers: int
    # Only with `auto`: the most that the trial could still reach, and the best final score.
    outlook: tuple[float, float] | None = None

    def sentence(self, trial: TrialRecord) -> str:
        score, needed = (wording.score(abs(each)) for each in (self.score, self.needed))
        text = (
            f"It was pruned at the rung of {trial.epoch_noun} {wording.epochs(self.rung)}: "
            f"its best validation {wording.METRICS[trial.objective]}, {score}, missed the cut of "
            f"{needed}, which {wording.counted(self.peers, 'other trial')} had set"
        )
        if self.outlook is None:
            return f"{text}."
        reach, best = (wording.score(abs(each)) for each in self.outlook)
        return (
            f"{text}. With the largest gain that a good trial made from there on, it would end at "
            f"{reach}, more than the margin behind the best, {best}."
        )


def grace_epochs(finished: Sequence[TrialRecord], reduction_factor: float) -> float | None:
    """The median best epoch of the complete trials, divided by `reduction_factor`."""
    best_epochs = [each.best.epoch for each in finished if each.state == "complete" and each.best]
    if len(best_epochs) < FEWEST_CURVES:
        return None
    return round(median(best_epochs) / reduction_factor, 6)


def missed_cut(
    trial: TrialRecord, finished: Sequence[TrialRecord], reduction_factor: float, margin: float
) -> Cut | None:
    """Judges a trial at its latest validation. After the grace period, each one is a rung."""
    grace, epoch = grace_epochs(finished, reduction_factor), trial.epochs
    if grace is None or epoch < grace:
        return None
    score = _score_at(trial, epoch)
    # A trial that was pruned before this rung has no score at it. A complete one keeps its last.
    peers = [each for each in finished if each.best and _reached(each, epoch)]
    passing = 1 - 1 / reduction_factor
    needed = float(np.quantile([_score_at(each, epoch) for each in peers], passing)) - margin
    if score >= needed:
        return None
    complete = [each for each in peers if each.state == "complete"]
    finals = np.array([each.score for each in complete])
    gains = finals - [_score_at(each, epoch) for each in complete]
    # Only good trials count. A poor one that starts slowly gains so much that none would be pruned.
    is_good = finals >= min(np.quantile(finals, passing), finals.max() - margin)
    reach, best = float(score + gains[is_good].max()), float(finals.max())
    return Cut(score, epoch, needed, len(peers), (reach, best)) if reach < best - margin else None


def _reached(trial: TrialRecord, epoch: float) -> bool:
    return trial.state == "complete" or trial.epochs + _EPOCH_TOLERANCE >= epoch


def _score_at(trial: TrialRecord, epoch: float) -> float:
    """The best score up to that epoch, or the first if the trial was not validated so early."""
    early = [point for point in trial.curve if point.epoch <= epoch + _EPOCH_TOLERANCE]
    return max(merit(point, trial.objective) for point in early or trial.curve[:1])
