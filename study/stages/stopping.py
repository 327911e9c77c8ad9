"""Decides when a search with `stop_early` should end, because more trials would gain little."""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaincinv

FEWEST_TRIALS = 10
TRIALS_PER_PARAMETER = 3
QUIET_TRIALS = 5  # the latest trials, none of which may have gained the margin
TOP_TRIALS = 6  # the best scores, from whose spacing the chance of a better one is estimated
LOWEST_CHANCE = 0.1
_QUANTILES = (np.arange(100) + 0.5) / 100


def chance_of_gain(scores: Sequence[float], trials_left: int, margin: float) -> float:
    """The chance that one of the remaining trials beats the best score by the margin.

    The best scores are taken to have an exponential tail. If they lie close together, compared
    with the margin, many configurations reach the same ceiling, and a far better one is unlikely.
    """
    *top, threshold = sorted(scores, reverse=True)[: TOP_TRIALS + 1]
    excess = sum(score - threshold for score in top)
    # The share of high scores that lie a margin higher still, at each plausible scale of the tail.
    rarity = np.exp(-gammaincinv(len(top), _QUANTILES) * margin / max(excess, 1e-12))
    return float(np.mean(trials_left * rarity / (trials_left * rarity + len(scores))))


def has_settled(scores: Sequence[float], trials_left: int, margin: float) -> bool:
    """`scores` are in the order in which their trials ended, and higher is better."""
    if len(scores) < FEWEST_TRIALS or max(scores) > max(scores[:-QUIET_TRIALS]) + margin:
        return False
    return chance_of_gain(scores, trials_left, margin) < LOWEST_CHANCE
