"""Studies sent to a real MLflow server on loopback."""

import base64
import os
import shutil
import socket
import subprocess
import sys
from unittest.mock import Mock

import pytest
import requests

import study
from benchmarks.scratch_cluster import free_port, is_isolated, kill_tree, wait_for
from study import InputError
from study.spec import tracking_uri
from study.spec.load import load_spec
from study.store.folder import RunFolder
from study.watching import tracker
from tests.programs import unavailable
from tests.study.studies import (
    CHECKOUT,
    FAULTY,
    RELEASED,
    call,
    finish,
    records_of,
    run_here,
    saved,
    start,
    tiny,
)

SMALL = tiny({"lr": {}}, confirm={"seeds": 1})


class Server:
    """Read through its REST interface, so that the tests share no code with the sender."""

    def __init__(self, uri):
        self.uri = uri

    def get(self, path, **query):
        reply = requests.get(f"{self.uri}/api/2.0/{path}", query)
        reply.raise_for_status()
        return reply

    def post(self, path, **body):
        reply = requests.post(f"{self.uri}/api/2.0/mlflow/{path}", json=body)
        reply.raise_for_status()
        return reply.json()

    def runs(self, experiment):
        """The study's run, and the others by name."""
        found = self.get("mlflow/experiments/get-by-name", experiment_name=experiment).json()
        runs = self.post("runs/search", experiment_ids=[found["experiment"]["experiment_id"]])
        flat = [
            each["info"]
            | {
                kind: {pair["key"]: pair["value"] for pair in each["data"].get(kind, [])}
                for kind in ("params", "tags", "metrics")
            }
            for each in runs["runs"]
        ]
        [parent] = [each for each in flat if "mlflow.parentRunId" not in each["tags"]]
        children = {each["run_name"]: each for each in flat if each is not parent}
        assert len(children) == len(flat) - 1, "a run is there twice"
        assert {each["tags"]["mlflow.parentRunId"] for each in children.values()} == {
            parent["run_id"]
        }
        return parent, children

    def history(self, run, name):
        reply = self.get("mlflow/metrics/get-history", run_id=run["run_id"], metric_key=name)
        return [each["value"] for each in sorted(reply.json()["metrics"], key=lambda m: m["step"])]

    def file(self, run, name):
        folder = run["artifact_uri"].removeprefix("mlflow-artifacts:/")
        return self.get(f"mlflow-artifacts/artifacts/{folder}/{name}").content


@pytest.fixture(scope="module")
def isolated():
    if not is_isolated():
        unavailable("run it through tests/loopback-only")


@pytest.fixture(scope="module")
def server(isolated, tmp_path_factory):
    port = free_port()
    flags = f"--host 127.0.0.1 --port {port} --workers 1 --backend-store-uri sqlite:///mlflow.db"
    settings = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    process = subprocess.Popen(
        [sys.executable, "-m", "mlflow", "server", *flags.split()],
        cwd=tmp_path_factory.mktemp("mlflow"),
        env=os.environ | settings,
    )

    def is_up():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(is_up, "MLflow's server")
        yield Server(f"http://127.0.0.1:{port}")
    finally:
        kill_tree(process.pid)
        process.wait()


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """No test should fail because the machine is busy."""
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "300")
    monkeypatch.setattr(tracker, "FINAL_SECONDS", 400)


def track(*words, status=0):
    return finish(start("track", *words, cwd=CHECKOUT), status)


def name_of(record):
    return f"{record.model} {record.stage} {record.trial}"


