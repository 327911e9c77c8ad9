"""A small digest of many rows, which shows whether other rows repeat them.

Rows are often alike by chance, so a match proves nothing. But by chance a row is no likelier to
have its like in the other table than in its own, whereas a repeated row always has it there.
"""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from data.dataset import EncodedField, Split, slots_before_past
from data.hashing import mixed

KEPT = 1 << 16  # the distinct rows with the lowest hashes, so that all samples choose alike
MOST_REPEATED = 0.005  # as a share of the rows; so few raise the AUC by about 0.001
SURE = 4.0  # standard errors
# A table that lists the same users every day repeats its rows with fresh labels. Only where labels
# are kept this many times as often as they change is it the same rows.
KEPT_PER_CHANGED = 4.0

_ENTRY = np.dtype([("hash", "<u8"), ("rows", "<u4", 2)])  # the negative and the positive rows
_BLOCK_ROWS = 1 << 14

Floats = NDArray[np.float64]


@dataclass
class RowSample:
    """Counts encoded rows by label, so it compares only rows that one encoder has encoded."""

    entries: NDArray[Any] = field(default_factory=lambda: np.empty(0, _ENTRY))  # sorted by hash

    @classmethod
    def of(cls, split: Split, fields: Sequence[EncodedField]) -> Self:
        """Leaves out the rows' past, which depends on the log that it is counted from."""
        sample, own = cls(), slice(slots_before_past(fields))
        for start in range(0, len(split), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            weights = None if split.weights is None else split.weights[rows]
            sample.add(split.ids[rows, own], split.values[rows], split.labels[rows], weights)
        return sample

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(np.load(io.BytesIO(content)))

    def to_bytes(self) -> bytes:
        np.save(file := io.BytesIO(), self.entries)
        return file.getvalue()

    def add(
        self,
        ids: NDArray[Any],
        values: NDArray[np.float32],
        labels: NDArray[Any],
        weights: NDArray[Any] | None,
    ) -> None:
        hashes = _hashes(ids, values)
        chosen = hashes <= self._highest
        if weights is not None:
            chosen &= weights > 0
        new = np.zeros(int(chosen.sum()), _ENTRY)
        new["hash"] = hashes[chosen]
        new["rows"][np.arange(len(new)), labels[chosen].astype(np.intp)] = 1
        self.merge(new)

    def merge(self, entries: NDArray[Any]) -> None:
        both = np.concatenate([self.entries, entries])
        both = both[np.argsort(both["hash"], kind="stable")]  # which is quick on sorted stretches
        starts = np.flatnonzero(np.r_[True, np.diff(both["hash"]) > 0][: len(both)])
        self.entries = both[starts[:KEPT]]
        self.entries["rows"] = np.add.reduceat(both["rows"], starts)[:KEPT]

    @property
    def _highest(self) -> np.uint64:
        """Every row with a hash up to this is counted."""
        return np.uint64(self.entries["hash"][-1] if len(self.entries) == KEPT else 2**64 - 1)

    def share_repeated_from(self, other: "RowSample") -> float:
        """The share of these rows that are in `other` too, or 0 if chance explains the matches.

        It is the share in the rarer class, which decides the figures. Many rows that are all alike
        count about as one, since a model gains little by learning them.
        """
        hashes = np.union1d(self.entries["hash"], other.entries["hash"])
        hashes = hashes[hashes <= min(self._highest, other._highest)]
        here, there = self._counts(hashes), other._counts(hashes)
        total, rarer = (here + there).sum(1), int(there.sum(0).argmin())
        # Pairs are also judged alone, since a drift in the frequent rows could hide them.
        repeats = max(_repeats(here[rows], there[rows], rarer) for rows in (total == 2, total >= 2))
        return repeats and repeats / float(here[:, rarer].sum())

    def _counts(self, hashes: NDArray[np.uint64]) -> Floats:
        counts = np.zeros((len(hashes), 2))
        _, wanted, own = np.intersect1d(hashes, self.entries["hash"], True, return_indices=True)
        counts[wanted] = self.entries["rows"][own]
        return counts


def _repeats(here: Floats, there: Floats, label: int) -> float:
    """How many more pairs of equal rows with this label span the tables than chance explains.

    The counts are distinct rows × labels. Independent rows fall on the two sides at least as
    unevenly as coin flips, whatever the drift between the tables. Repeats fall more evenly.
    """
    rows = here + there
    if not (here.sum(0).all() and there.sum(0).all()):
        return 0.0
    share = here.sum(0) / rows.sum(0)
    variance, lean = share * (1 - share), here - share * rows
    # Each pair of rows adds to `evenness` if it spans the tables, and takes away if it doesn't.
    # By chance, an entry has a mean of 0 or less, and a variance of 1.
    evenness = (here * (1 - share) ** 2 + there * share**2 - lean**2) / variance
    evenness /= np.sqrt(np.maximum(1, 2 * rows * (rows - 1)))
    same_label = float(evenness[:, label].sum())
    other_label = -(lean / np.sqrt(np.maximum(1, rows) * variance)).prod(1).sum()
    is_sure = same_label > SURE * math.sqrt((rows[:, label] >= 2).sum() + 1)
    return same_label if is_sure and same_label > KEPT_PER_CHANGED * other_label else 0.0


def _hashes(ids: NDArray[Any], values: NDArray[np.float32]) -> NDArray[np.uint64]:
    """Saved models hold these hashes, so the function must never change."""
    bits = (values + np.float32(0)).view(np.uint32)  # which makes -0.0 the same as 0.0
    cells = np.concatenate([ids, bits], axis=1, dtype=np.uint64, casting="unsafe")
    return mixed(cells @ (mixed(np.arange(1, cells.shape[1] + 1, dtype=np.uint64)) | 1))
