"""A study's results as DataFrames of unrounded values, and as CSV."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from reports.analysis.comparisons import Blended, blended, saved
from reports.analysis.finalists import Finalist, finalists
from reports.analysis.findings import Findings
from reports.analysis.grid.cells import cells
from reports.analysis.paired import Estimate
from reports.analysis.runs import RunComparison
from reports.inputs import Study
from reports.records import Objective, TrialRecord
from reports.wording import phrases
from reports.wording.runs import why_unpaired

_OCCASIONAL_METRICS = [each for each in phrases.METRICS if each not in ("auc", "logloss")]
TRIAL_COLUMNS = {
    "trial": "int64",
    "stage": "str",
    "model": "str",
    "seed": "int64",
    "state": "str",
    "epochs": "float64",
    "seconds": "float64",
    "val_auc": "float64",
    "val_logloss": "float64",
    "test_auc": "float64",
    "test_logloss": "float64",
    **{f"{split}_{m}": "float64" for m in _OCCASIONAL_METRICS for split in ("val", "test")},
}
LEADERBOARD_COLUMNS = {
    "name": "str",
    "model": "str",
    "winner": "bool",
    "seeds": "int64",
    "val_auc": "float64",
    "val_logloss": "float64",
    "test_auc": "float64",
    "test_auc_sd": "float64",
    "test_logloss": "float64",
    "test_logloss_sd": "float64",
    "parameters": "Int64",
    "seconds": "float64",
    "rows_per_second": "float64",
    "params": "object",
    "saved": "bool",
    "device": "str",
    "latency_ms": "float64",
    **{
        n: "float64" for m in _OCCASIONAL_METRICS for n in (f"val_{m}", f"test_{m}", f"test_{m}_sd")
    },
}
PAIR_COLUMNS = {
    "family": "str",
    "first": "str",
    "second": "str",
    "outcome": "str",
    "seeds": "Int64",
    **{f"{m}_{key}": "float64" for m in phrases.METRICS for key in ("difference", "low", "high")},
}
FORMULA_STARTS = ("=", "+", "-", "@")


def trials(study: Study) -> pd.DataFrame:
    """A row per trial. A parameter that its model doesn't have is `pd.NA`."""
    frame = _frame(map(_trial_row, study.trials), TRIAL_COLUMNS, study.recorded)
    params = {
        parameter_column(name): _column([trial.params.get(name, pd.NA) for trial in study.trials])
        for name in dict.fromkeys(name for trial in study.trials for name in trial.params)
    }
    return pd.concat([frame, pd.DataFrame(params)], axis="columns")


def leaderboard(study: Study) -> pd.DataFrame:
    """A row per finalist, in the order of validation, and then one for the blend."""
    top = finalists(study)
    blend = blended(study, top)
    kept = saved(study, top, blend)
    rows = [
        _figures(each, study)
        | {"model": each.model, "winner": each.is_winner, "seeds": len(each.confirmed)}
        | {"parameters": each.parameters, "seconds": each.seconds, "params": each.params}
        | {"rows_per_second": each.rows_per_second}
        for each in top
    ]
    if blend:
        rows.append(
            _figures(blend, study)
            | {"model": blend.name, "winner": False, "seeds": len(blend.record.members)}
            | {"rows_per_second": blend.record.scored_rows_per_second, "params": {}}
            | {"members": {share.name: share.weight for share in blend.shares}}
        )
    rows = [row | {"saved": bool(kept and kept.name == row["name"])} for row in rows]
    columns = LEADERBOARD_COLUMNS | ({"members": "object"} if blend else {})
    return _frame(rows, columns, study.recorded)


def _figures(model: Finalist | Blended, study: Study) -> dict[str, Any]:
    row: dict[str, Any] = {"name": model.name, "device": model.device}
    row["latency_ms"] = model.latency_ms
    for metric in study.recorded:
        row[f"val_{metric}"] = model.validation(metric).mean
        row[f"test_{metric}"] = model.test(metric).mean
        row[f"test_{metric}_sd"] = model.test(metric).sd
    return row


