"""Studies whose data, folders and results are on S3."""

import io
import json
import os
import signal
from contextlib import ExitStack

import pandas as pd
import pytest

import study
from benchmarks.scratch_cluster import wait_for
from data.options import SyntheticOptions
from data.s3 import client
from data.sources.synthetic import generate_clicks
from study.serving.server.live_model import LiveModel
from study.serving.server.log_files import LogFiles
from study.store import on_s3
from study.store.folder import write_file
from study.store.on_s3 import local_folder, sent_to_s3
from tests.data.logs import LOG, shown_items
from tests.s3_server import SECRETS, bucket, s3_server  # noqa: F401
from tests.study.studies import FAULTY, call, run_here, saved, start, tiny

# ruff: noqa: F811
CLICKS = generate_clicks(SyntheticOptions(kind="synthetic", rows=3000))
QUICK = {"grid": {"seeds": 0}, "confirm": {"seeds": 1}}


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """Calling it moves the test to another machine, which has nothing in its cache."""

    def move_to(name):
        monkeypatch.setenv("DCAP_STUDY_CACHE", str(tmp_path / name))

    move_to("first")
    (tmp_path / "here").mkdir()
    monkeypatch.setattr(on_s3, "SILENT_SECONDS", 1.5)
    monkeypatch.setattr(on_s3, "RENEW_SECONDS", 0.1)
    monkeypatch.setattr(client, "ATTEMPTS", 1)
    return move_to


def put(bucket, key, rows):
    bucket[key] = rows.to_csv(index=False).encode()
    return f"{bucket.url}/{key}"


def test_every_command_works_on_s3_and_keeps_the_credentials_to_itself(
    bucket, machine, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path / "here")
    put(bucket, "logs/part-0.csv", CLICKS[:1200])
    put(bucket, "logs/part-1.csv", CLICKS[1200:2400])
    later, run = put(bucket, "later.csv", CLICKS[2400:]), f"{bucket.url}/runs/a"
    assert call("init", f"{bucket.url}/logs", "--label", "click") == 0
    assert f"{bucket.url}/logs" in capsys.readouterr().out
    data = {"kind": "table", "label": "click", "path": f"{bucket.url}/logs/*.csv"}
    space = saved(tmp_path, tiny({"fm": {}, "lr": {}}, data=data, **QUICK))
    assert call("run", "--space", space, "--out", run, "--in-process") == 0
    assert data["path"].encode() in bucket["runs/a/study.yaml"]
    assert data["path"].encode() in bucket["runs/a/best.yaml"]
    assert b"<html" in bucket["runs/a/report.html"]

    machine("second")
    assert call("predict", run, "--input", later, "--output", f"{bucket.url}/scored.csv") == 0
    scored = pd.read_csv(io.BytesIO(bucket["scored.csv"])).probability
    assert scored.tolist() == pytest.approx(study.load_model(run).predict(CLICKS[2400:]).tolist())
    assert call("predict", run, "--input", later, "--output", later, "--top", 1) == 2
    assert [study.load_model(run, label=each).label for each in ("fm", "lr")] == ["fm", "lr"]
    assert study.load_run(run).finished
    assert call("report", run) == 0
    assert call("refit", run, "--out", f"{bucket.url}/refit") == 0
    assert call("evaluate", f"{bucket.url}/refit", "--input", later) == 0
    assert json.loads(bucket["refit/evaluations/later.csv/evaluation.json"])["path"] == later
    assert call("predict", run, "--input", f"{later}.gz", "--output", "out.csv") == 2

    printed = "".join(capsys.readouterr())
    assert f"{later} is also the input" in printed
    assert f"{later}.gz does not exist" in printed
    assert not os.listdir()  # noqa: PTH208
    assert not [key for key in bucket.keys() if "/." in key]  # noqa: SIM118
    stored = b"".join(map(bucket.__getitem__, bucket.keys())) + printed.encode()
    assert not [each for each in SECRETS.values() if each.encode() in stored]


def test_a_study_goes_on_elsewhere_once_its_machine_is_lost(bucket, machine, tmp_path):
    marker, out = tmp_path / "hanging", f"{bucket.url}/run"
    own = {"model": FAULTY, "fault": "hang", "marker": str(marker)}
    models, files = {"fm": {"embedding_size": [2, 4]}, "own": own}, {}
    flags = ["--space", saved(tmp_path, tiny(models, **QUICK)), "--out", out, "--in-process"]
    driver = start("run", *flags)
    try:
        wait_for(lambda: len(bucket.keys("run/trials/")) == 3 or driver.poll(), "three trials")
        files = {key: bucket[key] for key in bucket.keys("run/trials/")}
    finally:
        driver.send_signal(signal.SIGKILL)
        output = driver.communicate()[0]
    assert len(files) == 3, output
    assert bucket.keys("run/.lease")

    machine("second")
    result = run_here(tiny(models | {"own": own | {"fault": "none"}}, **QUICK), out)
    assert (result.finished, len(result.trials)) == (True, 4)
    assert {key: bucket[key] for key in files} == files
    assert not bucket.keys("run/running/") + bucket.keys("run/.lease")
    machine("third")
    assert study.load_model(out, label="fm").predict(CLICKS[:3]).between(0, 1).all()


