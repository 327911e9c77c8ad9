"""How the embedding, DIN, the trees and rare-id dropout treat the fields of a log's past."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch.testing import assert_close

from data.dataset import EncodedField
from models.embedding import FieldEmbedding, FieldLinear
from models.inputs import Batch, Field
from models.networks.din import ActivationUnit
from models.trees.columns import columns_of
from study.training.learners.rare_ids import RareIdDropout
from tests.models.samples import plain_fields, random_batch, scramble, small, train

FIELDS = (Field("history", 5, slots=3, history_of="item"), Field("user", 2), Field("item", 5))
# A full history, one with an unknown item, and an empty one.
IDS = torch.tensor([[1, 2, 2, 0, 2], [0, 3, 5, 1, 0], [0, 5, 5, 1, 4]])
BATCH = Batch(IDS, torch.empty(3, 0))


def test_a_history_is_the_mean_of_the_vectors_of_its_known_items(either_path):
    embedding = scramble(FieldEmbedding(FIELDS, 4))
    _, item = embedding.table.weight.split([2, 5])
    none = torch.zeros(4)
    means = torch.stack([(item[1] + 2 * item[2]) / 3, item[3], none])
    assert_close(embedding(BATCH)[:, 0], means)
    assert_close(embedding(BATCH)[:, 2], item[[2, 0, 4]])
    assert_close(embedding.each_slot(BATCH, 0)[1], torch.stack([none, item[3], none]))


def test_the_linear_term_has_other_weights_for_a_history():
    assert len(FieldLinear(FIELDS).weights.table.weight) == 5 + 2 + 5


def test_the_activation_unit_against_a_loop():
    unit, shown, history = scramble(ActivationUnit(4, 6)), torch.randn(4), torch.randn(3, 4)
    matrix = torch.cat([unit.of_shown.weight, unit.of_slots.weight], 1)
    hidden = [matrix @ torch.cat([shown, e, e * shown]) + unit.of_shown.bias for e in history]
    expected = sum(unit.weight(h.relu()) * e for h, e in zip(hidden, history, strict=True))
    assert_close(unit(shown[None, None], history[None])[0], expected)


@pytest.mark.parametrize("sparse", [False, True])
def test_din_finds_the_shown_item_in_a_history_where_a_mean_blurs_it(sparse):
    fields = [Field("item", 30), Field("history", 30, slots=12, history_of="item")]
    seen, fresh = (Batch(torch.randint(1, 30, (2000, 13)), torch.empty(2000, 0)) for _ in "ab")
    labels, expected = ((b.ids[:, 1:] == b.ids[:, :1]).any(1).float() for b in (seen, fresh))
    options = {"learning_rate": 0.03, "sparse_embeddings": sparse}
    din, mlp = (
        roc_auc_score(expected, train(model, seen, labels, 80, **options)(fresh).detach())
        for model in (small(name, fields, embedding_size=8) for name in ("din", "mlp"))
    )
    assert din > 0.9 and din > mlp + 0.1


def test_din_without_a_history_is_the_mlp():
    fields, logits = plain_fields(3), []
    for name in ("din", "mlp"):
        torch.manual_seed(0)
        logits.append(small(name, fields)(random_batch(fields, 8)))
    assert torch.equal(*logits)


def test_trees_get_a_history_as_three_numbers():
    columns = columns_of(FIELDS, IDS.numpy(), BATCH.values.numpy())
    assert len(columns.categories) == 2
    np.testing.assert_array_equal(columns.numbers, [[3, 2, 1], [2, 0, 0], [1, np.nan, np.nan]])


def test_statistics_are_numbers_to_trees_and_lines_between_knots_to_networks(either_path):
    fields = [Field("past", 17, slots=2, statistics=("rows", "rate"))]
    batch = Batch(torch.tensor([[1, 10], [7, 13]]), torch.empty(2, 0))
    columns = columns_of(fields, batch.ids.numpy(), batch.values.numpy())
    assert not columns.categories and np.array_equal(columns.numbers, batch.ids.T)
    embedding = FieldEmbedding(fields, 4)
    rows = embedding.table.weight
    sums = [rows[1] + 0.75 * rows[9] + 0.25 * rows[13], (rows[5] + rows[8]) / 2 + rows[13]]
    assert_close(embedding(batch)[:, 0], torch.stack(sums) / 3)


def hidden_shares(fields, ids):
    rows = SimpleNamespace(split=SimpleNamespace(ids=ids), device="cpu")
    dropped = RareIdDropout(fields, rows, 1.0)(Batch(torch.from_numpy(ids), torch.empty(0)))
    return (dropped.ids == 0).float().mean(0).tolist()


def test_an_item_is_as_rare_in_a_history_as_where_it_is_shown():
    fields = [EncodedField("item", 5), EncodedField("history", 5, slots=3, history_of="item")]
    ids = np.tile([2, 1, 2, 5], (4000, 1))
    ids[0, 0] = 1
    assert hidden_shares(fields, ids) == pytest.approx([0, 0.5, 0, 0], abs=0.03)