def comparisons(found: Findings) -> pd.DataFrame:
    """A row per pair. The intervals of one `family` hold together."""
    families = {"reference": found.against_reference, "all pairs": found.comparisons}
    rows = [
        _pair_row(family, pair.first.name, pair.second.name, pair.outcome, pair.differences)
        for family, pairs in families.items()
        for pair in pairs
    ]
    if (blend := found.blend) and found.winner:
        names = blend.name, found.winner.name
        rows.append(_pair_row("blend", *names, blend.outcome, blend.differences))
    return _frame(rows, PAIR_COLUMNS, found.study.metrics)


def run_pairs(compared: RunComparison) -> pd.DataFrame:
    """A row per pair of runs. Those that don't share their test rows have no figures."""
    rows = (
        _pair_row(pair.family, pair.first.name, pair.second.name, pair.outcome, pair.differences)
        | {"why_unpaired": why_unpaired(pair)}
        for pair in compared.pairs
    )
    return _frame(rows, PAIR_COLUMNS | {"why_unpaired": "str"}, compared.metrics)


def _pair_row(
    family: str, first: str, second: str, outcome: str, gaps: Mapping[Objective, Estimate]
) -> dict[str, Any]:
    row: dict[str, Any] = {"family": family, "first": first, "second": second, "outcome": outcome}
    for metric, gap in gaps.items():
        ends = {"difference": gap.estimate, "low": gap.low, "high": gap.high}
        row |= {"seeds": gap.seeds} | {f"{metric}_{key}": value for key, value in ends.items()}
    return row


def _frame(
    rows: Iterable[dict[str, Any]], columns: dict[str, str], metrics: list[Objective]
) -> pd.DataFrame:
    """Has no columns for the figures that are not among `metrics`."""
    absent = [each for each in _OCCASIONAL_METRICS if each not in metrics]
    columns = {n: kind for n, kind in columns.items() if not any(each in n for each in absent)}
    return pd.DataFrame(list(rows), columns=list(columns)).astype(columns)


def grid(study: Study, metric: Objective = "auc", number: int = 0) -> pd.DataFrame:
    """Validation figures: a controlled grid's means, or else each cell's best search trial.

    `number` chooses among its maps. Empty for a study without a grid.
    """
    if study.grid is None:
        return pd.DataFrame()
    found = cells(study, study.maps[number])
    return pd.DataFrame(
        found.means(metric),
        index=_axis(found.layout.row_values, found.layout.rows),
        columns=_axis(found.layout.column_values, found.layout.columns),
    )


def parameter_column(name: str) -> str:
    """Avoids a clash where a user's model has an option called `seed` or `state`."""
    return f"params.{name}" if name in TRIAL_COLUMNS else name


def _trial_row(trial: TrialRecord) -> dict[str, Any]:
    row = {name: getattr(trial, name, None) for name in TRIAL_COLUMNS}
    for metric in phrases.METRICS:
        row[f"val_{metric}"] = getattr(trial.best, metric, None)
        row[f"test_{metric}"] = getattr(trial.test, metric, None)
    return row


def _column(values: list[Any]) -> "pd.Series[Any]":
    """Uses a nullable type where the values allow it, so that 4 heads don't become 4.0."""
    kinds = frozenset(type(value) for value in values if value is not pd.NA)
    dtypes: dict[frozenset[type], str] = {
        frozenset({int}): "Int64",
        frozenset({float}): "Float64",
        frozenset({int, float}): "Float64",
        frozenset({bool}): "boolean",
    }
    column: pd.Series[Any] = pd.Series(values, dtype=dtypes.get(kinds, "object"))
    return column


def _axis(values: list[Any], name: str) -> "pd.Index[Any]":
    """Lists and other values that can't be index labels are written as text."""
    labels = [v if isinstance(v, int | float | str) else phrases.exact(v) for v in values]
    return pd.Index(labels, name=name)


def as_csv(frame: pd.DataFrame) -> str:
    """A named index, which is the grid's, becomes the first column."""
    if frame.index.name is not None:
        frame = frame.reset_index(allow_duplicates=True)
    header = [_cell(label) for label in frame.columns]
    return frame.astype(object).map(_cell).to_csv(header=header, index=False, lineterminator="\n")


def _cell(value: Any) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return ""
    if not isinstance(value, str):
        return phrases.exact(value)
    # The writer would leave a lone carriage return unquoted, and a new row would start there.
    text = value.replace("\r\n", "\n").replace("\r", "\n")
    return "'" + text if text.lstrip().startswith(FORMULA_STARTS) else text
