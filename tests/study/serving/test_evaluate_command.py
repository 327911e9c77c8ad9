"""A saved model on a later labelled file."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

import study
from data.options import SyntheticOptions
from data.reading import columnar
from data.sources.synthetic import generate_clicks
from reports.analysis import metrics
from reports.analysis.requests import rank_requests
from study import InputError
from study.serving import spooled_scores
from tests.programs import unavailable
from tests.reports.browser import CHROMIUM, chromium, tab, visit
from tests.study.studies import RELEASED, call, tiny

ROWS = generate_clicks(SyntheticOptions(rows=3000))
ROWS["w"] = np.random.default_rng(0).integers(1, 4, len(ROWS))
ROWS["click"] = np.where(ROWS.click, "bought", "left")
TARGET = {"label": "click", "positive": "bought", "group": "user", "weight": "w"}
CHECKED = ("auc", "logloss", "rate_ratio", "average_precision")


def train(folder, **data):
    data = {"kind": "table", "split": {"by": "order"}} | TARGET | data
    space = tiny({"fm": {"embedding_size": 4}}, data=data, confirm={"seeds": 1})
    rows = ROWS[:2000].to_dict("records")
    return study.train_model(space, data=rows, out=folder, quiet=True)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("run")).folder


@pytest.fixture(scope="module")
def model(run):
    return study.load_model(run)


@pytest.fixture
def later():
    rows = ROWS[2000:].reset_index(drop=True)
    return rows.assign(served=np.random.default_rng(1).uniform(0.2, 0.6, len(rows)).round(4))


def figures(model, rows, **options):
    return study.evaluate_model(model, rows, **options).summary["overall"]


def expected(rows, scores, weights):
    labels = rows.click == "bought"
    return {
        "auc": roc_auc_score(labels, scores, sample_weight=weights),
        "logloss": log_loss(labels, scores, sample_weight=weights),
        "rate_ratio": (weights * scores).sum() / (weights * labels).sum(),
        "average_precision": average_precision_score(labels, scores, sample_weight=weights),
    }


def values(estimates):
    return {key: estimate["value"] for key, estimate in estimates.items() if key in CHECKED}


def test_the_command_gives_text_json_and_a_page(run, model, later, tmp_path, capsys):
    later.to_csv(tmp_path / "later.csv", index=False, sep=";", decimal=",")
    flags = ["--input", tmp_path / "later.csv", "--baseline", "served", "--by", "device"]
    assert call("evaluate", run, *flags) == 0
    folder, text = run / "evaluations/later.csv", capsys.readouterr().out
    found = json.loads((folder / "evaluation.json").read_text())

    segments = {each["segment"]: each for each in found["segments"]}
    assert list(segments) == ["desktop", "phone", "tablet", "tv"]
    for own, rows in [(found["overall"], later), (segments["tv"], later[later.device == "tv"])]:
        ours, theirs = (expected(rows, p, rows.w) for p in (model.predict(rows), rows.served))
        assert values(own["model"]) == pytest.approx(ours)
        assert values(own["baseline"]) == pytest.approx(theirs)
        assert own["difference"]["auc"]["value"] == pytest.approx(ours["auc"] - theirs["auc"])
        assert own["by_unit"] and own["rows"] == len(rows)
        for shown in (text, (folder / "evaluation.html").read_text()):
            assert f"{ours['auc']:.4f}" in shown
    assert "Its AUC is better than that of 'served'" in text


def test_blocks_and_files_give_the_figures_of_the_whole(model, later, tmp_path, monkeypatch):
    later = later.sort_values("click", ascending=False)  # the first blocks have no positive
    whole = figures(model, later, baseline="served")
    for day, part in enumerate((later[:300], later[300:]), 9):
        (tmp_path / f"day={day}").mkdir()
        part.to_parquet(tmp_path / f"day={day}/part.parquet")
    monkeypatch.setattr(columnar, "_BLOCK_ROWS", 128)
    result = study.evaluate_model(model, tmp_path, baseline="served", by="day")
    for key, estimate in whole["difference"].items():
        assert result.summary["overall"]["difference"][key] == pytest.approx(estimate)
    assert result.segments[["segment", "rows"]].to_numpy().tolist() == [["9", 300], ["10", 700]]
    assert result.segments["model.auc.value"].isna().tolist() == [True, False]


def test_a_model_of_a_downsampled_log_needs_to_be_told_the_rate_of_the_rows(tmp_path, later):
    trained = train(tmp_path, negative_rate=0.25)
    model = study.load_model(trained.folder)
    on_test = figures(model, ROWS[1800:2000], negative_rate=0.25)["model"]
    for key in ("auc", "logloss"):
        assert on_test[key]["value"] == pytest.approx(
            trained.summary["best"][f"test_{key}"]["mean"]
        )
    with pytest.raises(InputError, match=r"--negative-rate 1.*--negative-rate 0\.25"):
        figures(model, later)
    for rate in (1, 0.25):
        weights = later.w * np.where(later.click == "bought", 1, 1 / rate)
        found = values(figures(model, later, negative_rate=rate)["model"])
        assert found == pytest.approx(expected(later, model.predict(later), weights))


def test_training_s_weights_are_needed_unless_the_caller_does_without(model, later):
    rows = later.drop(columns="w")
    with pytest.raises(InputError, match=r"the weight in training.*data\.weight=null"):
        figures(model, rows)
    found = values(figures(model, rows, weight=None)["model"])
    assert found == pytest.approx(expected(rows, model.predict(rows), np.ones(len(rows))))


def test_a_model_of_the_first_release_takes_its_label_from_the_caller():
    run = RELEASED / "format-1"
    rows = pd.read_csv(run / "scored.csv")
    with pytest.raises(InputError, match="--label"):
        figures(run, rows)
    found = figures(run, rows, label="click")["model"]["logloss"]["value"]
    assert found == pytest.approx(log_loss(rows.click, rows.probability), abs=1e-5)


def test_each_field_s_unknown_share_is_given(model, later):
    later.loc[:599, "item"] = "new"
    with pytest.warns(UserWarning, match="Field 'item' is unknown or missing in 60%"):
        unknown = study.evaluate_model(model, later).summary["unknown"]
    assert {"field": "item", "share": 0.6, "in_validation": 0} in unknown


def test_a_baseline_that_is_no_probability_is_compared_by_its_ranking(model, later):
    with pytest.warns(UserWarning, match="only its ranking is compared"):
        found = figures(model, later.assign(served=100 * later.served), baseline="served")
    whole = figures(model, later, baseline="served")["difference"]
    assert found["difference"] == {k: whole[k] for k in whole.keys() - {"logloss", "rate_ratio"}}


def test_a_baseline_that_is_sure_and_wrong_is_compared_by_its_ranking(model, later):
    wrong = (later.click == "bought").sum()
    with pytest.warns(UserWarning, match=f"and wrong, in {wrong} rows"):
        found = figures(model, later.assign(served=0), baseline="served")
    assert found["baseline"]["auc"]["value"] == 0.5 and "logloss" not in found["difference"]


@pytest.mark.parametrize("placeholder", ["", "anonymous", "d41d8cd9"])
def test_rows_without_a_user_are_users_of_their_own(model, later, placeholder):
    rows = later.assign(visitor=[f"v{n}" for n in later.index])
    without = rows.assign(visitor=rows.visitor.where(rows.index % 10 == 0, placeholder))
    right, found = (figures(model, r, baseline="served", group="visitor") for r in (rows, without))
    for scorer in ("model", "difference"):
        assert found[scorer]["auc"] == pytest.approx(right[scorer]["auc"], abs=0.001)


def test_training_rows_are_refused_and_the_rows_after_them_are_not(run, model, tmp_path, capsys):
    ROWS[:2000].sample(frac=1, random_state=0).to_parquet(tmp_path / "log.parquet")
    assert call("evaluate", run, "--input", tmp_path / "log.parquet") == 2
    assert "was trained on rows of" in capsys.readouterr().err
    with pytest.raises(InputError, match="was trained on rows of the DataFrame"):
        figures(model, ROWS[1200:])
    assert figures(model, ROWS[1600:])["rows"] == 1400


def test_an_evaluation_replaces_only_one_of_the_same_question(run, later, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(run / "model", "run/model")
    for rows, folder in enumerate(("day=1", "day=2", "may", "june"), 1):
        (tmp_path / folder).mkdir()
        later[: 100 * rows].to_csv(f"{folder}/part.csv", index=False)
        assert call("evaluate", "run", "--input", f"{folder}/part.csv") == 0
    later[:500].to_csv("may/part.csv", index=False)
    for flags in ([], ["--baseline", "served"]):
        assert call("evaluate", "run", "--input", "may/part.csv", *flags) == 0
    kept = {p.parent.name: json.loads(p.read_text()) for p in tmp_path.rglob("evaluation.json")}
    assert {name: (each["input"], each["overall"]["rows"]) for name, each in kept.items()} == {
        "day=1-part.csv": ("day=1/part.csv", 100),
        "day=2-part.csv": ("day=2/part.csv", 200),
        "part.csv": ("may/part.csv", 500),
        "part.csv-2": ("june/part.csv", 400),
        "part.csv-3": ("may/part.csv", 500),
    }


@pytest.mark.parametrize("part_rows", [128, 10**6], ids=["in parts", "at once"])
def test_the_figures_within_users_and_requests(model, later, monkeypatch, part_rows):
    monkeypatch.setattr(spooled_scores, "_PART_ROWS", part_rows)
    monkeypatch.setattr(spooled_scores, "_BLOCK_ROWS", 300)
    rows = later.assign(shown=later.index % 150, visitor=later.index % 50)
    found = study.evaluate_model(model, rows, baseline="served", request="shown", group="visitor")
    labels, overall = rows.click == "bought", found.summary["overall"]
    for scorer, scores in (("model", model.predict(rows)), ("baseline", rows.served)):
        wanted = rank_requests(labels, scores, rows.shown, rows.w).means()
        wanted["gauc"] = metrics.group_auc(labels, scores, rows.visitor, rows.w)
        assert {key: overall[scorer][key]["value"] for key in wanted} == pytest.approx(wanted)
    assert "nDCG@10" in str(found) and "the same 'visitor'" in str(found)
    assert "the same 'shown'" in str(study.evaluate_model(model, rows, request="shown", group=None))


@pytest.fixture(scope="module")
def blind(tmp_path_factory):
    """A model that has seen other rows, and only columns that say little."""
    data = {"kind": "table", "split": {"by": "order"}} | TARGET | {"group": None, "weight": None}
    rows, out = (
        ROWS[["click", "placement"]].assign(id=ROWS.index % 900),
        tmp_path_factory.mktemp("blind"),
    )
    space = tiny({"lr": {}}, data=data, confirm={"seeds": 1}, objective="logloss", margin=0.002)
    return study.train_model(space, data=rows[:2000], out=out, quiet=True).folder


def test_the_check_against_another_model_sets_the_exit_status(run, model, blind, later, tmp_path):
    rows = later.assign(id=later.index)
    rows.to_csv(tmp_path / "later.csv", index=False)
    flags = ["--input", tmp_path / "later.csv", "--output", tmp_path, "--by", "device"]
    assert call("evaluate", run, "--against", blind, *flags) == 0
    found = json.loads((tmp_path / "evaluation.json").read_text())
    old = study.load_model(blind).predict(rows)
    assert values(found["overall"]["baseline"]) == pytest.approx(expected(rows, old, rows.w))
    assert found["check"]["passed"] and "difference" in found["segments"][0]

    assert call("evaluate", blind, "--against", run, *flags) == 3
    check = json.loads((tmp_path / "evaluation.json").read_text())["check"]
    assert (check["is_worse"], check["figure"], check["margin"]) == (True, "logloss", 0.002)
    assert "fails the check" in (tmp_path / "evaluation.html").read_text()
    assert call("evaluate", blind, "--against", run, "--margin", 0.5, *flags) == 0
    assert study.evaluate_model(model, later, against=model).passed


def test_rows_that_the_other_model_was_trained_on_are_refused(run, later, tmp_path):
    data = {"kind": "table", "split": {"by": "order"}} | TARGET
    space = tiny({"lr": {}}, data=data, confirm={"seeds": 1})
    study.train_model(space, data=later.drop(columns="served"), out=tmp_path, quiet=True)
    with pytest.raises(InputError, match=f"The model {tmp_path} was trained on rows of"):
        figures(run, later, against=tmp_path)


def test_a_second_baseline_is_refused(run, capsys):
    assert call("evaluate", run, "--input", "x.csv", "--baseline", "a", "--baseline", "b") == 2
    assert "--baseline is given twice" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("column", "cell", "problem"),
    [
        ("click", "", "the label is missing"),
        ("click", "maybe", "the label 'maybe' is a third value"),
        ("w", "-1", "the weight -1 is negative"),
        ("served", "", "the baseline's score is missing"),
        ("served", "high", "the baseline's score 'high' is no finite number"),
    ],
)
def test_a_bad_cell_in_a_later_block_is_named(model, later, monkeypatch, column, cell, problem):
    monkeypatch.setattr(columnar, "_BLOCK_ROWS", 300)
    rows = later.astype(str)
    rows.loc[900:, column] = cell
    with pytest.raises(InputError, match=f"position 900, column '{column}': {problem}"):
        figures(model, rows, baseline="served")


@pytest.mark.parametrize(
    ("change", "options", "problem"),
    [
        (lambda rows: rows[:0], {}, "has no rows"),
        (lambda rows: rows.assign(w=0), {}, "none with a weight above 0"),
        (lambda rows: rows.assign(click="left"), {}, "None of the 1,000 rows .* is positive"),
        (
            lambda rows: rows.assign(w=np.where(rows.click == "left", 10, 1)),
            {"negative_rate": 0.1},
            "makes up for the downsampling",
        ),
        (lambda rows: rows, {"margin": 0.01}, "needs a model to compare"),
        (lambda rows: rows, {"against": RELEASED / "format-1", "baseline": "served"}, "not both"),
        (lambda rows: rows, {"positive": "sold"}, "no label is 'sold'"),
        (lambda rows: rows, {"baseline": "serve"}, "Is it 'served'"),
        (lambda rows: ROWS.reset_index(), {"by": "index"}, "over 1,000 values"),
        (lambda rows: rows.to_numpy(), {}, "numpy.ndarray is none of them"),
    ],
)
def test_rows_that_give_no_figures_are_refused(model, later, change, options, problem):
    with pytest.raises(InputError, match=problem):
        figures(model, change(later), **options)


def test_a_list_of_dicts_and_a_dict_of_columns_are_scored_as_a_frame_is(model, later):
    for rows in (later.to_dict("records"), later.to_dict("list")):
        assert model.predict(rows).equals(model.predict(later))
        assert model.rank(rows, 2, per="user").to_dict() == model.rank(later, 2, "user").to_dict()
    assert model.predict([]).empty and model.rank([], 2, per="user").empty
    with pytest.raises(InputError, match="str is none of them"):
        model.predict("later.csv")
    with pytest.raises(InputError, match=r"numpy\.ndarray is none of them"):
        study.run_study(tiny(), data=later.to_numpy(), in_process=True)


def test_the_page_draws_offline_and_shows_values_as_text(model, later, tmp_path):
    if CHROMIUM is None:
        unavailable("install chromium")
    awkward = "</script><img src=x onerror=alert(1)>\x1b[2J"
    rows = later.assign(kind=np.where(later.index % 2, awkward, ""))
    result = study.evaluate_model(model, rows, baseline="served", by="kind")
    assert "\x1b" not in str(result)
    with chromium() as browser:
        shown = visit(tab(browser), result.save(tmp_path))
        shown.wait_until_drawn()
        assert shown.page.locator(".plot.drawn").count() == 3
        names = shown.page.locator("#table-segments td:first-child").all_text_contents()
        assert names == ["(empty)", awkward]
        assert shown.complaints == []
