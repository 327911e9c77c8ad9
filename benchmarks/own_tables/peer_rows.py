"""The rows that a study had in each split, as files for the peers."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.own_tables.tables import LABEL
from data.dataset import SPLITS, Dataset, Split
from models.trees.columns import columns_of


def write_peer_rows(rows: pd.DataFrame, dataset: Dataset, folder: Path, *, past: bool) -> None:
    """`rows` are in the order in which the study read them."""
    text = rows.select_dtypes(exclude="number")
    rows = rows.assign(**text.fillna("").astype("category"))
    folder.mkdir(exist_ok=True)
    for name in SPLITS:
        split = getattr(dataset, name)
        own = rows.iloc[split.places].reset_index(drop=True)
        if not np.array_equal(own[LABEL], split.labels):
            raise ValueError(f"These are not the rows of the study's {name} split.")
        own = own.assign(**_past_columns(dataset, split) if past else {})
        own.to_parquet(folder / f"{name}.parquet")


def _past_columns(dataset: Dataset, split: Split) -> dict[str, np.ndarray]:
    """The numbers that our own trees get from the past. Its fields come last."""
    plain = [each for each in dataset.fields if not each.is_past]
    first = len(columns_of(plain, split.ids[:1], split.values[:1]).numbers)
    numbers = columns_of(dataset.fields, split.ids, split.values).numbers[first:]
    return {f"past_{index}": each for index, each in enumerate(numbers)}
