"""report.html while a study runs, and after it has died."""

import signal
import time
from unittest.mock import Mock

import pytest
from playwright.sync_api import expect

from benchmarks.scratch_cluster import kill_tree, wait_for
from reports.page.status import edition_of, read_status_script, status_script
from study import InputError, pipeline
from study.training.worker import Worker
from study.watching import live_page
from tests.programs import require
from tests.reports.browser import PATIENCE, chromium, tab
from tests.study.studies import FAULTY, call, finish, records_of, run_here, saved, start, tiny

STUDY = tiny({"mine": {"model": FAULTY, "width": [2, 4]}}, confirm={"seeds": 1})


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(live_page, "HEARTBEAT_SECONDS", 0.05)
    monkeypatch.setattr(live_page, "PAGE_SECONDS", 0.05)
    monkeypatch.setattr(live_page, "PREPARING_SECONDS", 0.05)
    monkeypatch.setattr(live_page, "PAGE_SHARE", 100)


def status(run):
    return read_status_script((run / "live.js").read_text())


def is_at_rest(run):
    return (run / "live.js").read_text() == status_script(None, edition_of(run / "report.html"))


def page_of(run):
    return (run / "report.html").read_text()


def midway(monkeypatch, look):
    """Calls `look` when the second trial has had its first validation, and holds that trial."""

    def held(worker, job, run=Worker.run):
        for update in run(worker, job):
            if job.spec.trial == 2 and len(update.record.curve) == 2:
                look()
            yield update

    monkeypatch.setattr(Worker, "run", held)


def without_pruning():
    return STUDY | {"search": {"asha": None}}


def curves(run):
    return [each.curve for each in records_of(run)]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return curves(run_here(without_pruning(), tmp_path_factory.mktemp("undisturbed")).folder)


@pytest.mark.usefixtures("eager")
def test_the_page_follows_the_study_and_changes_no_result(tmp_path, monkeypatch, undisturbed):
    def look():
        wait_for(lambda: 'id="trials"' in page_of(tmp_path), "the first trial")
        first = status(tmp_path)
        wait_for(lambda: status(tmp_path).at > first.at, "a heartbeat within the epoch")
        assert call("report", tmp_path) == 0
        seen.extend([status(tmp_path), page_of(tmp_path)])

    seen = []
    midway(monkeypatch, look)
    run_here(without_pruning(), tmp_path)
    now, rebuilt = seen
    ended, second, _ = records_of(tmp_path)
    assert (now.done["search"], now.planned["search"]) == (1, 2)
    assert now.seconds_left is not None
    assert [(each.trial, each.curve) for each in now.begun] == [(2, [(1, second.curve[0].auc)])]
    assert now.begun[0].to_beat == [(point.epoch, point.auc) for point in ended.curve]
    assert 'class="unfinished" data-state="unknown"' in rebuilt
    assert curves(tmp_path) == undisturbed
    assert is_at_rest(tmp_path)
    assert 'class="unfinished" data-state="finished"' in page_of(tmp_path)


def test_an_extension_keeps_the_results_on_the_page(tmp_path, monkeypatch):
    run_here(STUDY, tmp_path)
    finished = page_of(tmp_path)
    monkeypatch.setattr(pipeline, "_run_trials", Mock(side_effect=ZeroDivisionError))
    with pytest.raises(ZeroDivisionError):
        run_here(STUDY | {"confirm": {"seeds": 2}}, tmp_path)
    assert page_of(tmp_path) == finished


def test_the_page_is_there_and_named_before_the_first_trial(tmp_path, monkeypatch, capsys):
    run = tmp_path / "run"
    monkeypatch.setattr(pipeline, "_run_trials", Mock(side_effect=ZeroDivisionError))
    with pytest.raises(ZeroDivisionError):
        call("run", "--space", saved(tmp_path, STUDY), "--out", run)
    assert f"Live report: {run / 'report.html'}" in capsys.readouterr().err
    assert "search: 0 of 2" in page_of(run)
    assert is_at_rest(run)


