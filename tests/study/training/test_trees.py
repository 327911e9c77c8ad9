"""Trees go through a study as networks do."""

import gc
import sys
import threading
from functools import partial

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch

import study
from data.prepare import prepare
from models import catalogue
from models.inputs import Field
from models.options import ModelOptions
from models.trees.boosted import Examples, scoring_threads
from models.trees.columns import Columns, columns_of
from models.trees.lightgbm import TREES_AT_ONCE, LightGBM
from study.spec.load import load_spec
from study.stages.plan import Plan
from study.training.messages import Job
from study.training.worker import Worker
from tests.study.studies import call, records_of, run_here, saved, tiny, updates

SHORT = {"learning_rate": 0.3, "max_epochs": 40, "validate_every": 4, "patience": 8}
each_library = pytest.mark.parametrize("name", catalogue.TREES)


def worker_and_trial(name, **options):
    spec = load_spec(tiny({name: {"training": SHORT} | options}))
    dataset = prepare(spec.settings.data)
    worker = Worker("test", dataset.fields, partial(getattr, dataset), torch.device("cpu"))
    return worker, Plan(spec).start_next()


def test_numbers_keep_their_order_and_a_missing_one_is_nan():
    fields = [
        Field("user", 4),
        Field("age", 4, order=(3, 1, 2)),
        Field("price", 2, scaled=True),
        Field("tags", 3, slots=2),
    ]
    ids = np.array([[1, 3, 1, 1, 2], [0, 2, 0, 2, 3], [3, 0, 1, 0, 3]], np.uint8)
    columns = columns_of(fields, ids, np.array([[-0.5], [1.0], [2.0]], np.float32))
    np.testing.assert_equal(columns.categories, [[1, 0, 3], [1, 2, 0]])
    np.testing.assert_equal(
        columns.numbers, [[0, 2, np.nan], [-0.5, np.nan, 2], [1, 0, 0], [1, 1, 0]]
    )
    np.testing.assert_equal(columns.lengths, [[2, 1, 1]])


def trees_on_lists(name, with_lengths):
    """Only a list's length tells its label. The logits are those of training."""
    random = np.random.default_rng(0)
    lengths = random.integers(1, 5, size=2000)
    ids = np.where(np.arange(4) < lengths[:, None], random.integers(1, 900, size=(2000, 4)), 900)
    model = catalogue.build(name, [Field("tags", 900, slots=4)], {})
    columns, labels = columns_of(model.fields, ids, np.empty((2000, 0), np.float32)), lengths > 2
    given = columns if with_lengths else columns._replace(lengths=[])
    examples = Examples(given, labels.astype(np.uint8), None)
    model.start(examples, examples, learning_rate=0.3, most=10, seed=0)
    model.grow(10)
    logits = model.validation_logits()
    model.stop()
    model.keep(10)
    return model, columns, labels, logits


@each_library
def test_trees_learn_from_the_length_of_a_list(name):
    model, columns, labels, _ = trees_on_lists(name, with_lengths=True)
    assert np.array_equal(model.logits(columns) > 0, labels)


@each_library
@pytest.mark.parametrize("rows", [5, 2000])
def test_trees_of_format_2_score_as_before_beside_the_lengths(name, rows):
    model, columns, _, before = trees_on_lists(name, with_lengths=False)
    model.from_bytes(model.to_bytes())
    first = Columns(*([column[:rows] for column in kind] for kind in columns))
    np.testing.assert_allclose(model.logits(first), before[:rows], atol=1e-9)


def test_lightgbm_keeps_the_trees_of_its_best_round_when_some_rounds_added_none():
    random = np.random.default_rng(0)
    ids = np.column_stack([random.integers(9, size=600), np.arange(600) % 30])
    labels = (random.random(600) < ids[:, 0] / 9).astype(np.uint8)
    # No group of the second field is large enough for a split, and half the rounds see only it.
    options = {"feature_fraction": 0.5, "min_data_per_group": 1, "cat_smooth": 40.0}
    model = catalogue.build("lightgbm", [Field("a", 9), Field("b", 30)], options)
    columns = columns_of(model.fields, ids, np.empty((600, 0), np.float32))
    model.start(*[Examples(columns, labels, None)] * 2, learning_rate=0.1, most=40, seed=0)
    model.grow(20)
    at_best = model.validation_logits()
    model.grow(20)
    assert np.abs(model.validation_logits() - at_best).max() > 0.01
    model.stop()
    model.keep(20)
    assert model.to_bytes().count(b"\nTree=") < 20
    np.testing.assert_allclose(model.logits(columns), at_best)