def test_a_study_arrives_whole_and_once_however_it_is_resumed(server, tmp_path):
    models = {"fm": {"embedding_size": [2, 4, 8]}, "bad": {"model": FAULTY, "fault": "nan"}}
    secret_uri = server.uri.replace("//", "//ada:s3cret@")
    document = tiny(models, search={"trials": 2}, confirm={"seeds": 2}, ensemble=True)
    document["tracking"] = {"mlflow": secret_uri}
    run = run_here(document, tmp_path / "run").folder
    first_parent, first = server.runs("tiny")
    assert first.keys() == {"blend", *map(name_of, records_of(run))}
    blend, sent = RunFolder(run).read_blend(), first["blend"]["metrics"]
    assert (sent["test_auc"], sent["gain"]) == (blend.test.auc, blend.gain)

    # A kill in mid-send leaves a run unfinished. Somebody has deleted another.
    half, unwanted = (first[name_of(each)] for each in records_of(run)[:2])
    server.post("runs/update", run_id=half["run_id"], status="RUNNING")
    server.post("runs/delete-tag", run_id=half["run_id"], key="dcap.stage")
    server.post("runs/delete", run_id=unwanted["run_id"])
    run = run.rename(tmp_path / "moved")
    result = run_here(document | {"search": {"trials": 3}, "ensemble": False}, run)

    parent, children = server.runs("tiny")
    records = [each for each in records_of(run) if name_of(each) != unwanted["run_name"]]
    assert parent["run_id"] == first_parent["run_id"]
    assert unwanted["run_name"] not in children
    assert sum(each.stage == "search" for each in records_of(run)) == 3
    for record in records:
        child = children[name_of(record)]
        assert child["status"] == ("FINISHED" if record.best else "FAILED")
        assert (child["tags"]["dcap.stage"], child["tags"]["dcap.state"]) == (
            record.stage,
            record.state,
        )
        assert float(child["params"]["learning_rate"]) == record.params["learning_rate"]
        assert child["metrics"].get("test_auc") == (record.test and record.test.auc)
        if record.best:
            assert server.history(child, "val_auc") == [point.auc for point in record.curve]
    assert parent["status"] == "FINISHED"
    assert parent["metrics"]["test_auc"] == result.summary["best"]["test_auc"]["mean"]
    assert server.file(parent, "report.html") == result.report.read_bytes()
    files = (each for each in run.rglob("*") if each.is_file())
    assert [each for each in files if b"s3cret" in each.read_bytes()] == []
    assert server.uri not in result.report.read_text()


def test_a_failed_upload_leaves_the_answer_and_the_trials(server, tmp_path):
    small_run = run_here(SMALL, tmp_path / "run")
    (tmp_path / "file").touch()
    server.post(
        "experiments/create", name="it's full", artifact_location=f"{tmp_path}/file/artifacts"
    )
    said = track(small_run.folder, "--mlflow", server.uri, "--experiment", "it's full", status=1)
    assert "Not a directory" in said
    parent, children = server.runs("it's full")
    assert parent["status"] == "FINISHED" and len(children) == 1
    assert parent["metrics"]["test_auc"] == small_run.summary["best"]["test_auc"]["mean"]


@pytest.mark.usefixtures("isolated")
def test_an_old_run_and_its_zip_sent_at_once_arrive_once_in_a_folder(tmp_path):
    old, store = shutil.copytree(RELEASED / "format-1", tmp_path / "old"), tmp_path / "me@work"
    runs = old, shutil.make_archive(tmp_path / "zipped", "zip", old)
    flags = "--mlflow", f"file://{store}", "--experiment", "old"
    senders = [start("track", run, *flags, cwd=CHECKOUT) for run in runs]
    assert sorted(finish(each).split()[-2] for each in senders) == ["0", "26"]
    assert len(list(store.rglob("dcap.record"))) == 26
    assert len(list(store.rglob("report.html"))) == 1


@pytest.mark.usefixtures("isolated")
def test_a_server_that_is_down_costs_a_warning(tmp_path, capsys):
    uri = f"http://127.0.0.1:{free_port()}"
    space = saved(tmp_path, SMALL | {"tracking": {"mlflow": uri.replace("//", "//ada:s3cret@")}})
    assert call("run", "--space", space, "--out", tmp_path / "run", "--in-process") == 0
    said = capsys.readouterr().err
    assert f"Warning: cannot send to MLflow at {uri}: Connection refused" in said
    assert f"python -m study.track {tmp_path / 'run'}" in said
    assert "s3cret" not in said
    assert [each.state for each in records_of(tmp_path / "run")] == ["complete"]


