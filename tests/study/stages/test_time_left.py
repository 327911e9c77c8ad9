"""The time left, in a study of one quick and one slow model."""

import pytest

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
    ("ended", "slots", "left"),
    [(0, 1, None), (1, 1, 5), (2, 1, 2002), (3, 2, 1000.5), (5, 2, 1000), (6, 2, 0)],
)
def test_a_seed_takes_as_long_as_its_configuration_did(tmp_path, ended, slots, left):
    study = tiny({"fm": {}, "afn": {}}, confirm={"seeds": 3})
    assert seconds_left(ended, study, tmp_path, slots) == left


def test_a_search_trial_takes_as_long_as_its_models_did(tmp_path):
    sizes = {"embedding_size": {"min": 1, "max": 64}}
    study = tiny({"fm": sizes, "afn": sizes}, confirm={"seeds": 0})
    assert seconds_left(5, study, tmp_path, 1) == 1 + 2 * 1000
