"""Verdicts on several axes, with made-up scores in place of training."""

import random
from collections import Counter

import numpy as np
import pytest

from study import InputError, load_run
from study.results.notes import notes
from study.spec.load import load_spec
from study.training.messages import Update
from tests.study.stages.test_answers import noisy
from tests.study.stages.test_stages import PAPER, of_stage
from tests.study.studies import call, driver_for, made_up, simulate, tiny

SMALL = PAPER | {"heads": [1, 2, 4], "layers": [1, 2, 3]}
STARTER = {"heads": [1, 4], "layers": [1, 2], "embedding_size": [8, 16, 32]}
TWO_RATES = {"learning_rate": [0.01, 0.003]}


def study_of(dcap, grid=None, **changes):
    changes = {"search": {"trials": 0}} | changes
    return tiny({"dcap": dcap}, grid={"axes": "auto"} | (grid or {}), **changes)


def axes_in(folder):
    return load_run(folder).summary["grid"]["axes"]


def verdicts_in(folder):
    return {name: each["verdict"] for name, each in axes_in(folder).items()}


def run(driver, record_of):
    ran = []
    while job := driver.next_job():
        driver.receive(Update(record_of(job.spec), ended=True))
        ran.append(job.spec)
    return ran


def is_large(params):
    return params["embedding_size"] == 64


@pytest.mark.parametrize(
    ("models", "grid", "maps"),
    [
        ({"dcap": PAPER}, {}, [("layers", "heads", ""), ("embedding_size", "product", "")]),
        ({"dcap": STARTER}, {}, [("layers", "heads", ""), ("embedding_size", "heads", "heads")]),
        ({"dcap": {"heads": [1, 2]}}, {}, [("layers", "heads", "")]),
        ({"fm": {"embedding_size": [2, 4]}}, {}, [("embedding_size", "", "")]),
        (
            {"fm": {"embedding_size": [2, 4]}, "dcap": PAPER},
            {"seeds": 0},
            [("layers", "heads", "")],
        ),
        ({"dcap": PAPER}, {"axes": ["heads"]}, [("heads", "", "")]),
        (
            {"dcap": PAPER | {"dropout": [0, 0.1]}},
            {"axes": ["dropout", "heads", "product", "layers"]},
            [("layers", "heads", ""), ("dropout", "product", "")],
        ),
    ],
)
def test_the_axes_are_paired_into_maps(models, grid, maps):
    spec = load_spec(tiny(models, grid={"axes": "auto"} | grid, search={}))
    assert spec.maps(spec.grid_space) == maps


@pytest.mark.parametrize(
    ("axes", "message"),
    [(["head"], r"grid.axes\[0\]: .*did you mean `heads`"), (["heads", "heads"], "twice")],
)
def test_a_wrong_axis_is_named(axes, message):
    with pytest.raises(InputError, match=message):
        load_spec(study_of(PAPER, {"axes": axes}))


def test_an_axis_that_is_not_searched_gets_a_note(tmp_path):
    driver = driver_for(study_of(STARTER, {"axes": ["heads", "product"]}), tmp_path)
    assert "no verdict on product" in notes(driver.plan)[-1]


def test_four_axes_are_decided_in_a_few_trials_and_a_better_value_is_confirmed(tmp_path):
    score = noisy(lambda params: 0.8 + 0.004 * (params["product"] == "kernel"), 0.00005)
    trials = simulate(driver_for(study_of(PAPER), tmp_path), score, trials=20)
    trials += simulate(driver_for(study_of(PAPER), tmp_path), score)
    assert len(of_stage(trials, "grid")) == 25 + 9 - 1
    assert list(verdicts_in(tmp_path).items()) == [
        ("layers", "equivalent"),
        ("heads", "equivalent"),
        ("embedding_size", "equivalent"),
        ("product", "differs"),
    ]
    summary = load_run(tmp_path).summary
    assert summary["best"]["params"]["product"] == "kernel"
    assert summary["grid"]["held"] == {"embedding_size": 16, "product": "inner"}
    assert summary["grid"]["further_maps"][0]["held"] == {"layers": 1, "heads": 1}
    assert call("report", tmp_path) == 0


