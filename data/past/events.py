"""Labelled rows as the past counts them, and how one that is given twice is recognised."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from data.hashing import Hashes, combined, mixed
from data.shaping.clock import DAY, HOUR, Moments
from data.shaping.keys import MISSING

LONGEST_REQUEST = DAY  # rows of one id that lie further apart belong to different requests
_HASH_BITS = 42


@dataclass(frozen=True, eq=False)
class Events:
    moments: Moments
    values: Hashes  # rows × the columns that keys and the history are made of
    requests: Hashes
    labels: NDArray[np.uint8]
    weights: NDArray[np.float32]  # those of the full log
    fingerprints: Hashes

    def __len__(self) -> int:
        return len(self.moments)

    @classmethod
    def none(cls, columns: int) -> Self:
        hashes = np.empty(0, np.uint64)
        labels, weights = np.empty(0, np.uint8), np.empty(0, np.float32)
        return cls(np.empty(0), hashes.reshape(0, columns), hashes, labels, weights, hashes)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            *map(np.concatenate, zip(*(each.arrays().values() for each in parts), strict=True))
        )

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def take(self, rows: NDArray[Any] | slice) -> Self:
        return type(self)(*(each[rows] for each in self.arrays().values()))

    def clicks(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.labels * self.weights)

    def running_weights(self) -> NDArray[np.float64]:
        """For each number of first events, from 0 on: their weight, and their positive weight."""
        sums = np.zeros((len(self) + 1, 2), order="F")
        np.cumsum(self.weights, dtype=np.float64, out=sums[1:, 0])
        np.cumsum(self.weights * self.labels, dtype=np.float64, out=sums[1:, 1])
        return sums

    def amounts(self, with_expected: bool) -> NDArray[np.float32]:
        """What each event adds to its keys: its weight, its positive weight, and the positive
        weight that it would have had with the mean rate of the rows that were shown beside it."""
        amounts = np.empty((len(self), 2 + with_expected), np.float32)
        amounts[:, 0], amounts[:, 1] = self.weights, self.weights * self.labels
        if with_expected:
            together = pd.factorize(combined([self.requests, self.moments]))[0]
            rows, positives = (np.bincount(together, amounts[:, each]) for each in (0, 1))
            amounts[:, 2] = self.weights * (positives / np.maximum(rows, 1e-30))[together]
        return amounts


class RequestStarts:
    """A row sees the past as it was when its request began, and so nothing of that request."""

    def __init__(self, events: Events) -> None:
        codes, requests = pd.factorize(events.requests)
        starts = np.full(len(requests) + 1, np.inf)  # the last is for a new request
        np.minimum.at(starts, codes, events.moments)
        starts[:-1][requests == MISSING] = np.inf
        self._requests, self._starts = pd.Index(requests), starts

    def first_moments(self, requests: Hashes, moments: Moments) -> Moments:
        starts = self._starts[self._requests.get_indexer(pd.Index(requests))]
        return np.asarray(np.minimum(starts, moments))

    def of(self, requests: Hashes, moments: Moments) -> Moments:
        starts = self.first_moments(requests, moments)
        return np.where(moments - starts <= LONGEST_REQUEST, starts, moments)


def fingerprints_of(moments: Moments, contents: Hashes) -> Hashes:
    """The hour comes first in a fingerprint, so that sorting them puts the oldest first."""
    hours = np.clip(moments / HOUR + 2**20, 0, 2 ** (64 - _HASH_BITS) - 1).astype(np.uint64)
    hashes = mixed(combined([contents, moments]))
    return hours << np.uint64(_HASH_BITS) | hashes >> np.uint64(64 - _HASH_BITS)


def contents_of(columns: Iterable[Hashes], labels: NDArray[np.uint8]) -> Hashes:
    """The columns are hashes already, so a sum with odd factors is enough."""
    contents = labels.astype(np.uint64)
    for column in columns:
        contents *= np.uint64(0x9E3779B97F4A7C15)
        contents += column
    return contents
