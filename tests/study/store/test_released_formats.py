"""Run folders of past releases. Add one for each new format, and never rewrite one."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import study
from data.prepare import prepare
from reports.analysis import metrics
from reports.records import Correction
from study.spec.document import parse_yaml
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


def test_every_models_weights_still_fit_it_and_score_as_they_did(run):
    settings = RunFolder(run).read_study()[0].settings
    dataset = prepare(settings.data)
    test = Rows(dataset.test, torch.device("cpu"))
    weights = np.where(dataset.test.labels, 1, 1 / settings.data.negative_rate)
    confirmed = [each for each in records_of(run) if each.test]
    assert {each.model for each in confirmed} == settings.models.keys()
    for record in confirmed:
        model = build_model(record.architecture, None, dataset.fields, record.params).eval()
        model.load_state_dict(load_file(RunFolder(run).weights(record.trial)))
        correction = record.correction or Correction()
        logits = correction.slope * logits_of(model, test.in_order()) + correction.intercept
        logloss = metrics.logloss(dataset.test.labels, logits, weights)
        assert logloss == pytest.approx(record.test.logloss, abs=1e-5), record.model


def test_it_trains_nothing_when_run_again(run):
    before = {path: path.read_bytes() for path in run.glob("trials/*")}
    assert call("run", "--space", run / "study.yaml", "--out", run, "--in-process") == 0
    assert {path: path.read_bytes() for path in run.glob("trials/*")} == before
    test_its_model_gives_the_probabilities_that_it_gave(run)


def test_it_extends(run, monkeypatch):
    monkeypatch.chdir(run)
    before, document = records_of(run), parse_yaml((run / "study.yaml").read_bytes(), "study")
    document["confirm"]["seeds"] += 1
    run_here(document, run)
    after = records_of(run)
    assert after[: len(before)] == before
    finalists = {each.configuration for each in before if each.stage == "confirm"}
    added = [(each.stage, each.state) for each in after[len(before) :]]
    assert added == [("confirm", "complete")] * len(finalists)


@pytest.mark.parametrize(
    "archive", sorted(CHECKOUT.glob("docs/results/*.zip")), ids=lambda p: p.stem
)
def test_every_trial_of_a_published_study_still_counts(archive):
    result = study.load_run(archive)
    assert result.finished
    assert sum(each["done"] for each in result.summary["progress"].values()) == len(result.trials)


def test_the_shipped_command_says_how_to_go_on_with_a_folder_of_its_old_file(run, capsys):
    flags = ["--space", "movielens", "--set", "data={kind: synthetic, rows: 500}", "--out", run]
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


NEW_OPTIONS = {
    "models/training.py": ["Training"],
    "models/options.py": ["EmbeddingOptions"],
    "data/options.py": ["TableOptions", "MovieLensOptions"],
}


def test_all_of_this_holds_after_options_are_added(tmp_path):
    """Adds an option to the training, the models and the data, in a copy of the source."""
    for name in ("study", "models", "data", "reports", "searchspaces", "tests", "docs/results"):
        shutil.copytree(CHECKOUT / name, tmp_path / name)
    shutil.copy(CHECKOUT / "pyproject.toml", tmp_path)
    for number, (file, classes) in enumerate(NEW_OPTIONS.items()):
        heading, option = rf"^class ({'|'.join(classes)})\(.*\n", f"    new_{number}: float = 0.5\n"
        text, added = re.subn(heading, rf"\g<0>{option}", (tmp_path / file).read_text(), flags=re.M)
        assert added == len(classes)
        (tmp_path / file).write_text(text)
    ran = subprocess.run(
        [sys.executable, "-m", "pytest", Path(__file__).relative_to(CHECKOUT), "-k", "not added"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stdout
