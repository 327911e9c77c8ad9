"""Nothing good is overwritten by something bad, whatever is damaged and wherever a kill falls."""

import json
import shutil
import sys

import pytest

import study
from data.options import SyntheticOptions
from data.sources.synthetic import generate_clicks
from study.scheduling.in_process import local_worker
from study.spec.sections import Resources
from tests.study.studies import (
    FAULTY,
    RELEASED,
    TRAINING,
    call,
    driver_for,
    records_of,
    run_here,
    tiny,
)

ROWS = generate_clicks(SyntheticOptions(rows=20))
DAMAGES = {
    "cut": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: content[:-16] + bytes(16),
    "flipped": lambda content: content[:200] + bytes([content[200] ^ 1]) + content[201:],
    "empty": lambda content: b"",
}


def scores(run):
    return study.load_model(run).predict(ROWS).tolist()


def run_again(run, capsys):
    assert call("run", "--space", run / "study.yaml", "--out", run, "--in-process") == 0
    return capsys.readouterr().err


def damage(path, how="cut"):
    path.write_bytes(DAMAGES[how](path.read_bytes()))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    document = tiny({"mine": {"model": FAULTY}}, confirm={"seeds": 1})
    return run_here(document, tmp_path_factory.mktemp("finished") / "run").folder


@pytest.fixture
def run(finished, tmp_path_factory):
    return shutil.copytree(finished, tmp_path_factory.mktemp("copy") / "run")


@pytest.mark.parametrize("how", DAMAGES)
def test_damaged_weights_are_named_and_restored_from_the_model(run, finished, capsys, how):
    damage(weights := run / "weights/00001.safetensors", how)
    assert "weights/00001.safetensors is damaged, and is restored" in run_again(run, capsys)
    assert weights.read_bytes() == (finished / "weights/00001.safetensors").read_bytes()
    assert scores(run) == scores(finished)


@pytest.mark.parametrize("how", ["cut", "zeroed", "empty"])
@pytest.mark.parametrize("name", ["weights.safetensors", "encoder.json", "code.py", "model.json"])
def test_a_damaged_model_is_refused_and_then_saved_again(run, finished, capsys, name, how):
    damage(run / "model" / name, how)
    with pytest.raises(study.InputError, match=f"{name} is missing or damaged"):
        study.load_model(run, trust_code=True)
    assert f"model/{name} was missing or damaged" in run_again(run, capsys)
    assert scores(run) == scores(finished)


def test_the_damaged_weights_of_a_new_winner_leave_the_old_model(run, finished, capsys):
    models = {"mine": {"model": FAULTY}, "fm": {}}
    run_here(tiny(models, confirm={"seeds": 1}), run)
    assert study.load_model(run).label == "fm"
    shutil.rmtree(run / "model")
    shutil.copytree(finished / "model", run / "model")
    damage(run / "weights/00002.safetensors", "zeroed")
    assert "00002.safetensors is damaged, so model/ stays as it is" in run_again(run, capsys)
    assert scores(run) == scores(finished)


@pytest.mark.parametrize("has_model", [True, False])
def test_weights_of_format_1_are_checked_without_a_checksum_in_the_record(
    tmp_path, capsys, has_model
):
    run = shutil.copytree(RELEASED, tmp_path / "released") / "format-1"
    name = f"{json.loads((run / 'model/model.json').read_text())['trial']:05d}.safetensors"
    damage(run / "weights" / name, "zeroed" if has_model else "cut")
    if not has_model:
        shutil.rmtree(run / "model")
    assert f"weights/{name} is damaged" in run_again(run, capsys)
    assert (run / "model").exists() == has_model


@pytest.mark.parametrize("how", ["cut", "empty", "flipped"])
def test_a_damaged_checkpoint_is_named_and_its_trial_starts_afresh(tmp_path, capsys, how):
    document, run = tiny({"lr": {}}, resources={"checkpoint_seconds": 0}), tmp_path / "run"
    driver = driver_for(document, run)
    messages = local_worker(driver.dataset, Resources()).run(driver.next_job())
    driver.add_to_checkpoint(next(messages))
    driver.receive(next(messages))
    damage(run / "running/00001.checkpoint", how)
    assert "running/00001.checkpoint is damaged" in run_again(run, capsys)
    unbroken = run_here(document, tmp_path / "unbroken").folder
    assert [each.curve for each in records_of(run)] == [each.curve for each in records_of(unbroken)]


class Kills:
    """Copies the run folder before each change to any file, as a kill there would leave it."""

    CHANGES = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.truncate")

    def __init__(self, run, copies):
        self.run, self.copies, self.states, self.is_on = run, copies, {}, True
        sys.addaudithook(self)

    def __call__(self, event, arguments):
        if self.is_on and (event in self.CHANGES or (event == "open" and arguments[2] & 3)):
            self.is_on = False
            files = [each for each in self.run.rglob("*") if each.is_file()]
            # Scratch files are never read, and the outputs are rebuilt from the records.
            stored = [each for each in files if each.parent != self.run or each.stem == "study"]
            state = frozenset((f, f.read_bytes()) for f in stored if ".partial" not in str(f))
            if state not in self.states:
                self.states[state] = shutil.copytree(self.run, self.copies / str(len(self.states)))
            self.is_on = True


def test_a_kill_at_any_write_leaves_a_model_and_a_study_that_goes_on(tmp_path, monkeypatch):
    for pause in ("HEARTBEAT_SECONDS", "PAGE_SECONDS"):  # no thread may write during a copy
        monkeypatch.setattr(f"study.watching.live_page.{pause}", 3600)
    common = {"training": TRAINING | {"max_epochs": 2}, "resources": {"checkpoint_seconds": 0}}
    run, first = tmp_path / "run", {"mine": {"model": FAULTY}}
    run_here(tiny(first, confirm={"seeds": 1}, **common), run)
    before, extended = scores(run), tiny(first | {"fm": {}}, confirm={"seeds": 1}, **common)

    kills = Kills(run, tmp_path / "killed")
    try:
        run_here(extended, run)
    finally:
        kills.is_on = False
    after, curves = scores(run), [each.curve for each in records_of(run)]

    assert after != before
    assert any((each / "model/next").exists() for each in kills.states.values())
    for killed in kills.states.values():
        assert scores(killed) in (before, after)
        run_here(extended, killed)
        assert scores(killed) == after
        assert [each.curve for each in records_of(killed)] == curves
        assert sorted(each.name for each in killed.glob("model/[!.]*")) == [
            "encoder.json",
            "model.json",
            "training-rows.npy",
            "weights.safetensors",
        ]
