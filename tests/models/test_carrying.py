"""A model's weights under a changed vocabulary."""

from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from models import catalogue
from models.abilities import abilities_of
from models.carrying import carry, hold_back
from models.inputs import Batch
from tests.models.samples import WITH_HISTORY, random_batch, scramble, small

# Item 2 is dropped, items 4 and 5 move, and there are two new ones.
ITEMS = torch.tensor([0, 1, 5, 3, 0, 4, 0])
SOURCES = {"item": ITEMS, "history": ITEMS}
GROWN = [replace(each, size=7) if each.name in SOURCES else each for each in WITH_HISTORY]
CROSSES = {"crosses": [["user", "item"]], "cross_min_count": 1}


@pytest.mark.parametrize("name", catalogue.NETWORKS)
def test_known_ids_keep_their_scores(name):
    options = CROSSES if name == "wide_deep" else {}
    old, new = scramble(small(name, WITH_HISTORY, **options), 0.3), small(name, GROWN, **options)
    before = random_batch(WITH_HISTORY, 50)
    abilities_of(old).fit(before.ids.numpy())
    slots = [0, 1, 2, 3, 9]  # of the history and the item
    before.ids[:, slots] = torch.tensor([0, 1, 1, 3, 4, 5, 6])[before.ids[:, slots]]
    after = Batch(before.ids.clone(), before.values)
    after.ids[:, slots] = torch.tensor([0, 1, 1, 3, 5, 2, 7])[before.ids[:, slots]]
    carry(old, new, SOURCES)
    assert_close(new.eval()(after), old.eval()(before))


def test_only_new_ids_keep_all_that_they_learnt():
    start = small("mlp", GROWN)
    trained = scramble(deepcopy(start))
    learnt, held = deepcopy(trained), trained
    hold_back(start, held, SOURCES, 0.25)
    first, last, found = (each.embedding.table.weight[16:23] for each in (start, learnt, held))
    assert_close(
        found,
        torch.where(
            torch.isin(torch.arange(7), torch.tensor([4, 6]))[:, None], last, first.lerp(last, 0.25)
        ),
    )
    first, last, found = (each.dense.output.weight for each in (start, learnt, held))
    assert_close(found, first.lerp(last, 0.25))
