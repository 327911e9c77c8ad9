"""`study.run` as users start it, on a Ray of its own."""

import os
import pty
import re
import shutil
import signal
import sys
import tempfile
import time
from contextlib import suppress

import optuna
import pandas as pd
import psutil
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

from benchmarks.chaos import unlike_unbroken
from benchmarks.scratch_cluster import wait_for
from study.results.result import one_writer
from study.store.folder import RunFolder
from tests.study.studies import (
    FAULTY,
    TRAINING,
    call,
    finish,
    records_of,
    run_here,
    saved,
    start,
    tiny,
)

pytestmark = pytest.mark.ray
ONE_WORKER = {"max_concurrent": 1}
# As on Apple Silicon, or with a CPU build of torch, Ray counts a GPU that is not meant for torch.
IDLE_GPU = {"RAY_OVERRIDE_RESOURCES": '{"CPU": 2, "GPU": 1}', "CUDA_VISIBLE_DEVICES": "99"}


def watch(driver):
    """Every process that the driver started, and every address that one of them used."""
    processes, addresses = {}, set()

    def look():
        with suppress(psutil.Error):
            root = psutil.Process(driver.pid)
            for process in [root, *root.children(recursive=True)]:
                processes[process] = " ".join(process.cmdline()) or processes.get(process, "")
                for connection in process.net_connections():
                    addresses.update(end.ip for end in (connection.laddr, connection.raddr) if end)
        time.sleep(0.3)  # a look takes a good part of a core
        return driver.poll() is not None

    wait_for(look, "the study's end")
    return processes, addresses


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def test_a_whole_study_in_a_project_with_its_own_models_and_data(tmp_path):
    project = tmp_path / "my project"
    (project / "models").mkdir(parents=True)
    for name in ("models/__init__.py", "data.py", "reports.py"):
        (project / name).write_text("raise SystemExit('the wrong module')")
    search = {"trials": 14, "stop_early": False, "asha": {"grace_epochs": 1, "reduction_factor": 2}}
    rate = {"learning_rate": {"min": 1e-5, "max": 0.1, "log": True}}
    stages = {"search": search, "grid": {"seeds": 1}, "confirm": {"seeds": 2, "top": 1}}
    space = saved(project, tiny(training=TRAINING | rate, **stages))
    # The study must keep to loopback by itself.
    environment = {k: v for k, v in os.environ.items() if "WINDOWS_OR_OSX" not in k} | IDLE_GPU
    (project / "my env").symlink_to(sys.prefix)
    python = project / "my env" / os.path.relpath(sys.executable, sys.prefix)
    driver = start("run", "--space", space.name, python=python, cwd=project, env=environment)
    processes, addresses = watch(driver)
    output, run = finish(driver), project / "runs/tiny"

    assert addresses - {"::ffff:127.0.0.1"} == {"127.0.0.1"}
    assert any("JobRunner" in command for command in processes.values())
    assert not re.search(r"(dashboard|monitor)\.py", " ".join(processes.values()))
    wait_for(lambda: all(map(is_gone, processes)), "Ray's processes to end", 60)
    ours = ("On this machine", "Running", "Trial", "Warning", "Winner", "Test", "Lead", "Saved")
    ours += ("Axis", "Note", "Grid", "Live report", "Report")
    assert all(line.startswith(ours) for line in output.splitlines()), output
    assert "Trial JobRunner" not in output
    assert output.count("On this machine, networks can train on the CPU, since ") == 1
    assert "Running 2 at a time, each trial with 1 CPU.\n" in output
    assert output.endswith(f"Report:  {run / 'report.html'}\n")

    trials, records = pd.read_csv(run / "trials.csv"), records_of(run)
    counts = trials.stage.value_counts()
    assert (counts["search"], counts["grid"]) == (14, 4)
    assert set(trials[trials.test_auc.notna()].stage) == {"confirm"}
    assert set(trials[trials.state == "pruned"].stage) == {"search"}
    assert {each.origin for each in records} >= {"random", "guided"}
    assert len({each.worker for each in records}) <= 2  # they outlast the stages
    assert unlike_unbroken(RunFolder(run)) == 0
    journal = JournalStorage(JournalFileBackend(str(run / "optuna.journal")))
    states = [
        each.state.name for each in optuna.load_study(study_name="dcap", storage=journal).trials
    ]
    assert sorted(states) == sorted(trials[trials.stage == "search"].state.str.upper())


