"""Figures and intervals from rows that are read in blocks."""

import numpy as np
import pytest
from scipy import special
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

from reports.analysis import metrics, streamed
from reports.analysis.streamed import ROW, measure
from reports.evaluation.findings import Evaluated, check
from reports.evaluation.text import sentences


def log(count=3000, users=60, decimals=2):
    """Users differ in ways that neither model knows, so a user's rows are alike."""
    random, rows = np.random.default_rng(0), np.zeros(count, ROW)
    rows["unit"] = random.integers(users, size=count)
    rows["model"] = random.normal(-1, 1, count).round(decimals)
    rows["baseline"] = rows["model"] + random.normal(size=count)
    truth = rows["model"] + 1.5 * random.normal(size=users)[rows["unit"]] * (users > 1)
    rows["positive"] = random.random(count) < special.expit(truth)
    rows["weight"] = random.uniform(0.5, 2, count) * np.where(rows["positive"], 1, 3)
    return rows


def measured(rows, blocks=7, baseline_gives_logits=True):
    scorers = {"model": True, "baseline": baseline_gives_logits}
    whole = {"user": [rows]} if rows["user"].any() else {}
    return measure(lambda: np.array_split(rows, blocks), len(rows), scorers, whole)


def recall_in_top_tenth(labels, scores, weights):
    """A tie is one step of the curve, which is cut in a straight line."""
    place = np.unique(-scores, return_inverse=True)[1]
    reached, caught = (
        np.r_[0, np.bincount(place, w).cumsum()] for w in (weights, weights * labels)
    )
    return np.interp(0.1 * reached[-1], reached, caught) / caught[-1]


def reference(rows, weights):
    figures = {}
    for scorer in ("model", "baseline"):
        labels, logits = rows["positive"], rows[scorer]
        figures[scorer, "auc"] = metrics.auc(labels, logits, weights)
        figures[scorer, "logloss"] = metrics.logloss(labels, logits, weights)
        figures[scorer, "rate_ratio"] = weights @ special.expit(logits) / (weights @ labels)
        precision = average_precision_score(labels, logits, sample_weight=weights)
        figures[scorer, "average_precision"] = precision
        figures[scorer, "recall_in_top_10_percent"] = recall_in_top_tenth(labels, logits, weights)
        if rows["user"].any():
            figures[scorer, "gauc"] = metrics.group_auc(labels, logits, rows["user"], weights)
    for _, key in list(figures):
        figures["difference", key] = figures["model", key] - figures["baseline", key]
    return figures


def test_figures_agree_with_scikit_learn():
    rows = log()
    found, weights = measured(rows).figures["model"], {"sample_weight": rows["weight"]}
    auc = roc_auc_score(rows["positive"], rows["model"], **weights)
    loss = log_loss(rows["positive"], special.expit(rows["model"]), **weights)
    assert (found["auc"].value, found["logloss"].value) == pytest.approx((auc, loss), abs=1e-12)


@pytest.mark.parametrize("decimals", [1, 9], ids=["ties", "distinct"])
def test_auc_stays_close_where_scores_share_bins(monkeypatch, decimals):
    monkeypatch.setattr(streamed, "EXACT_ROWS", 1000)
    rows = log(20_000, decimals=decimals)
    exact = metrics.auc(rows["positive"], rows["model"], rows["weight"])
    assert measured(rows).figures["model"]["auc"].value == pytest.approx(exact, abs=5e-5)


@pytest.mark.parametrize("users", [1, 60], ids=["rows", "users"])
def test_intervals_are_as_wide_as_the_bootstrap_gives(users):
    rows, random = log(users=users), np.random.default_rng(1)
    rows["user"] = rows["unit"]
    unit, units = (rows["unit"], users) if users > 1 else (np.arange(len(rows)), len(rows))
    draws = (np.bincount(random.integers(units, size=units), minlength=units) for _ in range(300))
    replicates = [reference(rows, rows["weight"] * drawn[unit]) for drawn in draws]
    found = measured(rows)
    assert found.by_unit == (users > 1)
    for (scorer, key), value in reference(rows, rows["weight"]).items():
        estimate, error = found.figures[scorer][key], np.std([r[scorer, key] for r in replicates])
        assert estimate.value == pytest.approx(value)
        assert estimate.high - estimate.low == pytest.approx(2 * 1.96 * error, rel=0.15), key


