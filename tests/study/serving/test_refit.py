import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score

import study
from data.dataset import EncodedField, Split
from data.options import SyntheticOptions, TableOptions
from data.prepare import prepare
from data.sources.synthetic import generate_clicks
from study.serving import recalibration, refitting
from study.store.folder import RunFolder
from study.training.batches import Rows
from study.training.building import weights_file
from study.training.replay import replay
from tests.data.tables import drawn
from tests.study.studies import FAULTY, RELEASED, TRAINING, call, records_of

CLICKS = generate_clicks(SyntheticOptions(rows=6000)).assign(day=np.arange(6000) // 200)
LOG, LATER = CLICKS[:4000], CLICKS[4000:]
BY_TIME = {"split": {"by": "time", "column": "day", "at": [8, 12]}}
TREES = {"bagging_fraction": 0.5, "training": {"learning_rate": 0.2, "max_epochs": 30}}
PLATEAUS = {"validate_every": 0.03, "plateau_factor": 0.95, "plateau_patience": 0.03}
FM = {"fm": {"embedding_size": 4}}


def run(out, data=LOG, models=FM, table=BY_TIME, **changes):
    space = {
        "name": "clicks",
        "data": {"kind": "table", "label": "click"} | table,
        "models": models,
        "training": TRAINING,
        "confirm": {"seeds": 1},
    }
    return study.run_study(space | changes, data=data, out=out, in_process=True, quiet=True).folder


def refit(run, out, data=LOG, **options):
    return study.refit_model(run, out=out, data=data, quiet=True, **options)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def fields(folder):
    return {f["name"]: f for f in json.loads((folder / "model/encoder.json").read_text())["fields"]}


@pytest.fixture(scope="module")
def blended(tmp_path_factory):
    models = FM | {"lightgbm": TREES, "mine": {"model": FAULTY}}
    changes = {"confirm": {"seeds": 2}, "calibrate": True, "ensemble": True}
    return run(tmp_path_factory.mktemp("refit") / "run", models=models, **changes)


@pytest.mark.parametrize(
    ("model", "training"),
    [
        ("fm", PLATEAUS | {"batch_size": 32, "learning_rate": 0.2, "max_epochs": 1}),
        ("dcn", {"weight_average": 0.9, "rare_id_dropout": 1, "max_epochs": 1.5}),
        ("lightgbm", {"learning_rate": 0.3, "max_epochs": 60, "validate_every": 5}),
        ("catboost", {"learning_rate": 0.5, "max_epochs": 12, "validate_every": 2}),
    ],
)
def test_on_the_trials_own_rows_it_learns_what_the_trial_learned(tmp_path, model, training):
    folder = RunFolder(run(tmp_path, models={model: {"training": training}}))
    [record], dataset = folder.records(), prepare(folder.read_study()[0].settings.data, frame=LOG)
    if "plateau_factor" in training:
        scores = [point.auc for point in record.curve if point.epoch <= record.best.epoch]
        assert scores != sorted(scores)  # so the rate was lowered before the best epoch
    rows = Rows(dataset.train, torch.device("cpu"))
    again = replay(record, None, dataset.fields, rows, lambda done: None)
    if model == "catboost":  # its file holds the time of day
        saved = study.load_model(tmp_path)._module.members[0]
        assert torch.equal(again(batch := next(rows.in_order())), saved(batch))
    else:
        assert weights_file(again) == folder.weights(record.trial).read_bytes()


def test_a_blend_is_refitted_whole_and_predicts_later_rows_better(blended, tmp_path):
    before, saved = contents(blended), study.load_model(blended)
    model = refit(blended, tmp_path)
    assert contents(blended) == before
    assert model.label == "blend" and model.members == saved.members and saved.refit is None
    members = {each.trial for each in RunFolder(blended).read_blend().members}
    epochs = {r.trial: r.best.epoch for r in records_of(blended) if r.trial in members}
    assert (model.refit["study"], model.refit["rows"]) == ("clicks", len(LOG))
    assert model.refit["epochs"] == epochs
    old, new = (roc_auc_score(LATER.click, each.predict(LATER)) for each in (saved, model))
    assert new > old + 0.02


def test_the_command_gives_a_model_that_the_others_open_and_no_report(blended, tmp_path, capsys):
    log, out = tmp_path / "log.csv", tmp_path / "my refit"
    LOG.to_csv(log, index=False)
    assert call("refit", blended, "--data", log, "--model", "fm", "--out", out) == 0
    printed = "".join(capsys.readouterr())
    assert "fm of the study 'clicks', refitted on 4,000 rows" in printed and "AUC" not in printed
    assert call("predict", out, "--input", log, "--output", tmp_path / "scored.csv") == 0
    from_frame = refit(blended, tmp_path / "other", label="fm").predict(LOG)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "scored.csv").probability, from_frame)
    LATER.to_csv(tmp_path / "later.csv", index=False)
    assert call("evaluate", out, "--input", tmp_path / "later.csv") == 0
    assert call("evaluate", out, "--input", log) == 2
    assert call("export", out) == 0 and (out / "onnx/model.onnx").is_file()
    assert call("report", out) == 2 and "It holds a refit" in capsys.readouterr().err
    assert call("refit", out, "--out", tmp_path / "again") == 2
    assert "a refit of the study 'clicks'" in capsys.readouterr().err


