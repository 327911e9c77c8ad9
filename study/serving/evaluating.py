"""Measures a saved model on labelled rows. Their scores wait in scratch files, not in memory."""

import json
import math
import re
import tempfile
import warnings
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from data.atomic import replacing
from data.errors import DataWarning
from data.options import EvaluationOptions
from data.progress import Progress
from data.scoring.labelled import LabelledBlock, LabelledRows
from reports.analysis.metrics import Floats
from reports.analysis.streamed import ROW, Measured, Rows, measure
from reports.evaluation.findings import Evaluated, UnknownShare, as_text
from study.errors import InputError, StudyError
from study.serving.saved_model import SavedModel

_BLOCK_ROWS = 1 << 17
_SUREST_LOGIT = -math.log(np.finfo(float).eps)  # stands for the probability 1


class EvaluationResult:
    """What `evaluate_model` found. Printed, it is the text of `python -m study.evaluate`.

    Example:
        >>> result = study.evaluate_model("runs/clicks", "later.csv", by="device")
        >>> result.summary["overall"]["model"]["auc"]["value"]
    """

    def __init__(self, found: Evaluated) -> None:
        self._found = found

    def __repr__(self) -> str:
        return as_text(self._found)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Every figure, as evaluation.json holds it."""
        return self._found.summary()

    @property
    def segments(self) -> pd.DataFrame:
        """A row for each value of `by`, with columns such as `model.auc.value`."""
        flat = pd.json_normalize(self.summary["segments"])
        return flat.drop(columns=[name for name in flat.columns if name.startswith("calibration")])

    def save(self, folder: str | Path) -> Path:
        """Writes evaluation.json and evaluation.html, and returns the path of that page."""
        from reports.evaluation.page import evaluation_html

        page = Path(folder).expanduser() / "evaluation.html"
        document = json.dumps(self.summary, indent=2) + "\n"
        files = {page.with_suffix(".json"): document, page: evaluation_html(self._found)}
        try:
            for path, text in files.items():
                with replacing(path) as new:
                    new.write_text(text, encoding="utf-8")
        except OSError as error:
            raise InputError(f"cannot write to {page.parent}: {error.strerror}") from None
        return page


def evaluate_rows(
    model: SavedModel,
    input: Path | pd.DataFrame,
    given: EvaluationOptions,
    baseline: str | None,
    by: str | None,
    progress: Progress,
) -> EvaluationResult:
    name = (input.name or str(input)) if isinstance(input, Path) else "the DataFrame"
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        labelled = LabelledRows(model._encoder, input, given, baseline, by, progress)
        scores = _Scores(Path(scratch), baseline)
        for block in labelled:
            scores.add(block, model._score(*block.encoded))
        overall = scores.measure(None)
        _require_both_classes(overall, name)
        segments: dict[str, Measured] = {}
        for value in sorted(labelled.segments, key=_natural_order):
            progress("Measuring", len(segments) / len(labelled.segments))
            segments[value] = scores.measure(labelled.segments[value])
    noticed = [str(each.message) for each in caught if each.category is DataWarning]
    return EvaluationResult(
        Evaluated(
            model=f"{model.label} (refit)" if model.refit else model.label,
            input=name,
            baseline=baseline,
            by=by,
            **labelled.target.model_dump(exclude={"positive"}),
            overall=overall,
            segments=segments,
            unknown=[UnknownShare(*each) for each in labelled.unknown.shares()],
            warnings=list(dict.fromkeys([*noticed, *scores.warnings()])),
        )
    )


def _require_both_classes(overall: Measured, name: str) -> None:
    if not overall.rows:
        raise InputError(f"{name} has no rows to evaluate, or none with a weight above 0.")
    if overall.positives in (0, overall.rows):
        lacking = "negative" if overall.positives else "positive"
        raise InputError(
            f"None of the {overall.rows:,} rows of {name} is {lacking}, and AUC needs both "
            "classes. Check the label's column, and `--positive`."
        )


def _natural_order(value: str) -> list[Any]:
    """Puts day 9 before day 10, and 0.25 before 0.5."""
    parts = re.split(r"((?:^-)?[0-9]+(?:\.[0-9]+)?)", value)
    return [[float(part) if n % 2 else part.casefold() for n, part in enumerate(parts)], value]


def _logits(probabilities: Floats) -> Floats:
    return np.asarray(special.logit(probabilities).clip(-_SUREST_LOGIT, _SUREST_LOGIT))


class _Scores:
    """One file of all rows, under the key None, and one for each segment."""

    def __init__(self, folder: Path, baseline: str | None) -> None:
        self._folder, self._baseline = folder, baseline
        self._outside: float | None = None  # a score of the baseline that is no probability
        self._sure_and_wrong = 0

    def _path(self, segment: int | None) -> Path:
        return self._folder / str(segment)

    def add(self, block: LabelledBlock, probabilities: Floats) -> None:
        if np.isnan(probabilities).any():
            raise StudyError("the model gives NaN in place of a probability for some of the rows")
        rows = np.zeros(len(probabilities), ROW)
        rows["positive"], rows["model"] = block.labels, _logits(probabilities)
        rows["weight"] = 1.0 if block.weights is None else block.weights
        rows["user"] = 0 if block.users is None else block.users
        rows["baseline"] = 0.0 if block.baseline is None else block.baseline
        counted = rows["weight"] > 0
        rows = rows[counted]

        if len(outside := rows["baseline"][(rows["baseline"] < 0) | (rows["baseline"] > 1)]):
            self._outside = self._outside or float(outside[0])
        self._sure_and_wrong += int((rows["baseline"] == ~rows["positive"]).sum())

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
            gives_logits["baseline"] = self._outside is None

        def read() -> Iterator[Rows]:
            for start in range(0, count, _BLOCK_ROWS):
                rows = np.fromfile(path, ROW, _BLOCK_ROWS, offset=start * ROW.itemsize)
                if gives_logits.get("baseline"):
                    rows["baseline"] = _logits(rows["baseline"])
                yield rows

        return measure(read, count, gives_logits)

    def warnings(self) -> Iterator[str]:
        if self._outside is not None:
            yield (
                f"Column {self._baseline!r} holds {self._outside:g}, which is no probability, so "
                "only its AUC is compared."
            )
        elif self._baseline is not None and self._sure_and_wrong:
            yield (
                f"Column {self._baseline!r} is exactly 0 or 1, and wrong, in "
                f"{self._sure_and_wrong:,} rows. Each adds {_SUREST_LOGIT:.0f} to its summed loss "
                "in place of infinity, so its Logloss says little. Give unrounded probabilities."
            )