def test_calibration_bins_hold_every_row_and_have_about_equal_weight():
    rows = log(users=1)
    rows["weight"] = 1
    bins = measured(rows).calibration["model"]
    assert [b.rows for b in bins] == pytest.approx([300] * 10, abs=20)
    assert sum(b.rows * b.observed.value for b in bins) == pytest.approx(rows["positive"].sum())
    for b in bins:
        error = np.sqrt(b.observed.value * (1 - b.observed.value) / b.rows)
        assert b.observed.high - b.observed.low == pytest.approx(2 * 1.96 * error, rel=0.05)


def test_a_baseline_that_only_ranks_gets_no_figures_of_probabilities():
    found = measured(log(), baseline_gives_logits=False)
    assert found.figures["baseline"].keys() == found.figures["difference"].keys()
    assert found.figures["model"].keys() - found.figures["baseline"].keys() == {
        "logloss",
        "rate_ratio",
    }
    assert list(found.calibration) == ["model"]


def test_few_rows_give_no_interval_and_one_class_gives_no_auc():
    rows = log()
    few = measured(rows[:15]).figures["model"]["auc"]
    assert 0 < few.value < 1 and few.low is None
    assert list(measured(rows[~rows["positive"]]).figures["model"]) == ["logloss"]


def test_a_class_that_one_heavy_row_stands_for_gives_no_interval():
    rows = log()
    rows["weight"][0] = 1e6
    assert {each.low for each in measured(rows).figures["difference"].values()} == {None}


@pytest.mark.parametrize(
    ("count", "new", "old", "is_further_off"),
    [
        (40_000, 0.3, 0.0, True),
        (40_000, -0.3, 0.1, True),
        (40_000, 0.0, 0.3, False),
        (40_000, 0.33, 0.3, False),  # sure, but small
        (200, 0.0, -0.2, False),  # the observed rate is too unsure to say which is nearer
    ],
)
def test_a_rate_is_further_off_only_if_it_is_clearly_so(count, new, old, is_further_off):
    rows = log(count, users=1)
    rows["weight"], rows["baseline"] = 1, rows["model"] + old
    rows["model"] += new
    found = check(measured(rows), "auc", 0.001)
    assert (found.rate_is_further_off, found.is_worse) == (is_further_off, False)


@pytest.mark.parametrize(
    ("count", "margin", "is_worse"), [(20_000, 0.001, True), (20_000, 0.05, False), (100, 0, False)]
)
def test_a_model_is_worse_only_beyond_both_the_margin_and_chance(count, margin, is_worse):
    rows = log(count, users=1)
    rows["baseline"], rows["model"] = rows["model"].copy(), (rows["baseline"] + rows["model"]) / 2
    found = measured(rows)
    assert found.figures["difference"]["auc"].value < -0.001
    assert check(found, "auc", margin).is_worse == is_worse


def test_a_segment_is_called_behind_only_after_allowing_for_their_number():
    random, segments = np.random.default_rng(0), {}
    for number in range(200):
        rows, truth = np.ones(400, ROW), random.normal(size=400)
        rows["positive"] = random.random(400) < special.expit(truth)
        rows["model"], rows["baseline"] = truth + random.normal(size=(2, 400))
        if number == 7:
            rows["model"] = -truth
        segments[str(number)] = measured(rows, blocks=1)
    assert sum(each.figures["difference"]["auc"].high < 0 for each in segments.values()) > 2

    columns = dict.fromkeys(["path", "group", "request", "weight", "positive"]) | {
        "baseline": "old"
    }
    rest = {"negative_rate": 1, "overall": segments["7"], "unknown": [], "warnings": []}
    found = Evaluated("fm", "rows", label="y", by="site", segments=segments, **columns, **rest)
    assert [name for name, is_behind in found.is_behind_by_segment().items() if is_behind] == ["7"]
    said = " ".join(sentences(found))
    assert "Its AUC is worse than that of 'old'" in said and "in 1 of the 200 segments" in said