def test_a_second_writer_is_refused_here_and_elsewhere(bucket, machine):
    with sent_to_s3(local_folder(f"{bucket.url}/run"), print):
        for name in ("first", "second"):
            machine(name)
            with pytest.raises(study.InputError, match="another study is running in s3://"):
                run_here(tiny(), f"{bucket.url}/run")


def test_a_writer_stops_once_another_has_taken_over(bucket):
    folder = local_folder(f"{bucket.url}/run")

    def keep_writing():
        bucket["run/.lease"] = b"another 1"
        write_file(folder / "trials/00001.json", "")

    with pytest.raises(study.StudyError, match="taken over"), sent_to_s3(folder, print):
        wait_for(keep_writing, "the refusal", 20)
    assert bucket.keys() == ["run/.lease"]


def test_what_an_outage_held_back_is_sent_by_the_next_run(bucket, machine):
    folder = local_folder(f"{bucket.url}/run")
    with sent_to_s3(folder, print):
        write_file(folder / "study.yaml", "a study")
        write_file(folder / "running/00001.json", "begun")
    bucket["run/notes.txt"] = b"the user's"
    with pytest.raises(study.StudyError, match="safe on this machine"):  # noqa: SIM117
        with ExitStack() as later, sent_to_s3(folder, print):
            later.enter_context(bucket.network.down())
            write_file(folder / "trials/00001.json", "ended")
            (folder / "running/00001.json").unlink()
    with sent_to_s3(folder, print):
        pass
    assert bucket.keys() == ["run/notes.txt", "run/study.yaml", "run/trials/00001.json"]


def test_a_folder_of_other_things_is_left_alone(bucket):
    bucket["lake/table.parquet"] = b"rows"
    with pytest.raises(study.InputError, match=r"something other than a study.*table\.parquet"):
        run_here(tiny(), f"{bucket.url}/lake")
    assert bucket.keys() == ["lake/table.parquet"]


def test_a_server_finds_a_whole_model_at_every_step_of_a_refit(bucket, tmp_path, monkeypatch):
    space = tiny({"fm": {}}, data={"kind": "table", "label": "click"})
    run = study.train_model(space, data=CLICKS, out=tmp_path / "run", quiet=True).folder
    study.refit_model(run, data=CLICKS[:2000], out=(out := f"{bucket.url}/live"), quiet=True)
    live, seen = LiveModel(out, None, False), []

    def watched(step):
        def step_and_look(*arguments):
            step(*arguments)
            live.refresh()
            seen.append((live.served.model.refit["rows"], *live.problems))

        return step_and_look

    monkeypatch.setattr(client, "THREADS", 1)
    monkeypatch.setattr(client, "upload", watched(client.upload))
    monkeypatch.setattr(client, "delete", watched(client.delete))
    study.refit_model(run, data=CLICKS, out=out, quiet=True)
    assert (set(seen), sorted(seen)) == ({(2000,), (3000,)}, seen)
    assert not bucket.keys("live/model/next/")


def test_side_tables_and_a_followed_log_may_be_on_s3(bucket, tmp_path):
    rows = shown_items(600)
    items = (
        rows[["item"]].drop_duplicates().assign(kind=lambda own: own.item.mod(3).map("k{}".format))
    )
    join = [{"path": put(bucket, "items.csv", items), "key": "item"}]
    data = LOG | {"path": put(bucket, "log/0.csv", rows[:2000]), "join": join}
    run = study.train_model(tiny({"lr": {}}, data=data), out=tmp_path / "run", quiet=True).folder
    assert join[0]["path"] in (run / "study.yaml").read_text()
    live = LiveModel(run, None, False, LogFiles([f"{bucket.url}/log/*.csv"], {}))
    put(bucket, "log/1.csv", rows[2000:])
    live.refresh()
    live.refresh()
    assert (live.served.model.state_end, live.problems) == (rows["at"].max(), [])


@pytest.mark.parametrize("flag", ["--data", "--out"])
def test_a_url_with_a_password_is_refused_and_not_repeated(flag, tmp_path, capsys):
    space = saved(tmp_path, tiny(data={"kind": "table", "label": "click"}))
    assert call("run", "--space", space, flag, "s3://me:hunter2@bucket/key") == 2
    printed = "".join(capsys.readouterr())
    assert "without credentials" in printed
    assert "hunter2" not in printed
