"""The verdict on each axis of a grid, with `grid.seeds: auto` and with shared seeds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from benchmarks.statistics import MARGIN, PAPER_NOISE, TUNED_NOISE, Random, seeded
from reports.analysis import factorial
from reports.analysis.intervals import ALPHA, ROUNDING, Floats

MOST_MISSED = 0.07


class Rates(NamedTuple):
    """The errors count at any look, and are those of the axis that has more."""

    false_differs: float
    false_equivalent: float
    missed: float  # by the interval, at the last look
    decided: float  # on every axis
    warned: float  # of an interaction, an outlying cell or a ruined trial
    hidden: float  # `equivalent` without that warning, where one is due
    rounds: float


@dataclass(frozen=True)
class Scenario:
    name: str
    truth: Floats  # rows × columns
    noise: float | Floats
    rounds: int = 4
    row_noise: float | None = None  # if set, the seeds are shared, and a row's cells share this
    ruined: bool = False  # whether one trial of the first round scores 0.5
    least_decided: float = 0.0
    most_rounds: float = np.inf

    def rates(self, runs: int) -> Rates:
        random = seeded(self.name)
        return Rates(*np.mean([self._run(random) for _ in range(runs)], axis=0).max(axis=0))

    def is_met_by(self, rates: Rates) -> bool:
        return (
            max(rates.false_differs, rates.false_equivalent, rates.hidden) <= ALPHA
            and rates.missed <= MOST_MISSED
            and rates.decided >= self.least_decided
            and rates.rounds <= self.most_rounds
        )

    def _run(self, random: Random) -> list[Rates]:
        """One simulated grid. Returns what happened to each axis."""
        shape, independent = self.truth.shape, self.row_noise is None
        scores = 0.81 + self.truth + self.noise * random.standard_normal((self.rounds, *shape))
        scores += random.normal(0, self.row_noise or 0, (self.rounds, shape[0], 1))
        if self.ruined:
            scores[0].flat[random.integers(self.truth.size)] = 0.5
        axes = [axis for axis in (0, 1) if shape[axis] > 1]
        seen: list[list[str]] = []
        for look in range(1 if independent else self.rounds, self.rounds + 1):
            so_far = np.moveaxis(scores[:look], 0, 2)
            found = factorial.analyse(so_far, MARGIN, independent, look == self.rounds)
            effects = [found.effects[axis] for axis in axes]
            seen.append([effect.verdict if effect else "inconclusive" for effect in effects])
            if "inconclusive" not in seen[-1]:
                break
        warned = bool(found.ruined or found.outlying or found.interacts)
        is_due = self.ruined or np.ptp(self.truth[:, None] - self.truth, axis=2).max() > MARGIN
        sizes = [float(np.ptp(self.truth.mean(axis=1 - axis))) for axis in axes]
        return [
            Rates(
                false_differs=size < ROUNDING and "differs" in verdicts,
                false_equivalent=size > MARGIN - ROUNDING and "equivalent" in verdicts,
                missed=effect is not None and not effect.low <= size <= effect.high,
                decided="inconclusive" not in seen[-1],
                warned=warned,
                hidden=verdicts[-1] == "equivalent" and is_due and not warned,
                rounds=look,
            )
            for size, effect, verdicts in zip(sizes, effects, zip(*seen, strict=True), strict=True)
        ]


class Shapes:
    """Patterns of size 1 on a grid."""

    def __init__(self, rows: int, columns: int) -> None:
        down, across = np.meshgrid(*(np.linspace(-1, 1, n) for n in (rows, columns)), indexing="ij")
        self.flat, self.slope = np.zeros((rows, columns)), down / 2
        self.row, self.cell = 1.0 * (down == -1), 1.0 * ((down == -1) & (across == -1))
        self.ends = (self.row - self.row[::-1]) / 2  # the hardest case for `equivalent`
        self.twist = down * across / 2  # an interaction that reverses the slope, with no average


def scenarios() -> Iterator[Scenario]:
    yield from _power(Shapes(5, 5))
    yield from _errors(Shapes(5, 5))
    for name, grid in (("3 × 3", Shapes(3, 3)), ("5 × 1", Shapes(5, 1)), ("2 × 1", Shapes(2, 1))):
        uneven = 1 + 3 * grid.cell
        yield Scenario(f"{name}: alike", grid.flat, TUNED_NOISE)
        yield Scenario(f"{name}: rows 0.003 apart", 0.003 * grid.slope, TUNED_NOISE)
        yield Scenario(f"{name}: alike, noise 0.0012, noisy cell", grid.flat, PAPER_NOISE * uneven)
        yield Scenario(
            f"{name}: a margin apart, noise 0.0001, noisy cell", MARGIN * grid.ends, 1e-4 * uneven
        )
    yield from _shared(Shapes(5, 5))


def _power(grid: Shapes) -> Iterator[Scenario]:
    real = 0.0003 * grid.slope + 0.0002 * grid.slope.T + 0.0003 * grid.twist
    for name, truth, most in (
        ("alike", grid.flat, 1.3),
        ("effects and an interaction of 0.0003 or less", real, 1.6),
        ("rows 0.002 apart", 0.002 * grid.slope, 1.3),
    ):
        yield Scenario(name, truth, TUNED_NOISE, least_decided=0.95, most_rounds=most)
    yield Scenario("alike, noise 0.0007", grid.flat, 0.0007, least_decided=0.35)
    yield Scenario(
        "alike, one trial ruined", grid.flat, TUNED_NOISE, ruined=True, least_decided=0.95
    )
    for name, truth in (
        ("an interaction of 0.0012", 0.0012 * grid.twist),
        ("an interaction of 0.004", 0.004 * grid.twist),
        ("one cell 0.002 worse", -0.002 * grid.cell),
        ("one cell 0.005 worse", -0.005 * grid.cell),
    ):
        yield Scenario(name, truth, TUNED_NOISE)


def _errors(grid: Shapes) -> Iterator[Scenario]:
    for name, truth, noise in (
        ("", grid.flat, 1.0),
        (", noisy cell", grid.flat, 1 + 3 * grid.cell),
        (", very noisy cell", grid.flat, 1 + 9 * grid.cell),
        (", noisy row", grid.flat, 1 + 2 * grid.row),
        (", interaction", 0.004 * grid.twist, 1.0),
    ):
        yield Scenario(f"alike, noise 0.0012{name}", truth, PAPER_NOISE * noise)
        yield Scenario(
            f"a margin apart, noise 0.0001{name}", truth + MARGIN * grid.ends, 1e-4 * noise
        )
    yield Scenario("alike, noise 0.005, 12 rounds", grid.flat, 0.005, rounds=12)
    yield Scenario("a margin apart, 12 rounds", MARGIN * grid.ends, TUNED_NOISE, rounds=12)


def _shared(grid: Shapes) -> Iterator[Scenario]:
    uneven = 1 + 3 * grid.cell
    for name, truth, noise, row_noise in (
        ("alike, rows share 0.0006", grid.flat, TUNED_NOISE, 0.0006),
        ("rows 0.004 apart, rows share 0.0006", 0.004 * grid.slope, TUNED_NOISE, 0.0006),
        ("alike, noise 0.0012, noisy cell", grid.flat, PAPER_NOISE * uneven, 0.0),
        ("a margin apart, noise 0.0001, rows share 0.0002", MARGIN * grid.ends, 1e-4, 0.0002),
        ("a margin apart, noise 0.0001, noisy cell", MARGIN * grid.ends, 1e-4 * uneven, 0.0),
    ):
        yield Scenario(f"3 shared seeds: {name}", truth, noise, rounds=3, row_noise=row_noise)
