import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from data.dataset import EncodedField
from models.inputs import Batch
from study.training.assessment import shuffle_loss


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
    batch = Batch(torch.tensor(ids), torch.tensor(values))
    losses = shuffle_loss(lambda batch: logits(*batch), fields, batch, labels)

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
