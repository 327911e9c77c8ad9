"""Reads labelled rows to evaluate a model on, a block at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from data.dataset import full_log_weights
from data.encoding.encoder import Encoded, Encoder
from data.encoding.unknowns import UnknownTally
from data.errors import DataError, flag
from data.guessing.notation import decimal_mark_to_score
from data.options import EvaluationOptions, Target
from data.progress import Progress
from data.reading.cells import clean, to_numpy, with_decimal_point
from data.reading.columnar import FrameReader
from data.reading.spool import Column
from data.reading.table import Blocks, TableReader
from data.scoring.files import open_input, with_blocks
from data.shaping.labels import LabelStream, threshold_of
from data.shaping.users import is_no_user
from data.shaping.weights import read_weights

MAX_SEGMENTS = 1_000


@dataclass(frozen=True)
class LabelledBlock:
    encoded: Encoded
    labels: NDArray[np.uint8]
    weights: NDArray[np.float64] | None  # those of the full log
    users: NDArray[np.uint64] | None  # a hash of each row's group, or 0 if it has no real id
    requests: NDArray[np.uint64] | None  # likewise
    baseline: NDArray[np.float64] | None
    segments: NDArray[np.intp] | None  # positions in `LabelledRows.segments`


class LabelledRows:
    """Files or a DataFrame with a model's columns and its label. Iterate over it once."""

    def __init__(
        self,
        encoder: Encoder,
        input: Path | pd.DataFrame,
        given: EvaluationOptions,
        baseline: str | None,
        by: str | None,
        progress: Progress,
    ) -> None:
        self.target = target = _target(encoder.target, given)
        self.unknown = UnknownTally(encoder.encoders)
        self.segments: dict[str, int] = {}  # the values of `by`, numbered as they appear
        self._encoder, self._given, self._progress = encoder, given, progress
        self._labels = LabelStream(target.positive, target.label in target.trusted)
        named = {"label": target.label, "weight": target.weight, "group": target.group}
        named |= {"request": target.request, "baseline": baseline, "by": by}
        self._columns = {use: name for use, name in named.items() if name is not None}
        self._tables: list[TableReader] = (
            [*open_input(encoder, input, given, [*self._columns.values()]).values()]
            if isinstance(input, Path)
            else [FrameReader(input)]
        )
        # A column that the last file lacks is found before the first is scored.
        self._names = [
            {use: self._require(use, table) for use in self._columns} for table in self._tables
        ]

    def _require(self, use: str, table: TableReader) -> str:
        try:
            return self._encoder.layout.require(self._columns[use], table)
        except DataError as error:
            if use not in Target.model_fields or use in self._given.model_fields_set:
                raise
            without = "" if use == "label" else f", or pass {flag(use, None)} to do without"
            raise DataError(
                f"{error} It was the {use} in training. Name another with `--{use}`{without}."
            ) from None

    def __iter__(self) -> Iterator[LabelledBlock]:
        tables = with_blocks(self._tables, self._progress)
        for (table, blocks), names in zip(tables, self._names, strict=True):
            marks, start = self._decimal_marks(table, blocks, names), 0
            encoded_blocks = self._encoder.encode_table(table, blocks, self._given, self.unknown)
            for cells, encoded in encoded_blocks:
                columns = {
                    use: _column(table, name, start, table.inputs[name](cells), marks.get(name))
                    for use, name in names.items()
                }
                if len(encoded[0]):
                    yield self._block(encoded, columns)
                start += len(encoded[0])
        self.unknown.warn()

    def _decimal_marks(
        self, table: TableReader, blocks: Blocks, names: dict[str, str]
    ) -> dict[str, str | None]:
        uses = ["weight", "baseline"] + ["label"] * bool(threshold_of(self.target.positive))
        if not (numeric := [names[use] for use in uses if use in names]):
            return {}
        others = [name for name in table.inputs if name not in numeric]
        training = self._encoder.reading.decimal
        mark = table.decimal or self._given.decimal
        mark = mark or decimal_mark_to_score(table, blocks, numeric, others, training)
        return dict.fromkeys(numeric, mark)

    def _block(self, encoded: Encoded, columns: dict[str, Column]) -> LabelledBlock:
        labels = self._labels.read(columns["label"])
        weights = read_weights(columns["weight"]) if "weight" in columns else None
        baseline = columns.get("baseline")
        return LabelledBlock(
            encoded,
            labels,
            full_log_weights(labels, weights, self.target.negative_rate),
            _hashes(columns["group"]) if "group" in columns else None,
            _hashes(columns["request"]) if "request" in columns else None,
            baseline.numbers("baseline's score")[baseline.codes] if baseline else None,
            self._segment_numbers(columns["by"]) if "by" in columns else None,
        )

    def _segment_numbers(self, column: Column) -> NDArray[np.intp]:
        values = to_numpy(column.values)
        numbers = [self.segments.setdefault(value, len(self.segments)) for value in values]
        if len(self.segments) > MAX_SEGMENTS:
            raise DataError(
                f"Column {column.name!r} has over {MAX_SEGMENTS:,} values, which is the limit for "
                "segments. Choose a coarser column, such as the day in place of the time."
            )
        return np.array(numbers, np.intp)[column.codes]


def _target(training: Target, given: EvaluationOptions) -> Target:
    """What the caller doesn't state is as in training. A rate is never taken over in silence."""
    stated = given.model_dump(include=given.model_fields_set & Target.model_fields.keys())
    if training.negative_rate != 1 and "negative_rate" not in stated:
        raise DataError(
            f"The model was trained on {100 * training.negative_rate:g}% of a log's negatives, and "
            "rows don't show whether they were downsampled too. Pass `--negative-rate 1` if these "
            f"hold all negatives, or `--negative-rate {training.negative_rate:g}` if they were "
            "downsampled alike (in Python, `negative_rate=`)."
        )
    target = training.model_copy(update=stated)
    if target.label is None:
        raise DataError(
            "A model from the first release doesn't store its label's column. Pass `--label`, and "
            "`--positive` and `--group` if its study had them (in Python, `label=` and so on)."
        )
    return target


def _column(table: TableReader, name: str, start: int, cells: pa.Array, mark: str | None) -> Column:
    encoded = clean(with_decimal_point(cells, mark)).dictionary_encode()
    codes = to_numpy(encoded.indices)
    return Column(name, encoded.dictionary, codes, lambda row: (table, start + row), False)


def _hashes(column: Column) -> NDArray[np.uint64]:
    hashes = pd.util.hash_array(to_numpy(column.values).astype(object), categorize=False)
    return np.where(is_no_user(column.values), np.uint64(0), hashes)[column.codes]
