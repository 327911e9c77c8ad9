"""Check the report's statistics on simulated grids and predictions whose truth is known.

    python -m benchmarks.statistics

Exits with status 1 if a rate misses its target.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import special

from reports.inputs import Objective
from reports.metrics import auc, logloss
from reports.statistics import blocks, paired
from reports.statistics.seeds import Floats, over_seeds
from study.training.evaluation import evaluate

MARGIN = 0.001
PAPER_NOISE = 0.0012
CELLS = 25
ALIKE = np.zeros(CELLS)
ONE_ROW, ONE_CELL = 1.0 * (np.arange(CELLS) < 5), 1.0 * (np.arange(CELLS) == 0)
REPLICATES = 1000

Random = np.random.Generator
Event = Callable[[Random], bool | tuple[bool, ...]]  # whether it happens in one simulated study


@dataclass(frozen=True)
class Check:
    name: str
    happens: Event
    low: float = 0.0
    high: float = 1.0
    cost: int = 1  # a costly check gets this many times fewer runs

    def rates(self, runs: int) -> Floats:
        random = np.random.default_rng(list(self.name.encode()))
        return np.atleast_1d(np.mean([self.happens(random) for _ in range(runs)], axis=0))


def grid(random: Random, truth: Floats, noise: float | Floats, seeds: int = 5) -> Floats:
    """Cells × seeds. Each seed also moves all cells together."""
    own = np.reshape(noise, (-1, 1)) * random.standard_normal((len(truth), seeds))
    scores: Floats = 0.81 + truth[:, None] + own + random.normal(0, 0.001, seeds)
    return scores


def gives(verdict: str, truth: Floats, noise: float | Floats, seeds: int = 5) -> Event:
    return lambda random: blocks.judge(grid(random, truth, noise, seeds), MARGIN).verdict == verdict


def rows_share_noise(random: Random) -> bool:
    shared = np.repeat(random.normal(0, PAPER_NOISE, (5, 5)), 5, axis=0)
    return blocks.judge(grid(random, ALIKE, 0.0004) + shared, MARGIN).verdict == "differs"


def cell_interval_covers(random: Random) -> bool:
    interval = over_seeds(grid(random, ALIKE, PAPER_NOISE)[0]).interval(0, 1)
    return interval is not None and interval.low <= 0.81 <= interval.high


def axis_interval_covers(random: Random) -> bool:
    truth = 0.002 * ONE_ROW
    rows = (grid(random, truth, PAPER_NOISE) - truth[:, None]).reshape(5, 5, -1).mean(axis=1)
    errors = rows.mean(axis=1)
    return bool((abs(errors[:, None] - errors) <= blocks.simultaneous_half_widths(rows)).all())


def all_marked(noise: float | Floats) -> Event:
    return lambda random: bool(blocks.tied_with_best(grid(random, ALIKE, noise)).all())


def forecast_settles(random: Random) -> bool:
    """Follow the advice on an inconclusive grid, whose true cells are about a margin apart."""
    while True:
        scores = grid(random, random.normal(0, 0.0003, CELLS), PAPER_NOISE, blocks.SEED_COUNTS[-1])
        if blocks.judge(scores[:, :5], MARGIN).verdict == "inconclusive":
            needed = blocks.seeds_to_settle(scores[:, :5], MARGIN)
            return blocks.judge(scores[:, :needed], MARGIN).verdict != "inconclusive"


def grid_checks() -> Iterator[Check]:
    uneven = PAPER_NOISE * (1 + 3 * ONE_CELL)
    for seeds in (2, 3, 5):
        happens = gives("differs", ALIKE, PAPER_NOISE, seeds)
        yield Check(f"false differs: alike cells, {seeds} seeds", happens, high=0.06)
    yield Check("false differs: a row's cells share noise", rows_share_noise, high=0.06)
    happens = gives("differs", ALIKE, PAPER_NOISE * (1 + 2 * ONE_ROW))
    yield Check("false differs: one row 3 times as noisy", happens, high=0.06)
    # Five seeds often fail to reveal a lone wild cell, so the test is allowed more here.
    happens = gives("differs", ALIKE, uneven)
    yield Check("false differs: one cell 4 times as noisy", happens, high=0.1)
    for name, truth, noise in (
        ("two cells a margin apart", MARGIN / 2 * (ONE_CELL - ONE_CELL[::-1]), 0.0001),
        ("one row a margin higher", MARGIN * ONE_ROW, 0.0002),
        ("one noisy cell a margin higher", MARGIN * ONE_CELL, 0.00002 + 0.001 * ONE_CELL),
    ):
        yield Check(f"false equivalent: {name}", gives("equivalent", truth, noise), high=0.06)
    yield Check(
        "differs: one row 0.002 higher", gives("differs", 0.002 * ONE_ROW, PAPER_NOISE), 0.8
    )
    yield Check("equivalent: alike cells, noise 0.0002", gives("equivalent", ALIKE, 0.0002), 0.8)
    yield Check("a cell's interval covers", cell_interval_covers, 0.93, 0.97)
    yield Check("an axis's intervals all cover", axis_interval_covers, 0.93)
    yield Check("alike cells are all marked", all_marked(PAPER_NOISE), 0.94)
    yield Check("alike cells are all marked: one 4 times as noisy", all_marked(uneven), 0.94)
    yield Check("the seeds advised do settle a grid", forecast_settles, 0.7, cost=20)


def contender(
    random: Random, seed_noise: float, test_noise: float, both: float, seeds: int, truth: float = 0
) -> paired.Runs:
    """Test figures with normal noise by seed, by test set and by the two together."""
    draws = random.normal(0, test_noise, REPLICATES + 1)
    draws = draws + random.normal(0, both, (seeds, REPLICATES + 1))
    values = truth + draws[:, 0] + random.normal(0, seed_noise, seeds)
    runs = (paired.Bootstrapped(v, v + d[1:]) for v, d in zip(values, draws, strict=True))
    return dict(enumerate(runs))


def pairs_cover(seed_noise: Floats, test_noise: float, both: float, seeds: int) -> Event:
    def happens(random: Random) -> bool:
        alike = [contender(random, noise, test_noise, both, seeds) for noise in seed_noise]
        return all(gap.low <= 0 <= gap.high for gap in paired.differences(alike).values())

    return happens


def lead_shows_beside_erratic(random: Random) -> bool:
    leader = contender(random, 1, 0.5, 0.5, seeds=3, truth=8)
    others = [contender(random, noise, 0.5, 0.5, seeds=3) for noise in (1, 1, 1, 1, 30)]
    return paired.differences([leader, *others])[0, 1].low > 0


def predictions_cover(seed_noise: float, rows_per_user: int, population: int = 2_000_000) -> Event:
    """The whole path from logits to an interval, for AUC and for Logloss.

    Two models see the true log odds through noise of their own, part of it the same for all of a
    user's rows. A seed changes how much noise there is, and adds its own to every row.
    """

    def sample(
        random: Random, rows: int, seeds: int
    ) -> tuple[NDArray[np.bool_], NDArray[np.int64], list[Floats]]:
        user = np.arange(rows) // rows_per_user
        taste = random.standard_normal(rows)[user]
        truth = taste + random.standard_normal(rows)
        labels = random.random(rows) < special.expit(truth)
        models = []
        for blur, blindness in ((0.5, 0.0), (0.4, 0.6)):
            error = 0.7 * (random.standard_normal(rows)[user] + random.standard_normal(rows))
            sizes = blur + seed_noise * random.standard_normal((seeds, rows if seeds == 1 else 1))
            jitter = random.normal(0, 0.2, (seeds, rows))
            models.append(truth - blindness * taste + sizes * error + jitter)
        return labels, user, models

    @cache
    def true_gaps() -> dict[Objective, float]:
        # With a seed of its own for each row, one large sample averages over the seeds.
        labels, _, (first, second) = sample(np.random.default_rng(0), population, seeds=1)
        return {
            "auc": auc(labels, first[0]) - auc(labels, second[0]),
            "logloss": logloss(labels, first[0]) - logloss(labels, second[0]),
        }

    def happens(random: Random) -> tuple[bool, ...]:
        labels, user, models = sample(random, 1000, seeds=3)
        groups, resamples = user if rows_per_user > 1 else None, int(random.integers(2**31))
        tests = [
            [evaluate(labels, logits, groups, seed=resamples, replicates=200) for logits in model]
            for model in models
        ]
        covered = []
        for metric, truth in true_gaps().items():
            contenders = [
                {s: paired.bootstrapped(t, metric) for s, t in enumerate(m)} for m in tests
            ]
            gap = paired.differences(contenders, tests[0][0].resampled_units)[0, 1]
            covered.append(gap.low <= truth <= gap.high)
        return tuple(covered)

    return happens


def pair_checks() -> Iterator[Check]:
    for seeds in (2, 3, 5):
        for name, (seed, test, both) in {
            "seed noise only": (1, 0, 0),
            "mostly seed noise": (4, 1, 1),
            "equal noises": (1, 1, 1),
            "mostly test-set noise": (0.2, 1, 0.2),
        }.items():
            happens = pairs_cover(np.full(2, seed), test, both, seeds)
            most = 0.97 if seeds > 2 else 0.99
            yield Check(f"a pair's interval covers: {seeds} seeds, {name}", happens, 0.93, most)
    for name, noises in {
        "equally noisy": np.ones(6),
        "one 5 times as noisy": np.array([5, 1, 1, 1, 1, 1]),
        "one 30 times as noisy": np.array([30, 1, 1, 1, 1, 1]),
        "noise from 1 to 10": np.geomspace(1, 10, 6),
    }.items():
        happens = pairs_cover(noises, 0.5, 0.5, seeds=3)
        yield Check(f"15 pairs' intervals all cover: {name}", happens, 0.93)
    yield Check(
        "a lead of 8 sd is found: a third 30 times as noisy", lead_shows_beside_erratic, 0.8
    )


def prediction_checks() -> Iterator[Check]:
    for name, happens in {
        "independent rows": predictions_cover(0.02, 1),
        "10 rows a user": predictions_cover(0.02, 10),
        "10 rows a user, noisy seeds": predictions_cover(0.1, 10),
    }.items():
        yield Check(f"AUC and Logloss intervals cover: {name}", happens, 0.93, 0.97, cost=2)


def checks() -> list[Check]:
    return [*grid_checks(), *pair_checks(), *prediction_checks()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=4000, help="simulated studies per check")
    parser.add_argument("--only", default="", help="run the checks whose name holds this text")
    options = parser.parse_args()
    print("| check | runs | rate | target |\n|---|---|---|---|")
    all_met = True
    for check in checks():
        if options.only not in check.name:
            continue
        runs = max(1, options.runs // check.cost)
        rates = check.rates(runs)
        met = check.low <= rates.min() and rates.max() <= check.high
        shown = ", ".join(f"{rate:.1%}" for rate in rates) + ("" if met else " MISSED")
        print(
            f"| {check.name} | {runs} | {shown} | {check.low:.0%} to {check.high:.0%} |", flush=True
        )
        all_met &= met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
