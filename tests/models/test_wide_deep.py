from collections import Counter

import numpy as np
import pydantic
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.testing import assert_close

from models.errors import ModelError
from models.inputs import Field
from models.layers.crosses import CountedCross, HashedCross
from models.networks import wide_deep
from models.networks.wide_deep import FTRL
from tests.models.samples import MIXED, plain_fields, random_batch, scramble, small, train


def step(optimizer, weight, gradient):
    weight.grad = gradient if torch.is_tensor(gradient) else torch.tensor(gradient)
    optimizer.step()


def test_ftrl_takes_the_steps_worked_by_hand():
    weight = nn.Parameter(torch.zeros(2))
    optimizer = FTRL([weight], alpha=0.5, beta=1, l1=1, l2=2)

    # z = (3, −0.6), √n = (3, 0.6). The first is −(3 − 1) / ((1 + 3) / 0.5 + 2); |−0.6| ≤ l1.
    step(optimizer, weight, [3.0, -0.6])
    assert_close(weight.data, torch.tensor([-0.2, 0]))

    # √n = (5, 1), and z = (3 + 4 + 0.2 (5 − 3) / 0.5, −0.6 − 0.8) = (7.8, −1.4).
    step(optimizer, weight, [4.0, -0.8])
    assert_close(weight.data, torch.tensor([-6.8 / 14, 0.4 / 6]))


def test_ftrl_treats_a_sparse_gradient_as_its_dense_form():
    weights = [nn.Parameter(torch.zeros(6, 1)) for _ in range(2)]
    dense, sparse = (FTRL([weight], 0.1, 1, 0.2, 1) for weight in weights)
    for _ in range(5):
        gradient = torch.randn(6, 1) * (torch.rand(6, 1) < 0.5)
        step(dense, weights[0], gradient)
        step(sparse, weights[1], gradient.to_sparse(1))
    assert weights[0].count_nonzero() > 0
    assert_close(*weights)


@pytest.fixture(scope="module")
def exceptions():
    """Liking follows the user and the item, but for a tenth of their pairs it is the reverse."""
    torch.manual_seed(0)
    fields = [Field("user", 30), Field("item", 30)]
    leaning = torch.randn(30, 1) + torch.randn(1, 30)
    reversed_pairs = torch.rand(30, 30) < 0.1
    chance = torch.sigmoid(3 * torch.where(reversed_pairs, -leaning, leaning))
    batches = [random_batch(fields, rows) for rows in (8000, 4000)]
    return fields, reversed_pairs, *((b, torch.bernoulli(chance[tuple(b.ids.T)])) for b in batches)


def fitted(exceptions, **params):
    fields, _, (batch, labels), _ = exceptions
    torch.manual_seed(0)
    model = small("wide_deep", fields, dropout=0.0, **params)
    model.fit(batch.ids.numpy())
    return train(model, batch, labels, 60, optimizer="adagrad", learning_rate=0.1)


@pytest.mark.parametrize("encoding", ["counted", "hashed"])
def test_crosses_beat_the_deep_part_alone_and_name_the_exceptions(exceptions, encoding):
    _, reversed_pairs, (seen, _), (fresh, labels) = exceptions
    crossed = fitted(
        exceptions, crosses=[["user", "item"]], cross_encoding=encoding, ftrl_alpha=1.0
    )
    wide, deep = (roc_auc_score(labels, m(fresh).detach()) for m in (crossed, fitted(exceptions)))
    assert wide > deep + 0.03

    strongest = crossed.strongest_crosses(seen.ids.numpy(), 10)
    sizes = [abs(each.weight) for each in strongest]
    assert len(sizes) == 10 and sizes == sorted(sizes, reverse=True)
    for each in strongest:
        pair = (each.ids["user"], each.ids["item"])
        assert reversed_pairs[pair]
        assert each.rows == (seen.ids == torch.tensor(pair)).all(1).sum()