def test_columns_keep_their_roles_and_order_and_the_encoder_sees_every_row(tmp_path):
    rows = np.arange(len(CLICKS))
    # In the study `slot` has few whole numbers, and `note` is empty. Later neither is so.
    grown = CLICKS.assign(
        slot=np.where(rows < 4000, rows % 5, rows % 90),
        price=rows / 7,
        note=np.where(rows < 4000, "", "late"),
    )
    run(tmp_path / "run", grown[:4000])
    refit(tmp_path / "run", tmp_path / "out", grown.assign(new=1).iloc[:, ::-1])
    old, new = fields(tmp_path / "run"), fields(tmp_path / "out")
    assert list(new) == list(old) and "note" not in new
    assert len(new["slot"]["vocabulary"]) == 1 + 90 and new["slot"]["rule"] == old["slot"]["rule"]
    assert max(new["price"]["rule"]["edges"]) > 800 > max(old["price"]["rule"]["edges"])
    assert new["slot"]["unknown_share"] == old["slot"]["unknown_share"]
    with pytest.raises(study.InputError, match="no column 'price'"):
        refit(tmp_path / "run", tmp_path / "out", grown.drop(columns="price"))


def test_own_split_files_are_pooled_and_any_other_data_can_replace_them(tmp_path, capsys):
    folder, out = tmp_path / "data", tmp_path / "out"
    folder.mkdir()
    for name, start in (("train", 0), ("valid", 1000), ("test", 2000), ("later", 3000)):
        CLICKS[start : start + 1000].to_csv(folder / f"{name}.csv", index=False)
    source = run(tmp_path / "run", folder, table={"split": {"by": "files"}})
    assert study.refit_model(source, out=out).refit["rows"] == 3000
    printed = capsys.readouterr().err
    assert "later.csv belongs to no split" in printed and "split again" not in printed
    assert refit(source, out, folder / "*").refit["rows"] == 4000
    assert refit(source, out, CLICKS).refit["rows"] == 6000
    assert study.refit_model(source, out=out, data=folder / "later.csv").refit["rows"] == 1000
    assert "1,000 rows, and the study had 3,000" in capsys.readouterr().err


def test_new_data_may_have_another_separator_than_the_studys(tmp_path):
    LOG.to_csv(tmp_path / "old.csv", sep=";", index=False)
    CLICKS.to_csv(tmp_path / "all.csv", index=False)
    source = run(tmp_path / "run", tmp_path / "old.csv", {"lr": {}})
    assert refit(source, tmp_path / "out", tmp_path / "all.csv").refit["rows"] == len(CLICKS)


def test_rows_that_all_lie_after_the_studys_cuts_can_be_refitted(blended, tmp_path):
    assert refit(blended, tmp_path, LATER, label="fm").refit["rows"] == len(LATER)


def thinned(rate):
    return LOG[(LOG.click == 1) | (np.random.default_rng(0).random(len(LOG)) < rate)]


