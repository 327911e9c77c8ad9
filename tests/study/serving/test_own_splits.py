"""`study.predict --split`, and a model with a past on later rows."""

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import study
from data.reading import columnar
from tests.data.logs import LOG, as_impressions, shown_items
from tests.study.studies import call, tiny

ROWS = shown_items(requests=900)
EARLY, BETWEEN, LATE = ROWS[:2400], ROWS[2400:3000], ROWS[3000:]
TABLE = {"kind": "table", "label": "click", "ignore": ["at", "request_id"]}


def train(out, data, rows=None):
    space = tiny({"fm": {"embedding_size": 4}}, data=data, confirm={"seeds": 1})
    return study.train_model(space, data=rows, out=out, quiet=True)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Trained on impressions, with a past."""
    folder = tmp_path_factory.mktemp("log")
    as_impressions(EARLY).to_parquet(folder / "log.parquet")
    impressions = {"shown": "shown", "clicked": "clicked", "as": "item"}
    data = LOG | {"path": str(folder / "log.parquet"), "impressions": impressions}
    return train(folder / "run", data)


def test_the_splits_hold_every_row_once_with_the_scores_of_the_study(run, tmp_path):
    splits = {}
    for split in ("train", "validation", "test"):
        output = tmp_path / f"{split}.parquet"
        assert call("predict", run.folder, "--split", split, "--output", output) == 0
        splits[split] = pd.read_parquet(output)
    whole = pd.concat(splits.values())
    columns = ["request_id", "item", "click"]
    assert whole[columns].astype(int).to_numpy().tolist() == EARLY[columns].to_numpy().tolist()
    for split, key in (("validation", "val_auc"), ("test", "test_auc")):
        auc = roc_auc_score(splits[split].click.astype(int), splits[split].probability)
        assert auc == pytest.approx(run.summary["best"][key]["mean"])


def test_a_sample_of_several_files_is_found_again(tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "_BLOCK_ROWS", 500)
    for day, rows in enumerate((EARLY, BETWEEN, LATE)):
        (tmp_path / f"log/day={day}").mkdir(parents=True)
        rows.to_parquet(tmp_path / f"log/day={day}/part.parquet")
    data = TABLE | {"path": str(tmp_path / "log"), "sample": 0.5, "split": {"by": "random"}}
    result = train(tmp_path / "run", data)
    model, moved = study.load_model(result.folder), (tmp_path / "log").rename(tmp_path / "moved")
    count = model.predict_split("test", tmp_path / "test.csv", data=moved)
    rows = pd.read_csv(tmp_path / "test.csv")
    assert count == len(rows) == result.summary["dataset"]["splits"]["test"]["rows"]
    assert set(rows.day) == {0, 1, 2}
    assert rows.probability.tolist() == pytest.approx(model.predict(rows).tolist(), abs=1e-6)


def test_other_data_and_the_data_s_own_file_are_refused(run, tmp_path, capsys):
    as_impressions(EARLY[:-4]).to_parquet(tmp_path / "less.parquet")
    own, flags = run.folder.parent / "log.parquet", ["--split", "test", "--output"]
    assert call("predict", run.folder, *flags, own) == 2
    assert "is also the input" in capsys.readouterr().err
    flags += [tmp_path / "test.csv", "--data", tmp_path / "less.parquet"]
    assert call("predict", run.folder, *flags) == 2
    assert "not the rows that the study had" in capsys.readouterr().err


def test_a_study_of_a_dataframe_needs_it_again(tmp_path):
    model = study.load_model(train(tmp_path, TABLE | {"split": {"by": "order"}}, EARLY).folder)
    with pytest.raises(study.InputError, match="was a DataFrame"):
        model.predict_split("test", tmp_path / "test.csv")
    assert model.predict_split("test", tmp_path / "best.csv", 1, "user", data=EARLY) == 12


@pytest.mark.filterwarnings("ignore:.*is unknown or missing")
def test_a_log_reaches_the_model_that_has_a_past_in_a_check(run, tmp_path):
    impressions = {"shown": "shown", "clicked": "clicked", "as": "item"}
    data = LOG | {"impressions": impressions, "past": None}
    plain = train(tmp_path, data, as_impressions(EARLY)).folder
    late, between = as_impressions(LATE), as_impressions(BETWEEN)
    scores = study.load_model(run.folder).predict(late, log=pd.concat([between, late]))
    for scorer, (new, old) in {
        "model": (run.folder, plain),
        "baseline": (plain, run.folder),
    }.items():
        found = study.evaluate_model(new, late, against=old, log=between).summary["overall"]
        assert found[scorer]["auc"]["value"] == pytest.approx(roc_auc_score(LATE.click, scores))
        assert "mrr" in found["difference"]
