"""Tuners that follow each other, and each use of Ray's internals, against a real Ray.

test_local_ray.py has two more of those: that a local Ray keeps to this machine, and that it starts
from a Python with a space in its path. test_clusters.py covers the autoscaler's answers, and trials
that are dismissed.
"""

import inspect
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import ray
from ray import tune
from ray._private.node import Node
from ray.exceptions import OutOfMemoryError

import study
from data.options import SyntheticOptions
from data.sources.synthetic import generate_clicks
from study.scheduling.on_ray import internals, tuner
from study.scheduling.on_ray.connection import connected
from study.scheduling.on_ray.crashes import Crash
from study.stages.clock import Clock
from study.store.folder import RunFolder
from tests.study.studies import FAULTY, TRAINING, records_of, tiny

pytestmark = pytest.mark.ray
ONE_WORKER = {"max_concurrent": 1}


def test_a_notebooks_study_spans_tuners_and_its_budget_confirms_the_best_so_far(
    tmp_path, monkeypatch, capfd
):
    held, objects, decisions = [], [], []

    def on_step_end(callback, iteration, trials, real=tuner._BetweenEvents.on_step_end):
        held.append(len(trials))
        objects.append(
            len(ray._private.worker.global_worker.core_worker.get_all_reference_counts())
        )
        real(callback, iteration, trials)

    def on_trial_result(*arguments, real=tuner.PruningScheduler.on_trial_result):
        decisions.append(real(*arguments))
        return decisions[-1]

    monkeypatch.setattr(tuner, "TRIALS_PER_WORKER", 8)
    monkeypatch.setattr(tuner._BetweenEvents, "on_step_end", on_step_end)
    monkeypatch.setattr(tuner.PruningScheduler, "on_trial_result", on_trial_result)
    monkeypatch.setattr(Clock, "budget_left", lambda _: 5 if decisions.count("STOP") > 11 else 1e4)
    rate = {"learning_rate": {"min": 1e-5, "max": 0.1, "log": True}}
    space = tiny(
        {"fm": {}},
        data={"kind": "table", "label": "click"},
        training=TRAINING | rate,
        search={"trials": 99, "stop_early": False, "asha": {"grace_epochs": 1}},
        confirm={"seeds": 2, "top": 1},
        resources=ONE_WORKER,
    )
    frame = generate_clicks(SyntheticOptions(kind="synthetic", rows=2000))
    result = study.run_study(space, data=frame, out=tmp_path, time_budget=1e4, quiet=True)

    assert capfd.readouterr() == ("", "")
    records, winner = records_of(tmp_path), study.load_model(result.folder)
    assert [each.stage for each in records] == ["search"] * 12 + ["confirm"] * 2
    assert {each.state for each in records[:12]} == {"complete", "pruned"}
    assert [each.params for each in records[12:]] == [winner.params] * 2
    assert len(winner.predict(frame)) == len(frame)
    assert max(held) == 8
    assert len({each.worker for each in records}) == 2  # one for each Tuner
    assert max(objects) < len(decisions) / 2


def test_ray_starts_at_a_second_attempt_and_a_budget_ends_a_busy_worker(tmp_path, monkeypatch):
    hanging, seen = tmp_path / "hanging", {}

    def time_out_once(node, real=Node.start_ray_processes):
        monkeypatch.setattr(Node, "start_ray_processes", real)
        raise Exception("The current node timed out during startup.")

    def budget_left(clock):
        if hanging.exists() and not seen:
            seen["heads"] = [each.name() for each in psutil.Process().children()].count(
                "gcs_server"
            )
            seen["autoscaler"] = internals.autoscaler_answer([])
            seen["over"] = time.monotonic()
        return 0 if seen else 1e-3

    def run_tuners(*arguments, real=tuner._run_tuners):
        real(*arguments)
        seen["left"] = time.monotonic()

    monkeypatch.setattr(Node, "start_ray_processes", time_out_once)
    monkeypatch.setattr(Clock, "budget_left", budget_left)
    monkeypatch.setattr(tuner, "_run_tuners", run_tuners)
    before = os.environ.get("RAY_AUTH_TOKEN"), sys.executable, Node.start_api_server
    stuck = {"model": FAULTY, "fault": "hang", "marker": str(hanging)}
    space = tiny({"stuck": stuck}, resources=ONE_WORKER)
    study.run_study(space, out=tmp_path / "run", time_budget=1e4, quiet=True)

    assert RunFolder(tmp_path / "run").checkpoint(1)
    assert seen["left"] - seen["over"] < 10  # the time for which Tune itself would wait
    assert seen["heads"] == 1  # the one that timed out has gone
    assert "timed out during startup" in inspect.getsource(Node.__init__)
    assert seen["autoscaler"] == internals.AutoscalerAnswer()
    assert (os.environ.get("RAY_AUTH_TOKEN"), sys.executable, Node.start_api_server) == before


def test_a_second_ray_has_its_own_token_and_a_kill_for_memory_fails_one_trial(tmp_path):
    class Killed(tune.Trainable):
        def train(self):
            """Ray stores this error in the place of the result when it kills a worker."""
            return OutOfMemoryError("Task was killed due to the node running low on memory.")

    class Errors(tune.Callback):
        def on_trial_error(self, iteration, trials, trial):
            crashes.append(Crash.of(Path(trial.error_file).read_text()))

    def fit():
        run = tune.RunConfig(storage_path=str(tmp_path), callbacks=[Errors()], verbose=0)
        tune.Tuner(Killed, run_config=run).fit()

    crashes = []
    with connected(None), pytest.raises(RuntimeError, match="Caught unexpected exception"):
        fit()  # once this passes, the patch can go
    with connected(None), internals.every_death_reported():
        fit()
    assert [each.out_of_memory for each in crashes] == [True]


def test_while_trials_run_the_driver_holds_neither_torch_nor_a_tracker(tmp_path):
    script = f"""
import sys, study
from study.stages.driver import Driver

def receive(driver, update):
    print(*{{"mlflow", "ray", "torch"}} & sys.modules.keys())
    raise KeyboardInterrupt

Driver.receive = receive
study.run_study({tiny({"fm": {}}, resources=ONE_WORKER)!r}, out={str(tmp_path)!r}, quiet=True)
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert set(ran.stdout.split()) == {"ray"}, ran.stderr
