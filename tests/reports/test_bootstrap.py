import numpy as np
import pytest
from scipy import special
from sklearn.metrics import log_loss, roc_auc_score

from reports.analysis import bootstrap, metrics
from reports.analysis.bootstrap import evaluate


def predictions(seed=0, rows=800, decimals=8):
    random = np.random.default_rng(seed)
    logits = (1.5 * random.standard_normal(rows)).round(decimals)
    return random.random(rows) < special.expit(logits), logits


@pytest.mark.parametrize("decimals", [8, 1, 0], ids=["distinct", "some ties", "mostly ties"])
@pytest.mark.parametrize("seed", range(3))
def test_metrics_agree_with_scikit_learn(seed, decimals):
    labels, logits = predictions(seed, decimals=decimals)
    assert metrics.auc(labels, logits) == pytest.approx(roc_auc_score(labels, logits), abs=1e-12)
    expected = log_loss(labels, special.expit(logits))
    assert metrics.logloss(labels, logits) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("labels", "scores"), [([1, 1], [0.1, 0.2]), ([0, 1], [0.1, np.nan])])
def test_an_undefined_auc_is_nan(labels, scores):
    assert np.isnan(metrics.auc(labels, scores))


def test_a_sure_and_wrong_prediction_is_not_clipped():
    assert metrics.logloss([0, 1], [1000.0, 1000.0]) == 500.0


def test_replicates_are_the_metrics_of_resampled_users():
    labels, logits = predictions(decimals=1)
    users = np.arange(len(labels)) // 40
    found = evaluate(labels, logits, users, seed=3, replicates=5)

    random = np.random.default_rng(3)
    place = random.permutation(20)[users]
    for auc, loss in zip(found.auc_replicates, found.logloss_replicates, strict=True):
        rows = np.concatenate([np.flatnonzero(place == u) for u in random.integers(20, size=20)])
        assert auc == pytest.approx(roc_auc_score(labels[rows], logits[rows]), abs=1e-7)
        assert loss == pytest.approx(log_loss(labels[rows], special.expit(logits[rows])), abs=1e-7)
    assert (found.resampled, found.resampled_units, len(found.auc_replicates)) == ("groups", 20, 5)


def test_resamples_do_not_depend_on_the_model():
    labels, logits = predictions()
    first, same_order = (evaluate(labels, each, None, seed=0) for each in (logits, 3 * logits))
    assert first.auc_replicates == same_order.auc_replicates
    assert first.auc_replicates != evaluate(labels, logits, None, seed=1).auc_replicates


def test_bundled_rows_keep_the_standard_error():
    labels, logits = predictions(rows=3 * bootstrap.MOST_BUNDLES)
    found = evaluate(labels, logits, None, seed=0, replicates=400)
    exact = metrics.row_losses(labels, logits).std() / np.sqrt(len(labels))
    assert np.std(found.logloss_replicates) == pytest.approx(exact, rel=0.1)


def test_a_few_groups_are_resampled_by_row():
    labels, logits = predictions()
    assert evaluate(labels, logits, np.arange(800) % 3, seed=0, replicates=2).resampled == "rows"


def test_group_auc_weights_each_user_with_both_classes_by_rows():
    labels, logits = predictions(rows=300, decimals=0)
    users = np.random.default_rng(0).integers(50, size=300)
    mixed = [users == u for u in np.unique(users) if len(set(labels[users == u])) == 2]
    aucs = [roc_auc_score(labels[rows], logits[rows]) for rows in mixed]
    expected = np.average(aucs, weights=[rows.sum() for rows in mixed])
    assert evaluate(labels, logits, users, seed=0).group_auc == pytest.approx(expected)


def test_calibration_bins_hold_every_row_once():
    labels, logits = predictions(decimals=0)
    bins = evaluate(labels, logits, None, seed=0, replicates=2).calibration
    assert sum(b.rows for b in bins) == len(labels)
    assert sum(b.rows * b.observed for b in bins) == pytest.approx(labels.sum())
    assert sum(b.rows * b.predicted for b in bins) == pytest.approx(special.expit(logits).sum())


def test_the_base_rate_has_a_normalised_entropy_of_one():
    found = evaluate([1, 0, 0, 0], np.full(4, special.logit(0.25)), None, seed=0)
    assert (found.normalised_entropy, found.auc) == pytest.approx((1, 0.5))


@pytest.mark.parametrize(
    ("labels", "logits", "rule"),
    [([1, 1], [0, 1], "both classes"), ([0, 1], [0, np.inf], "finite")],
)
def test_unusable_predictions_are_refused(labels, logits, rule):
    with pytest.raises(ValueError, match=rule):
        evaluate(labels, logits, None, seed=0)


