"""The trainer's updates, on real models."""

import copy
import sys

import pytest
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.testing import assert_close

from models.training import Training
from study.training.learners.optimizers import Updater, WeightAverage
from tests.models.samples import MIXED, plain_fields, random_batch, scramble, small, train

OPTIMIZERS = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "adagrad": torch.optim.Adagrad}


@pytest.fixture
def rows():
    return random_batch(MIXED, 200), torch.randint(2, (200,)).float()


@pytest.fixture
def model():
    return scramble(small("deepfm", MIXED, dropout=0.0, batch_norm=False))


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_updates_are_torchs_when_a_batch_uses_every_id(model, rows, optimizer, sparse):
    expected = copy.deepcopy(model)
    tables = [each for name, each in expected.named_parameters() if "table" in name]
    others = [each for name, each in expected.named_parameters() if "table" not in name]
    groups = [{"params": tables, "weight_decay": 0.1}, {"params": others, "weight_decay": 0.01}]
    betas = {} if optimizer == "adagrad" else {"betas": (0.8, 0.99)}
    reference = OPTIMIZERS[optimizer](groups, lr=0.02, **betas)
    for _ in range(3):
        reference.zero_grad()
        binary_cross_entropy_with_logits(expected(rows[0]), rows[1]).backward()
        nn.utils.clip_grad_norm_(expected.parameters(), 0.5)
        reference.step()

    options = {"learning_rate": 0.02, "weight_decay": 0.01, "embedding_decay": 0.1}
    options |= {"adam_beta1": 0.8, "adam_beta2": 0.99}
    train(model, *rows, 3, optimizer=optimizer, sparse_embeddings=sparse, clip_norm=0.5, **options)
    assert_close(model.state_dict(), expected.state_dict(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("sparse", [False, True])
def test_only_a_dense_update_moves_the_rows_of_absent_ids(optimizer, sparse):
    model = small("fm", plain_fields(2, size=6))
    batch, before = random_batch(plain_fields(2, size=3), 50), model.embedding.table.weight.clone()
    options = {"optimizer": optimizer, "sparse_embeddings": sparse, "weight_decay": 0.1}
    train(model, batch, torch.ones(50), 2, **options)
    moved = (model.embedding.table.weight != before).any(1)
    assert moved.tolist() == 2 * ([True] * 3 + [not sparse] * 3)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_restored_updater_goes_on_as_the_first_would(rows, sparse):
    def start():
        model = small("wide_deep", MIXED, dropout=0.0, wide_optimizer="ftrl")
        return model, Updater(model, Training(sparse_embeddings=sparse))

    def step(model, updater):
        binary_cross_entropy_with_logits(model(rows[0]), rows[1]).backward()
        updater.step()

    first, second = start(), start()
    step(*first)
    first[1].scale_learning_rate(0.5)
    for source, target in zip(first, second, strict=True):
        target.load_state_dict(copy.deepcopy(source.state_dict()))
    step(*first)
    step(*second)
    assert_close(second[0].state_dict(), first[0].state_dict(), atol=0, rtol=0)


def test_a_step_leaves_subnormal_numbers_to_the_rest_of_the_process(model, rows):
    train(model, *rows, 1)
    assert sys.float_info.min / 2 > 0


def averaged(average, tensor):
    with average.in_place():
        return tensor.clone()


@pytest.mark.parametrize(("step", "kept"), [(1, 0.1), (1000, 0.9)])
def test_the_average_follows_weights_and_statistics_and_forgets_the_start(step, kept):
    norm = nn.BatchNorm1d(1)
    average = WeightAverage(norm, 0.9)
    average.follow(step)
    norm.bias.data.fill_(1)
    norm.running_mean.fill_(1)
    average.follow(step)
    assert averaged(average, norm.bias).item() == pytest.approx(1 - kept)
    assert averaged(average, norm.running_mean).item() == pytest.approx(1 - kept)
    assert norm.bias.item() == 1


def test_a_long_average_is_seldom_updated_and_stays_near_that_of_every_step():
    layer = nn.Linear(1000, 1)
    average, exact, seen = WeightAverage(layer, 0.998), layer.weight.detach().clone(), set()
    for step in range(1, 3001):
        layer.weight.data += torch.randn(1, 1000)
        exact.lerp_(layer.weight.data, 1 - min(0.998, step / (step + 9)))
        average.follow(step)
        seen.add(averaged(average, layer.weight).sum().item())
    average.catch_up()
    assert len(seen) < 1000
    assert (averaged(average, layer.weight) - exact).std() < (layer.weight - exact).std() / 10


def test_the_average_takes_tied_and_lazy_weights_and_leaves_masks_and_counts_alone():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2), nn.LazyLinear(1))
    model[1].weight = model[0].weight
    model.register_buffer("mask", torch.tensor(-torch.inf))
    model.register_buffer("count", torch.tensor(0))
    average = WeightAverage(model, 0.5)
    model(torch.ones(1, 2))
    for value in (0, 1):
        model[0].weight.data.fill_(value)
        model.count += 1
        average.follow(100)
    with average.in_place():
        assert (model[1].weight[0, 0], model.mask, model.count) == (0.5, -torch.inf, 2)
