"""A model with a past, from a log of impressions and a side table to scores in production."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import study
from data.errors import DataWarning
from study import InputError
from tests.data.logs import LOG, PAST, as_impressions, shown_items
from tests.study.studies import call, tiny

ROWS = shown_items(2400, days=8).rename(columns={"click": "clicked"})
LISTS = as_impressions(ROWS.rename(columns={"clicked": "click"}))
END = LISTS["at"][1999]
STUDIED, LATER = LISTS[LISTS["at"] <= END], LISTS[LISTS["at"] > END]
LATER_ROWS = ROWS[ROWS["at"] > END]

pytestmark = pytest.mark.filterwarnings("ignore:Field .* is unknown")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("past")
    STUDIED.to_parquet(folder / "log.parquet")
    LATER.to_parquet(folder / "later.parquet")
    pd.DataFrame({"item": range(70), "topic": np.arange(70) % 3}).to_csv(
        folder / "items.csv", index=False
    )
    data = {
        "kind": "table",
        "path": str(folder / "log.parquet"),
        "impressions": {"shown": "shown", "clicked": "clicked"},
        "time": "at",
        "request": "request_id",
        "join": [{"path": str(folder / "items.csv"), "key": "item"}],
        "past": PAST,
    }
    space = tiny({"din": {"embedding_size": 8}}, data=data, confirm={"seeds": 1})
    return study.train_model(space, out=folder / "run", quiet=True).folder


@pytest.fixture(scope="module")
def expected(run):
    """The later rows' probabilities."""
    return study.load_model(run).predict(LATER, log=LATER).to_numpy()


def test_the_past_predicts_what_the_columns_cannot(run, expected):
    assert roc_auc_score(LATER_ROWS.clicked, expected) > 0.7
    assert study.load_run(run).summary["past"]["without"]["test_auc"]["mean"] < 0.62


def test_the_studys_own_log_gives_its_test_figure_again(run):
    summary, model = study.load_run(run).summary, study.load_model(run)
    test = ROWS[ROWS["at"] <= END][-summary["dataset"]["splits"]["test"]["rows"] :]
    auc = roc_auc_score(test.clicked, model.predict(test, log=STUDIED))
    assert auc == pytest.approx(summary["best"]["test_auc"]["mean"], abs=1e-6)
    with pytest.raises(InputError, match="older than the model's counts"):
        model.predict(test)


def test_the_command_takes_a_log_and_needs_only_the_models_folder(run, expected, tmp_path, capsys):
    alone = shutil.copytree(run / "model", tmp_path / "model")
    LATER.drop(columns="clicked").to_json(
        rows := tmp_path / "new.jsonl", orient="records", lines=True, date_format="iso"
    )
    words = ["predict", alone, "--input", rows, "--output", tmp_path / "scored.csv"]
    assert call(*words) == 2
    assert "--log" in capsys.readouterr().err
    assert call(*words, "--log", run.parent / "log.parquet", run.parent / "*.parquet") == 0
    scored = pd.read_csv(tmp_path / "scored.csv")
    assert list(scored) == ["request_id", "at", "user", "item", "probability"]
    assert scored.item.tolist() == LATER_ROWS.item.tolist()
    np.testing.assert_allclose(scored.probability, expected, atol=1e-6)


def test_threads_observe_and_score_at_once(run, expected):
    model = study.load_model(run)
    assert model.state_end == END
    first = LATER[:1]
    with ThreadPoolExecutor(4) as pool:
        observing = [pool.submit(model.observe, LATER_ROWS[start::5]) for start in range(5)]
        scores = [pool.submit(model.predict, first) for _ in range(5)]
        assert [each.result() for each in observing] == [None] * 5
        np.testing.assert_allclose(
            [each.result() for each in scores], [expected[:4]] * 5, atol=1e-6
        )
    assert model.state_end == LATER["at"].max()
    np.testing.assert_allclose(model.predict(LATER_ROWS), expected, atol=1e-6)


def test_an_impression_is_ranked_by_its_items(run, expected):
    best = study.load_model(run).rank(LATER[:1].drop(columns="clicked"), top=2)
    assert best.item.tolist() == LATER_ROWS.item.iloc[np.argsort(-expected[:4])[:2]].tolist()


def test_evaluate_counts_its_own_input(run, expected):
    figures = study.evaluate_model(run, run.parent / "later.parquet", quiet=True).summary["overall"]
    auc = roc_auc_score(LATER_ROWS.clicked, expected)
    assert figures["model"]["auc"]["value"] == pytest.approx(auc, abs=1e-4)
    assert figures["model"]["request_auc"]["value"] > 0.65
    with pytest.raises(InputError, match="train"):
        study.evaluate_model(run, STUDIED[500:1500], quiet=True)


def test_a_refit_counts_its_own_rows(run, tmp_path):
    model = study.refit_model(run, data=LISTS[:2200], out=tmp_path / "refit", quiet=True)
    assert model.state_end == LISTS["at"][2199]
    last = ROWS[ROWS["at"] > model.state_end]
    assert roc_auc_score(last.clicked, model.predict(last, log=last)) > 0.7


def test_the_export_says_what_the_caller_must_compute(run, expected, tmp_path):
    model = study.load_model(run)
    with pytest.warns(DataWarning, match=r"must compute.*past\(user, item\), history\(item\)"):
        session = onnxruntime.InferenceSession(model.export_onnx(tmp_path))
    inputs = json.loads(session.get_modelmeta().custom_metadata_map["ids"])
    origins = {each["field"]: each["from"] for each in inputs}
    assert [origins[each] for each in ("user", "topic", "past(item)")] == ["row", "join", "past"]
    ids = model._encoder.encode(LATER[:1])[0]
    assert sum(each["slots"] for each in inputs) == ids.shape[1]
    np.testing.assert_allclose(session.run(None, {"ids": ids})[0], expected[:4], atol=1e-5)


def test_random_labels_give_no_lead_over_chance(tmp_path):
    rows = shown_items(3000, signal=0)
    data = LOG | {"past": PAST | {"delay": 0}}
    space = tiny({"lightgbm": {"training": {"max_epochs": 40}}}, data=data, confirm={"seeds": 1})
    result = study.train_model(space, data=rows, out=tmp_path, quiet=True)
    assert result.summary["best"]["test_auc"]["mean"] == pytest.approx(0.5, abs=0.05)
