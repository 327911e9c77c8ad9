"""Chooses the keys whose past tells most about the training labels."""

import math
from collections.abc import Collection, Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from data.hashing import Hashes, combined
from data.past.events import Events
from data.past.recipe import PastRecipe
from data.past.whole_log import WholeLog
from data.shaping.clock import Moments

MOST_COLUMNS = 12
MOST_ROWS = 300_000
_PAIRED_COLUMNS = 5
_FEWEST_VALUES = 10
_MOST_KEYS = 10
_LEAST_GAIN = 0.005  # as a share of what the keys before it explain


def choose_keys(
    recipe: PastRecipe,
    events: Events,
    now: Moments,
    columns: Mapping[str, Hashes],
    steady: Collection[str],
) -> list[list[str]]:
    """Tries each column, and the pairs of the first few. The events are training rows by time.

    This is forward selection in a linear model of the label, whose inputs are the keys' buckets. A
    key is taken if it explains more than chance would, by the Bayesian information criterion.

    It counts only what a key adds to the embeddings of the `steady` columns, whose values last.
    Without times, a single column's past adds nothing to those, so only pairs are taken.
    """
    names = list(columns)
    # The past of a column with a few values is little more than a clock, which ends with training.
    alone = [[name] for name in names if len(pd.unique(columns[name])) >= _FEWEST_VALUES]
    keys = alone + list(map(list, combinations(names[:_PAIRED_COLUMNS], 2)))
    if not keys:
        return []
    log = WholeLog(recipe, events, now)
    buckets = [log.count(combined(columns[name] for name in key))[0] for key in keys]
    learnt = [_rates_of_other_rows(columns[name], events.labels) for name in steady]
    inputs = np.column_stack([*buckets, *learnt, events.labels])
    products, width = _covariances(inputs), buckets[0].shape[1]
    by_chance = products[-1, -1] * width * math.log(len(events)) / len(events)
    blocks = [slice(number * width, (number + 1) * width) for number in range(len(keys))]
    chosen, explained = list[list[str]](), 0.0
    singles = slice(0, 0 if recipe.has_times else len(alone) * width)
    for block in (slice(len(keys) * width, len(products) - 1), singles):
        known = _explained_by(products, block)
        products, explained = products - known, explained + known[-1, -1]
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


def _rates_of_other_rows(values: Hashes, labels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Stands in for what an embedding learns of each value, on a scale up to 255."""
    codes, overall = pd.factorize(values)[0], labels.mean()
    start = 1 / max(1e-6, min(overall, 1 - overall))
    positives = np.bincount(codes, labels)[codes] - labels
    rates = (positives + start * overall) / (np.bincount(codes)[codes] - 1 + start)
    return np.asarray(np.rint(255 * rates / max(1e-6, rates.max())), np.uint8)


def _covariances(inputs: NDArray[np.uint8]) -> NDArray[np.float64]:
    means, total = inputs.mean(0), np.zeros((inputs.shape[1],) * 2)
    for part in np.array_split(inputs, 1 + len(inputs) // 20_000):
        total += (centred := part - means).T @ centred
    return total / len(inputs)


def _explained_by(products: NDArray[np.float64], block: slice) -> NDArray[np.float64]:
    own = products[block, block] + 1e-3 * np.eye(block.stop - block.start)
    return np.asarray(products[:, block] @ np.linalg.solve(own, products[block]))
