"""The server, over real HTTP."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import study
from benchmarks.running_server import ask, point, running_server
from benchmarks.scratch_cluster import free_port, is_isolated, kill_tree, wait_for
from data.options import SyntheticOptions
from data.sources.synthetic import generate_clicks
from study.serving.server import live_model
from study.serving.server.live_model import LiveModel
from study.training import building
from tests.programs import unavailable
from tests.study.studies import CHECKOUT, FAULTY, call, tiny


@pytest.fixture(scope="module")
def clicks():
    made = generate_clicks(SyntheticOptions(kind="synthetic", rows=3000))
    return made.assign(price=np.random.default_rng(0).lognormal(size=len(made)).round(2))


@pytest.fixture(scope="module")
def rows(clicks):
    return json.loads(clicks[:20].drop(columns="click").to_json(orient="records"))


def train(model, clicks, run):
    space = tiny(model, data={"kind": "table", "label": "click"})
    return study.train_model(space, data=clicks, out=run, quiet=True).folder


@pytest.fixture(scope="module")
def runs(clicks, tmp_path_factory):
    """Two models with different vocabularies."""
    folder = tmp_path_factory.mktemp("runs")
    return train({"fm": {}}, clicks, folder / "a"), train({"lr": {}}, clicks[500:], folder / "b")


@pytest.fixture(scope="module")
def expected(runs, rows):
    return [study.load_model(run).predict(rows).tolist() for run in runs]


@pytest.fixture(scope="module")
def model(runs):
    return study.load_model(runs[0])


@pytest.fixture(scope="module")
def link(runs, tmp_path_factory):
    point(path := tmp_path_factory.mktemp("served") / "live", runs[0])
    return path


@pytest.fixture(scope="module")
def server(link):
    with running_server(link, "--poll", "0.05s", "--max-rows", 1000, "--max-megabytes", 1) as own:
        yield own
        own.process.send_signal(signal.SIGTERM)
        assert own.process.wait(60) == 0
        assert "Traceback" not in own.log.read_text()


def test_predict_gives_the_saved_models_probabilities(server, rows, expected):
    answer = server.ask("/predict", {"rows": rows})
    assert answer.body == {"probabilities": pytest.approx(expected[0])}
    assert answer.model == server.health()["model"]["id"]
    assert server.ask("/predict", {"rows": []}).body == {"probabilities": []}


def test_rank_gives_each_candidate_the_context(server, runs, rows):
    context = {"user": rows[0]["user"]}
    candidates = [{k: v for k, v in row.items() if k != "user"} for row in rows]
    best = study.load_model(runs[0]).rank([each | context for each in candidates], top=3)
    request = {"context": context, "candidates": candidates}
    assert server.ask("/rank", request | {"top": 3}).body["ranked"] == [
        {"index": index, "probability": pytest.approx(score), "candidate": candidates[index]}
        for index, score in best.probability.items()
    ]
    assert len(server.ask("/rank", request).body["ranked"]) == len(rows)


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/predict", b"{rows", 422, "Invalid JSON"),
        ("/predict", b'{"rows": [{"user": "\\ud800"}]}', 422, "Invalid JSON"),
        ("/predict", b'{"rows": ' + b"[" * 100_000, 422, "Invalid JSON"),
        ("/predict", {"row": []}, 422, "'rows': Field required"),
        ("/predict", {"rows": [3]}, 422, "'rows.0'"),
        ("/predict", {"rows": [{}]}, 422, "need the columns"),
        ("/predict", {"rows": [{"user": {"id": 1}}]}, 422, "'rows.0.user': A value must be"),
        ("/predict", {"rows": [{"user": "u1"}]}, 422, "The request has no column"),
        ("/rank", {"candidates": [{"a": 1}], "top": 0}, 422, "'top'"),
        ("/rank", {"context": {"a": 1}, "candidates": [{"a": 1}]}, 422, "'a' is both"),
        ("/predict", {"rows": [{}] * 1001}, 413, "--max-rows"),
        ("/predict", {"rows": [{"a": "x" * 1_000_000}]}, 413, "--max-megabytes"),
        ("/predict", iter([b" " * 600_000] * 2), 413, "--max-megabytes"),  # of no stated length
        ("/rank", {"context": {"a": "x" * 10**5}, "candidates": [{}] * 1000}, 413, "100 MB"),
        ("/predict", {"rows": [{f"a{n}": 1, f"b{n}": 1} for n in range(1000)]}, 413, "2,000 col"),
    ],
    ids=lambda value: "body" if isinstance(value, bytes) else None,
)
def test_bad_input_is_refused_with_its_cause(server, path, body, status, cause):
    answer = server.ask(path, body)
    assert answer.status == status
    assert cause in answer.body["detail"]


def test_a_bad_cell_is_named(server, rows):
    answer = server.ask("/predict", {"rows": [rows[0], rows[1] | {"price": "cheap"}]})
    assert answer.status == 422
    assert "position 1, column 'price'" in answer.body["detail"]


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
SCALARS |= st.sampled_from([10**30, -(10**400), 2**63, "1e999", "\x00"])


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    column=st.sampled_from(["user", "price", "other"]),
    cells=st.lists(SCALARS | st.lists(SCALARS, max_size=3), min_size=1, max_size=3),
)
@pytest.mark.filterwarnings("ignore::data.errors.DataWarning")
def test_any_values_are_scored_or_refused_as_in_python(server, model, rows, column, cells):
    answer = server.ask("/predict", {"rows": (own := [rows[0] | {column: c} for c in cells])})
    try:
        assert answer.body == {"probabilities": pytest.approx(model.predict(own).tolist())}
    except study.InputError:
        assert answer.status == 422, server.log.read_text()


def test_metrics_count_requests_and_warnings_which_dont_flood_the_log(server, rows):
    server.ask("/predict", {"rows": rows})
    names = ('dcap_requests_total{path="/predict",status="200"}', "dcap_data_warnings_total")
    before, logged = list(map(server.metric, names)), server.log.read_text().count("\n")
    for number in range(5):
        server.ask("/predict", {"rows": [row | {"user": f"visitor {number}"} for row in rows]})
    assert list(map(server.metric, names)) == [each + 5 for each in before]
    assert server.log.read_text().count("\n") <= logged + 1


def test_the_openapi_page_describes_both_bodies(server):
    paths = server.ask("/openapi.json").body["paths"]
    for path, key in (("/predict", "rows"), ("/rank", "candidates")):
        schema = paths[path]["post"]["requestBody"]["content"]["application/json"]["schema"]
        assert schema["required"] == [key]
    assert "openapi.json" in server.ask("/docs").body


def test_it_listens_on_this_machine_only(server):
    assert "Listening on http://127.0.0.1:" in server.log.read_text()


def test_every_request_during_swaps_is_answered_by_one_whole_model(
    server, link, runs, rows, expected
):
    ended, answers, ids = threading.Event(), [], {}

    def keep_asking():
        connection = server.connect()
        while not ended.is_set():
            answers.append(ask(connection, "/predict", {"rows": rows}))

    with ThreadPoolExecutor(2) as threads:
        clients = [threads.submit(keep_asking) for _ in range(2)]
        try:
            for number in (1, 0, 1, 0):
                old = server.health()["model"]["id"]
                point(link, runs[number])
                wait_for(lambda old=old: answers and answers[-1].model != old, "the new model", 60)
                ids[server.health()["model"]["id"]] = number
        finally:
            ended.set()
    assert [each.exception() for each in clients] == [None, None]
    for answer in answers:
        assert answer.body == {"probabilities": pytest.approx(expected[ids[answer.model]])}


def test_a_damaged_model_is_reported_and_the_old_one_stays(server, link, runs, rows, expected):
    damaged = shutil.copytree(runs[1], link.with_name("damaged"))
    (damaged / "model/weights.safetensors").write_bytes(b"cut")
    point(link, damaged)
    wait_for(lambda: server.health()["status"] == "degraded", "the refusal", 60)
    assert "weights.safetensors is missing or damaged" in server.health()["problems"][0]
    assert server.ask("/predict", {"rows": rows}).body["probabilities"] == pytest.approx(
        expected[0]
    )
    point(link, runs[0])
    wait_for(lambda: server.health()["status"] == "ok", "the all-clear", 60)


def test_a_folder_is_taken_once_its_copy_is_whole(runs, tmp_path):
    live = LiveModel(shutil.copytree(runs[0] / "model", tmp_path / "live"), None, False)
    shutil.rmtree(tmp_path / "live")
    live.refresh()
    (tmp_path / "live").mkdir()
    for file in sorted((runs[1] / "model").iterdir()):
        assert (live.served.model.label, len(live.problems)) == ("fm", 1)
        shutil.copy(file, tmp_path / "live")
        live.refresh()
    assert (live.served.model.label, live.problems) == ("lr", [])


def test_a_folder_that_changes_while_it_is_read_is_read_again(runs, tmp_path, monkeypatch):
    folder = shutil.copytree(runs[0] / "model", tmp_path / "live")
    live = LiveModel(folder, None, False)
    shutil.copytree(runs[1] / "model", folder, dirs_exist_ok=True)

    def overtaken(*arguments, **options):
        model = study.SavedModel(*arguments, **options)
        shutil.rmtree(folder)
        shutil.copytree(runs[1] / "model", folder)
        return model

    with monkeypatch.context() as patch:
        patch.setattr(live_model, "SavedModel", overtaken)
        live.refresh()
    assert live.served.model.label == "fm"
    live.refresh()
    assert live.served.model.label == "lr"


def test_a_model_answers_while_another_is_being_built(model, runs, rows, expected, monkeypatch):
    def restored_after_a_request(*arguments):
        assert other.submit(model.predict, rows).result(20).tolist() == expected[0]
        return restored(*arguments)

    restored = building.restored
    monkeypatch.setattr(building, "restored", restored_after_a_request)
    with ThreadPoolExecutor(1) as other:
        assert study.load_model(runs[1]).predict(rows).tolist() == expected[1]


def test_somebody_elses_code_runs_only_when_trusted(runs, clicks, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("DCAP_STUDY_CACHE", str(tmp_path / "their cache"))
        theirs = train({"own": {"model": FAULTY}}, clicks, tmp_path / "theirs")
    monkeypatch.setenv("DCAP_STUDY_CACHE", str(tmp_path / "our cache"))
    with pytest.raises(study.InputError, match="--trust-code"):
        study.create_app(theirs)
    point(link := tmp_path / "live", runs[0])
    wary, trusting = LiveModel(link, None, False), LiveModel(link, None, True)
    point(link, theirs)
    wary.refresh()
    trusting.refresh()
    assert (wary.served.model.label, trusting.served.model.label) == ("fm", "own")
    assert "--trust-code" in wary.problems[0]


def test_a_port_that_is_taken_is_named(runs, capsys):
    with socket.create_server(("127.0.0.1", 0)) as other:
        assert call("serve", runs[0], "--port", other.getsockname()[1]) == 2
    assert "Choose another --port" in capsys.readouterr().err


def test_scoring_and_serving_import_no_ray_optuna_or_plotly(runs, rows, tmp_path):
    code = f"""
