"""The time left, in a study of one quick and one slow model."""

import math
import random

import pytest

from reports.wording.phrases import time_range
from study.stages.clock import Clock
from study.stages.plan import Plan
from tests.study.studies import driver_for, made_up, simulate, tiny

SECONDS = {"fm": 1, "afn": 1000}


def seconds_left(ended, study, run, slots):
    driver = driver_for(study, run)
    trials = simulate(driver, trials=ended)
    records = [made_up(each, [0.7], seconds=SECONDS[each.model]) for each in trials]
    clock = Clock(Plan(driver.plan.spec, records))
    clock.slots = slots
    return clock.seconds_left()


@pytest.mark.parametrize(
    ("ended", "slots", "left"), [(2, 1, 2002), (3, 2, 1000.5), (5, 2, 1000), (6, 2, 0)]
)
def test_a_seed_takes_as_long_as_its_configuration_did(tmp_path, ended, slots, left):
    study = tiny({"fm": {}, "afn": {}}, confirm={"seeds": 3})
    least, most = seconds_left(ended, study, tmp_path, slots)
    assert least <= left <= most <= 5 * least


def test_there_is_no_upper_end_while_most_trials_are_of_models_yet_to_be_timed(tmp_path):
    study = tiny({"fm": {}, "afn": {}}, confirm={"seeds": 3})
    assert seconds_left(0, study, tmp_path / "none", 1) is None
    assert seconds_left(1, study, tmp_path / "one", 1)[1] == math.inf
    searching = tiny(
        {"fm": {"embedding_size": {"min": 1, "max": 64}}, "afn": {}}, confirm={"seeds": 1}
    )
    assert 5 <= seconds_left(1, searching, tmp_path / "most", 1)[1] < 10


def test_a_search_trial_takes_as_long_as_its_models_did(tmp_path):
    sizes = {"embedding_size": {"min": 1, "max": 64}}
    study = tiny({"fm": sizes, "afn": sizes}, confirm={"seeds": 0})
    least, most = seconds_left(5, study, tmp_path, 1)
    assert 1000 < least <= 1 + 2 * 1000 <= most < 4000


def test_the_range_holds_the_rounds_that_follow_a_noisy_one(tmp_path):
    driver, noise = driver_for(tiny(confirm={"top": 2}), tmp_path), random.Random(0)
    ranges, planned = [], []
    while simulate(driver, lambda trial: noise.gauss(0.7, 0.002), trials=1):
        ranges.append(driver.clock.seconds_left())
        planned.append(driver.plan.trials_left())
    true = range(len(ranges) - 1, -1, -1)  # each trial takes a second
    assert true[0] > 1.5 * planned[0]
    assert all(least <= left <= most for (least, most), left in zip(ranges, true, strict=True))


@pytest.mark.parametrize(
    ("least", "most", "text"),
    [
        (12, 81, "10 to 90 s"),
        (-5, 3, "up to 10 s"),
        (42, 290, "up to 5 min"),
        (130, 290, "2 to 5 min"),
        (4000, 9100, "1 to 3 h"),
        (200, math.inf, "at least 3 min"),
        (2, math.inf, "an unknown time"),
    ],
)
def test_a_range_is_rounded_outwards(least, most, text):
    assert time_range(least, most) == text
