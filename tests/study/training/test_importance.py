import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from data.dataset import EncodedField, Split
from study.training.assessment import FEWEST_ROWS, FEWEST_SHUFFLES, shuffle_loss
from study.training.batches import Rows


def test_shuffling_a_field_costs_the_auc_that_the_field_gives():
    random = np.random.default_rng(0)
    ids, values = random.integers(2, size=(20_000, 4)), random.normal(size=(20_000, 1))
    fields = [
        EncodedField("unused", 2),
        EncodedField("tags", 2, slots=2),
        EncodedField("price", 2, scaled=True),
    ]

    def logits(ids, values):
        return 2.0 * ids[:, 2] + values[:, 0]  # the second slot of tags, and the value of price

    labels = (logits(ids, values) + random.logistic(size=len(ids)) > 1).astype(np.uint8)
    rows = Rows(Split(ids, values, labels, None), torch.device("cpu"))
    losses = shuffle_loss(lambda batch: logits(*batch), fields, rows, training_rows=100_000)

    whole = roc_auc_score(labels, logits(ids, values))
    assert losses == pytest.approx(
        {
            "unused": 0,
            "tags": whole - roc_auc_score(labels, logits(ids[::-1], values)),
            "price": whole - roc_auc_score(labels, logits(ids, values[::-1])),
        },
        abs=0.01,
    )
    assert min(losses["tags"], losses["price"]) > 0.1


def test_among_a_thousand_fields_the_important_ones_are_found_with_bounded_work():
    random, scored = np.random.default_rng(0), []
    ids = random.integers(2, size=(3000, 1000))
    labels = (2 * ids[:, 17] + ids[:, 804] + random.logistic(size=len(ids)) > 1.5).astype(np.uint8)

    def model(batch):
        scored.append(len(batch.ids))
        return 2.0 * batch.ids[:, 17] + batch.ids[:, 804]

    fields = [EncodedField(f"f{index}", 2) for index in range(1000)]
    rows = Rows(Split(ids, np.empty((3000, 0), np.float32), labels, None), torch.device("cpu"))
    losses = shuffle_loss(model, fields, rows, training_rows=10_000)
    assert [name for name, loss in losses.items() if loss] == ["f17", "f804"]
    assert sum(scored) <= (FEWEST_SHUFFLES + 1) * FEWEST_ROWS
