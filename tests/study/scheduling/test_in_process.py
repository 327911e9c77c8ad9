"""Whole studies with `--in-process`."""

import os
import random
import re
import sys
from bdb import BdbQuit
from unittest.mock import patch

import numpy as np
import pytest
import torch

from study.stages.clock import Clock
from study.training.learners.network import NetworkLearner
from study.training.messages import Update
from study.training.worker import Worker
from study.watching.console import Console
from tests.study.studies import TRAINING, call, finish, records_of, run_here, saved, start, tiny

SEARCH = {"trials": 8, "asha": {"grace_epochs": 1, "reduction_factor": 2}}
PRUNABLE = {"fm": {"training": {"learning_rate": {"min": 1e-5, "max": 0.1, "log": True}}}}
ONE_SEED = {"seeds": 1, "top": 1}


def outcomes(run):
    return [(each.params, each.state, each.curve) for each in records_of(run)]


def test_asha_prunes_and_an_interrupted_study_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    document = tiny(PRUNABLE, search=SEARCH, confirm=ONE_SEED, resources={"checkpoint_seconds": 0})
    unbroken = run_here(document, tmp_path / "unbroken").folder
    assert {(each.state, each.epochs) for each in records_of(unbroken)} >= {("pruned", 1)}

    def interrupted(worker, job, run=Worker.run):
        for update in run(worker, job):
            yield update
            if job.spec.trial == 9 and isinstance(update, Update):
                raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Worker, "run", interrupted)
        run_here(document, tmp_path / "broken")
    assert len(records_of(tmp_path / "broken")) == 8
    assert outcomes(run_here(document, tmp_path / "broken").folder) == outcomes(unbroken)


def test_it_needs_no_ray(tmp_path):
    (tmp_path / "ray.py").write_text("raise ImportError('Ray is not installed')")
    space = saved(tmp_path, tiny(PRUNABLE, search=SEARCH | {"trials": 5}, confirm=ONE_SEED))
    flags = ["--space", space, "--out", "run", "--in-process"]
    assert "Winner" in finish(start("run", *flags, cwd=tmp_path))


@pytest.mark.skipif(sys.platform != "linux", reason="asks GNU's OpenMP")
def test_a_commands_threads_sleep_while_they_wait(tmp_path):
    environment = {k: v for k, v in os.environ.items() if k != "OMP_WAIT_POLICY"}
    flags = ["--space", saved(tmp_path, tiny({"lr": {}})), "--out", tmp_path / "run"]
    output = finish(start("train", *flags, env=environment | {"OMP_DISPLAY_ENV": "verbose"}))
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", output)) == {"0"}


@pytest.fixture
def with_budget(tmp_path, monkeypatch):
    """Runs a study with a budget that lasts for two validations, and returns the exit status."""

    def run(document):
        validations = []
        monkeypatch.setattr(Console, "validated", lambda _, record: validations.append(record))
        monkeypatch.setattr(Clock, "budget_left", lambda _: 1e-3 * (2 - len(validations)))
        flags = ["--out", tmp_path / "run", "--in-process", "--time-budget", "1h"]
        return call("run", "--space", saved(tmp_path, document), *flags)

    return run


def test_budgets_shorter_than_a_trial_add_up_to_an_unbroken_one(tmp_path, capsys, with_budget):
    epochs = {"max_epochs": 5, "patience": 5, "validate_every": 1}
    document = tiny({"fm": {}}, training=TRAINING | epochs, confirm=ONE_SEED)
    unbroken = run_here(document, tmp_path / "unbroken").folder
    for _ in range(2):
        assert with_budget(document) == 0
        assert "The time budget is spent" in capsys.readouterr().err
        assert records_of(tmp_path / "run") == []
    assert with_budget(document) == 0
    assert outcomes(tmp_path / "run") == outcomes(unbroken)


def test_a_budget_that_keeps_nothing_is_called_too_short(capsys, with_budget):
    trees = {"lightgbm": {"training": {"max_epochs": 9, "validate_every": 1}}}
    assert with_budget(tiny(trees)) == 2  # trees have no checkpoints
    error = capsys.readouterr().err
    assert "the time budget is too short" in error
    assert "To go on" not in error


def test_it_takes_no_address(tmp_path, capsys):
    flags = ["--out", tmp_path / "run", "--in-process", "--address", "127.0.0.1:1"]
    assert call("run", "--space", "demo", *flags) == 2
    assert "not both" in capsys.readouterr().err


def test_the_callers_threads_and_generators_are_left_alone(tmp_path):
    def state():
        numpy = np.random.get_state()[1].tolist()  # noqa: NPY002
        return torch.get_num_threads(), random.getstate(), numpy, torch.get_rng_state().tolist()

    before = state()
    run_here(tiny({"lr": {}}, confirm=ONE_SEED, resources={"cpus_per_trial": 2}), tmp_path)
    assert [each.threads for each in records_of(tmp_path)] == [2]
    assert state() == before


def test_leaving_a_debugger_interrupts_the_study_and_fails_no_trial(tmp_path):
    with (
        patch.object(NetworkLearner, "train_until", side_effect=BdbQuit),
        pytest.raises(KeyboardInterrupt),
    ):
        run_here(tiny(), tmp_path)
    assert records_of(tmp_path) == []
