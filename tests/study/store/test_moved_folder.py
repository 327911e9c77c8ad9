"""A run folder that is renamed while its study runs."""

import shutil

import pytest

from study import InputError, StudyError, pipeline
from study.stages.driver import Driver
from study.store.folder import RunFolder
from study.watching import live_page
from study.watching.live_page import LivePage
from tests.study.studies import records_of, run_here, tiny

STUDY = tiny({"lr": {}}, confirm={"seeds": 3})
MOVED = "run was moved or deleted while its study ran.* its new place as --out"


def run_with(monkeypatch, run, owner, name, disturb):
    """Calls `disturb` at the first call of a function that comes after a finished trial."""
    original, pending = getattr(owner, name), [disturb]

    def disturbed(*arguments, **options):
        if pending and records_of(run):
            pending.pop()()
        return original(*arguments, **options)

    with monkeypatch.context() as patched, pytest.raises(StudyError, match=MOVED):
        patched.setattr(owner, name, disturbed)
        run_here(STUDY, run)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("owner", "name"), [(Driver, "receive"), (pipeline, "save_best"), (pipeline, "report")]
)
def test_the_study_stops_and_goes_on_under_the_new_name(tmp_path, monkeypatch, owner, name):
    run, moved = tmp_path / "run", tmp_path / "moved"

    def rename():
        run.rename(moved)
        with pytest.raises(InputError, match="another study"), RunFolder(moved).claimed():
            pass

    def last_heartbeat(page, *error, end=LivePage.__exit__):
        page._attempt(page._beat)
        end(page, *error)

    monkeypatch.setattr(LivePage, "__exit__", last_heartbeat)
    run_with(monkeypatch, run, owner, name, rename)
    assert not run.exists()
    before = records_of(moved)
    run_here(STUDY, moved)
    assert records_of(moved)[: len(before)] == before != []
    assert [each.trial for each in records_of(moved)] == [1, 2, 3]


def test_a_folder_that_takes_the_old_name_is_left_alone(tmp_path, monkeypatch):
    run, taken = tmp_path / "run", {}
    monkeypatch.setattr(live_page, "HEARTBEAT_SECONDS", 1000)  # no write is under way at the swap

    def swap():
        shutil.copytree(run.rename(tmp_path / "moved"), run)
        taken.update(contents(run))

    run_with(monkeypatch, run, Driver, "receive", swap)
    assert contents(run) == taken
