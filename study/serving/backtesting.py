"""Replays the nightly job over the last periods of a study's own log."""

import tempfile
import warnings
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from data.encoding.encoder import Encoder
from data.errors import DataWarning
from data.option_types import seconds_in
from data.options import EvaluationOptions
from data.prepare import opened
from data.progress import Progress
from data.reading.columnar import Rows, as_frame
from data.reading.table import TableReader
from data.scoring.labelled import LabelledRows
from data.scoring.periods import last_periods, rows_by_period
from data.shaping.clock import SECOND
from data.shaping.window import Window
from reports.evaluation.backtest import Backtested
from study.errors import InputError
from study.serving.evaluating import Rival, evaluate_rows, figure_table, save_files
from study.serving.refitting import options_for, refit
from study.serving.saved_model import SavedModel
from study.serving.warm_refit import NewRows, warm_refit
from study.store.folder import RunFolder
from study.store.model_folder import find_model
from study.watching.console import Console


class BacktestResult:
    """What `backtest_model` found. Printed, it is the text of `study.evaluate --backtest`.

    Example:
        >>> study.backtest_model("runs/clicks", 7).periods["model.auc.value"]
    """

    def __init__(self, found: Backtested) -> None:
        self._found = found

    def __repr__(self) -> str:
        return self._found.as_text()

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Every figure, as evaluation.json holds it."""
        return self._found.summary()

    @property
    def periods(self) -> pd.DataFrame:
        """A row for each period, with columns such as `model.auc.value`."""
        return figure_table(self.summary["periods"])

    def save(self, folder: str | Path) -> Path:
        """Writes evaluation.json and evaluation.html, and returns the path of that page."""
        from reports.evaluation.page import backtest_html

        return save_files(folder, self.summary, backtest_html(self._found))


def backtest(
    path: str | Path,
    count: int,
    period: str | None,
    data: "str | Path | Rows | None",
    label: str | None,
    trusted: bool,
    console: Console,
) -> BacktestResult:
    length = _length(count, period)
    source = find_model(path).resolve()
    if (run := RunFolder.around(source)) is None:
        raise InputError(f"{path} is no run folder. A backtest needs the study and its log.")
    settings, encoder = run.read_study()[0].settings, Encoder.load(source)
    if (clock := encoder.upkeep.clock) is None:
        raise InputError(
            "A backtest needs the rows' times, and this study's model has none. Run the study with "
            "`data.time`, or with a split by time."
        )
    # The log is the study's own, and so is downsampled as the study says.
    rate = encoder.target.negative_rate
    given = EvaluationOptions(
        negative_rate=rate, date_format=getattr(settings.data, "date_format", None)
    )
    overrides = {} if rate == 1 else {"data.negative_rate": rate}
    frame = None if isinstance(data, str | Path | None) else as_frame(data)
    options, quiet = options_for(settings.data, data, overrides), Console(quiet=True)
    with (
        opened(options, frame) as (log, _),
        tempfile.TemporaryDirectory() as scratch,
        warnings.catch_warnings(action="ignore", category=DataWarning),
    ):
        with console.preparing() as progress:
            windows = _windows(encoder, log.tables, given, count, length, progress)
            periods = rows_by_period(log.tables, log.layout, windows)
        console.note(
            f"Training the first model on the rows before {clock.spelt(windows[0].start)}."
        )
        first = latest = Path(scratch, "first")
        refit(
            path, first, data, label, trusted, overrides, quiet, Window(clock, end=windows[0].start)
        )
        stale = SavedModel(first)
        rival = Rival("the first model", stale, stale._goal.objective, stale._goal.margin)
        measured, noticed = {}, list[str]()
        for number, (window, rows) in enumerate(zip(windows, periods, strict=True)):
            start = clock.spelt(window.start).removesuffix(" 00:00:00")
            console.note(f"Period {number + 1} of {count}, from {start}.")
            if number:
                before, latest = latest, Path(scratch, "latest")
                warm_refit(before, latest, NewRows(periods[number - 1], given), None, False, quiet)
            # The first model's counts are kept current, as a server would keep them.
            logs = periods[:number] if encoder.past and encoder.past.clock else []
            with console.preparing() as progress:
                found = evaluate_rows(
                    SavedModel(latest), rows, given, None, None, progress, rival, logs
                )
            measured[start] = found.overall
            noticed += [
                f"From {start}: {each}" for each in found.warnings if rival.name not in each
            ]
    assert stale.refit is not None
    return BacktestResult(
        Backtested(stale.label, settings.name, stale.refit["rows"], measured, noticed)
    )


def _length(count: int, period: str | None) -> float | None:
    if count < 1:
        raise InputError(f"a backtest needs 1 or more periods, not {count}")
    try:
        return None if period is None else seconds_in(period) * SECOND
    except ValueError as error:
        raise InputError(f"`period` {error}, and is {period!r}") from None


def _windows(
    encoder: Encoder,
    tables: list[TableReader],
    given: EvaluationOptions,
    count: int,
    length: float | None,
    progress: Progress,
) -> list[Window]:
    clock = encoder.upkeep.clock
    assert clock is not None
    blocks = LabelledRows(
        replace(encoder, past=None), tables, given, None, None, progress, (), clock
    )
    moments, labels = map(
        np.concatenate, zip(*((b.moments, b.labels) for b in blocks), strict=True)
    )
    return last_periods(clock, moments, labels, count, length)
