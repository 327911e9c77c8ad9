"""Measures a saved model on labelled rows."""

import json
import re
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from data.atomic import replacing
from data.dataset import slots_before_past
from data.errors import DataWarning
from data.options import EvaluationOptions
from data.progress import Progress
from data.row_sample import MOST_REPEATED, RowSample
from data.s3.urls import is_url, spelt
from data.scoring.labelled import Input, LabelledBlock, LabelledRows, name_of
from data.shaping.impressions import REQUEST
from data.shaping.weights import refuse_double_correction
from reports.analysis.metrics import Floats
from reports.analysis.streamed import Measured
from reports.evaluation.findings import Evaluated, UnknownShare, check
from reports.evaluation.text import as_text
from reports.records import Objective
from study.errors import InputError, StudyError
from study.serving.saved_model import SavedModel
from study.serving.spooled_scores import SpooledScores, append

_EPSILON = np.finfo(float).eps
_SCORED = np.dtype([("label", "u1"), ("probability", "f8")])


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
    def passed(self) -> bool | None:
        """Whether the model may replace the one that it was measured `against`, or else None."""
        return self._found.check.passed if self._found.check else None

    @property
    def segments(self) -> pd.DataFrame:
        """A row for each value of `by`, with columns such as `model.auc.value`."""
        return figure_table(self.summary["segments"])

    def save(self, folder: str | Path) -> Path:
        """Writes evaluation.json and evaluation.html, and returns the path of that page."""
        from reports.evaluation.page import evaluation_html

        return save_files(folder, self.summary, evaluation_html(self._found))


def figure_table(parts: list[dict[str, Any]]) -> pd.DataFrame:
    flat = pd.json_normalize(parts)
    return flat.drop(columns=[name for name in flat.columns if name.startswith("calibration")])


def save_files(folder: str | Path, summary: dict[str, Any], html: str) -> Path:
    page = Path(folder).expanduser() / "evaluation.html"
    files = {page.with_suffix(".json"): json.dumps(summary, indent=2) + "\n", page: html}
    try:
        for path, text in files.items():
            with replacing(path) as new:
                new.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write to {page.parent}: {error.strerror}") from None
    return page


@dataclass(frozen=True)
class Rival:
    """The saved model that another is checked against."""

    name: str
    model: SavedModel
    objective: Objective
    margin: float


def evaluate_rows(
    model: SavedModel,
    input: Input,
    given: EvaluationOptions,
    baseline: str | None,
    by: str | None,
    progress: Progress,
    rival: Rival | None,
    logs: Sequence[Input],
) -> Evaluated:
    if rival and baseline:
        raise InputError("Give either a model to compare `against` or a `baseline`, not both.")

    def logs_for(own: SavedModel, other: SavedModel) -> Sequence[Input]:
        """A log that is of no use to either model is a mistake, which `LabelledRows` names."""
        return () if _counts_events(other) and not _counts_events(own) else logs

    name, noticed = name_of(input), list[str]()
    with tempfile.TemporaryDirectory() as scratch, _noting(noticed):
        own_logs = logs_for(model, rival.model) if rival else logs
        labelled = LabelledRows(model._encoder, input, given, baseline, by, progress, own_logs)
        target, scored = labelled.target, _scored(model, labelled, "The model", name)
        if rival:
            # Each model encodes the input in its own way, but the labels are read alike.
            alike = given.model_copy(update=dict(target))
            with _noting(noticed, f"For {rival.name}: "):
                encoder, its_logs = rival.model._encoder, logs_for(rival.model, model)
                own = LabelledRows(encoder, input, alike, None, None, progress, its_logs)
                its_scores = _scored(rival.model, own, f"The model {rival.name}", name)
                scored = _with_baseline(scored, _kept(its_scores, Path(scratch, "rival")), name)
        scores = SpooledScores(Path(scratch), target, rival.name if rival else baseline)
        for block, probabilities in scored:
            scores.add(block, probabilities)
        overall = scores.measure(None)
        _require_both_classes(overall, name)
        if target.weight not in target.trusted:
            rate = target.negative_rate
            refuse_double_correction(*_mean_weights(overall, rate), rate)
        segments: dict[str, Measured] = {}
        for value in sorted(labelled.segments, key=_natural_order):
            progress("Measuring", len(segments) / len(labelled.segments))
            segments[value] = scores.measure(labelled.segments[value])
    checked = check(overall, rival.objective, rival.margin) if rival else None
    if rival and checked and checked.figure != rival.objective:
        noticed.append(f"These rows don't define {rival.objective!r}, so the check is by AUC.")
    return Evaluated(
        model=f"{model.label} (refit)" if model.refit else model.label,
        input=name,
        path=_full_name(input) if isinstance(input, Path) else None,
        baseline=baseline,
        by=by,
        **target.model_dump(exclude={"trusted"}),
        overall=overall,
        segments=segments,
        unknown=[UnknownShare(*each) for each in labelled.unknown.shares()],
        warnings=list(dict.fromkeys([*noticed, *scores.warnings()])),
        unit="impression" if scores.unit == REQUEST else scores.unit and repr(scores.unit),
        against=rival.name if rival else None,
        check=checked,
    )


def _counts_events(model: SavedModel) -> bool:
    return bool(model._encoder.past and model._encoder.past.clock)


@contextmanager
def _noting(noticed: list[str], prefix: str = "") -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        yield
    noticed += [f"{prefix}{each.message}" for each in caught if each.category is DataWarning]


Scored = Iterator[tuple[LabelledBlock, Floats]]


def _scored(model: SavedModel, labelled: LabelledRows, who: str, name: str) -> Scored:
    sample, own = RowSample(), slice(slots_before_past(model._encoder.fields))
    for block in labelled:
        ids, values = block.encoded
        probabilities = model._score(ids, values)
        if np.isnan(probabilities).any():
            raise StudyError(f"{who} gives NaN in place of a probability for some of the rows.")
        sample.add(ids[:, own], values, block.labels, block.weights)
        yield block, probabilities
    _refuse_training_rows(sample, model, who, name)


def _kept(scored: Scored, path: Path) -> Path:
    path.touch()
    for block, probabilities in scored:
        append(path, np.rec.fromarrays([block.labels, probabilities], _SCORED))
    return path


def _with_baseline(scored: Scored, kept: Path, name: str) -> Scored:
    unlike = InputError(f"The two models don't read the same rows from {name}. Did it change?")
    with kept.open("rb") as file:
        for block, probabilities in scored:
            rival = np.fromfile(file, _SCORED, len(probabilities))
            if not np.array_equal(rival["label"], block.labels):
                raise unlike
            # A sure model's probability is rounded to 0 or 1, but its Logloss is finite.
            baseline = rival["probability"].clip(_EPSILON, 1 - _EPSILON)
            yield replace(block, baseline=baseline), probabilities
        if file.read(1):
            raise unlike


def _refuse_training_rows(sample: RowSample, model: SavedModel, who: str, name: str) -> None:
    if model._training_rows is None:  # formats 1 and 2 don't store them
        return
    if sample.share_repeated_from(RowSample.from_bytes(model._training_rows)) > MOST_REPEATED:
        instead = "" if model.refit else " The study's report has the figures on its test rows."
        raise InputError(
            f"{who} was trained on rows of {name}: far more of them equal a training row, "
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


def _full_name(input: Path) -> str:
    return spelt(input if is_url(input) else input.expanduser().resolve())
