"""A generated log in which an item's appeal shows only in its recent clicks."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2024-03-01")
PAST = {
    "keys": ["item", "user", ["user", "item"]],
    "delay": "10m",
    "history": {"of": "item", "per": "user", "last": 4},
}
LOG = {"kind": "table", "label": "click", "time": "at", "request": "request_id", "past": PAST}


def shown_items(requests=300, seed=0, days=6, signal=1.5):
    """One row for each of a request's four items. New items keep replacing the old ones."""
    random = np.random.default_rng(seed)
    seconds = np.sort(random.integers(days * 86_400 // 120, size=requests)) * 120
    newest = 8 + seconds * 60 // (days * 86_400)
    items = np.stack([each - random.permutation(8)[:4] for each in newest]).ravel()
    appeal = random.normal(size=items.max() + 1)
    return pd.DataFrame(
        {
            "request_id": np.arange(requests).repeat(4),
            "at": START + pd.to_timedelta(seconds.repeat(4), "s"),
            "user": [f"u{each}" for each in random.integers(12, size=requests).repeat(4)],
            "item": items,
            "click": (random.logistic(size=len(items)) < signal * appeal[items] - 1).astype(int),
        }
    )


def as_impressions(rows):
    """The same log with one row for each request."""
    lists = rows.groupby(["request_id", "at", "user"]).item.agg(list).rename("shown").reset_index()
    clicked = rows[rows.click == 1].groupby("request_id").item.agg(list)
    return lists.assign(clicked=[clicked.get(each, []) for each in lists.request_id])


def all_ids(dataset):
    """In the order of the rows, if those are sorted by time."""
    return np.concatenate([dataset.train.ids, dataset.validation.ids, dataset.test.ids])


def past_ids(fields, ids):
    return ids[:, sum(each.slots for each in fields if not each.is_past) :].astype(int)
