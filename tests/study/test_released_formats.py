"""Run folders of past releases. Add one for each new format, and never rewrite one."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import study
from data.prepare import prepare
from reports import metrics
from study.serving import model_folder
from study.spec.source import parse_yaml
from study.store.folder import RunFolder
from study.store.records import FORMAT
from study.training.batches import Rows, logits_of
from study.training.building import build_model
from tests.study.studies import call, records_of, run_here

RELEASED = Path(__file__).with_name("released")


@pytest.fixture(params=range(1, max(FORMAT, model_folder.FORMAT) + 1))
def run(request, tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "released") / f"format-{request.param}"


def test_it_opens_whole(run):
    then = pd.read_csv(run / "trials.csv")
    assert call("report", run) == 0
    pd.testing.assert_frame_equal(pd.read_csv(run / "trials.csv")[then.columns], then)
    assert study.load_run(run).finished


def test_its_model_gives_the_probabilities_that_it_gave(run):
    then = pd.read_csv(run / "scored.csv")
    np.testing.assert_allclose(study.load_model(run).predict(then), then.probability, atol=1e-5)


def test_every_models_weights_still_fit_it_and_score_as_they_did(run):
    dataset = prepare(RunFolder(run).read_study()[0].settings.data)
    test = Rows(dataset.test, torch.device("cpu"))
    confirmed = [each for each in records_of(run) if each.test]
    assert len(confirmed) >= 18
    for record in confirmed:
        model = build_model(record.architecture, None, dataset.fields, record.params).eval()
        model.load_state_dict(load_file(RunFolder(run).weights(record.trial)))
        logloss = metrics.logloss(dataset.test.labels, logits_of(model, test.in_order()))
        assert logloss == pytest.approx(record.test.logloss, abs=1e-5), record.model


def test_it_extends(run, monkeypatch):
    monkeypatch.chdir(run)
    before, document = records_of(run), parse_yaml((run / "study.yaml").read_bytes(), "study")
    document["confirm"]["seeds"] += 1
    run_here(document, run)
    after = records_of(run)
    assert after[: len(before)] == before
    added = [(each.stage, each.state) for each in after[len(before) :]]
    assert added == [("confirm", "complete")] * len(document["models"])
