"""The hashed masks against a fair coin. test_fast_paths.py shows that the kernels use the same."""

import math

import pytest
import torch
from scipy.stats import binom, chisquare

from models.layers.dropout import Dropout, Mask

COUNT = 2**20
SIGMAS = 5


def correlation(a, b):
    return torch.corrcoef(torch.stack([a, b]).float())[0, 1].abs()


@pytest.mark.parametrize("rate", [0.01, 0.2, 0.5, 0.9])
def test_it_drops_its_rate_and_scales_up_the_rest(rate):
    y = Dropout(rate)(torch.ones(COUNT))
    assert y.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert abs((y == 0).float().mean() - rate) < SIGMAS * math.sqrt(rate * (1 - rate) / COUNT)


@pytest.mark.parametrize("rate", [0.2, 0.5])
def test_positions_are_independent(rate):
    kept = Dropout(rate).draw().kept(COUNT)
    # Neighbours in a row, and the same place in the next row of layers of the usual widths.
    for lag in (1, 2, 3, 5, 16, 25, 64, 100, 256, 400, 4096, 65536):
        assert correlation(kept[:-lag], kept[lag:]) < SIGMAS / math.sqrt(COUNT - lag), lag


def test_the_number_kept_in_a_run_is_binomial():
    runs = Dropout(0.5).draw().kept(COUNT).view(-1, 8).sum(1)
    expected = len(runs) * binom.pmf(range(9), 8, 0.5)
    assert chisquare(runs.bincount(), expected).pvalue > 1e-4


def test_draws_are_independent():
    dropout = Dropout(0.5)
    assert correlation(*(dropout.draw().kept(COUNT) for _ in range(2))) < SIGMAS / math.sqrt(COUNT)


def test_keys_that_overlap_do_not_give_a_shifted_copy():
    first, second = (Mask(key, other, 2**31).kept(COUNT) for key, other in ((7, 11), (8, 2**29)))
    assert correlation(first[1:], second[:-1]) < SIGMAS / math.sqrt(COUNT)


def test_each_position_keeps_the_rate_over_draws():
    dropout, draws = Dropout(0.3), 2000
    shares = torch.stack([dropout.draw().kept(64) for _ in range(draws)]).float().mean(0)
    assert (shares - 0.7).abs().max() < SIGMAS * math.sqrt(0.21 / draws)


def test_scoring_drops_nothing_and_draws_nothing():
    x, before = torch.ones(10), torch.get_rng_state()
    assert torch.equal(Dropout(0.5).eval()(x), x)
    assert torch.equal(torch.get_rng_state(), before)
