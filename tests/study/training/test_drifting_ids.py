"""Which ids networks and trees learn to do without."""

import numpy as np
import pandas as pd
import pytest

from data.dataset import EncodedField
from data.options import TableOptions
from data.prepare import prepare
from study.training.learners.drifting_ids import without_drifting_ids
from tests.models.test_past import hidden_shares

ROWS = np.arange(20_000)
USER, USERS = EncodedField("user", 101, unknown_share=0.8), ROWS % 100 + 1


def past_of(*key):
    """Its second slot counts the rows: the id 5 stands for none, and 6 for some."""
    return EncodedField(str(key), 9, 2, statistics=("age", "all-time rows"), past_of=key)


def shares(fields, columns):
    """Of each slot, for a network and for trees."""
    ids = np.column_stack(columns)
    for_trees = without_drifting_ids(fields, ids, seed=0)
    assert ids.all()
    return hidden_shares(fields, ids), (for_trees == 0).mean(0).tolist()


def test_only_ids_that_drift_are_hidden_as_often_as_validation_lacks_them():
    fields = [
        USER,
        EncodedField("steady", 8, unknown_share=0.08),
        EncodedField("rare anyway", 20_001, unknown_share=0.9),
        EncodedField("list", 4, slots=2, unknown_share=0.8),
        EncodedField("history", 101, history_of="user"),
    ]
    columns = [USERS, ROWS % 7 + 1, ROWS + 1, ROWS % 3 + 1, ROWS % 3 + 1, USERS[::-1]]
    network, trees = shares(fields, columns)
    assert network == pytest.approx([0.8, 0, 0.5, 0, 0, 0.8], abs=0.03)
    assert trees == pytest.approx([0.8, 0, 0, 0, 0, 0.8], abs=0.03)


@pytest.mark.parametrize(
    ("others", "hidden"),
    [
        ([USERS % 2, USERS % 2], 0.8),  # two groups of users tell little
        ([USERS % 4, USERS // 25], 0),  # neither tells much, but together they do
        ([np.where(ROWS % 199, USERS % 30, 0)], 0),  # an attribute may change now and then
        ([ROWS % 29, ROWS // 1000], 0.8),  # these vary among one user's rows
    ],
)
def test_an_id_that_its_attributes_give_away_is_not_hidden(others, hidden):
    fields = [USER, *(EncodedField(f"field {k}", 31) for k in range(len(others)))]
    for each in shares(fields, [USERS, *(column + 1 for column in others)]):
        assert each[0] == pytest.approx(hidden, abs=0.03)


@pytest.mark.parametrize(
    ("key", "known_share", "hidden"),
    [(["user"], 0.6, 0.8), (["item", "user"], 0.6, 0.8), (["user"], 0.4, 0), (["item"], 1, 0)],
)
def test_it_is_hidden_all_the_same_where_its_past_is_mostly_known(key, known_share, hidden):
    fields = [USER, EncodedField("age", 31), past_of(*key)]
    past = np.full(len(ROWS), 4), 5 + (ROWS / len(ROWS) < known_share)
    for each in shares(fields, [USERS, USERS % 30 + 1, *past]):
        assert each == pytest.approx([hidden, 0, 0, 0], abs=0.03)


@pytest.mark.parametrize(("delay", "hidden"), [("1h", 1), ("30d", 0)])
def test_a_logs_delay_decides_whether_its_items_have_a_past_in_time(delay, hidden):
    hours = np.arange(4000) / 2
    log = pd.DataFrame(
        {
            "time": pd.Timestamp("2026-01-01") + pd.to_timedelta(hours, "h"),
            "item": [f"item {hour // 24}" for hour in hours],
            "author": [f"author {hour // 24 % 20}" for hour in hours],
            "click": np.random.default_rng(0).integers(2, size=4000),
        }
    )
    options = TableOptions(
        kind="table",
        label="click",
        categorical=["item", "author"],
        ignore=["time"],
        split={"by": "time", "column": "time"},
        past={"keys": ["item"], "delay": delay},
    )
    dataset = prepare(options, frame=log)
    items = without_drifting_ids(dataset.fields, dataset.train.ids, seed=0)[:, 0]
    assert (items == 0).mean() == pytest.approx(hidden, abs=0.1)
