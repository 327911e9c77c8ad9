"""Whether any two cells of a grid differ: `grid.verdict`, and the cells tied with the best."""

from collections.abc import Iterator

import numpy as np

from benchmarks.statistics import MARGIN, PAPER_NOISE, Check, Event, Random
from reports.analysis import blocks
from reports.analysis.intervals import Floats, look_level, over_seeds

CELLS = 25
ALIKE = np.zeros(CELLS)
ONE_ROW, ONE_CELL = 1.0 * (np.arange(CELLS) < 5), 1.0 * (np.arange(CELLS) == 0)


def grid(random: Random, truth: Floats, noise: float | Floats, seeds: int = 5) -> Floats:
    """Cells × seeds. Each seed also moves all cells together."""
    own = np.reshape(noise, (-1, 1)) * random.standard_normal((len(truth), seeds))
    scores: Floats = 0.81 + truth[:, None] + own + random.normal(0, 0.001, seeds)
    return scores


def gives(verdict: str, truth: Floats, noise: float | Floats, seeds: int = 5) -> Event:
    return lambda random: blocks.judge(grid(random, truth, noise, seeds), MARGIN).verdict == verdict


def gives_at_any_look(verdict: str, truth: Floats, noise: float | Floats) -> Event:
    def happens(random: Random) -> bool:
        scores = grid(random, truth, noise, seeds=4)
        looks = (blocks.judge(scores[:, :n], MARGIN, look_level(n)) for n in (2, 3, 4))
        return any(look.verdict == verdict for look in looks)

    return happens


def rows_share_noise(random: Random) -> bool:
    shared = np.repeat(random.normal(0, PAPER_NOISE, (5, 5)), 5, axis=0)
    return blocks.judge(grid(random, ALIKE, 0.0004) + shared, MARGIN).verdict == "differs"


def cell_interval_covers(random: Random) -> bool:
    interval = over_seeds(grid(random, ALIKE, PAPER_NOISE)[0]).interval(0, 1)
    return interval is not None and interval.low <= 0.81 <= interval.high


def effect_interval_covers(random: Random) -> bool:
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


def checks() -> Iterator[Check]:
    uneven = PAPER_NOISE * (1 + 3 * ONE_CELL)
    for seeds in (2, 3, 5):
        happens = gives("differs", ALIKE, PAPER_NOISE, seeds)
        yield Check(f"false differs: alike cells, {seeds} seeds", happens, high=0.05)
    yield Check("false differs: a row's cells share noise", rows_share_noise, high=0.05)
    happens = gives("differs", ALIKE, PAPER_NOISE * (1 + 2 * ONE_ROW))
    yield Check("false differs: one row 3 times as noisy", happens, high=0.05)
    for times, seeds in ((4, 2), (4, 3), (4, 5), (10, 5)):
        happens = gives("differs", ALIKE, PAPER_NOISE * (1 + (times - 1) * ONE_CELL), seeds)
        name = f"false differs: one cell {times} times as noisy, {seeds} seeds"
        yield Check(name, happens, high=0.05)
    name = "false differs: one cell 4 times as noisy, at any of 4 looks"
    yield Check(name, gives_at_any_look("differs", ALIKE, uneven), high=0.05)
    happens = gives_at_any_look("equivalent", MARGIN / 2 * (ONE_CELL - ONE_CELL[::-1]), 0.0001)
    yield Check("false equivalent: two cells a margin apart, at any of 4 looks", happens, high=0.05)
    for name, truth, noise in (
        ("two cells a margin apart", MARGIN / 2 * (ONE_CELL - ONE_CELL[::-1]), 0.0001),
        ("one row a margin higher", MARGIN * ONE_ROW, 0.0002),
        ("one noisy cell a margin higher", MARGIN * ONE_CELL, 0.00002 + 0.001 * ONE_CELL),
    ):
        yield Check(f"false equivalent: {name}", gives("equivalent", truth, noise), high=0.05)
    yield Check(
        "differs: one row 0.002 higher", gives("differs", 0.002 * ONE_ROW, PAPER_NOISE), 0.8
    )
    yield Check("equivalent: alike cells, noise 0.0002", gives("equivalent", ALIKE, 0.0002), 0.8)
    yield Check("a cell's interval covers", cell_interval_covers, 0.93, 0.97)
    yield Check("the intervals of grid.effects all cover", effect_interval_covers, 0.93)
    yield Check("alike cells are all marked", all_marked(PAPER_NOISE), 0.94)
    yield Check("alike cells are all marked: one 4 times as noisy", all_marked(uneven), 0.94)
    yield Check("the seeds advised do settle a grid", forecast_settles, 0.7, cost=20)