@pytest.mark.usefixtures("isolated")
def test_a_server_that_hangs_is_given_up_and_gets_the_password(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tracker, "FINAL_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = f"http://ada:p%40ss@127.0.0.1:{silent.getsockname()[1]}"
        space = saved(tmp_path, SMALL | {"tracking": {"mlflow": uri}})
        assert call("run", "--space", space, "--out", tmp_path / "run", "--in-process") == 0
        assert "had not taken the whole study after 0.2 s" in capsys.readouterr().err

        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
        assert "timed out" in track(tmp_path / "run", "--mlflow", uri, status=1)
        while not (request := silent.accept()[0].recv(9999)):
            pass
        assert b"Authorization: Basic " + base64.b64encode(b"ada:p@ss") in request


def test_a_missing_extra_is_named_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr(tracker, "find_spec", Mock(return_value=None))
    with pytest.raises(InputError, match=r"pip install 'dcap-study\[mlflow\]'"):
        run_here(SMALL | {"tracking": {"mlflow": "http://127.0.0.1:1"}}, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_tracking_may_be_added_and_dropped(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tracker.Tracker, "follow", Mock())
    before = run_here(SMALL, tmp_path).trials
    assert call("track", tmp_path) == 2
    assert "--mlflow URI" in capsys.readouterr().err
    run_here(SMALL | {"tracking": {"mlflow": "http://127.0.0.1:1"}}, tmp_path)
    run_here(SMALL, tmp_path)
    assert study.load_run(tmp_path).trials.equals(before)


@pytest.mark.parametrize(
    ("uri", "problem"),
    [
        ("ada:s3cret@localhost:5000", "should be a URI"),
        ("https://ada:12/s3cret@host", "could be read in two ways"),
        ("https://ada:a@b/s3cret@host", "could be read in two ways"),
        ("https://ada:s3cret@host/team@corp", "could be read in two ways"),
        ("https://a/da:s3cret@host", "could be read in two ways"),
    ],
)
def test_an_address_that_is_unclear_is_refused_and_not_shown(uri, problem):
    with pytest.raises(InputError, match=rf"tracking\.mlflow.*{problem}") as refusal:
        load_spec(SMALL | {"tracking": {"mlflow": uri}})
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("uri", "public"),
    [
        ("https://ada:s3cret@host/mlflow", "https://host/mlflow"),
        ("https://ada:a/s3cret#?@host", "https://host"),
        ("https://ada:a@s3cret@[::1]:5000/#/experiments/1", "https://[::1]:5000/"),
        ("https://host/team@corp", "https://host/team@corp"),
        ("https://ada:s3cret@host/team%40corp", "https://host/team%40corp"),
        ("https://ada:s3cret@host:5000?as=ada@corp", "https://host:5000"),
        ("postgresql://db:5432/runs?user=ada@corp&password=s3cret", "postgresql://db:5432/runs"),
        ("postgresql://db/runs?password=a@s3cret", "postgresql://db/runs"),
        ("postgresql://ada:s3cret@/runs?host=/run/db", "postgresql:///runs"),
        ("file:///C:/me@work/mlruns", "file:///C:/me@work/mlruns"),
        ("https://s3cret@host", "https://host"),
        ("postgresql+psycopg://ada:s3cret@db:5432/runs", "postgresql+psycopg://db:5432/runs"),
        ("postgresql://db/runs?password=s3cret", "postgresql://db/runs"),
        ("sqlite:///me@work/mlflow.db", "sqlite:///me@work/mlflow.db"),
        ("databricks://profile", "databricks://profile"),
    ],
)
def test_credentials_are_neither_stored_nor_shown(uri, public):
    spec = load_spec(SMALL | {"tracking": {"mlflow": uri}})
    assert spec.settings.model_dump()["tracking"]["mlflow"] == public
    assert tracking_uri.without_secrets(f"no way to {uri}", uri) == f"no way to {public}"
    assert "s3cret" not in tracking_uri.without_secrets(f"bad {uri.partition('://')[2]}", uri)
    assert tracking_uri.public(tracking_uri.checked(public)) == public
