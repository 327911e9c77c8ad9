"""A study knows each model's latency, and keeps to a limit on it."""

import time

import numpy as np
import pandas as pd
import pytest

import study
from data.encoding.examples import example_request
from data.options import ScoringOptions, TableOptions, checked
from data.prepare import prepare
from data.reading.columnar import as_frame
from study.stages import blending, latency
from study.stages.blend_budget import affordable_seeds
from study.store.folder import RunFolder
from study.training import worker
from study.training.timing import median_ms
from tests.study.studies import records_of, run_here, tiny

FM = {"embedding_size": [2, 4, 8, 16, 32, 64]}
QUICK = {"grid": {"seeds": 0}, "confirm": {"seeds": 2}}


def pretended_ms(model, split, candidates):
    """A millisecond for each dimension of an embedding, and for every two trees."""
    if members := getattr(model, "members", None):
        return sum(pretended_ms(each, split, candidates) for each in members)
    if booster := getattr(model, "_booster", None):
        return booster.num_trees() / 2
    return model.embedding.table.embedding_dim if hasattr(model, "embedding") else 0.5


@pytest.fixture
def steady_clock(monkeypatch):
    monkeypatch.setattr(latency, "median_ms", lambda work: 1.0)  # encoding
    monkeypatch.setattr(worker, "scoring_ms", pretended_ms)
    monkeypatch.setattr(blending, "scoring_ms", pretended_ms)


def limited(models, limit, **changes):
    return tiny(models, serving={"latency_ms": limit}, **QUICK | changes)


def test_waiting_for_a_core_is_no_latency():
    assert median_ms(lambda turn: time.sleep(0.01)) < 5


def test_every_trial_and_the_blend_are_timed_without_a_limit(tmp_path):
    run_here(tiny({"fm": {"embedding_size": [4, 8]}, "lr": {}}, ensemble=True, **QUICK), tmp_path)
    records = records_of(tmp_path)
    assert len({each.encoding_ms for each in records}) == 1
    assert all(0 < each.encoding_ms < each.latency_ms for each in records)
    assert len({(each.configuration, each.latency_ms) for each in records}) == 3
    assert RunFolder(tmp_path).read_blend().latency_ms > records[0].encoding_ms


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M", "%Y-%m-%dT%H:%M:%SZ"])
def test_made_up_rows_are_known_to_every_kind_of_field(form):
    random = np.random.default_rng(0)
    hours = pd.Timestamp("2023-05-01") + pd.to_timedelta(random.integers(700, size=900), "h")
    rows = {
        "click": random.integers(2, size=900),
        "user": random.integers(30, size=900),
        "tags": [f"a{n % 5}|b{n % 7}" for n in range(900)],
        "price": random.random(900),
        "size": random.random(900),
        "at": hours.strftime(form),
    }
    roles = {"multi_valued": ["tags"], "numeric": ["price"], "scaled": ["size"], "dates": ["at"]}
    given = {"label": "click", "group": "user", "categorical": ["user"], "split": {"by": "random"}}
    options = checked(TableOptions, {"kind": "table", **given, **roles})
    encoder = prepare(options, frame=pd.DataFrame(rows)).encoder
    request = example_request(encoder, 20)
    ids, _ = encoder.encode(as_frame(request), ScoringOptions())
    assert len(ids) == 20
    assert ids.all()
    assert (len(set(request["user"])), len(set(request["price"])) > 1) == (1, True)


def test_the_search_trains_what_may_fit_and_a_higher_limit_trains_more(steady_clock, tmp_path):
    def sizes(*states, stage="search"):
        own = (t for t in records_of(tmp_path) if t.state in states and t.stage == stage)
        return sorted(each.params["embedding_size"] for each in own)

    search = {"trials": 5, "asha": None}
    result = run_here(limited({"fm": FM}, 8, search=search), tmp_path)
    assert (sizes("complete"), sizes("too_slow")) == ([2, 4, 8], [16, 32, 64])
    assert not any(each.curve for each in records_of(tmp_path) if each.state == "too_slow")
    assert result.finished
    assert study.load_model(tmp_path).params["embedding_size"] in (2, 4)  # 8 takes 9 ms

    before = records_of(tmp_path)
    run_here(limited({"fm": FM}, 8, search=search), tmp_path)
    assert records_of(tmp_path) == before
    run_here(limited({"fm": FM}, 40, search=search), tmp_path)
    assert sizes("complete") == [2, 4, 8, 16, 32]


