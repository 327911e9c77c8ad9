"""Keeps the scores of labelled rows in scratch files, not in memory, until they are measured."""

import math
import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import special

from data.options import Target
from data.scoring.labelled import LabelledBlock
from data.shaping.users import is_shared
from reports.analysis.bootstrap import FEWEST_GROUPS
from reports.analysis.metrics import Floats
from reports.analysis.streamed import ROW, Measured, Rows, measure
from study.errors import StudyError

_BLOCK_ROWS = 1 << 17
_PART_ROWS = 1 << 19  # about so many are ranked within their users or requests at once
_COUNTED_USERS = 1 << 20  # hashes are folded into this many, among which a placeholder stands out
_NO_ID = 0
_SUREST_LOGIT = -math.log(np.finfo(float).eps)  # stands for the probability 1


def _logits(probabilities: Floats) -> Floats:
    return np.asarray(special.logit(probabilities).clip(-_SUREST_LOGIT, _SUREST_LOGIT))


def append(path: Path, rows: Rows) -> None:
    try:
        with path.open("ab") as file:
            file.write(rows.tobytes())
    except OSError as error:
        raise StudyError(
            f"cannot keep the scores in {tempfile.gettempdir()}: {error.strerror}. TMPDIR names "
            "another folder."
        ) from None


class SpooledScores:
    """One file of all rows, under the key None, and one for each segment."""

    def __init__(self, folder: Path, target: Target, baseline: str | None) -> None:
        self._folder, self._target, self._baseline = folder, target, baseline
        self._outside: float | None = None  # a score of the baseline that is no probability
        self._sure_and_wrong = 0
        self._rows_per_user = np.zeros(_COUNTED_USERS, np.int64)

    def _path(self, segment: int | None) -> Path:
        return self._folder / str(segment)

    def add(self, block: LabelledBlock, probabilities: Floats) -> None:
        rows = np.zeros(len(probabilities), ROW)
        rows["positive"], rows["model"] = block.labels, _logits(probabilities)
        rows["weight"] = 1.0 if block.weights is None else block.weights
        rows["user"] = _NO_ID if block.users is None else block.users
        rows["request"] = _NO_ID if block.requests is None else block.requests
        rows["baseline"] = 0.0 if block.baseline is None else block.baseline
        counted = rows["weight"] > 0
        rows = rows[counted]

        if len(outside := rows["baseline"][(rows["baseline"] < 0) | (rows["baseline"] > 1)]):
            self._outside = self._outside or float(outside[0])
        self._sure_and_wrong += int((rows["baseline"] == ~rows["positive"]).sum())

        users = rows["user"][rows["user"] != _NO_ID]
        np.add.at(self._rows_per_user, users % _COUNTED_USERS, 1)

        append(self._path(None), rows)
        if block.segments is not None:
            segments = block.segments[counted]
            for segment in np.unique(segments).tolist():
                append(self._path(segment), rows[segments == segment])

    def measure(self, segment: int | None) -> Measured:
        path = self._path(segment)
        count = path.stat().st_size // ROW.itemsize if path.exists() else 0
        gives_logits = {"model": True}
        if self._baseline is not None:
            gives_logits["baseline"] = self._outside is None and not self._sure_and_wrong

        def read() -> Iterator[Rows]:
            for start in range(0, count, _BLOCK_ROWS):
                rows = np.fromfile(path, ROW, _BLOCK_ROWS, offset=start * ROW.itemsize)
                if gives_logits.get("baseline"):
                    rows["baseline"] = _logits(rows["baseline"])
                self._set_units(rows, start)
                yield rows

        columns = {"user": self._target.group, "request": self._target.request}
        whole = {key: self._parts(read(), count, key) for key, name in columns.items() if name}
        return measure(read, count, gives_logits, whole, self._target.negative_rate)

    def _parts(self, blocks: Iterator[Rows], count: int, key: str) -> Iterator[Rows]:
        """The rows that have a user, or a request, in parts that cut none of them."""
        parts = math.ceil(count / _PART_ROWS)
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            for block in blocks:
                rows = block[block[key] != _NO_ID]
                rows = rows[np.argsort(rows[key] % parts)]
                numbers, starts = np.unique(rows[key] % parts, return_index=True)
                for number, own in zip(numbers, np.split(rows, starts)[1:], strict=True):
                    append(Path(scratch, str(number)), own)
            for path in sorted(Path(scratch).iterdir()):
                yield np.fromfile(path, ROW)

    @cached_property
    def _is_placeholder(self) -> NDArray[np.bool_]:
        return is_shared(self._rows_per_user) & (self._target.group not in self._target.trusted)

    @cached_property
    def unit(self) -> str | None:
        """The column whose rows are taken to be alike."""
        if np.count_nonzero(self._rows_per_user) >= FEWEST_GROUPS:
            return self._target.group
        return self._target.request

    def _set_units(self, rows: Rows, start: int) -> None:
        """A row's unit is its user, or else its request, or else the row itself."""
        users, requests = rows["user"], rows["request"]
        users[self._is_placeholder[users % _COUNTED_USERS]] = _NO_ID
        if self.unit is not None:
            numbers = np.arange(start, start + len(rows), dtype=np.uint64)
            units = np.where(requests == _NO_ID, numbers, requests)
            by_user = (users != _NO_ID) & (self.unit == self._target.group)
            rows["unit"] = np.where(by_user, users, units)

    def warnings(self) -> Iterator[str]:
        if self._outside is not None:
            yield (
                f"Column {self._baseline!r} holds {self._outside:g}, which is no probability, so "
                "only its ranking is compared."
            )
        elif self._baseline is not None and self._sure_and_wrong:
            yield (
                f"Column {self._baseline!r} is exactly 0 or 1, and wrong, in "
                f"{self._sure_and_wrong:,} rows. Its Logloss is infinite, so only its ranking "
                "is compared. Give unrounded probabilities."
            )