def test_probabilities_are_those_of_the_full_log_at_any_negative_rate(tmp_path):
    table = {"negative_rate": 0.3, "ignore": ["day"], "split": {"by": "random"}}
    source = run(tmp_path / "run", thinned(0.3), {"lr": {}}, table)
    for rate, overrides in ((0.3, {}), (1.0, {"data.negative_rate": 1.0})):
        model = refit(source, tmp_path / "out", thinned(rate), overrides=overrides)
        assert model.predict(LATER).mean() == pytest.approx(LATER.click.mean(), rel=0.15)
    with pytest.raises(study.InputError, match=r"--negative-rate 1.*--negative-rate 0\.3"):
        refit(source, tmp_path / "out", LOG)
    thinned(0.6).to_csv(log := tmp_path / "log.csv", index=False)
    assert (
        call("refit", source, "--data", log, "--negative-rate", 0.6, "--out", tmp_path / "out") == 0
    )
    predicted = study.load_model(tmp_path / "out").predict(LATER).mean()
    assert predicted == pytest.approx(LATER.click.mean(), rel=0.15)


def test_after_a_drift_the_rate_is_that_of_the_newest_rows(blended, tmp_path):
    random = np.random.default_rng(0)
    drifted = LOG.assign(click=LOG.click * ((LOG.day >= 14) | (random.random(len(LOG)) < 0.3)))
    refit(blended, tmp_path, drifted.sort_values("click"))
    for label in (None, study.load_run(blended).leaderboard.model.iloc[0]):
        predicted = study.load_model(tmp_path, label=label).predict(LATER).mean()
        assert predicted == pytest.approx(LATER.click.mean(), rel=0.1)


