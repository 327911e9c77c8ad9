"""The figures within users and within requests, from parts of the rows that cut none of them."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reports.analysis.metrics import Floats, GroupedRanking, Indices
from reports.analysis.requests import rank_requests

# A figure's key, one row of each user or request that has it, and their weights and figures.
Figures = Iterator[tuple[str, Indices, Floats, Floats]]


def sums_by_bundle(
    parts: Iterable[NDArray[Any]], key: str, scorers: list[str], bundles: int, negative_rate: float
) -> dict[str, dict[str, Floats]]:
    """For each scorer and figure, 2 × bundles: the weights, and the weighted sums of the figure.

    `key` is the column, "user" or "request", whose rows the parts keep together.
    """
    sums: dict[str, dict[str, Floats]] = {scorer: {} for scorer in scorers}
    for part in parts:
        codes = np.unique(part[key], return_inverse=True)[1]
        for scorer, own in sums.items():
            columns = part["positive"], part[scorer], codes, part["weight"]
            found = _of_users(*columns) if key == "user" else _of_requests(*columns, negative_rate)
            for figure, row, weights, values in found:
                bundle = (part["unit"][row] % bundles).astype(np.intp)
                total = own.setdefault(figure, np.zeros((2, bundles)))
                total += [np.bincount(bundle, w, bundles) for w in (weights, weights * values)]
    return sums


def _of_users(positive: NDArray[Any], scores: Floats, codes: Indices, weights: Floats) -> Figures:
    ranking = GroupedRanking(positive, scores, codes, weights)
    aucs, sizes = ranking.aucs()
    if (mixed := sizes > 0).any():
        yield "gauc", ranking.order[ranking.starts[mixed]], sizes[mixed], aucs[mixed]


def _of_requests(
    positive: NDArray[Any], scores: Floats, codes: Indices, weights: Floats, negative_rate: float
) -> Figures:
    ranked = rank_requests(positive, scores, codes, weights, negative_rate)
    for figure, values in ranked.figures.items():
        yield figure, ranked.row, ranked.weight, values