def test_after_ctrl_c_the_page_says_that_the_study_is_not_running(tmp_path, monkeypatch):
    midway(monkeypatch, Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        run_here(without_pruning(), tmp_path)
    page = page_of(tmp_path)
    assert 'class="unfinished" data-state="stopped"' in page
    assert "<strong>Trial 2</strong>" in page
    assert is_at_rest(tmp_path)


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize("step", ["write_file", "write_page"])
def test_a_failing_page_costs_one_warning(tmp_path, monkeypatch, capsys, undisturbed, step):
    failing = Mock(side_effect=MemoryError("no room"))
    monkeypatch.setattr(live_page, step, failing)
    midway(monkeypatch, lambda: wait_for(lambda: failing.call_count > 2, "more attempts"))
    flags = ["--out", tmp_path / "run", "--in-process"]
    assert call("run", "--space", saved(tmp_path, without_pruning()), *flags) == 0
    assert capsys.readouterr().err.count("the live report is out of date") == 1
    assert curves(tmp_path / "run") == undisturbed


@pytest.mark.usefixtures("eager")
def test_slow_data_gets_a_page_that_blocks_no_later_run(tmp_path, monkeypatch):
    def slow(options, frame, progress):
        progress("reading", 0.25)
        wait_for((run / "report.html").exists, "the page")
        wait_for(lambda: "reading, 25%" in status(run).activity, "the step")
        left_by_a_kill.update({each.name: each.read_text() for each in run.glob("[!.]*")})
        raise InputError("bad data")

    run, left_by_a_kill = tmp_path / "run", {}
    with monkeypatch.context() as patched, pytest.raises(InputError, match="bad data"):
        patched.setattr(pipeline, "prepare", slow)
        run_here(STUDY, run)
    assert list(run.iterdir()) == []

    (run / "report.html").write_text("somebody's own")
    with pytest.raises(InputError, match="holds something other than a study"):
        run_here(STUDY, run)
    assert page_of(run) == "somebody's own"

    for name, text in left_by_a_kill.items():
        (run / name).write_text(text)
    assert run_here(STUDY, run).finished


def test_a_task_keeps_to_its_share_of_the_time(monkeypatch):
    clock = Mock(**{"monotonic.return_value": 0.0, "thread_time.return_value": 0.0})
    monkeypatch.setattr(live_page, "time", clock)
    allowance, shares = live_page._Allowance(0.01), []
    for second in range(15, 3600, 15):
        clock.monotonic.return_value = second
        if allowance.covers_another():
            with allowance.spending():
                clock.thread_time.return_value += 0.1 + second / 1000  # the report grows
        shares.append(clock.thread_time.return_value / second)
    assert max(shares) < 0.011
    assert shares[-1] > 0.008


@pytest.mark.ray
def test_under_ray_an_endless_epoch_looks_alive_until_the_driver_is_killed(tmp_path):
    require(chromium="chromium")
    run, marker = tmp_path / "run", tmp_path / "hanging"
    document = tiny({"stuck": {"model": FAULTY, "fault": "hang", "marker": str(marker)}})
    driver = start("run", "--space", saved(tmp_path, document), "--out", run)
    try:
        wait_for(lambda: marker.exists() or driver.poll() is not None, "the trial")
        assert marker.exists(), driver.communicate()[0]
        with chromium() as browser:
            page = tab(browser)
            page.clock.install()
            page.goto((run / "report.html").as_uri())
            panel = expect(page.locator("#status"))
            panel.to_have_attribute("data-state", "running", timeout=PATIENCE)
            panel.to_contain_text("Trial 1, confirm", timeout=PATIENCE)

            driver.send_signal(signal.SIGSTOP)  # so that it can't react to its workers' end
            kill_tree(driver.pid)
            driver.wait()
            while page.get_attribute("#status", "data-state") != "silent":
                page.clock.fast_forward(21_000)
                time.sleep(0.1)

            assert call("report", run) == 0
            panel.to_have_attribute("data-state", "stopped", timeout=PATIENCE)
    finally:
        kill_tree(driver.pid)
        driver.communicate()


@pytest.mark.ray
def test_under_ray_one_tab_follows_ctrl_c_a_resume_and_an_extension(tmp_path):
    require(chromium="chromium")
    run, gate, drivers = tmp_path / "run", tmp_path / "gate", []
    space = saved(tmp_path, tiny({"slow": {"model": FAULTY, "gate": str(gate)}}))

    def with_seeds(count):
        gate.touch()  # or a slow browser might miss the trials
        drivers.append(start("run", "--space", space, "--out", run, f"--set=confirm.seeds={count}"))

    try:
        with_seeds(2)
        wait_for((run / "report.html").exists, "the page")
        with chromium() as browser:
            page = tab(browser)
            page.goto((run / "report.html").as_uri())
            panel, trials = expect(page.locator("#status")), page.locator("#table-trials tbody tr")
            expect(page.locator(".begun li")).to_have_count(2)
            drivers[-1].send_signal(signal.SIGINT)
            panel.to_have_attribute("data-state", "stopped")
            drivers[-1].communicate()

            for seeds, before in ((2, 0), (4, 2)):
                with_seeds(seeds)
                panel.to_have_attribute("data-state", "running")
                assert trials.count() >= before
                expect(page.locator(".begun li")).to_have_count(2)
                gate.unlink()
                expect(trials).to_have_count(seeds)
                panel.to_have_attribute("data-state", "finished")
                finish(drivers[-1])
    finally:
        for driver in (each for each in drivers if each.poll() is None):
            kill_tree(driver.pid)
