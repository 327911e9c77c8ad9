"""CSV in which a user's text can't become a formula."""

import csv
import io
import math
from collections.abc import Iterable
from typing import Any

import pandas as pd

from reports import wording

FORMULA_STARTS = ("=", "+", "-", "@")


def records_csv(frame: pd.DataFrame) -> str:
    return _csv([frame.columns, *frame.astype(object).to_numpy().tolist()])


def grid_csv(frame: pd.DataFrame) -> str:
    rows = zip(frame.index.tolist(), frame.to_numpy().tolist(), strict=True)
    header = [frame.index.name, *frame.columns.tolist()]
    return _csv([header, *([label, *values] for label, values in rows)])


def _csv(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: Any) -> str:
    if value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return ""
    if not isinstance(value, str):
        return wording.exact(value)
    # The writer would leave a lone carriage return unquoted, and a new row would start there.
    text = value.replace("\r\n", "\n").replace("\r", "\n")
    return "'" + text if text.lstrip().startswith(FORMULA_STARTS) else text
