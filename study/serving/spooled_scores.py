"""Keeps the scores of labelled rows in scratch files, not in memory, until they are measured."""

import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import special

from data.scoring.labelled import LabelledBlock
from data.shaping.users import is_shared
from reports.analysis.metrics import Floats
from reports.analysis.streamed import ROW, Measured, Rows, measure
from study.errors import StudyError

_BLOCK_ROWS = 1 << 17
_COUNTED_USERS = 1 << 20  # hashes are folded into this many, among which a placeholder stands out
_NO_USER = 0
_SUREST_LOGIT = -math.log(np.finfo(float).eps)  # stands for the probability 1


def _logits(probabilities: Floats) -> Floats:
    return np.asarray(special.logit(probabilities).clip(-_SUREST_LOGIT, _SUREST_LOGIT))


class SpooledScores:
    """One file of all rows, under the key None, and one for each segment."""

    def __init__(self, folder: Path, baseline: str | None, *, trusts_users: bool) -> None:
        self._folder, self._baseline, self._trusts_users = folder, baseline, trusts_users
        self._outside: float | None = None  # a score of the baseline that is no probability
        self._sure_and_wrong = 0
        self._rows_per_user = np.zeros(_COUNTED_USERS, np.int64)

    def _path(self, segment: int | None) -> Path:
        return self._folder / str(segment)

    def add(self, block: LabelledBlock, probabilities: Floats) -> None:
        if np.isnan(probabilities).any():
            raise StudyError("the model gives NaN in place of a probability for some of the rows")
        rows = np.zeros(len(probabilities), ROW)
        rows["positive"], rows["model"] = block.labels, _logits(probabilities)
        rows["weight"] = 1.0 if block.weights is None else block.weights
        rows["user"] = _NO_USER if block.users is None else block.users
        rows["baseline"] = 0.0 if block.baseline is None else block.baseline
        counted = rows["weight"] > 0
        rows = rows[counted]

        if len(outside := rows["baseline"][(rows["baseline"] < 0) | (rows["baseline"] > 1)]):
            self._outside = self._outside or float(outside[0])
        self._sure_and_wrong += int((rows["baseline"] == ~rows["positive"]).sum())

        users = rows["user"][rows["user"] != _NO_USER]
        np.add.at(self._rows_per_user, users % _COUNTED_USERS, 1)

        self._append(None, rows)
        if block.segments is not None:
            segments = block.segments[counted]
            for segment in np.unique(segments).tolist():
                self._append(segment, rows[segments == segment])

    def _append(self, segment: int | None, rows: Rows) -> None:
        try:
            with self._path(segment).open("ab") as file:
                file.write(rows.tobytes())
        except OSError as error:
            raise StudyError(
                f"cannot keep the scores in {self._folder.parent}: {error.strerror}. TMPDIR names "
                "another folder."
            ) from None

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
                if self._rows_per_user.any():
                    self._part_anonymous_rows(rows, start)
                yield rows

        return measure(read, count, gives_logits)

    @cached_property
    def _is_placeholder(self) -> NDArray[np.bool_]:
        return is_shared(self._rows_per_user) & (not self._trusts_users)

    def _part_anonymous_rows(self, rows: Rows, start: int) -> None:
        """Makes a user of its own of each row whose id is missing or a placeholder."""
        users = rows["user"]
        anonymous = (users == _NO_USER) | self._is_placeholder[users % _COUNTED_USERS]
        users[anonymous] = start + np.flatnonzero(anonymous)

    def warnings(self) -> Iterator[str]:
        if self._outside is not None:
            yield (
                f"Column {self._baseline!r} holds {self._outside:g}, which is no probability, so "
                "only its AUC is compared."
            )
        elif self._baseline is not None and self._sure_and_wrong:
            yield (
                f"Column {self._baseline!r} is exactly 0 or 1, and wrong, in "
                f"{self._sure_and_wrong:,} rows. Its Logloss is infinite, so only its AUC is "
                "compared. Give unrounded probabilities."
            )