def test_only_the_map_in_doubt_gets_another_round(tmp_path):
    def score(trial):
        is_usual = (trial.params["embedding_size"], trial.params["product"]) == (16, "inner")
        return noisy(sd=0.00002 if is_usual else 0.0007)(trial)

    simulate(driver_for(study_of(SMALL, {"max_seeds": 2}), tmp_path), score)
    result = load_run(tmp_path)
    grid = result.summary["grid"]
    assert (grid["rounds"], grid["further_maps"][0]["rounds"], result.finished) == (1, 2, True)
    assert not any("leaves out" in each for each in result.summary["warnings"])


@pytest.mark.parametrize("model", ["fm", "dcap"])
def test_a_lone_axis_gets_a_verdict_and_a_report(tmp_path, model):
    document = tiny({model: {"embedding_size": [2, 4, 8]}}, grid={"axes": "auto"})
    simulate(driver_for(document, tmp_path), noisy(lambda p: 0.7 + 0.01 * p["embedding_size"]))
    assert verdicts_in(tmp_path) == {"embedding_size": "differs"}
    assert call("report", tmp_path) == 0


def test_data_that_is_too_small_gets_one_round_and_is_told_what_it_lacks(tmp_path):
    def record_of(trial):
        moves = np.random.default_rng(trial.trial).normal(0, 0.003, 201)
        auc = 0.8 + moves[0]
        return made_up(trial, [auc], validation_replicates=(auc + moves[1:]).tolist())

    trials = run(driver_for(study_of(PAPER), tmp_path), record_of)
    assert Counter(each.stage for each in trials) == {"grid": 33, "confirm": 2}
    for axis in axes_in(tmp_path).values():
        assert f"lie within {axis['high']:.4f}" in axis["sentence"]
        assert "times the validation rows" in axis["sentence"]
        assert axis["needs"]["times_the_rows"] > 1


@pytest.mark.parametrize(("luck", "sizes"), [(0.0005, {16, 64}), (0.002, {64})])
def test_a_cell_at_cheaper_settings_that_matches_the_search_winner_is_a_finalist(
    tmp_path, luck, sizes
):
    def record_of(trial):
        params = trial.params
        auc = noisy(lambda _: 0.8 + 0.0008 * (params["heads"] == 2), 0.00001)(trial)
        if trial.stage == "search":
            auc += luck - 0.0005 * (not is_large(params))
        seconds = params["embedding_size"]
        return made_up(trial, [auc], seconds=seconds, validation_replicates=[auc] * 2)

    search = {"trials": 2, "start": [{"embedding_size": n, "heads": 1} for n in (16, 64)]}
    dcap = {"heads": [1, 2], "embedding_size": [16, 64]}
    trials = run(
        driver_for(study_of(dcap, {"axes": ["heads"]}, search=search), tmp_path), record_of
    )
    assert {each.params["embedding_size"] for each in of_stage(trials, "confirm")} == sizes
    assert load_run(tmp_path).summary["best"]["params"]["embedding_size"] == min(sizes)


