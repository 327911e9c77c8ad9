"""Comparing runs, and repeating a study from its report."""

import html
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import study
from study.spec.load import load_spec
from study.spec.study import portable
from tests.study.studies import CHECKOUT, FAULTY, call

PUBLISHED = CHECKOUT / "docs" / "results"


def clicks(rows=1500):
    random = np.random.default_rng(0)
    user, item = random.integers(30, size=(2, rows))
    click = random.random(rows) < 0.1 + 0.4 * (user % 2) + 0.4 * (item % 2)
    return pd.DataFrame({"user": user, "item": item, "click": click.astype(int)}).astype(str)


def trained(out, frame=None, **data):
    data = {"kind": "table", "label": "click"} | data
    space = {
        "data": data,
        "models": {"lr": {}},
        "training": {"learning_rate": 0.1, "max_epochs": 3},
    }
    return study.train_model(space, data=frame, out=out, quiet=True)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    changes = {"all": {}, "no-item": {"ignore": ["item"]}, "resplit": {"seed": 1}}
    return [trained(folder / name, clicks(), **data).folder for name, data in changes.items()]


def test_another_encoding_is_paired_and_another_split_is_not(runs):
    prints = {study.load_run(run).summary["dataset"]["fingerprint"] for run in runs}
    assert len(prints) == 3
    pairs = study.compare_runs(runs).set_index(["family", "first", "second"])
    saved = pairs.loc["saved models", "all", "no-item"]
    aucs = [study.load_run(run).summary["saved_model"]["test_auc"] for run in runs]
    assert (saved.outcome, saved.auc_difference) == ("better", pytest.approx(aucs[0] - aucs[1]))
    assert pairs.outcome["winners", "all", "resplit"] == "unpaired"


@pytest.mark.parametrize("suffix", [".html", ".md", ".tex", ".csv"])
def test_the_command_writes_the_comparison_and_leaves_the_runs_alone(
    runs, tmp_path, capsys, suffix
):
    before = {path: path.stat().st_mtime_ns for run in runs for path in run.rglob("*")}
    out = tmp_path / "new folder" / f"comparison{suffix}"
    assert call("report", *runs, "--out", out) == 0
    assert "all and resplit can't be compared" in capsys.readouterr().out
    assert "no-item" in out.read_text()
    assert before == {path: path.stat().st_mtime_ns for run in runs for path in run.rglob("*")}


def test_what_differs_has_the_searched_ranges(tmp_path):
    runs = [PUBLISHED / "movielens.zip", PUBLISHED / "movielens-quick.zip"]
    study.compare_runs(runs, out=tmp_path / "runs.md")
    assert (
        "| range of dcap's embedding_size | \\[16, 32, 64\\] |"
        in (tmp_path / "runs.md").read_text()
    )


def test_published_zips_with_one_name_are_told_apart(tmp_path):
    copies = [tmp_path / folder / "run.zip" for folder in "ab"]
    for name, copy in zip(("best", "ablation"), copies, strict=True):
        copy.parent.mkdir()
        shutil.copy(PUBLISHED / f"movielens-{name}.zip", copy)
    first = study.compare_runs(copies).iloc[0]
    assert (first["first"], first.second, first.outcome) == ("a/run", "b/run", "better")


def test_a_comparison_that_cannot_be_made_is_refused(runs, tmp_path, capsys):
    for words, cause in (
        ((runs[0], "--out", tmp_path / "a.html"), "two or more runs"),
        ((runs[0], runs[0]), "given twice"),
        ((*runs, "--out", tmp_path / "a.zip"), "ends in one of .html"),
        ((*runs, "--out", runs[0] / "report.html"), "inside a run"),
        ((runs[0], tmp_path), "not a run folder"),
    ):
        assert call("report", *words) == 2
        assert cause in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def how_to_repeat(result):
    section = result.report.read_text().split('<section id="repeat">')[1].split("</section>")[0]
    return section, [html.unescape(code) for code in re.findall(r"<pre>(.*?)</pre>", section, re.S)]


@pytest.mark.parametrize("pattern", ["logs/*/part.csv", "logs/**/*.csv", "logs/day=1/part.csv"])
def test_the_reports_study_file_reads_the_same_rows_elsewhere(tmp_path, capsys, pattern):
    for day in (1, 2):
        (tmp_path / f"private/logs/day={day}").mkdir(parents=True)
        clicks()[day::2].to_csv(tmp_path / f"private/logs/day={day}/part.csv", index=False)
    result = trained(tmp_path / "run", path=str(tmp_path / "private" / pattern))
    section, (_, study_file) = how_to_repeat(result)
    assert f"<code>{pattern}</code>" in section and "private" not in section

    elsewhere = (tmp_path / "private").rename(tmp_path / "elsewhere")
    (elsewhere / "study.yaml").write_text(study_file)
    assert call("prepare", "--space", elsewhere / "study.yaml") == 0
    assert json.loads(capsys.readouterr().out) == result.summary["dataset"]


def test_a_study_of_a_dataframe_says_what_to_fill_in(runs):
    section, (command, _) = how_to_repeat(study.load_run(runs[0]))
    assert " --data FILE " in command and "The data was a DataFrame" in section


def test_two_model_files_of_one_name_stay_apart(tmp_path):
    source, _, name = FAULTY.rpartition(":")
    for folder in "ab":
        (tmp_path / folder).mkdir()
        shutil.copy(source, tmp_path / folder / "net.py")
    models = {folder: {"model": f"{tmp_path / folder}/net.py:{name}"} for folder in "ab"}
    _, needs = portable(load_spec({"data": {"kind": "synthetic"}, "models": models}))
    assert needs == ["a/net.py", "b/net.py"]
