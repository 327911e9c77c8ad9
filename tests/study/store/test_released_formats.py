"""Run folders of past releases. Add one for each new format, and never rewrite one."""

import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from pydantic import BaseModel
from safetensors.torch import load_file

import study
from data.options import EvaluationOptions
from data.prepare import prepare
from data.progress import silent
from data.scoring.labelled import LabelledRows
from models import catalogue
from reports.analysis import metrics
from reports.records import Correction
from study.spec.document import parse_yaml
from study.spec.load import load_spec
from study.store.folder import RunFolder
from study.store.model_folder import read_card
from study.training.batches import Rows, logits_of
from study.training.building import build_model
from tests.study.studies import CHECKOUT, RELEASED, call, records_of, run_here


@pytest.fixture(params=sorted(each.name for each in RELEASED.glob("format-*")))
def run(request, tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "released") / request.param


def test_it_opens_whole(run):
    then = pd.read_csv(run / "trials.csv")
    assert call("report", run) == 0
    pd.testing.assert_frame_equal(pd.read_csv(run / "trials.csv")[then.columns], then)
    assert study.load_run(run).finished


def test_its_model_gives_the_probabilities_that_it_gave(run):
    for scored in [run / "scored.csv", *run.glob("refit/scored.csv")]:
        then, model = pd.read_csv(scored), study.load_model(scored.parent)
        np.testing.assert_allclose(model.predict(then), then.probability, atol=1e-5)


def test_format_2_holds_a_calibrated_blend_with_trees():
    card = read_card(RELEASED / "format-2/model")
    assert card.blend.correction.is_fitted
    assert {each.architecture for each in card.blend.members} >= {"dcap", "lightgbm", "catboost"}


def test_format_3_still_knows_the_events_and_the_rows_that_it_had():
    refit = RELEASED / "format-3/refit"
    then, model = pd.read_csv(refit / "scored.csv"), study.load_model(refit)
    encoder, logs = model._encoder, [RELEASED / "impressions.csv", refit / "learnt.csv"]
    assert {"topic", "plan", "past(user, topic)", "history(item)"} <= {
        each.name for each in encoder.fields
    }
    model.observe(logs)
    assert len(model._encoder.past.recent) == len(encoder.past.recent)
    np.testing.assert_allclose(model.predict(then), then.probability, atol=1e-5)

    learnt, clock = logs[1], encoder.upkeep.clock
    [block] = LabelledRows(encoder, learnt, EvaluationOptions(), None, None, silent, logs, clock)
    assert not encoder.last_rows.lacks(block.encoded[0], block.labels, block.moments).any()
    assert encoder.last_rows.lacks(block.encoded[0], block.labels, block.moments + 1).all()


def test_every_models_weights_still_fit_it_and_score_as_they_did(run):
    settings = RunFolder(run).read_study()[0].settings
    dataset = prepare(settings.data)
    test = Rows(dataset.test, torch.device("cpu"))
    weights = np.where(dataset.test.labels, 1, 1 / settings.data.negative_rate)
    confirmed = [each for each in records_of(run) if each.stage == "confirm"]
    assert {each.model for each in confirmed} == settings.models.keys()
    for record in confirmed:
        model = build_model(record.architecture, None, dataset.fields, record.params).eval()
        model.load_state_dict(load_file(RunFolder(run).weights(record.trial)))
        correction = record.correction or Correction()
        logits = correction.slope * logits_of(model, test.in_order()) + correction.intercept
        logloss = metrics.logloss(dataset.test.labels, logits, weights)
        assert logloss == pytest.approx(record.test.logloss, abs=1e-5), record.model


def stored_files(run):
    patterns = ("study.yaml", "blend.json", "trials/*", "model/*", "weights/*")
    return {path: path.read_bytes() for pattern in patterns for path in run.glob(pattern)}


def test_it_stays_finished_and_unchanged_when_its_file_leaves_everything_out(run, monkeypatch):
    monkeypatch.chdir(run)
    before, stored = stored_files(run), parse_yaml((run / "study.yaml").read_bytes(), "study")
    bare = {
        "name": stored["name"],
        "data": {key: stored["data"][key] for key in ("kind", "path", "label")},
        "models": {label: {"model": each["model"]} for label, each in stored["models"].items()},
        "resources": stored["resources"],
    }
    assert run_here(bare, run).finished
    assert stored_files(run) == before


