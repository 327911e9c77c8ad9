"""The blend, the saved model's rate, and per-user AUC as the objective."""

import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from reports import tables
from reports.analysis.bootstrap import evaluate
from reports.analysis.calibration import calibration, rate
from reports.analysis.findings import findings
from reports.exports.summary import summary_json
from reports.outputs import render
from reports.records import CalibrationBin, Correction
from reports.wording.warnings import warnings
from tests.reports import studies
from tests.reports.test_finalists import confirmed, finalists_study


def pair(winner=(0.800, 0.802, 0.798), blend=0.81, **fields):
    plain = finalists_study(confirmed("dcap", winner), confirmed("fm", [0.79] * 3))
    return studies.blended(plain, confirmed("", [blend])[0].test, **fields)


def summary(study):
    return json.loads(summary_json(findings(study)))


def test_the_blend_is_the_last_row_of_every_leaderboard_and_not_the_winner():
    files = render(pair())
    found, board = (
        json.loads(files["summary.json"]),
        pd.read_csv(io.StringIO(files["leaderboard.csv"])),
    )
    assert (
        [row["name"] for row in found["leaderboard"]] == list(board.name) == ["dcap", "fm", "blend"]
    )
    assert found["leaderboard"][-1].keys() == found["best"].keys()
    assert (found["best"]["name"], found["saved_model"]["name"]) == ("dcap", "blend")
    assert (list(board.winner), list(board.saved)) == ([True, False, False], [False, False, True])
    assert (board.test_auc[2], board.rows_per_second[2]) == (0.81, 9e4)
    assert json.loads(board.members[2]) == {"dcap": 0.75, "fm": 0.25}
    assert "| dcap 75%, fm 25% |" in files["tables.md"]
    assert files["comparisons.csv"].splitlines()[-1].startswith("blend,blend,dcap,better,3,")


def test_only_the_winner_brings_seed_noise_to_the_blends_interval():
    gap = findings(pair()).blend.differences["auc"]
    assert (gap.estimate, gap.seed_error) == pytest.approx((0.01, 0.002 / 3**0.5))
    assert gap.test_error == pytest.approx(0, abs=1e-9)  # the test set moves both alike
    assert findings(pair(blend=0.803)).blend.outcome == "inconclusive"
    assert findings(pair(winner=[0.7])).blend.outcome == "inconclusive"


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "the blend: on validation it beats the best single model by 0.0040 AUC"),
        (
            {"is_saved": False, "gain": -0.002},
            "not saved: on validation it trails the best single model by",
        ),
    ],
)
def test_the_answer_says_what_was_saved_and_why(fields, words):
    found = summary(pair(**fields))
    sentence = found["saved_model"]["sentence"]
    assert words in sentence and sentence in found["answer"]
    assert sentence.startswith("model/ holds dcap as trained in trial 0") == bool(fields)


def test_a_model_labelled_blend_keeps_its_name():
    plain = finalists_study(confirmed("blend", [0.8] * 4))
    board = tables.leaderboard(studies.blended(plain, confirmed("", [0.81])[0].test))
    assert list(zip(board.name, board.saved, strict=True)) == [("blend", False), ("blend+", True)]


def lone(test, **fields):
    return finalists_study([studies.trial(stage="confirm", test=test, **fields)])


def rate_warnings(study):
    return [warning for warning in warnings(findings(study)) if "predicted rate" in warning]


def test_a_wrong_rate_is_warned_of_with_its_remedy():
    test = studies.evaluation(0.1, 0, shift=0.8)
    (plain,) = rate_warnings(lone(test))
    assert f"{test.rate_ratio - 1:.0%} too high" in plain and "calibrate: true" in plain
    (shifted,) = rate_warnings(lone(test, correction=Correction(intercept=-2.3)))
    assert shifted == plain
    (drifting,) = rate_warnings(lone(test, correction=Correction(rate_ratio_error=0.01)))
    assert "drifts" in drifting and "calibrate: true" not in drifting
    assert not rate_warnings(lone(test, correction=Correction(rate_ratio_error=0.2)))
    assert not rate_warnings(lone(studies.evaluation(0.1, 0)))