def random_weights(rows=800):
    return np.random.default_rng(9).integers(4, size=rows)


@pytest.mark.parametrize("decimals", [8, 0], ids=["distinct", "mostly ties"])
def test_weighted_metrics_agree_with_scikit_learn(decimals):
    labels, logits = predictions(decimals=decimals)
    weights = random_weights() / 7
    expected = roc_auc_score(labels, logits, sample_weight=weights)
    assert metrics.auc(labels, logits, weights) == pytest.approx(expected, abs=1e-12)
    expected = log_loss(labels, special.expit(logits), sample_weight=weights)
    assert metrics.logloss(labels, logits, weights) == pytest.approx(expected, abs=1e-12)
    assert np.isnan(metrics.auc(labels, logits, weights * labels))


def test_a_weight_counts_as_that_many_rows():
    labels, logits = predictions(decimals=1)
    users, weights = np.arange(800) // 20, random_weights()
    options = {"seed": 0, "replicates": 20, "resample_group_auc": True}
    weighted = evaluate(labels, logits, users, weights=weights, **options)
    repeated = evaluate(*(each.repeat(weights) for each in (labels, logits, users)), **options)
    for name, figure in repeated.model_dump(exclude={"calibration"}).items():
        assert getattr(weighted, name) == pytest.approx(figure), name
    assert len(weighted.group_auc_replicates) == 20
    for one, other in zip(weighted.calibration, repeated.calibration, strict=True):
        expected = (other.rows, other.predicted, other.observed)
        assert (one.weight, one.predicted, one.observed) == pytest.approx(expected)


@pytest.mark.parametrize("users", [20, 4], ids=["users are drawn", "rows are drawn"])
def test_replicates_of_per_user_auc_and_of_the_rate_share_the_resamples(users):
    labels, logits = predictions(decimals=1)
    user = np.arange(800) % users
    found = evaluate(labels, logits, user, seed=3, replicates=5, resample_group_auc=True)

    random, ratios = np.random.default_rng(3), []
    units = found.resampled_units
    place = random.permutation(units)[np.arange(800) % units]
    for replicate in found.group_auc_replicates:
        drawn = np.bincount(random.integers(units, size=units), minlength=units)[place]
        assert replicate == pytest.approx(metrics.group_auc(labels, logits, user, drawn), abs=1e-7)
        ratios.append(drawn @ special.expit(logits) / (drawn @ labels))
    assert found.rate_ratio == pytest.approx(special.expit(logits).mean() / labels.mean())
    assert found.rate_ratio_error == pytest.approx(np.log(ratios).std())


def test_effective_rows_give_the_chance_error_of_a_downsampled_log():
    random, deviations = np.random.default_rng(0), []
    for _ in range(40):
        logits = random.normal(-3, 0.5, 20_000)
        labels = random.random(20_000) < special.expit(logits)
        kept = labels | (random.random(20_000) < 0.1)
        weights = np.where(labels, 1, 10)[kept]
        found = evaluate(labels[kept], logits[kept], None, weights=weights, seed=0, replicates=1)
        deviations += [
            (b.observed - b.predicted) / np.sqrt(b.predicted * (1 - b.predicted) / b.effective_rows)
            for b in found.calibration
        ]
    assert np.std(deviations) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("objective", ["auc", "logloss", "gauc"])
@pytest.mark.parametrize("users", [200, 4], ids=["users are drawn", "rows are drawn"])
@pytest.mark.parametrize("weighted", [False, True])
def test_validation_replicates_follow_the_exact_bootstrap(objective, users, weighted):
    labels, logits = predictions(rows=2000, decimals=1)
    user, weights = np.arange(2000) % users, random_weights(2000) if weighted else None
    found = np.array(bootstrap.objective_replicates(labels, logits, user, weights, objective))

    options = {"weights": weights, "seed": 0, "replicates": 200, "resample_group_auc": True}
    name = objective.replace("gauc", "group_auc")
    exact = np.array(getattr(evaluate(labels, logits, user, **options), f"{name}_replicates"))
    assert len(found) == 200
    assert np.std(found - exact) <= (0.1 * exact.std() if objective == "auc" else 0)
    assert found.mean() == pytest.approx(exact.mean(), abs=0.02 * exact.std())


@pytest.mark.parametrize(
    ("labels", "logits", "groups", "objective"),
    [
        ([1, 1], [0, 1], None, "auc"),
        ([0, 1], [0, np.nan], None, "logloss"),
        ([0, 1], [0, 1], None, "gauc"),
        ([0, 1], [0, 1], np.array([0, 1]), "gauc"),
    ],
)
def test_an_undefined_objective_has_no_replicates(labels, logits, groups, objective):
    assert bootstrap.objective_replicates(labels, logits, groups, None, objective) == []
