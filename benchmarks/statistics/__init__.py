"""Checks the report's statistics on simulated studies whose truth is known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from reports.analysis.intervals import Floats

MARGIN = 0.001
TUNED_NOISE, PAPER_NOISE = 0.0003, 0.0012  # between seeds, of a tuned DCAP and in the DCAP paper

Random = np.random.Generator
Event = Callable[[Random], bool | tuple[bool, ...]]  # whether it happens in one simulated study


def seeded(name: str) -> Random:
    return np.random.default_rng(list(name.encode()))


@dataclass(frozen=True)
class Check:
    name: str
    happens: Event
    low: float = 0.0
    high: float = 1.0
    cost: int = 1  # a costly check gets this many times fewer runs

    def rates(self, runs: int) -> Floats:
        random = seeded(self.name)
        return np.atleast_1d(np.mean([self.happens(random) for _ in range(runs)], axis=0))
