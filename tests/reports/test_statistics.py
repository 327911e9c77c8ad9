import numpy as np
import pytest
from scipy import stats

from benchmarks.statistics import axes
from benchmarks.statistics import finalists as simulation
from reports.analysis import paired
from reports.analysis.intervals import look_level, over_seeds

RUNS = 100
QUICK = [check for check in simulation.checks() if check.cost == 1]


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("check", QUICK, ids=lambda check: check.name)
def test_simulated_rates_are_consistent_with_their_targets(check):
    """A quick run of benchmarks.statistics, with room for its own sampling error."""
    least, most = stats.binom.ppf([0.001, 0.999], RUNS, [check.low, check.high]) / RUNS
    assert least <= check.rates(RUNS).item() <= most


@pytest.mark.parametrize(
    "name",
    [
        "alike, noise 0.0012, very noisy cell",
        "a margin apart, noise 0.0001, noisy cell",
        "an interaction of 0.0012",
        "cells move by 0.002: alike",
        "no seed noise, values move by 0.001: alike",
        "3 shared seeds: alike, rows share 0.0006",
    ],
)
def test_the_axes_error_rates_are_consistent_with_their_target(name):
    (scenario,) = (each for each in axes.scenarios() if each.name == name)
    rates, most = scenario.rates(RUNS), stats.binom.ppf(0.999, RUNS, 0.05) / RUNS
    assert max(rates.false_differs, rates.false_equivalent, rates.hidden) <= most


def test_a_tuned_grid_is_mostly_decided_in_one_round():
    rates = next(axes.scenarios()).rates(RUNS)
    assert rates.decided > 0.97
    assert rates.rounds < 1.35


def test_a_hundred_looks_together_keep_the_level(random):
    looks = np.arange(1, 101)
    scores = random.standard_normal((10_000, 100)).cumsum(axis=1) / np.sqrt(looks)
    assert 0.03 < (scores > stats.norm.isf(list(map(look_level, looks)))).any(axis=1).mean() < 0.05


def test_the_best_finalist_is_seldom_dropped(random):
    drops = simulation.drops_the_best(np.full(3, 0.01))
    assert sum(drops(random) for _ in range(RUNS)) <= stats.binom.ppf(0.999, RUNS, 0.05)


def test_intervals_from_raw_predictions_cover_the_truth(random):
    covers = simulation.predictions_cover(0.02, rows_per_user=10, population=300_000)
    assert np.mean([covers(random) for _ in range(25)], axis=0).min() >= 0.84


def test_a_mean_has_students_interval(random):
    values = random.standard_normal(4)
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert over_seeds(values).interval(-9, 9).half_width == pytest.approx((high - low) / 2)
    assert over_seeds([0.8]).interval(0, 1) is None


def test_pairing_cancels_the_noise_of_a_shared_test_set(random):
    shared = random.normal(0, 0.01, 500)
    first, second = (
        {s: paired.Bootstrapped(v, v + shared) for s, v in enumerate(random.normal(mean, 1e-4, 3))}
        for mean in (0.802, 0.8)
    )
    assert paired.estimate(list(first.values())).half_width == pytest.approx(0.0196, rel=0.1)
    gap = paired.differences([first, second])[0, 1]
    assert 0.001 < gap.low < 0.002 < gap.high < 0.003


def test_more_pairs_widen_each_interval(random):
    contenders = [simulation.contender(random, 0, 1, 0, seeds=1) for _ in range(5)]
    alone, among = (paired.differences(c)[0, 1] for c in (contenders[:2], contenders))
    bonferroni = stats.norm.isf(0.025 / 10) / stats.norm.isf(0.025)
    assert among.half_width / alone.half_width == pytest.approx(bonferroni, rel=0.01)
    assert alone.seed_error is None


def test_only_shared_seeds_are_compared(random):
    full = simulation.contender(random, 1, 1, 1, seeds=3)
    found = paired.differences([full, {0: full[1], 2: full[0]}, {9: full[0]}])
    assert {pair: gap.seeds for pair, gap in found.items()} == {(0, 1): 2}