class TestFairness:
    def run(self, folder, loss, trials=None, **grid):
        document = study_of(SMALL, grid, training=TWO_RATES)
        score = noisy(lambda params: 0.8 - loss(params), 0.00005)
        ran = of_stage(simulate(driver_for(document, folder), score, trials), "grid")
        return [each.params for each in ran if each.params["learning_rate"] != 0.01]

    def test_a_value_that_needs_another_rate_is_not_called_worse(self, tmp_path):
        [retrial] = self.run(tmp_path, lambda p: 0.005 * is_large(p) * (p["learning_rate"] == 0.01))
        size = axes_in(tmp_path)["embedding_size"]
        assert is_large(retrial)
        assert (size["verdict"], size["obstacle"]) == ("inconclusive", "other settings")
        assert "With learning_rate 0.003, embedding_size 64 gained 0.00" in size["sentence"]

    def test_a_value_that_loses_its_retrial_too_is_beaten_but_only_then(self, tmp_path):
        assert self.run(tmp_path, lambda params: 0.005 * is_large(params), trials=17) == []
        assert axes_in(tmp_path)["embedding_size"]["obstacle"] == "no retrial"
        assert len(self.run(tmp_path, lambda params: 0.005 * is_large(params))) == 1
        assert verdicts_in(tmp_path)["embedding_size"] == "differs"
        assert load_run(tmp_path).finished
        sentences = {name: each["sentence"] for name, each in axes_in(tmp_path).items()}
        assert sentences["heads"].endswith(" This holds at learning_rate 0.01.")
        assert sentences["embedding_size"].endswith(
            "at learning_rate 0.01, and embedding_size 64 did not catch up at 0.003."
        )

    def test_a_verdict_says_that_a_fixed_rate_was_the_only_one(self, tmp_path):
        document = study_of(
            {"heads": [1, 2, 4], "layers": [1, 2]}, training={"learning_rate": 0.02}
        )
        simulate(driver_for(document, tmp_path), noisy(sd=0.00005))
        sentence = axes_in(tmp_path)["heads"]["sentence"]
        assert sentence.endswith("at learning_rate 0.02, the only rate that the study tries.")

    def test_a_rate_that_is_an_axis_of_another_map_is_retried_too(self, tmp_path):
        axes = ["layers", "heads", "embedding_size", "learning_rate"]
        self.run(
            tmp_path, lambda p: 0.005 * (p["layers"] == 3) * (p["learning_rate"] == 0.01), axes=axes
        )
        assert axes_in(tmp_path)["layers"]["obstacle"] == "other settings"
        assert load_run(tmp_path).finished

    def test_a_retrial_that_was_cut_off_is_no_evidence(self, tmp_path):
        def record_of(trial):
            pace = 0.001 * (trial.params["learning_rate"] != 0.01)
            last = 0.8 - 0.005 * is_large(trial.params) + random.Random(trial.trial).gauss(0, 5e-5)
            return made_up(trial, [last - pace * left for left in range(9, -1, -1)])

        document = study_of(SMALL, training=TWO_RATES | {"max_epochs": 10})
        run(driver_for(document, tmp_path), record_of)
        assert axes_in(tmp_path)["embedding_size"]["obstacle"] == "cut off"

    def test_a_value_is_also_tried_at_the_settings_of_its_best_search_trial(self, tmp_path):
        starts = [{"embedding_size": 16, "dropout": 0.1}, {"embedding_size": 64, "dropout": 0.4}]
        search = {"trials": 2, "start": starts}
        document = study_of(SMALL | {"dropout": [0.1, 0.4]}, search=search)
        score = noisy(lambda p: 0.8 - is_large(p) * (0.005 if p["dropout"] < 0.4 else 0.0004), 2e-5)
        simulate(driver_for(document, tmp_path), score)
        [reprieve] = axes_in(tmp_path)["embedding_size"]["reprieves"]
        assert (reprieve["value"], reprieve["changes"]) == (64, {"dropout": 0.4})

    @pytest.mark.parametrize(
        ("loss", "pace", "verdict"),
        [
            (0.004, 0.0005, "inconclusive"),  # it may catch up
            (0.0, 0.0005, "inconclusive"),  # it may pull ahead
            (0.05, 0.0005, "differs"),
            (0.004, 0.0, "differs"),
        ],
    )
    def test_a_trial_that_was_cut_off_is_no_evidence(self, tmp_path, loss, pace, verdict):
        def record_of(trial):
            slow = is_large(trial.params)
            last = 0.8 - slow * loss + random.Random(trial.trial).gauss(0, 0.00005)
            return made_up(trial, [last - slow * pace * left for left in range(9, -1, -1)])

        run(driver_for(study_of(SMALL, training={"max_epochs": 10}), tmp_path), record_of)
        size = axes_in(tmp_path)["embedding_size"]
        assert size["verdict"] == verdict
        assert ("64, trials were still improving" in size["sentence"]) == (verdict != "differs")
        assert verdicts_in(tmp_path)["product"] == "equivalent"
