"""From a DataFrame to a trained model, and from raw rows to probabilities."""

import re
import shlex
import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import study
from data.encoding.encoder import Encoder
from data.options import SyntheticOptions
from data.sources.synthetic import generate_clicks
from tests.study.studies import CHECKOUT, TRAINING, call, records_of, run_here, tiny


@pytest.fixture(scope="module")
def rows():
    clicks = generate_clicks(SyntheticOptions(kind="synthetic", rows=3000))
    return clicks.assign(price=np.random.default_rng(0).lognormal(size=len(clicks)).round(2))


@pytest.fixture(scope="module")
def trained(rows, tmp_path_factory):
    """Trained on files and a cache that are then deleted, and moved."""
    folder = tmp_path_factory.mktemp("training")
    (folder / "rows").mkdir()
    for name, part in (("train", rows[:2000]), ("valid", rows[2000:2500]), ("test", rows[2500:])):
        part.to_csv(folder / f"rows/{name}.csv", index=False)
    data = {"kind": "table", "label": "click", "split": {"by": "files"}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DCAP_STUDY_CACHE", str(folder / "cache"))
        space = tiny({"dcap": {}}, data=data)
        study.train_model(space, data=folder / "rows", out=folder / "run", quiet=True)
    moved = shutil.move(folder / "run", tmp_path_factory.mktemp("moved"))
    shutil.rmtree(folder)
    return study.load_run(moved)


@pytest.fixture(scope="module")
def model(trained):
    return study.load_model(trained.folder)


def predicted(trained, rows, folder, *flags):
    rows.to_csv(folder / "in.csv", index=False)
    files = ["--input", folder / "in.csv", "--output", folder / "out.csv"]
    assert call("predict", trained.folder, *files, *flags) == 0
    return pd.read_csv(folder / "out.csv")


def test_predict_gives_the_probabilities_that_the_study_measured(trained, model, rows, tmp_path):
    test = rows[2500:].assign(note="passes through")
    scored, best = predicted(trained, test, tmp_path), trained.summary["best"]
    assert list(scored.columns) == [*test.columns, "probability"]
    assert scored.user.tolist() == test.user.tolist()
    assert roc_auc_score(test.click, scored.probability) == pytest.approx(best["test_auc"]["mean"])
    assert log_loss(test.click, scored.probability) == pytest.approx(best["test_logloss"]["mean"])
    assert model.predict(test).index.equals(test.index)
    np.testing.assert_allclose(model.predict(test), scored.probability, atol=1e-6)


def test_predict_reads_another_encoding_when_told(trained, rows, tmp_path, capsys):
    rows[:5].assign(note="café").to_csv(tmp_path / "in.csv", index=False, encoding="cp1252")
    files = ["--input", tmp_path / "in.csv", "--output", tmp_path / "out.csv"]
    assert call("predict", trained.folder, *files) == 2
    assert "encoding" in capsys.readouterr().err
    assert call("predict", trained.folder, *files, "--encoding", "cp1252") == 0
    assert set(pd.read_csv(tmp_path / "out.csv").note) == {"café"}


def test_predict_warns_of_a_field_that_is_mostly_unknown(trained, model, rows, tmp_path, capsys):
    newcomers = rows[:50].assign(user=[f"new visitor {n}" for n in range(50)])
    predicted(trained, newcomers, tmp_path)
    assert "Warning: Field 'user' is unknown or missing in 100%" in capsys.readouterr().err
    with pytest.warns(UserWarning, match="Field 'user' is unknown"):
        model.predict(newcomers)


def test_predict_takes_the_notation_that_it_advises(trained, model, rows, tmp_path, capsys):
    written = rows[:5].assign(price="1.234", fee="7,5")  # the fee speaks for a decimal comma
    written.to_csv(tmp_path / "in.csv", sep=";", index=False)
    files = ["--input", tmp_path / "in.csv", "--output", tmp_path / "out.csv"]
    assert call("predict", trained.folder, *files) == 2
    advice = shlex.split(re.search("`(--set .*?)`", capsys.readouterr().err)[1])
    expected = model.predict(written.assign(price=1234))
    np.testing.assert_allclose(predicted(trained, written, tmp_path, *advice).probability, expected)
    assert model.predict(written, decimal=",").equals(expected)
    assert not expected.equals(model.predict(written, decimal="."))


def test_rank_groups_rows_as_predict_does(trained, model, rows, tmp_path):
    mixed = rows[:6].assign(query=[7, "7", 7.0, "007", None, ""])
    by_command = predicted(trained, mixed, tmp_path, "--top", 1, "--per", "query")
    ranked = model.rank(mixed, top=1, per="query")
    assert len(ranked) == 3
    np.testing.assert_allclose(ranked.probability, by_command.probability, atol=1e-6)


def test_a_tilde_is_the_home_folder_in_input_and_output(model, rows, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    rows[:5].to_csv(tmp_path / "in.csv", index=False)
    model.predict_file("~/in.csv", "~/out.csv", quiet=True)
    assert len(pd.read_csv(tmp_path / "out.csv")) == 5


def test_unseen_and_missing_values_are_unknown(model, rows):
    three = rows.iloc[[0, 0, 0]].assign(user=["never seen", None, rows.user[0]])
    unseen, missing, known = model.predict(three)
    assert unseen == pytest.approx(missing)
    assert unseen != pytest.approx(known)
    assert model.predict(rows[:0]).empty


def test_a_missing_column_is_named(model, rows):
    with pytest.raises(study.InputError, match="placement"):
        model.predict(rows.drop(columns="placement"))


def test_ranking_keeps_each_users_likeliest_rows(trained, model, rows, tmp_path):
    scored = rows.assign(probability=model.predict(rows))
    expected = scored.groupby("user").probability.nlargest(2).groupby("user").agg(list)
    by_command = predicted(trained, rows, tmp_path, "--top", 2, "--per", "user")
    for ranked in (model.rank(rows, top=2, per="user"), by_command):
        found = ranked.groupby("user").probability.agg(list)
        np.testing.assert_allclose(found.sum(), expected.sum(), atol=1e-6)


def test_onnx_gives_the_same_probabilities_for_any_batch(trained, model, rows, tmp_path):
    assert call("export", trained.folder, "--output", tmp_path) == 0
    content = (tmp_path / "model.onnx").read_bytes()
    assert not any(text.encode() in content for text in (str(CHECKOUT), "site-packages", ".py"))
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    for count in (1, 300):
        ids, _ = Encoder.load(tmp_path).encode(rows[:count])
        [probabilities] = session.run(["probability"], {"ids": ids.astype(np.int64)})
        np.testing.assert_allclose(probabilities, model.predict(rows[:count]), atol=1e-5)

    (tmp_path / "encoder.json").write_text("another model's")
    assert call("export", trained.folder, "--output", tmp_path / "second.onnx") == 2
    assert (tmp_path / "encoder.json").read_text() == "another model's"


def test_damaged_weights_are_refused(trained, tmp_path):
    folder = shutil.copytree(trained.folder / "model", tmp_path / "model")
    (folder / "weights.safetensors").write_bytes(b"cut short")
    with pytest.raises(study.InputError, match=r"weights\.safetensors is missing or damaged"):
        study.load_model(folder)


def test_a_dataframe_trains_and_a_run_loads_as_frames_and_figures(rows, tmp_path):
    space = tiny({"fm": {}}, data={"kind": "table", "label": "click"})
    result = study.train_model(space, data=rows, out=tmp_path, quiet=True)
    assert result.finished
    assert result.trials.stage.tolist() == ["confirm"]
    assert result.leaderboard.model.tolist() == ["fm"]
    assert all(figure.data for figure in result.figures.values())
    assert study.load_model(tmp_path).columns == [*rows.columns.drop("click")]


def test_the_report_lists_the_strongest_crosses_by_their_raw_values(tmp_path):
    models = {"wide_deep": {"crosses": [["device", "placement"]]}}
    result = run_here(tiny(models, training=TRAINING | {"max_epochs": 5}), tmp_path)
    strongest = records_of(tmp_path)[0].crosses[0].values
    assert strongest["device"] in {"phone", "tablet", "desktop", "tv"}
    assert strongest["placement"] in result.report.read_text()
