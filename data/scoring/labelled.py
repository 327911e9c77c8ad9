"""Reads labelled rows to evaluate a model on, a block at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from data.dataset import full_log_weights
from data.encoding.encoder import Encoded, Encoder
from data.encoding.unknowns import UnknownTally
from data.errors import DataError, flag
from data.guessing.notation import decimal_mark_to_score
from data.hashing import hashes_of_texts
from data.options import EvaluationOptions, Target
from data.past.events import Events
from data.past.state import Past
from data.progress import Progress
from data.reading.cells import clean, to_numpy, with_decimal_point
from data.reading.columnar import FrameReader, Rows, as_frame
from data.reading.spool import Column
from data.reading.table import Blocks, Cells, TableReader
from data.scoring.files import open_input, with_blocks
from data.shaping.clock import Clock, Moments
from data.shaping.impressions import REQUEST
from data.shaping.labels import LabelStream, threshold_of
from data.shaping.users import is_no_user
from data.shaping.weights import read_weights

MAX_SEGMENTS = 1_000
Input = Path | pd.DataFrame | list[TableReader]  # the last are shaped already
Log: TypeAlias = "str | Path | Sequence[str | Path] | Rows"


@dataclass(frozen=True)
class LabelledBlock:
    encoded: Encoded
    labels: NDArray[np.uint8]
    weights: NDArray[np.float64] | None  # those of the full log
    users: NDArray[np.uint64] | None  # a hash of each row's group, or 0 if it has no real id
    requests: NDArray[np.uint64] | None  # likewise
    baseline: NDArray[np.float64] | None
    segments: NDArray[np.intp] | None  # positions in `LabelledRows.segments`
    moments: Moments | None = None


class LabelledRows:
    """Files or a DataFrame with a model's columns and its label. Iterate over it once.

    A model with a past counts these rows too, after its delay, and those of `logs`.
    """

    def __init__(
        self,
        encoder: Encoder,
        input: Input,
        given: EvaluationOptions,
        baseline: str | None,
        by: str | None,
        progress: Progress,
        logs: Sequence[Input] = (),
        clock: Clock | None = None,
    ) -> None:
        self.target = target = _target(encoder.target, given)
        self.unknown = UnknownTally(encoder.encoders)
        self.segments: dict[str, int] = {}  # the values of `by`, numbered as they appear
        self._encoder, self._given, self._progress = encoder, given, progress
        self._labels = LabelStream(target.positive, target.label in target.trusted)
        self._logs, self._clock = logs, clock
        named = {"label": target.label, "weight": target.weight, "group": target.group}
        named |= {"request": target.request, "baseline": baseline, "by": by}
        self._columns = {use: name for use, name in named.items() if name is not None}
        if isinstance(input, Path):
            further = [*self._columns.values(), *([clock.column] if clock else [])]
            input = [*open_input(encoder, input, given, further).values()]
        elif isinstance(input, pd.DataFrame):
            input = [encoder.shaped(FrameReader(input), given)]
        self._tables = input
        # A column that the last file lacks is found before the first is scored.
        self._names = [
            {use: self._require(use, table) for use in self._columns} for table in self._tables
        ]

    def _require(self, use: str, table: TableReader) -> str:
        try:
            return self._encoder.layout.require(self._columns[use], table)
        except DataError as error:
            if self._columns[use] == REQUEST:
                raise DataError(
                    f"{table.name} has one item in each row, so it doesn't show which were shown "
                    "together. List them as in training, or name the column of the requests, as in "
                    f"{flag('request', 'request_id')}."
                ) from None
            if use not in Target.model_fields or use in self._given.model_fields_set:
                raise
            without = "" if use == "label" else f", or pass {flag(use, None)} to do without"
            raise DataError(
                f"{error} It was the {use} in training. Name another with `--{use}`{without}."
            ) from None

    def __iter__(self) -> Iterator[LabelledBlock]:
        encoder = self._encoder
        if self._logs or (encoder.past and encoder.past.clock and not encoder.past.log):
            encoder = replace(encoder, past=timed_past(encoder).with_log(self.log))
        tables = with_blocks(self._tables, self._progress)
        for (table, blocks), names in zip(tables, self._names, strict=True):
            marks, start = self._decimal_marks(table, blocks, names), 0
            moments = None
            if clock := self._clock:
                time = encoder.layout.require(clock.column, table)
                moments = clock.reader(table, time, self._given)
            encoded_blocks = encoder.encode_table(table, blocks, self._given, self.unknown)
            for cells, encoded in encoded_blocks:
                if len(encoded[0]):
                    block = self._block(encoded, _columns(table, names, marks, cells, start))
                    yield replace(block, moments=moments(cells, start)) if moments else block
                start += len(encoded[0])
        self.unknown.warn()

    @cached_property
    def log(self) -> list[Events]:
        """The events of `logs` and of these rows."""
        earlier = events_in(self._encoder, self._logs, self._given, self._progress)
        return earlier + self.events()

    def events(self) -> list[Events]:
        """Reads each file's rows as the model's past counts them."""
        past = timed_past(self._encoder)
        files, nothing = [], Events.none(len(past.recipe.columns))
        tables = with_blocks(self._tables, self._progress)
        for (table, blocks), names in zip(tables, self._names, strict=True):
            marks, start, parts = self._decimal_marks(table, blocks, names), 0, [nothing]
            reader = self._encoder.past_reader(past, table, self._given)
            names = {use: name for use, name in names.items() if use in ("label", "weight")}
            request = self.target.request and self._require("request", table)
            for cells in blocks():
                labels, weights = self._outcomes(_columns(table, names, marks, cells, start))
                parts.append(reader.events(cells, start, request, labels, weights))
                start += len(labels)
            files.append(Events.joined(parts))
        return files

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

    def _outcomes(
        self, columns: dict[str, Column]
    ) -> tuple[NDArray[np.uint8], NDArray[np.float64] | None]:
        """Returns the labels, and the weights of the full log."""
        labels = self._labels.read(columns["label"])
        weights = read_weights(columns["weight"]) if "weight" in columns else None
        return labels, full_log_weights(labels, weights, self.target.negative_rate)

    def _block(self, encoded: Encoded, columns: dict[str, Column]) -> LabelledBlock:
        labels, weights = self._outcomes(columns)
        baseline = columns.get("baseline")
        return LabelledBlock(
            encoded,
            labels,
            weights,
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


def name_of(input: Input) -> str:
    if isinstance(input, list):
        return input[0].name
    return str(input) if isinstance(input, Path) else "the DataFrame"


def timed_past(encoder: Encoder) -> Past:
    if encoder.past is None:
        raise DataError("The model counts no events, since its study had no `data.past`.")
    if encoder.past.clock is None:
        raise DataError(
            "The model's rows had no times, so it can't tell which events a row may see. To count "
            "more rows, refit it on them."
        )
    return encoder.past


def events_in(
    encoder: Encoder, logs: Sequence[Input], given: EvaluationOptions, progress: Progress
) -> list[Events]:
    timed_past(encoder)  # which raises if the model counts none
    files = []
    without_users = given.model_copy(update={"group": None})
    for log in logs:
        if isinstance(log, Path) or len(log):
            files += LabelledRows(encoder, log, without_users, None, None, progress).events()
    return files


def as_inputs(log: "Log | None") -> list[Input]:
    """Takes a file, a folder or a glob, a list of those, or rows."""
    if isinstance(log, str | Path):
        return [Path(log)]
    if isinstance(log, list | tuple) and all(isinstance(each, str | Path) for each in log):
        return [Path(each) for each in log]
    return [] if log is None else [as_frame(log)]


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


def _columns(
    table: TableReader,
    names: dict[str, str],
    marks: dict[str, str | None],
    cells: Cells,
    start: int,
) -> dict[str, Column]:
    return {
        use: _column(table, name, start, table.inputs[name](cells), marks.get(name))
        for use, name in names.items()
    }


def _column(table: TableReader, name: str, start: int, cells: pa.Array, mark: str | None) -> Column:
    encoded = clean(with_decimal_point(cells, mark)).dictionary_encode()
    codes = to_numpy(encoded.indices)
    return Column(name, encoded.dictionary, codes, lambda row: (table, start + row), False)


def _hashes(column: Column) -> NDArray[np.uint64]:
    hashes = hashes_of_texts(to_numpy(column.values))
    return np.where(is_no_user(column.values), np.uint64(0), hashes)[column.codes]
