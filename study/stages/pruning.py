"""The pruner: ASHA, but it stops a trial only when the curves so far show it to be behind.

Plain ASHA stops every trial below its cut, however small the gap. Early in training that gap is
mostly noise, or the head start of a model that learns quickly and then stalls.
"""

from collections.abc import Sequence
from statistics import median

import numpy as np

from reports.records import TrialRecord, merit

FEWEST_CURVES = 4  # no trial is pruned until this many have run to their end
_EPOCH_TOLERANCE = 1e-6


def first_rung(finished: Sequence[TrialRecord], reduction_factor: float) -> float | None:
    """The median best epoch of the complete trials, divided by `reduction_factor`. It is never
    before their second validation, since the first mostly shows who starts quickly."""
    complete = [each for each in finished if each.state == "complete"]
    best_epochs = [each.best.epoch for each in complete if each.best]
    if len(best_epochs) < FEWEST_CURVES:
        return None
    second = median(each.curve[:2][-1].epoch for each in complete if each.best)
    return round(max(median(best_epochs) / reduction_factor, second), 6)


def reason_to_prune(
    trial: TrialRecord,
    finished: Sequence[TrialRecord],
    grace: float,
    reduction_factor: float,
    margin: float,
) -> str | None:
    """Judges a trial at its latest validation. From the epoch `grace` on, each one is a rung."""
    complete, epoch = [each for each in finished if each.state == "complete"], trial.epochs
    if len(complete) < FEWEST_CURVES or epoch + _EPOCH_TOLERANCE < grace:
        return None
    score = _score_at(trial, epoch)
    # A trial that was pruned before this rung has no score at it. A complete one keeps its last.
    peers = [each for each in finished if each.best and _reached(each, epoch)]
    passing = 1 - 1 / reduction_factor
    needed = float(np.quantile([_score_at(each, epoch) for each in peers], passing)) - margin
    if score >= needed:
        return None
    finals = np.array([each.score for each in complete])
    gains = finals - [_score_at(each, epoch) for each in complete]
    # Only good trials count. A poor one that starts slowly gains so much that none would be pruned.
    is_good = finals >= min(np.quantile(finals, passing), finals.max() - margin)
    reach, best = float(score + gains[is_good].max()), float(finals.max())
    if reach >= best - margin:
        return None
    return (
        f"It was pruned at the rung of {trial.unit} {round(epoch, 2):g}: its best validation "
        f"score, {abs(score):.4f}, missed the cut of {abs(needed):.4f}, which {len(peers)} other "
        "trials had set. With the largest gain that a good trial made from there on, it would "
        f"end at {abs(reach):.4f}, more than the margin behind the best, {abs(best):.4f}."
    )


def _reached(trial: TrialRecord, epoch: float) -> bool:
    return trial.state == "complete" or trial.epochs + _EPOCH_TOLERANCE >= epoch


def _score_at(trial: TrialRecord, epoch: float) -> float:
    """The best score up to that epoch, or the first if the trial was not validated so early."""
    early = [point for point in trial.curve if point.epoch <= epoch + _EPOCH_TOLERANCE]
    return max(merit(point, trial.objective) for point in early or trial.curve[:1])