def test_l1_leaves_most_weights_at_exactly_zero(exceptions):
    def zeros(l1):
        model = fitted(exceptions, crosses=[["user", "item"]], cross_min_count=1, ftrl_l1=l1)
        return (model.crosses[0].table.weight == 0).float().mean()

    assert zeros(0.0) < 0.01
    assert 0.5 < zeros(100.0) < 1


@pytest.mark.parametrize(
    ("params", "by_ftrl"),
    [
        ({}, []),
        ({"wide_optimizer": "ftrl"}, ["linear"]),
        ({"crosses": [["f0", "f1"]]}, ["linear", "crosses"]),
        ({"crosses": [["f0", "f1"]], "wide_optimizer": "shared"}, []),
    ],
)
def test_ftrl_takes_the_wide_part_only(params, by_ftrl):
    model = small("wide_deep", plain_fields(2), **params)
    taken = {w for each in model.own_optimizers() for w in each.param_groups[0]["params"]}
    assert taken == {w for name, w in model.named_parameters() if name.split(".")[0] in by_ftrl}


def test_a_counted_cross_sums_the_weights_of_a_rows_frequent_combinations():
    def combinations(ids):
        return [(ids[0], genre) for genre in ids[1:4] if genre != MIXED[1].size]

    cross = scramble(CountedCross(MIXED, ["user", "genres"], weights=100, min_count=3))
    ids = random_batch(MIXED, 50).ids
    cross.fit(ids.numpy())
    counts = Counter(each for row in ids.tolist() for each in combinations(row))
    frequent = sorted(each for each, count in counts.items() if count >= 3)
    assert 0 < len(frequent) < len(counts)
    weights = dict(zip(frequent, cross.table.weight[:, 0].tolist(), strict=False))
    expected = [sum(weights.get(each, 0.0) for each in combinations(row)) for row in ids.tolist()]
    assert_close(cross(ids), torch.tensor(expected))


def test_a_full_counted_cross_keeps_the_most_frequent():
    cross = CountedCross(plain_fields(2), ["f0", "f1"], weights=2, min_count=1)
    cross.fit(np.repeat([[0, 1], [1, 0], [5, 5]], [3, 1, 2], axis=0))
    assert cross.locate(torch.tensor([[0, 1], [1, 0], [5, 5]]))[1].tolist() == [True, False, True]


def test_hashed_combinations_collide_no_more_than_at_random():
    cross = HashedCross(plain_fields(2, size=100), ["f0", "f1"], weights=10_000)
    positions, _ = cross.locate(torch.cartesian_prod(torch.arange(100), torch.arange(100)))
    assert positions.unique().numel() == pytest.approx(10_000 * (1 - 1 / np.e), abs=150)


def test_an_unfitted_cross_adds_nothing():
    cross = scramble(CountedCross(plain_fields(2), ["f0", "f1"], weights=9, min_count=1))
    assert cross(torch.tensor([[0, 0], [5, 5]])).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("crosses", "rule"),
    [([["a"]], "two or more"), ([["a", "a"]], "each once"), ([["a", "b"], ["b", "a"]], "twice")],
)
def test_a_malformed_cross_is_refused(crosses, rule):
    with pytest.raises(pydantic.ValidationError, match=rule):
        wide_deep.WideDeepOptions(crosses=crosses)


@pytest.mark.parametrize(
    ("fields", "rule"),
    [
        ([Field("a", 3), Field("c", 3)], "'b', which is no field"),
        ([Field("a", 3, slots=70), Field("b", 3, slots=70)], "4,900 combinations"),
        ([Field("a", 2**32), Field("b", 2**32)], "cross_encoding: hashed"),
    ],
)
def test_a_cross_that_the_fields_cannot_give_is_refused(fields, rule):
    with pytest.raises(ModelError, match=rule):
        CountedCross(fields, ["a", "b"], weights=10, min_count=1)
