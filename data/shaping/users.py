"""Tells which rows belong to one user, and which to nobody."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from data.reading.cells import is_missing, matches
from data.reading.spool import Column

# The last is a device id of zeros, which phones send when tracking is off.
_NOBODY = (
    r"(?i)-1|[(<\[]?(anon|anonymous|guest|unknown|undefined|missing|nil|not[ _]set)[)>\]]?"
    r"|0{8}[0-]*"
)
_FEWEST_IDS = 10  # among fewer, a large share of the rows says nothing
_MOST_PLACEHOLDERS = 3


def is_no_user(ids: pa.Array) -> NDArray[np.bool_]:
    """Marks the ids that are spelt as missing, or as a usual placeholder."""
    return is_missing(ids) | matches(ids, _NOBODY)


def is_shared(rows_per_id: NDArray[Any]) -> NDArray[np.bool_]:
    """Marks the placeholders of any spelling, such as 0 or the hash of an empty text. They show by
    having several times the rows of the busiest real user."""
    shared = np.zeros(len(rows_per_id), bool)
    if np.count_nonzero(rows_per_id) >= _FEWEST_IDS:
        ranks = range(_MOST_PLACEHOLDERS + 1)
        busiest = np.argpartition(-rows_per_id.astype(np.intp), ranks)[: len(ranks)]
        rows = rows_per_id[busiest].astype(np.intp)
        stands_out = rows[:-1] >= np.maximum(5 * rows[1:], max(20, rows_per_id.sum() / 100))
        shared[busiest[: np.flatnonzero(stands_out).max(initial=-1) + 1]] = True
    return shared


def user_codes(users: Column, is_trusted: bool) -> NDArray[np.int32]:
    """Numbers the users. Each row without a real id is a user of its own. In a trusted column, a
    very common id is a real one."""
    nobody = is_no_user(users.values)
    if not is_trusted:
        nobody = nobody | is_shared(np.bincount(users.codes, minlength=len(nobody)) * ~nobody)
    rows = np.flatnonzero(nobody[users.codes])
    codes = users.codes.copy() if len(rows) else users.codes
    codes[rows] = len(users.values) + np.arange(len(rows))
    return codes
