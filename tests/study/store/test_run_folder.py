"""What a run folder holds, and what it does when something is wrong with it."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import study
from benchmarks.scratch_cluster import is_isolated
from data.options import SyntheticOptions
from data.sources.synthetic import generate_clicks
from study import InputError, StudyError
from study.formats import FORMAT
from study.spec.left_out import with_recipe
from study.spec.load import load_spec
from study.store.folder import RunFolder
from tests.programs import require, unavailable
from tests.study.studies import (
    CHECKOUT,
    DATA,
    FAULTY,
    TRAINING,
    call,
    driver_for,
    finish,
    records_of,
    run_here,
    saved,
    simulate,
    start,
    tiny,
)

STUDY = tiny(grid={"seeds": 0})


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return run_here(STUDY, tmp_path_factory.mktemp("finished")).folder


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def test_the_outputs_agree_with_each_other(run):
    trials = pd.read_csv(run / "trials.csv")
    assert ",".join(trials.columns[:11]) == (
        "trial,stage,model,seed,state,epochs,seconds,val_auc,val_logloss,test_auc,test_logloss"
    )
    summary = json.loads((run / "summary.json").read_text())
    searches, confirms = (trials[trials.stage == stage] for stage in ("search", "confirm"))
    winner = searches.loc[searches.val_auc.idxmax()]
    assert summary["best"]["test_auc"]["mean"] == pytest.approx(confirms.test_auc.mean(), abs=1e-6)
    assert summary["grid"]["verdict"] == "uncontrolled"
    assert summary["dataset"]["rows"] == DATA["rows"]
    grid = pd.read_csv(run / "grid_auc.csv", index_col=0)
    assert grid.loc[winner.layers, str(winner.heads)] == pytest.approx(winner.val_auc, abs=1e-6)
    card = json.loads((run / "model/model.json").read_text())
    assert card["trial"] == confirms.trial[confirms.val_auc.idxmax()]
    assert card["params"]["heads"] == summary["best"]["params"]["heads"] == winner.heads


def test_best_yaml_trains_the_winner_again(run, tmp_path):
    assert call("train", "--space", run / "best.yaml", "--out", tmp_path / "again") == 0
    [again] = records_of(tmp_path / "again")
    first = next(each for each in records_of(run) if each.stage == "confirm")
    assert (again.stage, again.curve, again.test) == ("confirm", first.curve, first.test)


def test_the_records_alone_rebuild_every_table(run, tmp_path):
    bare = tmp_path / "bare"
    shutil.copytree(run / "trials", bare / "trials")
    shutil.copy(run / "study.yaml", bare)
    assert call("report", bare) == 0
    for name in ("trials.csv", "grid_auc.csv", "grid_logloss.csv", "summary.json", "best.yaml"):
        assert (bare / name).read_text() == (run / name).read_text()


def test_no_file_names_a_folder_and_no_report_runs_a_models_code(tmp_path):
    source, marker = tmp_path / "mine.py", tmp_path / "ran"
    code = (CHECKOUT / "tests/study/faulty_model.py").read_text()
    source.write_text(f"{code}\nPath(os.environ['MARKER']).touch()\n")
    models = {"a": {"model": f"{source}:Faulty"}, "b": {"model": FAULTY, "fault": "error"}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MARKER", str(marker))
        run = run_here(tiny(models), tmp_path / "run").folder
    for path in [*run.glob("trials/*"), run / "report.html", run / "summary.json"]:
        assert str(tmp_path) not in path.read_text()
        assert str(CHECKOUT) not in path.read_text()
    for path in (source, run / "model/code.py"):
        path.write_text(f"open({str(marker)!r}, 'w')")
    marker.unlink()
    assert call("report", run) == 0
    assert len(study.load_run(run).leaderboard) >= 1
    with pytest.raises(InputError, match=r"code\.py is missing or damaged"):
        study.load_model(run)
    assert not marker.exists()


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"training": TRAINING | {"batch_size": 64}}, "batch_size of dcap: was 256, is now 64"),
        ({"objective": "logloss"}, 'objective: was "auc", is now "logloss"'),
        ({"data": DATA | {"seed": 5}}, "data.seed: was 0, is now 5"),
        ({"search": {"asha": None}}, "search.asha"),
        ({"models": {"dcap": {"heads": [1]}}}, "heads of dcap"),
        ({"models": {"fm": {}}}, "models.dcap: has trials"),
    ],
)
def test_a_change_that_voids_old_trials_is_refused(run, tmp_path, capsys, change, difference):
    before = (run / "study.yaml").read_text()
    assert call("run", "--space", saved(tmp_path, STUDY | change), "--out", run) == 2
    error = capsys.readouterr().err
    assert difference in error
    assert "start a new study with --out" in error
    assert (run / "study.yaml").read_text() == before
    if "objective" in change:  # the last line is the command that goes on with the old study
        assert call("run", *shlex.split(error.splitlines()[-1])[3:]) == 0


def test_changed_data_is_noticed_and_moved_data_is_not(tmp_path):
    rows = "".join(f"u{row % 7},{row % 2}\n" for row in range(200))
    for name, more in (("a.csv", ""), ("moved.csv", ""), ("changed.csv", "u1,1\n")):
        (tmp_path / name).write_text(f"user,click\n{rows}{more}")

    def on(name):
        data = {"kind": "table", "path": str(tmp_path / name), "label": "click"}
        return driver_for(STUDY | {"data": data}, tmp_path / "run")

    simulate(on("a.csv"))
    assert on("moved.csv").plan.is_over()
    with pytest.raises(InputError, match="the data has changed: its fingerprint was"):
        on("changed.csv")


def test_more_seeds_and_a_wider_range_extend_a_study(run):
    wider = tiny(confirm={"seeds": 3})
    wider["models"]["dcap"]["heads"] = [1, 2, 4]
    assert [(each.trial, each.stage) for each in simulate(driver_for(wider, run))] == [
        (7, "confirm")
    ]


@pytest.mark.parametrize(
    "content", [b"", b'{"trial": 2, "sta', b"[]", b"\xff\x00", b'{"format": 1}']
)
def test_a_damaged_record_is_named_set_aside_and_made_up_for(run, capsys, content):
    (run / "trials/00006.json").write_bytes(content)
    assert call("report", run) == 0
    assert "trials/00006.json is damaged" in capsys.readouterr().err
    assert "00006.json" in (run / "report.html").read_text()
    assert (run / "trials/00006.json").read_bytes() == content
    with (folder := RunFolder(run)).claimed():
        assert len(folder.records()) == 5
    assert (run / "trials/damaged/00006.json").read_bytes() == content
    assert [(t.trial, t.stage) for t in simulate(driver_for(STUDY, run))] == [(7, "confirm")]


@pytest.mark.parametrize("name", ["trials/00001.json", "model/model.json", "study.yaml"])
def test_a_newer_format_is_refused_with_the_version_it_needs(run, name):
    text = (run / name).read_text().replace(study.__version__, "9.1.0")
    for spelling in ('"format":', '"format": ', "format: "):
        text = text.replace(f"{spelling}{FORMAT}", f"{spelling}99")
    (run / name).write_text(text)
    with pytest.raises(InputError, match=r"has format 99.*needs dcap-study 9\.1\.0"):
        (study.load_model if name.startswith("model") else study.load_run)(run)


def test_a_folder_that_holds_something_else_is_left_alone(tmp_path, capsys):
    space = saved(tmp_path, STUDY)
    assert call("run", "--space", space, "--out", tmp_path) == 2
    assert "holds something other than a study" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [space]


def test_a_finished_study_needs_no_ray_to_run_again(run, tmp_path):
    before = records_of(run)
    shutil.rmtree(run / "model")
    (tmp_path / "ray.py").write_text("raise ImportError('Ray is not installed')")
    output = finish(start("run", "--space", run / "study.yaml", "--out", run, cwd=tmp_path))
    assert "Winner:  dcap" in output
    assert records_of(run) == before
    assert study.load_model(run).label == "dcap"


def test_a_full_disk_gives_a_clear_error_and_a_folder_that_resumes(tmp_path, finished):
    require(mount="mount")
    if not is_isolated():
        unavailable("it mounts a small disk, so run it through tests/loopback-only")
    page = os.sysconf("SC_PAGE_SIZE")
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={6 * page}", "none", tmp_path], check=True)
    try:
        with pytest.raises(StudyError, match=r"No space left on device\. Finished trials are safe"):
            run_here(STUDY, tmp_path)
        before = records_of(tmp_path)
        subprocess.run(["mount", "-o", "remount,size=50m", tmp_path], check=True)
        run_here(STUDY, tmp_path)
        assert 0 < len(before) < 6
        assert records_of(tmp_path)[: len(before)] == before
        assert [r.curve for r in records_of(tmp_path)] == [r.curve for r in records_of(finished)]
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_resolved_study_reads_back_as_it_was_written(run):
    assert RunFolder(run).read_study()[0].spaces == with_recipe(load_spec(STUDY), 2400).spaces


def test_train_keeps_out_of_a_studys_folder(run, capsys):
    assert call("train", "--space", run / "best.yaml", "--out", run) == 2
    assert "holds a whole study" in capsys.readouterr().err


def test_a_flag_overrides_best_yaml(run):
    spec = load_spec(run / "best.yaml", None, ["training.max_epochs=1"])
    assert spec.spaces["dcap"].largest("max_epochs") == 1


@pytest.mark.parametrize("inner", [".", "copy"])
def test_a_zip_of_a_run_opens_and_reports_beside_itself(run, tmp_path, capsys, inner):
    root = run if inner == "." else tmp_path
    archive = Path(shutil.make_archive(tmp_path / "my run", "zip", root, inner))
    before = archive.read_bytes()
    assert study.load_run(archive).summary == study.load_run(run).summary
    assert call("report", archive) == 0
    assert f"Report:  {tmp_path / 'my run-report/report.html'}" in capsys.readouterr().out
    assert (tmp_path / "my run-report/trials.csv").read_text() == (run / "trials.csv").read_text()
    assert archive.read_bytes() == before

    archive.write_bytes(before[:-100])
    with pytest.raises(InputError, match="is no run folder or zip of one"):
        study.load_run(archive)


def test_a_summary_renders_no_page(run):
    code = "import sys, study; study.load_run(sys.argv[1]).summary; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, run], text=True).split()
    assert "reports.exports.summary" in loaded
    assert not {"plotly", "jinja2"} & set(loaded)


def test_someone_elses_model_runs_only_with_trust_code(tmp_path, monkeypatch, capsys):
    run = run_here(tiny({"mine": {"model": FAULTY}}), tmp_path / "run").folder
    generate_clicks(SyntheticOptions(rows=10)).to_csv(tmp_path / "in.csv", index=False)

    def predict(output, *flags):
        files = ["--input", tmp_path / "in.csv", "--output", tmp_path / output]
        return call("predict", run, *files, *flags)

    assert predict("own.csv") == 0
    monkeypatch.setenv("DCAP_STUDY_CACHE", str(tmp_path / "another user"))
    assert predict("refused.csv") == 2
    assert "pass --trust-code" in capsys.readouterr().err
    assert not (tmp_path / "refused.csv").exists()
    assert predict("trusted.csv", "--trust-code") == 0
    assert (tmp_path / "trusted.csv").read_text() == (tmp_path / "own.csv").read_text()


def test_settings_under_which_all_diverged_may_be_changed(tmp_path):
    with pytest.raises(StudyError, match="diverged"):
        run_here(tiny({"mlp": {}}, training=TRAINING | {"learning_rate": 1e30}), tmp_path)
    assert run_here(tiny({"mlp": {}}), tmp_path).summary["best"]["test_auc"]["n"] == 2
