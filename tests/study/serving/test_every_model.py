"""Every kind of saved model gives its recorded figures, from any thread and after a fork."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import study
from data.options import SyntheticOptions
from data.sources.synthetic import generate_clicks
from models import catalogue
from tests.study.studies import CHECKOUT, records_of

FRAME = generate_clicks(SyntheticOptions(rows=2000)).assign(price=np.arange(2000) % 7 / 3)
VALIDATION, TEST = FRAME[1600:1800], FRAME[1800:]
OWN = """
import time
import torch
from models.embedding import FieldLinear

class Own(torch.nn.Module):
    def __init__(self, fields, options):
        super().__init__()
        self.attention = FieldLinear(fields)  # a layer with the name of a method

    def fit(self, ids):
        pass

    def forward(self, batch):
        self.latest = self.attention(batch)
        time.sleep(0.001)  # lets another thread in
        return self.latest
"""
# The rates are so high that the best validation is seldom the last.
NETWORK = {"batch_size": 400, "learning_rate": 0.05, "max_epochs": 3, "validate_every": 0.5}
TREES = {"learning_rate": 0.1, "max_epochs": 200, "validate_every": 60, "patience": 60}
MODELS = {
    **{name: {} for name in catalogue.NETWORKS},
    "afn": {"neurons": 8},
    "wide_deep": {"crosses": [["device", "placement"]]},
    "lightgbm": {"num_leaves": 3, "training": TREES},
    "catboost": {"depth": 2, "leaf_estimation_iterations": 1, "training": TREES},
    "own": {},
}
KINDS = ["dcap", "lightgbm", "catboost", "own", "blend"]


def run(folder, models, code=OWN, **keys):
    (folder / "own.py").write_text(code)
    space = {
        "data": {"kind": "table", "label": "click", "scaled": ["price"], "split": {"by": "order"}},
        "models": models | {"own": {"model": f"{folder / 'own.py'}:Own"}},
        "training": NETWORK,
        "confirm": {"seeds": 1},
    }
    options = {"data": FRAME, "out": folder / "run", "in_process": True, "quiet": True}
    return study.run_study(space | keys, **options).folder


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return run(tmp_path_factory.mktemp("every model"), MODELS, ensemble=True)


@pytest.mark.parametrize("label", MODELS)
def test_a_saved_model_gives_the_figures_of_its_record(finished, label):
    [record] = (each for each in records_of(finished) if each.model == label)
    predict = study.load_model(finished, label=label).predict
    assert roc_auc_score(TEST.click, predict(TEST)) == pytest.approx(record.test.auc, abs=2e-4)
    assert log_loss(TEST.click, predict(TEST)) == pytest.approx(record.test.logloss, abs=1e-5)

    chances, correction = predict(VALIDATION), record.correction
    logits = (np.log(chances / (1 - chances)) - correction.intercept) / correction.slope
    uncorrected = np.mean(np.logaddexp(0, logits) - VALIDATION.click * logits)
    assert uncorrected == pytest.approx(record.best.logloss, abs=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        ("pass", "self.shift = ids.mean()"),
        ("FieldLinear(fields)", "FieldLinear(fields); self.shift = torch.randn(())"),
    ],
    ids=["learnt", "drawn"],
)
def test_a_users_model_that_would_not_load_as_it_was_trained_fails(tmp_path, change):
    code = OWN.replace("return self.latest", "return self.latest + getattr(self, 'shift', 0)")
    with pytest.raises(study.StudyError, match=r"other scores once it is saved.*register_buffer"):
        run(tmp_path, {}, code.replace(*change))


@pytest.mark.parametrize("label", KINDS)
def test_threads_get_the_scores_of_their_own_rows(finished, label):
    model = study.load_model(finished, label=label)
    requests = [FRAME[start : start + 1500] for start in range(0, 480, 20)]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(model.predict, requests))
    np.testing.assert_array_equal(together, [model.predict(rows) for rows in requests])


FORKS = """
import multiprocessing, sys, threading
import numpy as np, pandas as pd, torch, study

run, file, *labels = sys.argv[1:]
torch.set_num_threads(2)
rows = pd.concat([pd.read_parquet(file)] * 3)
models = [study.load_model(run, label=each) for each in labels]
expected = [each.predict(rows) for each in models]

def in_child():
    for label, model, scores in zip(labels, models, expected):
        for each in (study.load_model(run, label=label), model):
            np.testing.assert_allclose(each.predict(rows), scores, atol=1e-5)

def keep_scoring():
    while not forked.is_set():
        models[-1].predict(rows)

forked = threading.Event()
threading.Thread(target=keep_scoring).start()
models[0].predict(rows)
child = multiprocessing.get_context("fork").Process(target=in_child)
child.start()
forked.set()
child.join(200)
child.kill()
sys.exit("the child hangs" if child.exitcode is None else child.exitcode)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_scores_and_loads_although_its_parent_used_threads(finished, tmp_path):
    FRAME.to_parquet(tmp_path / "rows.parquet")
    command = [sys.executable, "-c", FORKS, finished, tmp_path / "rows.parquet", *KINDS]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
