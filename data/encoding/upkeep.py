"""What a model must know of the rows that it has learnt, to go on with later ones."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from data.dataset import EncodedField
from data.hashing import are_in, combined, mixed
from data.shaping.clock import Clock, Moments

_FILE_NAME = "last-rows.npz"
_MOST_ROWS = 4_000_000
_MOST_TWINS = 0.1  # as a share of the rows. A late twin is left out, and many would bias the rest.
Marks = NDArray[np.uint32]


class Upkeep(BaseModel):
    """The defaults stand for formats 1 and 2, which kept none of this."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    clock: Clock | None = None
    learnt_until: float | None = None  # the moment of the newest row that was trained on
    is_ordered: bool = False  # whether, without times, a log's last rows are its newest
    min_count: int = 2  # the rows that a new value needs for an id
    # For each field that a warm refit has seen, and each of its tokens: the hours without a row.
    idle_hours: dict[str, list[int]] = {}

    def spelt_end(self) -> str:
        assert self.clock is not None and self.learnt_until is not None
        return self.clock.spelt(self.learnt_until)


@dataclass(frozen=True, eq=False)
class LastRows:
    """Recognises the newest rows of a refit, so that the next one knows which rows come late.

    It goes by their ids, which that next refit changes, and so it can't be carried further.
    """

    after: float  # it holds all learnt rows that are later than this
    slots: NDArray[np.intp]  # those of the rows' own fields, since a side table may be replaced
    marks: Marks  # sorted

    @classmethod
    def of(
        cls,
        fields: Sequence[EncodedField],
        joined: Collection[str],
        ids: NDArray[Any],
        labels: NDArray[np.uint8],
        moments: Moments,
        after: float = -np.inf,
    ) -> Self | None:
        if len(moments) > _MOST_ROWS:
            after = max(after, np.partition(moments, -_MOST_ROWS)[-_MOST_ROWS])
        is_own = [not each.is_past and each.name not in joined for each in fields]
        slots = np.flatnonzero(np.repeat(is_own, [each.slots for each in fields]))
        rows = np.flatnonzero(moments > after)
        parts = np.array_split(rows, 1 + len(rows) // 50_000)
        marks = np.concatenate([_marks(ids[p][:, slots], labels[p], moments[p]) for p in parts])
        marks = np.unique(marks)
        return cls(after, slots, marks) if len(marks) >= (1 - _MOST_TWINS) * len(rows) else None

    def lacks(
        self, ids: NDArray[Any], labels: NDArray[np.uint8], moments: Moments
    ) -> NDArray[np.bool_]:
        """Marks the rows that were surely not learnt."""
        is_known = are_in(_marks(ids[:, self.slots], labels, moments), self.marks)
        return (moments > self.after) & ~is_known

    def save(self, folder: Path) -> str:
        np.savez(folder / _FILE_NAME, after=self.after, slots=self.slots, marks=self.marks)
        return _FILE_NAME

    @classmethod
    def load(cls, folder: Path) -> Self:
        with np.load(folder / _FILE_NAME) as file:
            return cls(float(file["after"]), file["slots"], file["marks"])


def _marks(ids: NDArray[Any], labels: NDArray[np.uint8], moments: Moments) -> Marks:
    return mixed(combined([labels, moments, *ids.T.astype(np.uint64)])).astype(np.uint32)
