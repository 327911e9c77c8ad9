"""Shapes a user's files into one table, with a row per item and the side tables' columns."""

import tempfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from data.errors import DataError, flag
from data.guessing import notation
from data.guessing.names import names_an_outcome
from data.guessing.times import event_times
from data.log_options import Join
from data.options import ROLES, ScoringOptions, TableOptions
from data.progress import silent
from data.reading.spool import Spool
from data.reading.table import Layout, NoHeaderError, TableReader
from data.shaping.clock import Clock
from data.shaping.impressions import REQUEST
from data.shaping.joins import count_column
from data.shaping.log import LogShape
from data.sources.side_tables import SideFile, name_of


def shaped_tables(
    options: TableOptions, tables: list[TableReader], scratch: Path
) -> tuple[list[TableReader], LogShape, list[Join]]:
    """Also returns the joins with their keys, in the order in which they are made."""
    layout, given = Layout([]), ScoringOptions(date_format=options.date_format)
    log = LogShape(options.impressions, options.label, max_values=options.max_values)
    if impressions := options.impressions:
        for table in tables:
            for name in filter(None, (impressions.shown, impressions.clicked, impressions.label)):
                layout.require(name, table)
            if taken := layout.find(impressions.item, table.inputs):
                raise DataError(
                    f"{table.name} has a column {taken!r} already. Give the shown items another "
                    f"name, as in {flag('impressions.as', 'shown_item')}."
                )

    def shaped() -> list[TableReader]:
        return [log.shaped(table, layout, given) for table in tables]

    waiting, joins = list(options.join), []
    while waiting:
        first = log.shaped(tables[0], layout, given)
        file, join = _next_join(waiting, first, options, scratch)
        waiting.remove(file.join)
        if join.time and not log.clock:
            log = replace(log, clock=_clock(options, join, shaped(), scratch))
        side = file.side_table(join, first, log.clock, options)
        log = replace(log, sides=[*log.sides, side])
        joins.append(join)
    log = _with_counts(log, log.shaped(tables[0], layout, given).inputs, options)
    return shaped(), log, joins


def _with_counts(log: LogShape, taken: Collection[str], options: TableOptions) -> LogShape:
    """Adds the length of each list that the joins make. A list that is left out may tell of the
    label, and so may its length, which is then added only if it has a role."""
    find, stated = Layout([]).find, [name for role in ROLES for name in getattr(options, role)]
    lists, sides = set[str](), []
    for side in log.sides:
        is_chained = any(key.name in lists for key in side.keys)
        lists.update(side.columns if is_chained else side.repeated)
        used = {n for n in lists if not find(n, options.ignore) and not names_an_outcome(n)}
        wanted = [n for n in side.columns if n in used or find(count_column(n), stated)]
        sides.append(replace(side, counted=[n for n in wanted if not find(count_column(n), taken)]))
    return replace(log, sides=sides)


def _next_join(
    waiting: list[Join], log: TableReader, options: TableOptions, scratch: Path
) -> tuple[SideFile, Join]:
    """A table whose key is to be found waits for the one that brings that key."""
    ours = [name for name in log.inputs if name not in (options.label, REQUEST)]
    item = options.impressions.item if options.impressions else None
    for given in waiting:
        with suppress(*[NoHeaderError] * (given.key is None)):
            file = SideFile(given, ours, scratch)
            if join := file.completed(ours, item):
                return file, join
    example = [{"path": waiting[0].path, "key": {"OURS": "THEIRS"}}]
    raise DataError(
        f"{name_of(waiting[0])} shares no column with the log. Name the log's column and the side "
        f"table's, as in {flag('join', example)}."
    )


def _clock(options: TableOptions, join: Join, tables: list[TableReader], scratch: Path) -> Clock:
    """Reads the log's times, before the side table that needs them is joined."""
    layout, given = Layout([]), options.time or options.split.time
    names = [name for name in tables[0].inputs if name != options.label]
    names = [layout.require(given, tables[0])] if given else names
    spool = Spool(Path(tempfile.mkdtemp(dir=scratch)), names)
    spool.fill(tables, layout, 1.0, 0, silent, notation.decimal_mark_of_sample)
    found = names if given else [] if options.split.columns[1:] else event_times(spool, names)
    if not found or not isinstance(found[0], str):
        raise DataError(
            f"{name_of(join)} has rows of different times ({join.time!r}) for one key, so the log "
            f"needs a time too, as in {flag('time', 'seen_at')}. If all of a key's rows are known "
            "beforehand, write `time: null` in this join."
        )
    return Clock.of(spool.column(found[0]), options.date_format)
