"""Chooses the keys whose past tells most about the training labels."""

import math
from collections.abc import Mapping
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from data.past.events import Events
from data.past.recipe import PastRecipe
from data.past.whole_log import WholeLog
from data.shaping.clock import Moments
from data.shaping.keys import Hashes, combined

MOST_COLUMNS = 12
MOST_ROWS = 300_000
_PAIRED_COLUMNS = 5
_MOST_KEYS = 10
_LEAST_GAIN = 0.005  # as a share of what the keys before it explain


def choose_keys(
    recipe: PastRecipe, events: Events, now: Moments, columns: Mapping[str, Hashes]
) -> list[list[str]]:
    """Tries each column, and the pairs of the first few. The events are training rows by time.

    This is forward selection in a linear model of the label, whose inputs are the keys' buckets. A
    key is taken if it explains more than chance would, by the Bayesian information criterion.

    Without times, a column's past tells only what its embeddings learn anyway. Then only pairs are
    taken, for what they add to all the columns.
    """
    names = list(columns)
    keys = [[name] for name in names] + list(map(list, combinations(names[:_PAIRED_COLUMNS], 2)))
    log = WholeLog(recipe, events, now)
    buckets = [log.count(combined(columns[name] for name in key))[0] for key in keys]
    inputs = np.concatenate([*buckets, events.labels[:, None]], axis=1)
    products, width = _covariances(inputs), buckets[0].shape[1]
    by_chance = products[-1, -1] * width * math.log(len(events)) / len(events)
    blocks = [slice(number * width, (number + 1) * width) for number in range(len(keys))]
    chosen, explained = list[list[str]](), 0.0
    if not recipe.has_times:
        known = _explained_by(products, slice(0, len(names) * width))
        products, explained = products - known, known[-1, -1]
    while len(chosen) < _MOST_KEYS:
        parts = [_explained_by(products, block) for block in blocks]
        # Where a pair tells hardly more than one of its columns, that column is the plainer key.
        merits = [each[-1, -1] * 0.9 ** len(key) for each, key in zip(parts, keys, strict=True)]
        best = int(np.argmax(merits))
        if (gain := parts[best][-1, -1]) <= max(by_chance, _LEAST_GAIN * explained):
            break
        chosen.append(keys[best])
        products, explained = products - parts[best], explained + gain
    return chosen


def _covariances(inputs: NDArray[np.uint8]) -> NDArray[np.float64]:
    means, total = inputs.mean(0), np.zeros((inputs.shape[1],) * 2)
    for part in np.array_split(inputs, 1 + len(inputs) // 20_000):
        total += (centred := part - means).T @ centred
    return total / len(inputs)


def _explained_by(products: NDArray[np.float64], block: slice) -> NDArray[np.float64]:
    own = products[block, block] + 1e-3 * np.eye(block.stop - block.start)
    return np.asarray(products[:, block] @ np.linalg.solve(own, products[block]))