def test_it_stays_finished_and_unchanged_when_its_own_file_is_run(run):
    before = stored_files(run)
    assert call("run", "--space", run / "study.yaml", "--out", run, "--in-process") == 0
    assert stored_files(run) == before


def test_its_study_yaml_means_the_same_in_a_new_folder(run):
    stored, loaded = RunFolder(run).read_study()[0], load_spec(run / "study.yaml")
    assert loaded.written(str) == stored.written(str)


def test_a_grid_whose_cells_shared_a_seed_goes_on_with_seeds_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(run := shutil.copytree(RELEASED, tmp_path / "released") / "format-1")
    shared = [each for each in records_of(run) if each.stage == "grid"]
    assert len({each.seed for each in shared}) == 1
    document = parse_yaml((run / "study.yaml").read_bytes(), "study")
    document["grid"]["seeds"] = 2
    result = run_here(document, run)
    added = [each for each in records_of(run) if each.stage == "grid"][len(shared) :]
    assert sorted(t.configuration for t in added) == sorted(t.configuration for t in shared)
    assert len({each.seed for each in added}) == 4
    assert all(axis["effect"] is not None for axis in result.summary["grid"]["axes"].values())


def left_to_defaults(section, prefix=""):
    for name, value in section:
        if name not in section.model_fields_set:
            yield prefix + name
        elif isinstance(value, BaseModel):
            yield from left_to_defaults(value, f"{prefix}{name}.")


@pytest.mark.parametrize(
    "path",
    [*sorted(RELEASED.glob("format-*")), *sorted(CHECKOUT.glob("docs/results/*.zip"))],
    ids=lambda path: path.stem,
)
def test_no_stored_value_depends_on_a_default(path):
    """This fails for a new option until a migration writes out what older studies ran with."""
    with RunFolder(path).readable() as folder:
        spec, records = folder.read_study()[0], folder.records()
    assert set(left_to_defaults(spec.settings)) <= {"training", "tracking", "tracking.experiment"}
    trained = [(each.architecture, each.dimensions) for each in spec.spaces.values()]
    trained += [(each.architecture, each.params) for each in records]
    if path.is_dir():
        card = read_card(path / "model")
        members = card.blend.members if card.blend else []
        trained += [(each.architecture, each.params) for each in (card, *members)]
    for name, values in trained:
        owners = catalogue.options_type(name), catalogue.family_of(name).training
        assert values.keys() == {option for each in owners for option in each.model_fields}


def test_it_extends(run, monkeypatch):
    monkeypatch.chdir(run)
    before, document = records_of(run), parse_yaml((run / "study.yaml").read_bytes(), "study")
    document["confirm"]["seeds"] += 1
    run_here(document, run)
    after = records_of(run)
    assert after[: len(before)] == before
    finalists = {each.configuration for each in before if each.stage == "confirm"}
    added = [(each.stage, each.state) for each in after[len(before) :] if each.stage != "ablation"]
    assert added == [("confirm", "complete")] * len(finalists)


@pytest.mark.parametrize(
    "archive", sorted(CHECKOUT.glob("docs/results/*.zip")), ids=lambda p: p.stem
)
def test_every_trial_of_a_published_study_still_counts(archive):
    result = study.load_run(archive)
    assert result.finished
    assert sum(each["done"] for each in result.summary["progress"].values()) == len(result.trials)


def test_the_shipped_command_says_how_to_go_on_with_a_folder_of_its_old_file(run, capsys):
    flags = ["--space", "movielens", "--set", "data={kind: synthetic, rows: 900}", "--out", run]
    assert call("run", *flags) == 2
    advice = shlex.split(capsys.readouterr().err.splitlines()[-1])
    assert advice == [
        "python",
        "-m",
        "study.run",
        "--space",
        f"{run}/study.yaml",
        "--out",
        f"{run}",
    ]
