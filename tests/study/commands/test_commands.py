import json
import os
import shlex
import subprocess
import sys
import zipfile

import pytest

from study.commands.arguments import seconds
from tests.study.studies import CHECKOUT, FAULTY, call, records_of, run_here, saved, tiny

HEAVY = {"torch", "ray", "pandas", "optuna", "plotly", "duckdb", "scipy"}


def python(*words, **options):
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def imported_by(*words):
    lines = python("-X", "importtime", "-m", *words).stderr.splitlines()
    names = {line.rpartition("|")[2].strip() for line in lines}
    assert "study.errors" in names
    return names


def test_help_and_mistakes_import_nothing_heavy(tmp_path):
    assert not HEAVY & imported_by("study", "--help")
    mistaken = saved(tmp_path, tiny({"dcap": {"heads": 0}}))
    assert not HEAVY & imported_by("study.run", "--space", mistaken)


def test_a_report_needs_neither_torch_nor_ray_and_training_needs_no_ray(tmp_path):
    space, run = saved(tmp_path, tiny({"lr": {}})), tmp_path / "run"
    assert "ray" not in imported_by("study.train", "--space", space, "--out", run)
    (run / "report.html").unlink()
    assert not {"torch", "ray"} & imported_by("study.report", run)
    assert (run / "report.html").exists()


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_ends_a_command_quietly(tmp_path, unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    space = saved(tmp_path, tiny({"lr": {}}))
    ran = subprocess.run(
        [sys.executable, "-m", "study.prepare", "--space", space],
        cwd=tmp_path,
        env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
        stdout=writer,
        stderr=subprocess.PIPE,
    )
    os.close(writer)
    assert ran.returncode == 141
    assert b"Error" not in ran.stderr


def test_train_refuses_ranges_with_flags_that_work(tmp_path, capsys):
    study = tiny(training={"learning_rate": {"min": 0.01, "max": 0.1}, "max_epochs": 1})
    study["models"]["fm"] = {}
    flags = ["--space", saved(tmp_path, study), "--out", tmp_path / "run"]
    assert call("train", *flags) == 2
    assert call("train", *flags, *shlex.split(capsys.readouterr().err.splitlines()[-1])) == 0
    assert [each.stage for each in records_of(tmp_path / "run")] == ["confirm"]


def test_a_study_without_one_success_exits_with_the_real_error(tmp_path, capsys):
    space = saved(tmp_path, tiny({"mine": {"model": FAULTY, "fault": "error"}}))
    assert call("train", "--space", space, "--out", tmp_path / "run") == 1
    last_line = capsys.readouterr().err.splitlines()[-1]
    assert "ValueError: the model is broken (faulty_model.py, line" in last_line


def test_prepare_prints_json_alone_on_stdout(tmp_path, capsys):
    assert call("prepare", "--space", saved(tmp_path, tiny())) == 0
    printed = capsys.readouterr()
    assert list(json.loads(printed.out)) == ["rows", "positives", "splits", "fields", "fingerprint"]
    assert "positive rate" in printed.err


def test_missing_data_is_bad_input(tmp_path, capsys):
    flags = ["--data", tmp_path / "gone", "--out", tmp_path / "run"]
    assert call("run", "--space", "movielens", *flags) == 2
    assert "gone" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_a_dry_run_prints_the_plan_and_writes_nothing(tmp_path, capsys):
    run = tmp_path / "run"
    study = tiny({"fm": {"embedding_size": [2, 4]}})
    assert call("run", "--space", saved(tmp_path, study), "--out", run, "--dry-run") == 0
    plan = capsys.readouterr().out
    for part in ("3,000 rows", "2 search, 0 grid, 2 confirm\n", "Time:    about", "Memory:  about"):
        assert part in plan
    assert "with 1 MiB of data that trials share" in plan
    assert not run.exists()

    run_here(study, run)
    study["models"]["broken"] = {"model": FAULTY, "fault": "error"}
    assert call("run", "--space", saved(tmp_path, study), "--out", run, "--dry-run") == 0
    plan = capsys.readouterr().out
    assert "4 to 8 confirm; 4 are done" in plan
    assert "broken fails in its first steps: ValueError" in plan


@pytest.mark.parametrize(("text", "total"), [("90s", 90), ("45m", 2700), ("1h30min", 5400)])
def test_times(text, total):
    assert seconds(text) == total


@pytest.mark.parametrize("text", ["45", "0m", "-1h", "soon"])
def test_a_time_needs_a_unit_and_a_length(text, capsys):
    assert call("run", "--space", "demo", f"--time-budget={text}") == 2
    assert "is not a time such as" in capsys.readouterr().err


def test_another_models_package_gets_one_clear_error(tmp_path):
    (tmp_path / "models.py").touch()
    error = python("-c", "import models, study", cwd=tmp_path).stderr.splitlines()[-1]
    assert "has already imported another" in error


@pytest.mark.parametrize(
    ("file", "statement"),
    [("models/mine.py", "import models.mine"), ("data.py", "from data import load")],
)
def test_a_users_own_package_imported_after_ours_gets_the_cause(tmp_path, file, statement):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("load = None")
    error = python("-c", f"import study; {statement}", cwd=tmp_path).stderr.splitlines()[-1]
    assert f"means dcap-study's package and not {tmp_path}" in error


def test_the_wheel_holds_the_kernels_the_page_and_the_shipped_files(tmp_path):
    built = python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=CHECKOUT)
    site = tmp_path / "site packages"
    zipfile.ZipFile(built.stdout.strip() or built.stderr.strip()).extractall(site)
    assert list(site.glob("models/fast/kernels/*.cpp"))
    flags = ["--set", "models={lr: }", "--set", "training.max_epochs=1"]
    code = "import study.__main__ as m; print(m.__file__); m.main()"
    environment = os.environ | {"PYTHONPATH": str(site)}
    ran = python("-c", code, "train", "--space", "demo", *flags, cwd=tmp_path, env=environment)
    assert ran.stdout.startswith(str(site))
    assert (tmp_path / "runs/demo-train/report.html").exists(), ran.stderr
