"""What an epoch of a configuration would cost, from the times of the trials so far."""

import json
import math
from collections.abc import Callable, Sequence

import numpy as np

from reports.records import TrialRecord
from study.spec.space import ModelSpace, Params

_SIZES = ("layers", "embedding_size")
_GROWTH = 0.6  # the time of a DCAP epoch grows with about this power of either
_RIDGE = 0.1  # keeps the fit defined while there are fewer trials than parameters


def epoch_cost(space: ModelSpace, records: Sequence[TrialRecord]) -> Callable[[Params], float]:
    """Fits the seconds of an epoch as a product of one factor for each searched parameter."""
    timed = [each for each in records if each.epochs and each.seconds]
    if not timed:
        return lambda params: 0.0
    rows = [_features(space, each.params) for each in timed]
    names = list(dict.fromkeys(name for row in rows for name in row))
    features = np.array([[row.get(name, 0.0) for name in names] for row in rows])
    targets = np.log([each.seconds / each.epochs for each in timed])
    centre = features.mean(axis=0)
    centred = features - centre
    slopes = np.linalg.solve(centred.T @ centred + _RIDGE * np.eye(len(names)), centred.T @ targets)

    def seconds(params: Params) -> float:
        row = _features(space, params)
        return math.exp(targets.mean() + ([row.get(name, 0.0) for name in names] - centre) @ slopes)

    return seconds


def guessed_cost(params: Params) -> float:
    """Relative, from the depth and the width alone. Unlike measured times it is the same on every
    machine, so a search that follows it can be repeated."""
    sizes = (params[name] for name in _SIZES if type(params.get(name)) is int)
    return math.pow(math.prod(max(1, size) for size in sizes), _GROWTH)


def _features(space: ModelSpace, params: Params) -> dict[str, float]:
    """The inputs of the fit: the logarithm of each whole number, and an indicator for each other
    choice. Real numbers, such as the learning rate, are taken not to change the time."""
    features = {}
    for name in space.searched:
        value = params[name]
        if type(value) is int:
            features[name] = math.log(max(value, 0.5))
        elif type(value) is not float:
            features[f"{name}={json.dumps(value)}"] = 1.0
    return features
