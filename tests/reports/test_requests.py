import itertools

import numpy as np
import pytest
from sklearn.metrics import ndcg_score, roc_auc_score

from reports.analysis import bootstrap
from reports.analysis.requests import rank_requests
from reports.records import REQUEST_FIGURES


def shown(rows=900, requests=60, decimals=8):
    """Requests of about 15 rows, which are not adjacent. A few have no positive."""
    random = np.random.default_rng(0)
    scores = random.standard_normal(rows).round(decimals)
    labels = scores + random.standard_normal(rows) > 1.4
    return labels, scores, random.integers(requests, size=rows)


def reciprocal_rank(labels, scores):
    ranks = 1 + np.flatnonzero(labels[np.argsort(-scores)])
    return np.mean(1 / ranks)


@pytest.mark.parametrize("decimals", [8, 0], ids=["distinct", "mostly ties"])
def test_the_figures_agree_with_scikit_learn(decimals):
    labels, scores, requests = shown(decimals=decimals)
    each = [(labels[requests == n], scores[requests == n]) for n in range(60)]
    mixed = [(y, x) for y, x in each if 0 < y.sum() < len(y)]
    found = rank_requests(labels, scores, requests).means()
    assert len(mixed) < 60
    assert found["request_auc"] == pytest.approx(np.mean([roc_auc_score(*e) for e in mixed]))
    assert found["ndcg"] == pytest.approx(np.mean([ndcg_score([y], [x], k=10) for y, x in mixed]))
    if decimals:
        assert found["mrr"] == pytest.approx(np.mean([reciprocal_rank(*e) for e in mixed]))


def test_ties_count_at_their_expectation_over_all_orders():
    labels, scores = np.array([1, 0, 1, 0, 1, 0]), np.array([1.0, 1, 1, 2, 0, 0])
    nudges = np.array(list(itertools.permutations(range(6)))) / 10
    expected = np.mean([reciprocal_rank(labels, scores + each) for each in nudges])
    for rows in (slice(None), slice(None, None, -1)):
        found = rank_requests(labels[rows], scores[rows], np.zeros(6, int)).means()
        assert found["mrr"] == pytest.approx(expected)


def test_a_request_with_the_weight_2_counts_as_two():
    labels, scores, requests = shown(decimals=1)
    weights = requests % 3
    copies = [(labels[w], scores[w], requests[w] + 60 * n) for n in (0, 1) for w in [weights > n]]
    repeated = rank_requests(*map(np.concatenate, zip(*copies, strict=True)))
    weighted = rank_requests(labels, scores, requests, weights)
    assert weighted.means() == pytest.approx(repeated.means())


def test_what_the_rows_do_not_define_is_left_out():
    assert rank_requests([0, 0, 1], [1, 2, 3], [0, 0, 1]).means() == {}
    assert list(rank_requests(*shown(), negative_rate=0.5).means()) == ["request_auc"]


@pytest.mark.parametrize("users", [None, 4, 20])
def test_replicates_are_the_figures_of_resampled_requests_or_users(users):
    labels, scores, requests = shown(decimals=1)
    groups = users and requests % users
    found = bootstrap.evaluate(labels, scores, groups, requests=requests, seed=0, replicates=3)
    unit, kind = (groups, "groups") if users == 20 else (requests, "requests")
    units = unit.max() + 1
    assert (found.resampled, found.resampled_units) == (kind, units)

    random = np.random.default_rng(0)
    place = random.permutation(units)[unit]
    for n in range(3):
        drawn = np.bincount(random.integers(units, size=units), minlength=units)[place]
        auc = roc_auc_score(labels, scores, sample_weight=drawn)
        assert found.auc_replicates[n] == pytest.approx(auc)
        for name, figure in rank_requests(labels, scores, requests, drawn).means().items():
            assert getattr(found, f"{name}_replicates")[n] == pytest.approx(figure)
    for name in REQUEST_FIGURES:
        own = bootstrap.objective_replicates(labels, scores, groups, None, name, requests)
        assert own[:3] == getattr(found, f"{name}_replicates")


def test_a_request_whose_rows_have_no_user_is_drawn_whole():
    requests = np.arange(300) // 5
    groups = np.where(requests < 40, requests // 2, 100 + np.arange(300))
    units = bootstrap.resampling_units(groups, 300, requests)
    assert np.array_equal(units, np.where(requests < 40, requests // 2, requests - 20))
