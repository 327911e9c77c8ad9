"""How well the items of each request are ranked: AUC within it, MRR and nDCG@10, as in MIND.

Only a request with both classes can be ranked well or badly, so only those count. Rows with equal
scores count at their expectation over all their orders.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from reports.analysis.metrics import Floats, GroupedRanking, Indices

NDCG_PLACES = 10


@dataclass(frozen=True)
class RankedRequests:
    """The requests that hold both classes."""

    row: Indices  # one row of each
    weight: Floats  # the mean weight of its positives, which sampling the negatives leaves alone
    figures: dict[str, Floats]

    def means(self) -> dict[str, float]:
        return {
            name: float(np.average(each, weights=self.weight))
            for name, each in self.figures.items()
        }


def rank_requests(
    labels: ArrayLike,
    scores: ArrayLike,
    requests: ArrayLike,
    weights: ArrayLike | None = None,
    negative_rate: float = 1.0,
) -> RankedRequests:
    """The requests are 32-bit codes. Without a request of both classes, there are no figures.

    A positive's place among a sample of the negatives is not its place among all of them, so a
    `negative_rate` below 1 leaves out MRR and nDCG.
    """
    rows = np.arange(np.size(labels))
    if weights is not None:  # a row without weight takes no place
        rows = np.flatnonzero(weights)
        labels, scores, requests, weights = (
            np.asarray(each)[rows] for each in (labels, scores, requests, weights)
        )
    ranking = GroupedRanking(labels, scores, requests, weights)
    aucs, sizes = ranking.aucs()
    if not (mixed := sizes > 0).any():
        return RankedRequests(rows[:0], np.empty(0), {})

    def sum_of_positives(values: Floats | None = None) -> Floats:
        return np.bincount(ranking.group[ranking.up], values, len(mixed))[mixed].astype(float)

    positives, figures = sum_of_positives(), {"request_auc": aucs[mixed]}
    if negative_rate == 1:
        above, tied = ranking.places()
        places = np.arange(1, (above + tied).max() + 1)
        discounts = (places <= NDCG_PLACES) / np.log2(places + 1)

        def expected(worth: Floats) -> Floats:
            up_to = np.r_[0, np.cumsum(worth)]
            return sum_of_positives((up_to[above + tied] - up_to[above]) / tied)

        figures["mrr"] = expected(1 / places) / positives
        figures["ndcg"] = expected(discounts) / np.cumsum(discounts)[positives.astype(int) - 1]
    return RankedRequests(
        row=rows[ranking.order[ranking.starts[mixed]]],
        weight=sum_of_positives(ranking.weight[ranking.up]) / positives,
        figures=figures,
    )