def on_a_terminal(*words):
    ours, theirs = pty.openpty()
    driver = start(*words, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while part := os.read(ours, 4096):
            shown += part
    assert driver.wait() == 0
    return shown


def test_a_stopped_study_reports_and_goes_on_in_a_moved_folder_with_a_live_table(tmp_path, capsys):
    models = {"mine": {"model": FAULTY, "width": {"min": 1, "max": 9}, "pause": 0.02}}
    stages = {"search": {"trials": 7, "asha": None}, "confirm": {"seeds": 2, "top": 1}}
    space = saved(tmp_path, tiny(models, resources=ONE_WORKER, **stages))
    run, before = tmp_path / "run", []
    for number in (signal.SIGINT, signal.SIGTERM):
        driver = start("run", "--space", space, "--out", run, start_new_session=True)
        wait_for(lambda: len(records_of(run)) > len(before), "a trial")  # noqa: B023
        with one_writer(RunFolder(run)):  # a driver stopped with this lock would block `report`
            driver.send_signal(signal.SIGSTOP)
            os.waitpid(driver.pid, os.WUNTRACED)
        assert call("run", "--space", space, "--out", run) == 2
        assert "another study is running" in capsys.readouterr().err
        assert call("report", run) == 0
        assert "So far:  search " in capsys.readouterr().out
        (run / "report.html").unlink()
        # A terminal sends Ctrl-C to every process of the group.
        (os.killpg if number == signal.SIGINT else os.kill)(driver.pid, number)
        driver.send_signal(signal.SIGCONT)
        assert f"To go on:\n  python -m study.run --space '{space}'" in finish(driver, 130)
        assert (run / "report.html").exists()
        assert records_of(run)[: len(before)] == before
        before = records_of(run)

    moved = shutil.move(run, tmp_path / "moved")
    shown = on_a_terminal("run", "--space", space, "--out", moved)
    for text in (b"configuration", b"Best so far: AUC 0.", b" left", b"Winner:  mine"):
        assert text in shown
    assert b"Trial 9 (" not in shown
    after = records_of(moved)
    assert after[: len(before)] == before
    assert [each.trial for each in after] == list(range(1, 10))


def test_crashes_are_retried_from_a_checkpoint_and_stop_no_other_model(tmp_path):
    marker = tmp_path / "steps"
    models = {
        "once": {"model": FAULTY, "fault": "crash once", "marker": str(marker)},
        **{fault: {"model": FAULTY, "fault": fault} for fault in ("crash", "error", "nan")},
    }
    common = {"confirm": {"seeds": 1}, "resources": {"checkpoint_seconds": 0, "retries": 1}}
    common["training"] = TRAINING | {"validate_every": 1, "patience": 3}
    finish(start("run", "--space", saved(tmp_path, tiny(models, **common)), cwd=tmp_path))
    once, crash, error, nan = records_of(tmp_path / "runs/tiny")

    run_here(tiny({"sound": {"model": FAULTY}}, **common), tmp_path / "unbroken")
    [unbroken] = records_of(tmp_path / "unbroken")
    assert (once.attempts, once.curve, once.test) == (2, unbroken.curve, unbroken.test)
    assert marker.stat().st_size == 25 + 10  # of three epochs of ten steps, only the last again
    assert (crash.state, crash.error) == ("failed", "its worker died, in the last of 2 attempts")
    assert re.search(r'"faulty_model.py", line \d+ in go_wrong', crash.traceback)
    assert "The actor died unexpectedly" in crash.traceback
    assert not re.search(r"\s/\w|\"/|127\.0\.0\.1", crash.traceback)
    assert (error.state, error.attempts) == ("failed", 1)
    assert nan.state == "diverged"
    assert not list(tmp_path.glob("runs/tiny/running/*"))


def test_a_request_that_no_node_can_meet_is_refused(tmp_path, monkeypatch, capsys):
    space = saved(tmp_path, tiny(resources={"cpus_per_trial": 9999, "gpus_per_trial": 0}))
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        monkeypatch.setenv("RAY_TMPDIR", f"{short}/new")  # which is made on the way
        assert call("run", "--space", space, "--out", tmp_path / "run") == 2
    assert "each trial asks for 9,999 CPUs, which no node can give" in capsys.readouterr().err


def test_a_ray_tmpdir_that_cannot_be_made_is_named(tmp_path, monkeypatch, capsys):
    space = saved(tmp_path, tiny())
    monkeypatch.setenv("RAY_TMPDIR", str(space / "ray"))
    assert call("run", "--space", space, "--out", tmp_path / "run") == 2
    assert "Not a directory. Set RAY_TMPDIR" in capsys.readouterr().err