def test_the_warning_is_of_the_model_that_was_saved():
    plain, wrong = lone(studies.evaluation(0.1, 0)), studies.evaluation(0.1, 0, shift=-0.8)
    assert "too low" in rate_warnings(studies.blended(plain, wrong))[0]
    assert not rate_warnings(studies.blended(plain, wrong, is_saved=False))


def test_a_right_rate_is_seldom_called_wrong_and_the_bins_of_old_records_agree():
    random, alarms = np.random.default_rng(0), 0
    for _ in range(100):
        logits = random.normal(-1.5, 1, 1000)
        labels = random.random(1000) < 1 / (1 + np.exp(-logits))
        test = evaluate(labels, logits, None, seed=0, replicates=60)
        new, old = rate(test, None), rate(test.model_copy(update={"rate_ratio": None}), None)
        assert old.ratio == pytest.approx(new.ratio)
        assert old.chance == pytest.approx(new.chance, rel=0.5)
        alarms += new.is_off
    assert alarms <= 5


def test_calibration_follows_the_rows_weights():
    bins = [
        CalibrationBin(rows=10, predicted=0.2, observed=0.1, weight=300, effective_rows=4),
        CalibrationBin(rows=10, predicted=0.5, observed=0.7, weight=100, effective_rows=4),
    ]
    found = calibration([confirmed("", [0.8])[0].test.model_copy(update={"calibration": bins})])
    assert (found.predicted_over_observed, found.error) == pytest.approx((1.1, 0.125))
    assert found.chance_error == pytest.approx((2 / np.pi / 4) ** 0.5 * (0.75 * 0.4 + 0.25 * 0.5))


def with_gauc(trial, gauc):
    curve = [
        point.model_copy(update={"gauc": gauc - trial.best.auc + point.auc})
        for point in trial.curve
    ]
    return trial.model_copy(update={"curve": curve, "best": curve[1]})


def test_per_user_auc_ranks_and_judges_where_it_is_the_objective():
    """The higher a trial's AUC, the lower its per-user AUC."""
    aucs = np.random.default_rng(0).normal(0.81, 0.0002, (3, 3, 2))
    aucs[0] -= 0.01
    grid = studies.grid_study(aucs, max_seeds=4)
    finalists = [
        [
            studies.trial(auc, stage="confirm", model=model, seed=seed, test=test)
            for seed in range(3)
            for test in [studies.evaluation(blur, seed, gauc=True)]
        ]
        for model, auc, blur in (("dcap", 0.79, 0.1), ("lr", 0.81, 3.0), ("fm", 0.80, 2.0))
    ]
    plain = finalists_study(*finalists, objective="gauc", grid=grid.grid)
    trials = [with_gauc(each, 1.5 - each.best.auc) for each in plain.trials + grid.trials]
    files = render(studies.blended(replace(plain, trials=trials), finalists[0][0].test))
    found = json.loads(files["summary.json"])
    assert [row["name"] for row in found["leaderboard"]] == ["dcap", "fm", "lr", "blend"]
    assert (
        found["grid"]["axes"]["layers"]["verdict"],
        found["grid"]["axes"]["layers"]["best"],
    ) == ("differs", 1)
    lead = np.mean(
        [a.test.group_auc - b.test.group_auc for a, b in zip(*finalists[::2], strict=True)]
    )
    assert found["lead"]["test_gauc"]["difference"] == pytest.approx(lead)
    assert found["lead"]["outcome"] == "better"
    assert f"leads (+{lead:.4f} per-user AUC" in found["lead"]["sentence"]
    assert {"grid_gauc.csv", "grid_auc.csv", "grid_logloss.csv"} <= files.keys()
    first = pd.read_csv(io.StringIO(files["trials.csv"])).iloc[0]
    assert (first.val_gauc, first.test_gauc) == pytest.approx((0.71, trials[0].test.group_auc))
    assert pd.read_csv(io.StringIO(files["leaderboard.csv"])).val_gauc[0] == pytest.approx(0.71)
