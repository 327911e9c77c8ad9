"""The time left, in a study of one quick and one slow model."""

import pytest

from study.stages.budget import seconds_left
from study.stages.standings import Standings
from tests.study.studies import driver_for, made_up, simulate, tiny

SECONDS = {"fm": 1, "afn": 1000}


def standings_after(ended, study, run):
    driver = driver_for(study, run)
    trials = simulate(driver, trials=ended)
    return Standings(driver.spec, [made_up(t, [0.7], seconds=SECONDS[t.model]) for t in trials])


@pytest.mark.parametrize(
    ("ended", "slots", "left"),
    [(0, 1, None), (1, 1, 5), (2, 1, 2002), (3, 2, 1000.5), (5, 2, 1000), (6, 2, 0)],
)
def test_a_seed_takes_as_long_as_its_configuration_did(tmp_path, ended, slots, left):
    study = tiny({"fm": {}, "afn": {}}, confirm={"seeds": 3})
    assert seconds_left(standings_after(ended, study, tmp_path), slots) == left


def test_a_search_trial_takes_as_long_as_its_models_did(tmp_path):
    sizes = {"embedding_size": {"min": 1, "max": 64}}
    study = tiny({"fm": sizes, "afn": sizes}, confirm={"seeds": 0})
    assert seconds_left(standings_after(5, study, tmp_path), 1) == 1 + 2 * 1000
