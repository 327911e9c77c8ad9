"""The commands that the report gives, copied from a browser and run in a new folder."""

import shlex

import pytest

import study
from tests.programs import require
from tests.reports.browser import chromium, tab
from tests.study.studies import TRAINING, call, records_of, run_here, tiny

RATES = {"learning_rate": {"min": 1e-5, "max": 1e-3, "log": True}}
STUDY = tiny({"fm": {}}, name="my study", training=TRAINING | RATES, confirm={"seeds": 2})


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    require(chromium="chromium")
    result = run_here(STUDY | {"search": {"trials": 9}}, tmp_path_factory.mktemp("first"))
    with chromium() as browser:
        page = tab(browser)
        page.goto(result.report.as_uri())
        copied = page.locator(".next pre, #repeat pre").all_text_contents()
    return result, dict(zip(("next", "command", "study", "winner"), copied, strict=True))


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def outcomes(records):
    return [(each.params, each.seed, each.curve, each.test) for each in records]


@pytest.mark.parametrize("file", ["study", "winner"])
def test_a_study_that_ran_one_trial_at_a_time_repeats_exactly(first, tmp_path, file):
    result, copied = first
    (tmp_path / "study.yaml").write_text(copied[file])
    assert call("run", *shlex.split(copied["command"])[3:], "--in-process") == 0
    expected = [each for each in records_of(result.folder) if file == "study" or each.test]
    assert outcomes(records_of("runs/my-study-again")) == outcomes(expected)


def test_the_next_ranges_reach_beyond_the_edge(first, tmp_path):
    result, copied = first
    (tmp_path / "study.yaml").write_text(copied["study"])
    assert call("run", "--space", "study.yaml", *shlex.split(copied["next"]), "--in-process") == 0
    before, after = result.summary["best"], study.load_run("runs/my-study-next").summary["best"]
    assert "There is no grid" not in result.report.read_text()  # as none was asked for
    assert after["params"]["learning_rate"] > 1e-3
    assert after["params"]["max_epochs"] == 2 * before["params"]["max_epochs"]
