"""Guesses all options for a table, each with its reason, for `study.init` to write down."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from data.build import read_source, write_dataset
from data.cache import Cache, cache_folder
from data.dataset import Profile, load_dataset
from data.encoding.encoder import Encoder
from data.encoding.rules import Calendar, Categories
from data.errors import DataError, flag
from data.guessing.proposals import DOUBT, digit_date_format, holds_dates, holds_raw_times, words_in
from data.options import SplitOptions, TableOptions, checked
from data.prepare import explaining_system_errors
from data.progress import Progress
from data.reading.cells import is_missing, try_numbers
from data.reading.dates import ISO, UNIX
from data.reading.files import FORMATS, find_files, format_suffix, named_splits
from data.reading.sparse import JsonLinesReader, LibfmReader
from data.reading.spool import Column, Spool
from data.shaping import splits
from data.shaping.labels import read_labels
from data.sources import DataSource
from data.sources.user_table import open_files, table_source

# Dates of the user or the item, not of the event.
_OTHER_DATES = (
    "(birth.*|born|dob|sign.*|regist.*|join.*|since|release.*|launch.*|publish.*|expir.*|first|"
    "last|prev.*|open.*|account|member.*|end|due)"
)
# Dates on which a row was stored. They stand in for the event's time only if there is no other.
_BOOKKEEPING_DATES = "(update.*|modif.*|load.*|ingest.*|insert.*|export.*|process.*|sync.*|etl)"
Guesses = dict[str, tuple[Any, str]]  # for each option, its value and the reason


@dataclass(frozen=True)
class Starter:
    guesses: Guesses
    profile: Profile  # holds each column's role and the reason
    warnings: list[str]


def guess_options(given: dict[str, Any], progress: Progress) -> Starter:
    """Reads the whole table, so that bad rows are found now. It leaves nothing in the cache."""
    guesses: Guesses = {}

    def options() -> TableOptions:
        return checked(TableOptions, given | {key: value for key, (value, _) in guesses.items()})

    split = given.get("split") or {}
    # Dates to cut at make sense only once the column of times is known.
    awaits_column = False
    if isinstance(split, dict) and "at" in split:
        awaits_column, split = "column" not in split, {"by": "time"} | split
        split["at"] = checked(SplitOptions, split).at
        given = given | {"split": {}}
        if not awaits_column:
            guesses["split"] = split, ""
    with explaining_system_errors():
        files = find_files(options(), Cache(progress))
        if not split and len(named_splits(files.paths)) == 3:
            guesses["split"] = {"by": "files"}, "the files are named after the three splits"
            files = find_files(options(), Cache(progress))
        tables = open_files(options(), files, guessing=True)
        source = table_source(options(), files, tables, guessing=True)
        cache_folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
            folder, warnings = Path(scratch), list[str]()
            spool = read_source(source, folder, progress)
            if awaits_column or ("split" not in guesses and "by" not in split):
                by_time = checked(SplitOptions, split | {"by": "time"})
                column, warnings = _time_column(source, spool, by_time)
                if column is not None:
                    reason = "the rows have times, and a random split would score too well"
                    guesses["split"] = {"by": "time", "column": column} | split, reason
                    source = table_source(options(), files, tables, guessing=True)
                elif awaits_column:
                    raise DataError(
                        "`data.split.at` needs a column of times, and none was found. Name it, as "
                        f"in {flag('split.column', 'day')}."
                    )
            write_dataset(source, spool, folder, folder, progress)
            dataset = load_dataset(folder, options())
            notation = _notation(source, dataset.encoder)
    for key, (value, reason) in notation.items():
        # The guessed separators of lists include those that the user gave for some columns.
        if key not in given or (key == "value_separator" and value != given[key]):
            guesses[key] = value, reason
    reasons = {field.column: field.reason for field in dataset.profile.fields}
    if doubtful := [repr(name) for name, reason in reasons.items() if reason.startswith(DOUBT)]:
        warnings.append(
            f"The values don't settle the role of {', '.join(doubtful)}. Whole numbers may be "
            f"codes (`categorical`) or quantities (`numeric`). See the lines marked {DOUBT[:-2]}."
        )
    return Starter(guesses, dataset.profile, warnings + dataset.warnings)


def _time_column(
    source: DataSource, spool: Spool, split: SplitOptions
) -> tuple[str | None, list[str]]:
    """Returns the finest column of event times that gives a usable split, or says why none does."""
    merits = {}
    for name, _ in source.features:
        if _holds_event_times(column := spool.column(name)):
            merits[name] = not words_in(column, _BOOKKEEPING_DATES), len(column.values)
    warnings = []
    for name in sorted(merits, key=merits.__getitem__, reverse=True):
        if split.at:  # the user wants this split, and so should see why it fails
            return name, []
        labels = read_labels(spool.column(source.label), source.positive)[0]
        try:
            parts = splits.by_time(spool.column(name), split, source.date_format)[0]
        except DataError as error:
            warnings.append(f"The split is random, since {name!r} gives no split by time: {error}")
            continue
        has_both = np.bincount(2 * parts + labels, minlength=6).all()
        if has_both and not splits.lopsided_warning(parts, split, name):
            return name, []
        by_time = flag("split", {"by": "time", "column": name})
        warnings.append(
            f"The split is random, since a split by {name!r} would be lopsided or lack a class. "
            f"Scores may be too good. To split by time, pass {by_time}."
        )
    return None, warnings[:1]


def _holds_event_times(column: Column) -> bool:
    if words_in(column, _OTHER_DATES) or len(column.values) < 2:
        return False
    if holds_dates(column) or digit_date_format(column) or holds_raw_times(column):
        return True
    if not words_in(column, "(time|date|day|week|month|dt|ds)"):
        return False
    numbers = try_numbers(column.values)
    if np.isnan(numbers[~is_missing(column.values)]).any():
        return False
    # A `day` or `time` may be a day of the month or a duration, unless the rows are in its order.
    return bool((np.diff(numbers[column.codes]) >= 0).all())


def _notation(source: DataSource, encoder: Encoder) -> Guesses:
    """Returns what the readers found out, wherever one option can state it for all files."""
    rules = {each.recipe.column: each.recipe.rule for each in encoder.encoders}
    formats = {LibfmReader: "libfm", JsonLinesReader: "jsonl"}
    delimited = [table for table in source.tables if table.separator]
    separators = {table.separator for table in delimited}
    dates = {rule.date_format for rule in rules.values() if isinstance(rule, Calendar)}
    unnamed = any(format_suffix(Path(table.name)) not in FORMATS for table in source.tables)
    detected = {formats.get(type(table)) for table in source.tables if unnamed}
    found: dict[str, tuple[set[Any], str]] = {
        "format": (detected, "as the first line shows"),
        "separator": (separators if separators != {","} else set(), "as the first lines show"),
        "decimal": ({table.decimal for table in delimited} - {None}, "as the numbers show"),
        "date_format": (dates - {ISO, UNIX}, "the only format that fits the dates"),
    }
    guesses = {
        key: (value, reason)
        for key, (values, reason) in found.items()
        if len(values) == 1 and (value := values.pop()) is not None
    }
    marks = {name: rule.separator for name, rule in rules.items() if isinstance(rule, Categories)}
    if (distinct := set(marks.values())) - {"|"}:
        separator = distinct.pop() if len(distinct) == 1 else marks
        guesses["value_separator"] = separator, "as the lists show"
    return guesses
