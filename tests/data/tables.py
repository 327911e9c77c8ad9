"""Small tables to test with, and ways to see what was made of them."""

import numpy as np
import pandas as pd
import pytest

from data.dataset import SPLITS
from data.errors import DataError
from data.options import TableOptions
from data.prepare import prepare

IN_ORDER = {"by": "order"}


def clicks(rows=120):
    """A column of every role, all as text."""
    random = np.random.RandomState(0)
    seconds = pd.to_timedelta(random.randint(0, 60 * 24 * 60, rows) * 60, "s")
    tags = ["|".join(random.permutation(list("abcd"))[: random.randint(1, 4)]) for _ in range(rows)]
    columns = {
        "user": [f"u{number}" for number in random.randint(12, size=rows)],
        "zip": random.choice(["00501", "0501", "501", "10001"], rows),
        "city": random.choice(["São Paulo", "New York, NY", "NA", "O'Hare"], rows),
        "price": random.normal(900, 900, rows).round(2),
        "views": random.randint(3000, size=rows),
        "tags": tags,
        "seen_at": pd.Timestamp("2024-01-01") + seconds,
        "click": random.randint(2, size=rows),
    }
    return pd.DataFrame(columns).astype(str)


def drawn(rows, *values, strength=0.0, rate=0.0):
    """Independent rows. `values` has the number of values of each column."""
    random = np.random.RandomState(0)
    table = pd.DataFrame(
        {f"c{n}": random.randint(size, size=rows) for n, size in enumerate(values)}
    )
    logit = rate + strength * sum(
        random.normal(size=size)[table[f"c{n}"]] for n, size in enumerate(values)
    )
    return table.assign(click=random.logistic(size=rows) < logit)


def write(path, content):
    """A DataFrame or a dict of columns as CSV, text as UTF-8, or bytes as they are."""
    if isinstance(content, dict | pd.DataFrame):
        content = pd.DataFrame(content).to_csv(index=False, lineterminator="\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def prepared(path, content=None, **options):
    if content is not None:
        write(path, content)
    return prepare(TableOptions(**{"path": str(path), "label": "click"} | options))


def of_columns(path, columns, **options):
    """These columns, with alternating labels that they may predict, and the rows left in order."""
    frame = pd.DataFrame(columns)
    usual = {"split": IN_ORDER, "trusted": list(frame)}
    return prepared(path, frame.assign(click=frame.index % 2), **usual | options)


def refusal(function, *arguments, **options):
    with pytest.raises(DataError) as caught:
        function(*arguments, **options)
    return str(caught.value)


def stacked(dataset, array):
    return np.concatenate([getattr(getattr(dataset, split), array) for split in SPLITS])


def tokens(dataset, name, split=None):
    """What the rows hold in a field: a token each, or a list of them if it is multi-valued."""
    ids = stacked(dataset, "ids") if split is None else getattr(dataset, split).ids
    position = [field.name for field in dataset.fields].index(name)
    field, start = dataset.fields[position], sum(f.slots for f in dataset.fields[:position])
    rows = [
        [dataset.encoder.decode(name, id) for id in row if id < field.size]
        for row in ids[:, start : start + field.slots].tolist()
    ]
    return rows if field.slots > 1 else [row[0] for row in rows]


def roles(dataset):
    return {field.name: field.role for field in dataset.profile.fields if field.role != "past"}


def sizes(dataset):
    return dataset.summary()["fields"]