def test_ids_that_keep_coming_are_unknown_when_the_rate_is_fitted_and_a_new_month_is_not():
    row = np.arange(5000)
    user, month = 1 + np.where(row % 2, row // 10, 0), 1 + (row >= 4600)
    rows = Split(np.c_[month, user], np.empty((5000, 0)), np.uint8(row % 2), None, moments=row)
    fields = [EncodedField("month", 3), EncodedField("user", 501)]
    newest = recalibration.newest_rows(rows, fields)
    assert newest.sample.ids.tolist() == np.c_[month, 1 - row % 2][4500:].tolist()


def rate_of_refit(data, study_had_copies=False, **table):
    in_study = prepare(TableOptions(label="click", **table), frame=data)
    assert bool(in_study.profile.copies) == study_had_copies
    rows = prepare(in_study.options, frame=data, like=in_study.encoder, has_copies=study_had_copies)
    return recalibration.newest_rows(rows.train, rows.fields).rate


DRAWN = drawn(6000, 300, 200).assign(day=np.arange(6000) // 600 + 10)
DRIFTED = DRAWN.assign(click=DRAWN.click | (DRAWN.day < 19) & (DRAWN.index % 2 == 0))
NEWEST_RATE = DRIFTED.click[5400:].mean()


@pytest.mark.parametrize(
    "table",
    [
        {"split": {"by": "random"}, "ignore": ["day"]},
        {"split": {"by": "group", "column": "c0"}},
        {"split": {"by": "order"}},
    ],
)
def test_times_choose_the_newest_rows_whatever_the_split_was(table):
    shuffled = DRIFTED.sample(frac=1, random_state=0).astype({"day": str})
    shuffled.loc[7, "day"] = ""
    assert rate_of_refit(shuffled, **table) == pytest.approx(NEWEST_RATE)


@pytest.mark.parametrize("columns", [["c0", "c1", "click"], ["c0", "c1", "click", "day"]])
def test_the_newest_of_split_files_are_the_latest_or_else_the_last_file(tmp_path, columns):
    DRIFTED[:4800].to_csv(tmp_path / "train.csv", columns=columns, index=False)
    DRIFTED[4800:].sort_values("click").to_csv(tmp_path / "test.csv", columns=columns, index=False)
    newest = NEWEST_RATE if "day" in columns else DRIFTED.click[4800:].mean()
    assert rate_of_refit(None, path=str(tmp_path)) == pytest.approx(newest)


def test_the_newest_rows_of_snapshots_are_those_that_the_last_one_added():
    rows = DRIFTED.drop(columns="day").assign(c2=np.arange(6000) % 97)
    ends = {"2024-03-01": 4800, "2024-03-02": 5100, "2024-03-03": 5400, "2024-03-04": 6000}
    table = pd.concat([rows[:end].assign(export_date=day) for day, end in ends.items()][::-1])
    assert rate_of_refit(table, True) == pytest.approx(NEWEST_RATE, abs=0.01)


def test_copies_count_once_in_the_rate_and_leave_the_rows_the_studys_own(tmp_path):
    log = drawn(4000, 100, 200, rate=-2)
    table = pd.concat([log] + [log[log.click]] * 4)
    source = run(tmp_path / "run", table, {"lr": {}}, {"negative_rate": 0.5})
    predicted = refit(source, tmp_path / "out", table).predict(log).mean()
    assert predicted == pytest.approx(log.click.sum() / (8000 - log.click.sum()), rel=0.02)
    with pytest.raises(study.InputError, match="--negative-rate 1"):
        refit(source, tmp_path / "out", table.assign(click=table.click | (table.c0 == 0)))


def test_a_refit_answers_to_the_finalists_names(tmp_path):
    models, confirm = {"fm": {"embedding_size": [2, 4]}}, {"seeds": 1, "top": 2}
    source = run(tmp_path / "run", models=models, search={"trials": 2}, confirm=confirm)
    winner, other = study.load_run(source).leaderboard.iloc[:, 0]
    assert {winner, other} == {"fm #1", "fm #2"}
    for label, name in ((None, winner), (other, other)):
        refit(source, tmp_path / "out", label=label)
        params = [study.load_model(each, label=name).params for each in (source, tmp_path / "out")]
        assert params[0] == params[1]
    with pytest.raises(study.InputError, match=other):
        study.load_model(tmp_path / "out", label=winner)


def test_row_weights_count(tmp_path):
    source = run(tmp_path / "run", LOG.assign(w=1), table=BY_TIME | {"weight": "w"})
    model = refit(source, tmp_path / "out", LOG.assign(w=1 + 4 * LOG.click))
    rate = LOG.click.mean()
    assert model.predict(LOG).mean() == pytest.approx(5 * rate / (1 + 4 * rate), abs=0.07)


def test_a_run_of_the_first_format_is_refitted(tmp_path):
    source = shutil.copytree(RELEASED, tmp_path / "released") / "format-1"
    rows = pd.read_csv(source.with_name("clicks.csv"))
    for label in (None, "wide_deep"):
        model = refit(source, tmp_path / "out", None, label=label)
        assert model.refit["rows"] == len(rows) and model.predict(rows).between(0, 1).all()
        assert list(fields(tmp_path / "out")) == list(fields(source))


def test_only_an_empty_folder_or_a_refit_is_written_to(blended, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    shutil.copytree(blended / "model", tmp_path / "shipped/model")
    before = contents(blended), contents(tmp_path)
    for out in (blended, blended / "model", blended / "model/next", tmp_path, *tmp_path.iterdir()):
        with pytest.raises(study.InputError, match="Choose a new or empty folder"):
            refit(blended, out)
    assert (contents(blended), contents(tmp_path)) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": None}, "pass `--data PATH`"),
        ({"data": 7}, "DataFrame"),
        ({"data": LOG.assign(click=0)}, "no positive|only"),
        ({"overrides": {"data.label": "day"}}, "can't change data.label"),
        ({"overrides": {"data.negative_rate": 2}}, "data.negative_rate 2"),
        ({"label": "fn"}, "unknown finalist"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(blended, tmp_path, options, message):
    with pytest.raises(study.InputError, match=message):
        refit(blended, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("has_earlier_refit", [False, True])
def test_an_interrupted_refit_keeps_the_old_model_and_its_finished_members(
    blended, tmp_path, monkeypatch, has_earlier_refit
):
    out, trained = tmp_path / "out", []
    if has_earlier_refit:
        refit(blended, out, label="fm")
    before = contents(out / "model")

    def interrupted_once(record, *arguments):
        trained.append(record.trial)
        if len(trained) == 2:
            raise KeyboardInterrupt
        return replay(record, *arguments)

    monkeypatch.setattr(refitting, "replay", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        refit(blended, out)
    assert contents(out / "model") == before
    resumed = refit(blended, out)
    assert trained.count(trained[0]) == 1 and not (out / "unfinished-refit").exists()
    assert resumed.predict(LATER).equals(refit(blended, tmp_path / "whole").predict(LATER))
