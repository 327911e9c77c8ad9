"""Run folders of past releases. Add one for each new format, and never rewrite one."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import study
from study.records.trial import FORMAT
from study.serving import model_folder
from study.spec.source import parse_yaml
from tests.study.studies import call, records_of, run_here

RELEASED = Path(__file__).with_name("released")


@pytest.fixture(params=range(1, max(FORMAT, model_folder.FORMAT) + 1))
def run(request, tmp_path):
    return shutil.copytree(RELEASED / f"format-{request.param}", tmp_path / "run")


def test_it_opens_whole(run):
    then = pd.read_csv(run / "trials.csv")
    assert call("report", run) == 0
    pd.testing.assert_frame_equal(pd.read_csv(run / "trials.csv")[then.columns], then)
    assert study.load_run(run).finished


def test_its_model_gives_the_probabilities_that_it_gave(run):
    then = pd.read_csv(run / "scored.csv")
    np.testing.assert_allclose(study.load_model(run).predict(then), then.probability, atol=1e-5)


def test_it_extends(run, monkeypatch):
    monkeypatch.chdir(run)
    before, document = records_of(run), parse_yaml((run / "study.yaml").read_bytes(), "study")
    document["confirm"]["seeds"] += 1
    run_here(document, run)
    after = records_of(run)
    assert after[: len(before)] == before
    added = [(each.stage, each.state) for each in after[len(before) :]]
    assert added == [("confirm", "complete")] * len(document["models"])
