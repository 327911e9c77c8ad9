"""Finds a split's rows again in the tables that its dataset was made from."""

import numpy as np
import pyarrow as pa

from data.dataset import Split
from data.errors import DataError
from data.progress import Progress
from data.reading.table import TableReader
from data.scoring.files import Score, Scored, with_blocks


def scored_split(
    tables: list[TableReader], split: Split, score: Score, progress: Progress
) -> Scored:
    """The scores come from the dataset's own ids, so each row has the past that it had there."""
    assert split.places is not None
    start = found = 0
    for table, blocks in with_blocks(tables, progress):
        for cells in blocks():
            first, end = found, start + len(cells[0])
            # With a Python number, NumPy would convert the whole array for each search.
            if (found := int(np.searchsorted(split.places, np.uint64(end)))) > first:
                own = pa.array(split.places[first:found] - np.uint64(start))
                scores = score(split.ids[first:found].astype(np.int64), split.values[first:found])
                yield table, [column.take(own) for column in cells], scores
            start = end
    if found < len(split):
        raise DataError(f"{tables[0].name} changed while it was being read. Try again.")