def test_catboost_in_turns_grows_the_trees_and_gives_the_losses_of_one_plain_fit():
    random = np.random.default_rng(0)
    ids, weights = random.integers(9, size=(600, 2)), random.random(600).astype(np.float32)
    labels = (random.random(600) < ids[:, 0] / 9).astype(np.uint8)
    model = catalogue.build("catboost", [Field("a", 9), Field("b", 9)], {"depth": 2})
    columns = columns_of(model.fields, ids, np.empty((600, 0), np.float32))
    model.start(*[Examples(columns, labels, weights)] * 2, learning_rate=0.1, most=900, seed=0)
    losses, logits = [model.grow(1), model.grow(9)], model.validation_logits()
    model.stop()
    assert model._model.tree_count_ <= 11
    model.keep(10)

    settings = model._model.get_params() | {"eval_metric": "Logloss", "iterations": 10}
    plain = catboost.CatBoost(settings).fit(catboost.Pool(ids, labels, [0, 1], weight=weights))
    assert losses == pytest.approx(plain.evals_result_["learn"]["Logloss"][::9], abs=1e-4)
    np.testing.assert_allclose([logits, model.logits(columns)], [plain.predict(ids)] * 2, atol=1e-9)


@pytest.mark.parametrize("trees", [1, TREES_AT_ONCE, 2 * TREES_AT_ONCE + 7])
def test_lightgbm_scored_in_parts_gives_the_librarys_own_logits(trees):
    random = np.random.default_rng(0)
    ids = random.integers(30, size=(500, 2))
    booster = lightgbm.train(
        {"objective": "binary", "verbosity": -1, "num_threads": 1},
        lightgbm.Dataset(ids, random.integers(2, size=500)),
        trees,
    )
    model = LightGBM([Field("user", 30), Field("item", 30)], ModelOptions())
    model.from_bytes(booster.model_to_string().encode())
    assert booster.num_trees() == trees
    logits = model.logits(columns_of(model.fields, ids, np.empty((500, 0), np.float32)))
    np.testing.assert_allclose(logits, booster.predict(ids, raw_score=True), atol=1e-12)


@each_library
def test_a_seed_gives_the_same_trees_again(name):
    sampled = {"lightgbm": {"bagging_fraction": 0.5}, "catboost": {}}[name]
    worker, trial = worker_and_trial(name, **sampled)
    first, again, other = (
        updates(worker, trial.model_copy(update={"seed": seed, "stage": "grid"}))[-1].record.curve
        for seed in (1, 1, 2**31 + 2**20)
    )
    assert first == again != other


def test_a_pruned_catboost_trial_leaves_no_thread():
    worker, trial = worker_and_trial("catboost")
    before = set(threading.enumerate())
    running = worker.run(Job(trial, None, None, checkpoint_seconds=0))
    assert not next(running).ended
    [thread] = set(threading.enumerate()) - before
    del running
    gc.collect()
    thread.join(60)
    assert not thread.is_alive()


def test_an_error_inside_catboost_fails_the_trial_with_its_cause(tmp_path):
    frame = pd.DataFrame({"x": [1.5] * 300, "y": [0, 1, 0] * 100})
    space = {"data": {"kind": "table", "label": "y", "scaled": ["x"]}, "models": {"catboost": {}}}
    with pytest.raises(study.StudyError, match="constant"):
        study.train_model(space, data=frame, out=tmp_path, quiet=True)


def test_trees_are_searched_pruned_and_compared_with_a_network(tmp_path):
    rates = {"learning_rate": {"min": 1e-4, "max": 0.5, "log": True}}
    models = {"lightgbm": {"num_leaves": [2, 31], "training": SHORT | rates}, "lr": {}}
    search = {"trials": 14, "asha": {"grace_epochs": 2, "reduction_factor": 2}}
    result = run_here(tiny(models, search=search, confirm={"seeds": 1}, margin=1e-4), tmp_path)
    pruned = [each for each in records_of(tmp_path) if each.state == "pruned"]
    assert pruned and min(each.epochs for each in pruned) == 8
    assert set(result.leaderboard.model) == set(models)
    assert load_spec(tmp_path / "best.yaml").spaces["lightgbm"].params({})["max_epochs"] == 40


def test_the_shared_training_block_is_for_networks_only():
    spec = load_spec(tiny({"catboost": {}}))
    assert spec.spaces["catboost"].params({})["max_epochs"] == 2000
    with pytest.raises(study.InputError, match="batch_size: unknown key"):
        load_spec(tiny({"catboost": {"training": {"batch_size": 8}}}))


def test_a_missing_extra_is_named_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "find_spec", lambda name: None)
    with pytest.raises(study.InputError, match=r"dcap-study\[trees\]"):
        run_here(tiny({"lightgbm": {}}), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_library_that_lacks_openmp_is_named_with_the_remedy(tmp_path, monkeypatch):
    (tmp_path / "lightgbm.py").write_text("import ctypes; ctypes.CDLL('libomp.absent')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm")
    with pytest.raises(study.InputError, match=r"(?s)libomp\.absent.*brew install libomp"):
        run_here(tiny({"lightgbm": {}}), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_dry_run_times_trees(tmp_path, capsys):
    document = saved(tmp_path, tiny({name: {"training": SHORT} for name in catalogue.TREES}))
    assert call("run", "--space", document, "--out", tmp_path / "run", "--dry-run") == 0
    assert "Warning" not in capsys.readouterr().out


def test_a_request_is_scored_on_one_thread_and_a_large_batch_on_all(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    assert [scoring_threads(rows) for rows in (1, 500, 4096, 10**6)] == [1, 1, 4, 4]
