"""Which of a search's configurations go on to the next stage."""

from tests.study.studies import driver_for, simulate, tiny

SCORES = {(0.0100, 4): 0.80, (0.0101, 4): 0.79, (0.0101, 8): 0.78, (0.05, 4): 0.77, (1e-4, 4): 0.7}


def point(trial):
    return trial.params["learning_rate"], trial.params["embedding_size"]


def test_a_configuration_that_is_all_but_equal_to_a_better_one_is_no_finalist(tmp_path):
    rate = {"learning_rate": {"min": 1e-4, "max": 0.1, "log": True}}
    starts = [{"model": "fm", "learning_rate": lr, "embedding_size": size} for lr, size in SCORES]
    study = tiny(
        {"fm": {"embedding_size": [4, 8], "training": rate}},
        search={"trials": len(starts), "start": starts},
        confirm={"top": 3, "seeds": 1},
    )
    ran = simulate(driver_for(study, tmp_path), lambda trial: SCORES[point(trial)])
    confirmed = {point(each) for each in ran if each.stage == "confirm"}
    assert confirmed == {(0.0100, 4), (0.0101, 8), (0.05, 4)}
