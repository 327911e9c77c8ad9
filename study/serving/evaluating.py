"""Measures a saved model on labelled rows."""

import json
import re
import tempfile
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from data.atomic import replacing
from data.errors import DataWarning
from data.options import EvaluationOptions
from data.progress import Progress
from data.row_sample import RowSample
from data.scoring.labelled import LabelledRows
from data.shaping.weights import refuse_double_correction
from reports.analysis.streamed import Measured
from reports.evaluation.findings import Evaluated, UnknownShare
from reports.evaluation.text import as_text
from study.errors import InputError
from study.serving.saved_model import SavedModel
from study.serving.spooled_scores import SpooledScores

MOST_TRAINING_ROWS = 0.005  # as a share of the rows; so few raise the AUC by about 0.001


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
    name = str(input) if isinstance(input, Path) else "the DataFrame"
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        labelled = LabelledRows(model._encoder, input, given, baseline, by, progress)
        target, sample = labelled.target, RowSample()
        scores = SpooledScores(Path(scratch), baseline, trusts_users=target.group in target.trusted)
        for block in labelled:
            scores.add(block, model._score(*block.encoded))
            sample.add(*block.encoded, block.labels, block.weights)
        _refuse_training_rows(sample, model, name)
        overall = scores.measure(None)
        _require_both_classes(overall, name)
        if target.weight not in target.trusted:
            rate = target.negative_rate
            refuse_double_correction(*_mean_weights(overall, rate), rate)
        segments: dict[str, Measured] = {}
        for value in sorted(labelled.segments, key=_natural_order):
            progress("Measuring", len(segments) / len(labelled.segments))
            segments[value] = scores.measure(labelled.segments[value])
    noticed = [str(each.message) for each in caught if each.category is DataWarning]
    return EvaluationResult(
        Evaluated(
            model=f"{model.label} (refit)" if model.refit else model.label,
            input=name,
            path=str(input.expanduser().resolve()) if isinstance(input, Path) else None,
            baseline=baseline,
            by=by,
            **target.model_dump(exclude={"trusted"}),
            overall=overall,
            segments=segments,
            unknown=[UnknownShare(*each) for each in labelled.unknown.shares()],
            warnings=list(dict.fromkeys([*noticed, *scores.warnings()])),
        )
    )


def _refuse_training_rows(sample: RowSample, model: SavedModel, name: str) -> None:
    if model._training_rows is None:  # formats 1 and 2 don't store them
        return
    if sample.share_repeated_from(RowSample.from_bytes(model._training_rows)) > MOST_TRAINING_ROWS:
        instead = "" if model.refit else " The study's report has the figures on its test rows."
        raise InputError(
            f"The model was trained on rows of {name}: far more of them equal a training row, "
            "label and all, than chance explains, so the figures would be too good. Give only "
            f"rows that the model has not seen.{instead}"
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


def _mean_weights(overall: Measured, negative_rate: float) -> tuple[float, float]:
    """Of the negatives and of the positives, as the input gives them but for a common factor."""
    rate, negatives = overall.rate or 0, overall.rows - overall.positives
    return (1 - rate) * negative_rate / negatives, rate / overall.positives


def _natural_order(value: str) -> list[Any]:
    """Puts day 9 before day 10, and 0.25 before 0.5."""
    parts = re.split(r"((?:^-)?[0-9]+(?:\.[0-9]+)?)", value)
    return [[float(part) if n % 2 else part.casefold() for n, part in enumerate(parts)], value]