def test_the_winner_is_the_best_in_time_and_changes_with_the_limit(steady_clock, tmp_path):
    models = {"fm": {"embedding_size": 16}, "lr": {"training": {"learning_rate": 1e-5}}}
    run_here(limited(models, None), tmp_path)
    assert study.load_model(tmp_path).label == "fm"
    before = records_of(tmp_path)
    result = run_here(limited(models, 5), tmp_path)
    lr, fm = result.summary["leaderboard"]
    cost = fm["val_auc"]["mean"] - lr["val_auc"]["mean"]
    assert result.summary["decisions"] == [
        "The saved model ranks 500 candidates in 1.5 ms, within the limit of 5 ms. The limit cost "
        f"{cost:.4f} in validation AUC, by which fm leads in 17.0 ms."
    ]
    chart = result.figures["latency"]
    assert {each.name: each.x for each in chart.data} == {
        "finalists": (1.5, 17),
        "recommended": (1.5,),
    }
    assert chart.layout.shapes[0].x0 == 5
    assert study.load_model(tmp_path).label == "lr"
    assert records_of(tmp_path) == before
    with pytest.raises(study.InputError, match=r"serving\.candidates: was 500, is now 9"):
        run_here(tiny(models, serving={"candidates": 9}, **QUICK), tmp_path)


def test_without_a_search_the_grid_gives_its_best_cell_in_time(steady_clock, tmp_path):
    models = {"dcap": {"embedding_size": [32, 2]}}
    grid = {"seeds": 1, "axes": ["embedding_size"]}
    run_here(limited(models, 5, search={"trials": 0}, grid=grid), tmp_path)
    assert study.load_model(tmp_path).params["embedding_size"] == 2


@pytest.mark.parametrize("options", [{"embedding_size": 16}, {"embedding_size": [16, 32]}])
def test_no_model_is_saved_if_none_is_in_time(steady_clock, options, tmp_path):
    with pytest.raises(study.StudyError, match=r"of fm, took 17\.0 ms, of which 1\.0"):
        run_here(limited({"fm": options}, 5), tmp_path)
    assert not (tmp_path / "model").exists()
    assert study.load_run(tmp_path).summary["saved_model"] is None
    run_here(limited({"fm": options}, 20), tmp_path)
    assert study.load_model(tmp_path).params["embedding_size"] == 16


def test_trees_are_cut_back_to_the_limit(steady_clock, tmp_path):
    training = {"learning_rate": 0.02, "max_epochs": 40, "validate_every": 4, "patience": 40}
    run_here(limited({"lightgbm": {"training": training}}, 6), tmp_path)
    assert {(t.epochs, t.cut_by_limit_ms) for t in records_of(tmp_path)} == {(8, 6)}
    assert pretended_ms(study.load_model(tmp_path)._module, None, 0) <= 4
    run_here(limited({"lightgbm": {"training": training}}, None), tmp_path)
    assert {(t.epochs, t.cut_by_limit_ms) for t in records_of(tmp_path)} == {(40, None)}


def test_the_blend_keeps_to_the_limit_and_records_what_that_cost(steady_clock, tmp_path):
    models = {"fm": {"embedding_size": 4}, "mlp": {"embedding_size": 4}, "lr": {}}
    run_here(limited(models, None, ensemble=True), tmp_path)
    whole = RunFolder(tmp_path).read_blend()
    assert whole.unlimited is None
    run_here(limited(models, whole.latency_ms - 1, ensemble=True), tmp_path)
    blend = RunFolder(tmp_path).read_blend()
    assert blend.latency_ms <= whole.latency_ms - 1
    assert pretended_ms(study.load_model(tmp_path, label="blend")._module, None, 0) + 1 == (
        blend.latency_ms
    )
    assert (blend.unlimited.validation, blend.unlimited.latency_ms) == (
        whole.validation,
        whole.latency_ms,
    )


def test_two_quick_models_beat_a_slow_one_that_gains_less_than_both():
    costs = {"slow": [6, 6], "a": [3, 3], "b": [3, 3], "huge": [20]}
    gains = {"slow": 5, "a": 3, "b": 3, "huge": 100}

    def loss(counts):
        return -sum(gains[key] * (1 + 0.1 * (count - 1)) for key, count in counts.items())

    whole = {key: len(each) for key, each in costs.items()}
    assert affordable_seeds(whole, costs, 6, loss) == {"a": 1, "b": 1}
    assert affordable_seeds(whole, costs, 12, loss) == {"slow": 1, "a": 1, "b": 1}
    assert affordable_seeds({"huge": 1}, costs, 6, loss) == {"slow": 1}
    assert affordable_seeds(whole, costs, 2, loss) == {}
