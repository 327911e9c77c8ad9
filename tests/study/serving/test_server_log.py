"""The server follows a log, and so gives what a model that has observed the log gives."""

import json
import shutil
import time

import pandas as pd
import pytest

import study
from benchmarks.running_server import point, running_server
from benchmarks.scratch_cluster import wait_for
from data.encoding.examples import example_request
from data.options import ScoringOptions
from study.serving.server import log_files
from study.serving.server.live_model import LiveModel
from study.serving.server.log_files import LogFiles
from tests.data.logs import LOG, START, as_impressions, shown_items
from tests.study.studies import call, tiny

ROWS = shown_items(900, days=9)
DAYS = [own for _, own in ROWS.groupby((ROWS["at"] - START).dt.days)]
STUDIED, LATER = pd.concat(DAYS[:6]), DAYS[6:]
ASKED = json.loads(ROWS[-4:].drop(columns="click").astype({"at": str}).to_json(orient="records"))


def train(name, rows, run, **data):
    space = tiny({name: {}}, data=LOG | data)
    return study.train_model(space, data=rows, out=run, quiet=True).folder


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return [train(name, STUDIED, tmp_path_factory.mktemp(name)) for name in ("fm", "lr")]


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


def following(path, logs):
    return LiveModel(path, None, False, LogFiles([logs / "*.csv"], {}))


def having_observed(run):
    model = study.load_model(run)
    model.observe(pd.concat(LATER))
    return pytest.approx(model.predict(ASKED).tolist())


def test_new_files_count_also_for_the_next_model(runs, logs, tmp_path):
    LATER[0].to_csv(logs / "0.csv", index=False)
    point(link := tmp_path / "live", runs[0])
    with running_server(link, "--log", logs / "*.csv", "--poll", "0.05s") as server:
        end = LATER[0]["at"].max().to_pydatetime()
        assert server.health()["state_end"] == end.isoformat()
        age = pytest.approx(time.time() - end.timestamp(), abs=60)
        assert server.health()["state_age_seconds"] == age
        assert server.metric("dcap_state_age_seconds") == age
        assert "`--log`" in server.ask("/predict", {"rows": ASKED}).body["detail"]

        pd.concat(LATER).to_csv(logs / "1.csv", index=False)  # with the first file's rows again
        wait_for(lambda: server.health()["state_end"] != end.isoformat(), "the new file", 60)
        scores = server.ask("/predict", {"rows": ASKED}).body["probabilities"]
        assert scores == having_observed(runs[0])

        point(link, runs[1])
        wait_for(lambda: server.health()["model"]["label"] == "lr", "the new model", 60)
        scores = server.ask("/predict", {"rows": ASKED}).body["probabilities"]
        assert scores == having_observed(runs[1])
        assert server.health()["status"] == "ok"


def test_a_file_counts_once_it_stops_growing_or_after_a_while(runs, logs, monkeypatch):
    live = following(runs[0], logs)
    assert "does not exist" in live.problems[0]
    for rows in (40, 80):
        LATER[0][:rows].to_csv(logs / "0.csv", index=False)
        live.refresh()
        assert (live.served.model.state_end, live.problems) == (STUDIED["at"].max(), [])
    live.refresh()
    assert live.served.model.state_end == LATER[0]["at"].iloc[79]
    monkeypatch.setattr(log_files, "PATIENCE_SECONDS", -1)
    LATER[0].to_csv(logs / "0.csv", index=False)
    live.refresh()
    assert live.served.model.state_end == LATER[0]["at"].max()


def test_a_growing_file_also_waits_for_the_next_model(runs, logs, tmp_path):
    point(link := tmp_path / "live", runs[0])
    live = following(link, logs)
    LATER[0].to_csv(logs / "0.csv", index=False)
    point(link, runs[1])
    live.refresh()
    assert (live.served.model.label, live.served.model.state_end) == ("lr", STUDIED["at"].max())
    live.refresh()
    assert live.served.model.state_end == LATER[0]["at"].max()


def test_a_bad_file_is_reported_until_it_is_mended_and_the_others_count(runs, logs):
    for number, day in enumerate(LATER):
        day.drop(columns=["click"] * (number == 1)).to_csv(logs / f"{number}.csv", index=False)
    live = following(runs[0], logs)
    live.refresh()
    (problem,) = live.problems
    assert "1.csv has no column 'click'" in problem
    assert live.served.model.state_end == ROWS["at"].max()
    LATER[1].to_csv(logs / "1.csv", index=False)
    live.refresh()
    live.refresh()
    assert live.problems == []
    assert live.served.model.predict(ASKED).tolist() == having_observed(runs[0])


def test_a_model_that_cannot_read_the_log_does_not_go_live(runs, logs, tmp_path):
    LATER[0].to_csv(logs / "0.csv", index=False)
    other = train("lr", STUDIED.rename(columns={"click": "tap"}), tmp_path / "other", label="tap")
    live = following(folder := shutil.copytree(runs[0] / "model", tmp_path / "live"), logs)
    shutil.copytree(other / "model", folder, dirs_exist_ok=True)
    live.refresh()
    assert live.served.model.label == "fm"
    assert "no column 'tap'" in live.problems[0]


def test_a_log_is_refused_for_a_model_without_a_past(logs, tmp_path, capsys):
    run = train("lr", STUDIED, tmp_path / "run", past=None)
    assert call("serve", run, "--port", 0, "--log", logs) == 2
    assert "its study had no `data.past`" in capsys.readouterr().err


def test_made_up_rows_suit_impressions_side_tables_and_a_past(tmp_path):
    items = ROWS.item.drop_duplicates().to_frame().assign(kind=lambda each: each.item % 3)
    items.astype(str).assign(kind="k" + items.kind.astype(str)).to_csv(
        tmp_path / "i.csv", index=False
    )
    data = {
        "label": "click",
        "impressions": {"shown": "shown", "clicked": "clicked", "as": "item"},
        "join": [{"path": str(tmp_path / "i.csv"), "key": "item"}],
    }
    model = study.load_model(train("lr", as_impressions(STUDIED), tmp_path / "run", **data))
    scores = model.predict(example_request(model._encoder, 10))
    assert len(scores) == scores.nunique() == 10
    with pytest.raises(study.InputError, match="a row for each shown item"):
        model._predict_lists(as_impressions(STUDIED[-4:]).to_dict("list"), ScoringOptions())
