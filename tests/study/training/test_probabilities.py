"""Calibration, row weights, sampled negatives and per-user AUC, from the table to `predict`."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import study
from data.dataset import Split
from data.encoding.encoder import Encoder
from reports.analysis.requests import rank_requests
from study.training.calibration import calibrate
from tests.study.studies import records_of

RATES = {"a": 0.1, "b": 0.3, "c": 0.6}
TRAINING = {"learning_rate": 0.05, "batch_size": 256, "max_epochs": 4, "weight_average": 0.95}
TRAINING |= {"embedding_decay": 0.0, "validate_every": 1, "adam_beta1": 0.9, "adam_beta2": 0.999}
TRAINING |= {"rare_id_dropout": 0.0}
MODELS = {
    "lr": {"training": TRAINING},
    "lightgbm": {"min_data_per_group": 10**6, "training": {"learning_rate": 0.3, "max_epochs": 20}},
    "catboost": {"depth": 2, "training": {"learning_rate": 0.3, "max_epochs": 40}},
}


def log(rows=12_000):
    random = np.random.default_rng(0)
    kinds = random.choice(list(RATES), rows)
    frame = pd.DataFrame({"kind": kinds, "user": [f"u{n}" for n in random.integers(12, size=rows)]})
    return frame.assign(y=(random.random(rows) < frame.kind.map(RATES)).astype(int))


def trained(frame, out, model="lr", data=None, **keys):
    data = {"kind": "table", "label": "y", "split": {"by": "order"}} | (data or {})
    space = {"data": data, "models": {model: MODELS[model]}} | keys
    return study.train_model(space, data=frame, out=out, quiet=True)


def last_tenth(frame):
    return frame[-round(len(frame) / 10) :]


def split_of(labels, weights=None):
    return Split(np.empty((0, 0), int), np.empty((0, 0), np.float32), labels, None, weights)


def test_the_correction_is_a_weighted_logistic_regression():
    random = np.random.default_rng(0)
    logits, weights = random.normal(size=50_000), random.exponential(size=50_000)
    labels = (0.6 * logits - 2 + random.logistic(size=50_000) > 0).astype(np.uint8)
    found = calibrate(logits, split_of(labels, weights))
    exact = LogisticRegression(C=1e9, tol=1e-9).fit(logits[:, None], labels, weights)
    assert found.slope == pytest.approx(exact.coef_.item(), abs=2e-3)
    assert found.intercept == pytest.approx(exact.intercept_.item(), abs=2e-3)


def test_the_stated_error_of_the_rate_is_its_spread_over_validation_sets():
    random = np.random.default_rng(0)
    logits, ratios, errors = random.normal(-2, 1, size=2000), [], []
    for _ in range(150):
        labels = (logits + random.logistic(size=2000) > 0).astype(np.uint8)
        found = calibrate(logits, split_of(labels))
        ratios.append(np.log(np.mean(1 / (1 + np.exp(-found.slope * logits - found.intercept)))))
        errors.append(found.rate_ratio_error)
    assert np.mean(errors) == pytest.approx(np.std(ratios), rel=0.2)


@pytest.mark.parametrize("logits", [[3.0, 2.0, -2.0, -3.0], [-9.0, -9.0, 9.0, 9.0], [1.0] * 4])
def test_a_correction_is_finite_and_never_reverses_the_order(logits):
    found = calibrate(np.array(logits * 50), split_of(np.array([0, 0, 1, 1] * 50, np.uint8)))
    assert found.slope > 0


def test_calibration_reaches_the_test_figures_predict_and_onnx(tmp_path):
    frame, barely = log(), {"lr": {"training": {"max_epochs": 1, "learning_rate": 1e-4}}}
    trained(frame, tmp_path, models=barely, calibrate=False)
    [raw] = records_of(tmp_path)
    trained(frame, tmp_path, models=barely, calibrate=True)  # the trial runs again
    [record], model, rows = records_of(tmp_path), study.load_model(tmp_path), last_tenth(frame)
    assert raw.test.rate_ratio > 1.3
    validation = frame[9600:10_800]
    assert model.predict(validation).mean() == pytest.approx(validation.y.mean(), rel=1e-3)
    assert record.test.auc == raw.test.auc
    assert log_loss(rows.y, model.predict(rows)) == pytest.approx(record.test.logloss)

    graph = onnxruntime.InferenceSession(model.export_onnx(tmp_path / "onnx"))
    [served] = graph.run(None, {"ids": Encoder.load(tmp_path / "onnx").encode(rows)[0]})
    np.testing.assert_allclose(served, model.predict(rows), atol=1e-6)


@pytest.mark.parametrize(
    ("model", "calibrated"), [*((each, False) for each in MODELS), ("lr", True)]
)
def test_with_sampled_negatives_the_probabilities_are_the_full_logs(tmp_path, model, calibrated):
    frame = log(24_000)
    frame = frame[(frame.y == 1) | (np.random.default_rng(1).random(len(frame)) < 0.25)]
    trained(frame, tmp_path, model, {"negative_rate": 0.25}, calibrate=calibrated)
    predict = study.load_model(tmp_path).predict
    by_kind = predict(frame).groupby(frame.kind).mean()
    assert by_kind.to_dict() == pytest.approx(RATES, abs=0.05)
    [record], rows = records_of(tmp_path), last_tenth(frame)
    in_full = log_loss(rows.y, predict(rows), sample_weight=np.where(rows.y, 1, 4))
    assert record.test.logloss == pytest.approx(in_full, rel=0.01)
    assert record.best.logloss == pytest.approx(in_full, rel=0.1)


@pytest.mark.parametrize("model", MODELS)
def test_the_loss_honours_weights_whatever_their_unit(tmp_path, model):
    frame = log()
    frame["w"] = np.where(frame.y, 3.0, 1.0)
    trained(frame, tmp_path / "one", model, {"weight": "w"})
    trained(frame.assign(w=frame.w * 1024), tmp_path / "other", model, {"weight": "w"})
    one, other = (study.load_model(tmp_path / name).predict(frame) for name in ("one", "other"))
    tripled = {kind: 3 * rate / (1 + 2 * rate) for kind, rate in RATES.items()}
    assert one.groupby(frame.kind).mean().to_dict() == pytest.approx(tripled, abs=0.05)
    np.testing.assert_allclose(one, other, atol=1e-6)


def test_per_user_auc_chooses_the_epoch_and_gets_an_interval(tmp_path):
    frame = log(4000)
    result = trained(frame, tmp_path, data={"group": "user"}, objective="gauc")
    [record], rows = records_of(tmp_path), frame[3200:3600]
    assert record.best.gauc == max(point.gauc for point in record.curve)
    users = rows.assign(p=study.load_model(tmp_path).predict(rows)).groupby("user")
    aucs = [roc_auc_score(each.y, each.p) for _, each in users]
    assert record.best.gauc == pytest.approx(np.average(aucs, weights=users.size()))
    assert record.test.group_auc_replicates and result.report.exists()
    with pytest.raises(study.InputError, match=r"needs `data\.group`"):
        trained(frame, tmp_path / "no users", objective="gauc")


def requests_of_five(rows=3000):
    return log(rows).assign(shown=np.arange(rows) // 5)


def test_a_figure_of_requests_chooses_the_epoch_and_reaches_the_report(tmp_path):
    frame = requests_of_five()
    result = trained(frame, tmp_path, data={"request": "shown"}, objective="mrr")
    [record], rows = records_of(tmp_path), last_tenth(frame)
    assert record.best.mrr == max(point.mrr for point in record.curve)
    expected = rank_requests(rows.y, study.load_model(tmp_path).predict(rows), rows.shown).means()
    assert record.test.model_dump(include=set(expected)) == pytest.approx(expected)
    assert (record.test.resampled, record.test.resampled_units) == ("requests", 60)
    assert len(record.validation_replicates) == 200
    for name, value in expected.items():
        assert result.summary["best"][f"test_{name}"]["mean"] == pytest.approx(value)
        assert result.trials[f"test_{name}"][0] == pytest.approx(value)
    assert "nDCG@10" in result.report.read_text()


@pytest.mark.parametrize(
    ("rows", "data", "cause"),
    [
        (3000, {}, r"needs `data\.request`"),
        (3000, {"request": "shown", "negative_rate": 0.5}, "all of a request's negatives"),
        (400, {"request": "shown"}, "needs 10 requests with both labels"),
    ],
)
def test_an_objective_of_requests_that_the_data_lacks_is_refused(tmp_path, rows, data, cause):
    with pytest.raises(study.InputError, match=cause):
        trained(requests_of_five(rows), tmp_path, data=data, objective="ndcg")


def test_a_new_user_gets_what_rare_users_have_shown(tmp_path):
    random = np.random.default_rng(0)
    is_rare = random.random(6000) < 0.5
    frame = pd.DataFrame({"user": np.where(is_rare, [f"r{n}" for n in range(6000)], "regular")})
    frame["y"] = (random.random(6000) < np.where(is_rare, 0.8, 0.1)).astype(int)
    chances = []
    for strength in (0.0, 2.0):
        models = {"lr": {"training": TRAINING | {"rare_id_dropout": strength}}}
        out, roles = tmp_path / str(strength), {"categorical": ["user"]}
        trained(frame, out, data=roles, models=models, objective="logloss", calibrate=False)
        chances.append(study.load_model(out).predict(pd.DataFrame({"user": ["new"]}))[0])
    assert chances[0] < 0.7 and chances[1] == pytest.approx(0.8, abs=0.04)


def test_with_no_confirm_seeds_train_leaves_the_test_split_alone(tmp_path):
    trained(log(2000), tmp_path, confirm={"seeds": 0})
    [record] = records_of(tmp_path)
    assert record.best.auc > 0.6 and record.test is None
    assert study.load_run(tmp_path).finished