import sys, study, study.serve
from study.serving.loading import _read_finalist
from study.store.folder import RunFolder
study.create_app({str(runs[0])!r})
study.load_model({str(runs[0])!r}).rank({rows!r}, top=1)
_read_finalist(RunFolder({str(runs[0])!r}), "fm", False)
sys.exit(", ".join({{"ray", "optuna", "plotly"}} & sys.modules.keys()) or 0)
"""
    ran = subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


@pytest.mark.ray
def test_the_example_for_ray_serve_answers_and_follows_the_link(runs, rows, expected, tmp_path):
    if not is_isolated():
        unavailable("run it through tests/loopback-only")
    point(link := tmp_path / "live", runs[0])
    port = free_port()
    code = f"""
import time, ray
from ray import serve
from ray_serve import build
ray.init(num_cpus=2, include_dashboard=False, object_store_memory=2**27)
serve.start(http_options={{"port": {port}}})
serve.run(build({{"run": {str(link)!r}, "replicas": "2"}}))
open({str(tmp_path / "ready")!r}, "w")
time.sleep(600)
"""
    environment = os.environ | {"PYTHONPATH": f"{CHECKOUT}{os.pathsep}{CHECKOUT / 'cluster'}"}
    driver = subprocess.Popen([sys.executable, "-c", code], env=environment)

    def scores():
        connection = HTTPConnection("127.0.0.1", port)
        return ask(connection, "/predict", {"rows": rows}).body["probabilities"]

    try:
        wait_for(lambda: driver.poll() is not None or (tmp_path / "ready").exists(), "Ray Serve")
        assert scores() == pytest.approx(expected[0])
        point(link, runs[1])
        wait_for(lambda: all(np.allclose(scores(), expected[1]) for _ in range(10)), "the swap", 60)
    finally:
        kill_tree(driver.pid)
