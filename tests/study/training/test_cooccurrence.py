"""The prior that ids in the same company are alike."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

from data.options import TableOptions
from data.prepare import prepare
from models.embedding import FieldEmbedding
from models.inputs import Field
from models.training import Training
from study.training.batches import Rows
from study.training.learners import cooccurrence
from study.training.learners.cooccurrence import CooccurrencePrior, coordinates_of
from study.training.learners.optimizers import Updater
from study.training.worker import Worker
from tests.study.studies import checkpoints, curve, trial_of, updates

CPU = torch.device("cpu")
USERS, ITEMS, CLUBS = 2_000, 300, 4


@pytest.fixture(scope="module")
def dataset():
    """Users meet only their club's items. The club sets the rate, and few rows tell of each id."""
    random = np.random.default_rng(0)
    user = random.integers(USERS, size=8_000)
    item = CLUBS * random.integers(ITEMS // CLUBS, size=len(user)) + user % CLUBS
    click = random.random(len(user)) < np.where(user % 2, 0.4, 0.6)
    rows = pd.DataFrame({"user": user, "item": item, "device": user % 3, "click": click})
    return prepare(TableOptions(label="click", categorical=["user", "item", "device"]), frame=rows)


@pytest.fixture(params=["cpu", "cuda"])
def worker(dataset, request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    return Worker("test", dataset.fields, partial(getattr, dataset), torch.device(request.param))


def coordinates(dataset, fields=None, **changes):
    return coordinates_of(fields or dataset.fields, Rows(replace(dataset.train, **changes), CPU))


def test_the_coordinates_are_those_of_an_exact_svd(dataset):
    ids, (users, items, _) = dataset.train.ids, dataset.fields
    links = np.zeros((users.size, items.size))
    links[ids[:, 0], ids[:, 1]] = 1
    links = links[1:, 1:]
    own, other = 1 + links.sum(1), 1 + links.sum(0)
    exact = np.linalg.svd(links / np.sqrt(np.outer(own, other)), full_matrices=False)[0]
    exact = exact[:, 1:CLUBS] / np.sqrt(own)[:, None]
    points = coordinates(dataset)["user"].points.numpy()
    unexplained = exact - points @ np.linalg.lstsq(points, exact)[0]
    assert (unexplained**2).sum() < 0.02 * (exact**2).sum()


def test_the_labels_have_no_part_in_the_coordinates(dataset):
    found, flipped = coordinates(dataset), coordinates(dataset, labels=1 - dataset.train.labels)
    assert found.keys() == {"user", "item"}
    assert all(torch.equal(found[name].points, flipped[name].points) for name in found)


def test_a_field_that_drifts_has_no_part(dataset):
    user, item, device = dataset.fields
    assert coordinates(dataset, [user, replace(item, unknown_share=0.6), device]) == {}


def test_the_limits_keep_the_commonest_ids_or_turn_the_prior_off(dataset, monkeypatch):
    monkeypatch.setattr(cooccurrence, "MOST_IDS", 1_000)
    assert [len(each.points) for each in coordinates(dataset).values()] == [500, ITEMS]
    monkeypatch.setattr(cooccurrence, "MOST_PAIRS", len(dataset.train))
    assert coordinates(dataset) == {}
    assert cooccurrence.peak_bytes(dataset.fields, len(dataset.train)) == 0


def test_ids_that_all_have_the_same_company_get_finite_coordinates(dataset):
    fields = [replace(each, size=301, unknown_share=0.0) for each in dataset.fields[:2]]
    every_pair = 1 + np.indices((300, 300)).reshape(2, -1).T
    for each in coordinates(dataset, fields, ids=every_pair, labels=every_pair[:, 0] % 2).values():
        assert each.points.isfinite().all() and each.inverse.isfinite().all()


@pytest.mark.parametrize("optimizer", ["adam", "adamw", "adagrad"])
def test_decay_keeps_what_the_company_explains_and_removes_the_rest(dataset, optimizer):
    embedding = FieldEmbedding([Field(each.name, each.size) for each in dataset.fields], 2)
    table, users = embedding.table.weight, slice(1, dataset.fields[0].size)
    clubs = [int(name) % 2 - 0.5 for name in dataset.encoder.encoders[0].vocabulary]
    with torch.no_grad():
        table.copy_(0.5 * torch.randn(table.shape, generator=torch.Generator().manual_seed(0)))
        table[users, 0] += torch.tensor(clubs)
    prior = CooccurrencePrior(embedding, dataset.fields, Rows(dataset.train, CPU), 2.0)
    rate = 0.1 if optimizer == "adagrad" else 0.02
    options = Training(optimizer=optimizer, learning_rate=rate, embedding_decay=1.0)
    updater = Updater(embedding, options, prior)
    for _ in range(150):
        table.grad = torch.zeros_like(table)
        updater.step()
    assert table[users, 0].mul(torch.tensor(clubs)).mean() > 0.1  # it began at 0.25
    assert table[users, 1].std() < 0.15
    assert table[-3:].abs().max() < 0.1  # a small field decays to zero


def test_the_default_learns_a_rare_ids_rate_from_its_company(worker):
    def best(**training):
        trial = trial_of("lr", max_epochs=20, embedding_decay=2e-3, **training)
        return max(point.auc for point in curve(worker, trial))

    assert best() > best(cooccurrence_prior=0) + 0.01


def test_it_survives_a_checkpoint(worker):
    trial = trial_of("deepfm", validate_every=0.25, max_epochs=2, patience=2)
    resumed = updates(worker, trial, checkpoints(worker, trial)[2])
    assert resumed[-1].record.curve == updates(worker, trial)[-1].record.curve


@pytest.mark.parametrize("training", [{"sparse_embeddings": True}, {"embedding_decay": 0}])
def test_it_needs_a_dense_table_that_decays(worker, training):
    off, on = (trial_of("fm", cooccurrence_prior=each, **training) for each in (0, 2))
    assert curve(worker, off) == curve(worker, on)
