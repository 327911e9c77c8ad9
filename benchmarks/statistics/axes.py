"""The verdicts of a grid that runs in rounds."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from benchmarks.statistics import MARGIN, PAPER_NOISE, TUNED_NOISE, Random, seeded
from reports.analysis.grid import factorial
from reports.analysis.intervals import ALPHA, ROUNDING, Floats

MOST_MISSED = 0.07
REPLICATES = 200


class Rates(NamedTuple):
    """The errors count at any look, and are those of the axis that has more."""

    false_differs: float  # where all cells are alike, of any axis or of the cells
    false_equivalent: float
    missed: float  # by the interval, at the last look
    decided: float  # on every axis
    warned: float  # of an interaction, an outlying cell or a ruined trial
    hidden: float  # `equivalent` without that warning, where one is due
    rounds: float


class RowNoise(NamedTuple):
    """What other validation rows would do to a score, as standard deviations."""

    trial: float = 0.0  # to each trial in its own way
    cell: float = 0.0  # to all seeds of a cell alike
    value: float = 0.0  # to all cells with one value of an axis alike

    def draws(self, random: Random, shape: tuple[int, ...], count: int) -> Floats:
        rows, columns, _ = shape
        parts = (
            (self.trial, shape),
            (self.cell, (rows, columns, 1)),
            (self.value, (rows, 1, 1)),
            (self.value, (1, columns, 1)),
        )
        return np.asarray(sum(random.normal(0, sd, (*own, count)) for sd, own in parts))


@dataclass(frozen=True)
class Scenario:
    name: str
    truth: Floats  # rows × columns
    noise: float | Floats  # between seeds
    rounds: int = 4
    rows: RowNoise = field(default_factory=RowNoise)
    shared: float | None = None  # if set, a round has one seed, and a row's cells share this noise
    ruined: bool = False  # whether one trial of the first round scores 0.5
    margin: float = MARGIN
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

    def _looks(self, random: Random) -> Iterator[factorial.Analysis]:
        shape, is_shared = (*self.truth.shape, self.rounds), self.shared is not None
        scores = 0.81 + self.truth[..., None] + random.normal(0, np.atleast_3d(self.noise), shape)
        scores += random.normal(0, self.shared or 0, (shape[0], 1, self.rounds))
        if self.ruined:
            scores[(*random.integers(self.truth.shape), 0)] = 0.5
        scores += self.rows.draws(random, shape, 1)[..., 0]
        replicates = REPLICATES if any(self.rows) else 2
        resampled = scores[..., None] + self.rows.draws(random, shape, replicates)
        for look in range(self.rounds if is_shared else 1, self.rounds + 1):
            so_far = None if is_shared else resampled[:, :, :look]
            yield factorial.analyse(scores[..., :look], self.margin, so_far, is_shared)

    def _goes_on(self, effect: factorial.Effect) -> bool:
        return effect.verdict == "inconclusive" and effect.is_worth_a_round(self.rounds)

    def _run(self, random: Random) -> list[Rates]:
        """One simulated grid. Returns what happened to each axis."""
        axes = [axis for axis, count in enumerate(self.truth.shape) if count > 1]
        seen: list[list[str]] = []
        any_differs = False
        for found in self._looks(random):
            effects = [found.effects[axis] for axis in axes]
            if found.ruined and not seen and self.shared is None:
                effects = [None if e and e.verdict == "equivalent" else e for e in effects]
            seen.append([effect.verdict if effect else "inconclusive" for effect in effects])
            any_differs |= any(e and e.verdict == "differs" for e in (*effects, found.of_cells))
            if all(e and not self._goes_on(e) for e in effects):
                break
        warned = bool(found.ruined or found.outlying or found.interacts)
        interaction = np.ptp(self.truth[:, None] - self.truth, axis=2).max()
        is_due = self.ruined or interaction > self.margin
        sizes = [float(np.ptp(self.truth.mean(axis=1 - axis))) for axis in axes]
        return [
            Rates(
                false_differs=(size < ROUNDING and "differs" in verdicts)
                or (not self.truth.any() and any_differs),
                false_equivalent=size > self.margin - ROUNDING and "equivalent" in verdicts,
                missed=effect is not None and not effect.low <= size <= effect.high,
                decided="inconclusive" not in seen[-1],
                warned=warned,
                hidden=verdicts[-1] == "equivalent" and is_due and not warned,
                rounds=len(seen) if self.shared is None else self.rounds,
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
    yield from _with_rows(Shapes(5, 5), Shapes(2, 2))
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


def _with_rows(grid: Shapes, small: Shapes) -> Iterator[Scenario]:
    """A network's seeds differ mostly by row. Boosted trees may be the same on every seed."""
    large, few = RowNoise(0.00025, 0.00005, 0.00005), RowNoise(0.001, 0.0002, 0.0002)
    name = "100,000 rows: alike"
    yield Scenario(name, grid.flat, 0.00015, rows=large, least_decided=0.95, most_rounds=1.8)
    for name, truth in (("alike", grid.flat), ("rows 0.01 apart", 0.01 * grid.slope)):
        name = f"10,000 rows, margin 0.005: {name}"
        yield Scenario(name, truth, 0.001, rows=few, margin=0.005, least_decided=0.95)
    for name, own, noise, rows in (
        ("values move by 0.001", grid, TUNED_NOISE, RowNoise(0.0003, 0.0003, 0.001)),
        ("cells move by 0.002", grid, TUNED_NOISE, RowNoise(0.0003, 0.002)),
        ("no seed noise, values move by 0.001", grid, 0.0, RowNoise(0, 0.0005, 0.001)),
        ("2 × 2, no seed noise, values move by 0.001", small, 0.0, RowNoise(0, 0.0005, 0.001)),
    ):
        yield Scenario(f"{name}: alike", own.flat, noise, rows=rows)
        tenth = RowNoise(*(sd / 10 for sd in rows))
        yield Scenario(
            f"{name}, all noise a tenth: a margin apart", MARGIN * own.ends, noise / 10, rows=tenth
        )


def _shared(grid: Shapes) -> Iterator[Scenario]:
    """As formats 1 and 2 stored them."""
    uneven = 1 + 3 * grid.cell
    for name, truth, noise, shared in (
        ("alike, rows share 0.0006", grid.flat, TUNED_NOISE, 0.0006),
        ("rows 0.004 apart, rows share 0.0006", 0.004 * grid.slope, TUNED_NOISE, 0.0006),
        ("alike, noise 0.0012, noisy cell", grid.flat, PAPER_NOISE * uneven, 0.0),
        ("a margin apart, noise 0.0001, rows share 0.0002", MARGIN * grid.ends, 1e-4, 0.0002),
    ):
        yield Scenario(f"3 shared seeds: {name}", truth, noise, rounds=3, shared=shared)
