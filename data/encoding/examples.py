"""Makes up raw rows from an encoder's vocabularies, to time a model or to try it out."""

from datetime import UTC, datetime
from typing import Any

from data.encoding.encoder import Encoder
from data.encoding.fields import FieldEncoder
from data.encoding.rules import Calendar, Categories, Category, Quantiles
from data.reading.dates import ISO, UNIX
from data.shaping.clock import Clock, as_datetime

_MOMENT = datetime(2024, 1, 31, 13, 45, tzinfo=UTC)  # its day can't be taken for its month


def example_request(encoder: Encoder, candidates: int) -> dict[str, list[Any]]:
    """The columns of one user's request at one moment. All other columns vary from row to row."""
    columns: dict[str, list[Any]] = {name: [*range(candidates)] for name in encoder.columns}
    # Of the fields that are made from one column, the last that reads it as it is decides.
    for field in sorted(encoder.encoders, key=lambda each: each.recipe.lookup is None):
        if (name := field.recipe.column) in columns:
            values = _values(field, 1 if name == encoder.target.group else candidates) or [None]
            columns[name] = [values[row % len(values)] for row in range(candidates)]
    if (clock := encoder.log.clock) and clock.column in [*columns, *encoder.log.joined]:
        # Where a side table gives the time, only a row with a new key brings its own.
        columns |= {key: [None] * candidates for key in encoder.log.before_joins([clock.column])}
        moment = encoder.past.end if encoder.past and encoder.past.clock else 0.0
        columns[clock.column] = [_written(moment, clock)] * candidates
    return columns


def _written(moment: float, clock: Clock) -> float | str:
    if clock.unit:
        return moment / clock.unit
    return as_datetime(moment).isoformat() + "Z" * (clock.zones in ("utc", "offsets"))


def _values(field: FieldEncoder, most: int) -> list[Any]:
    rule, tokens = field.recipe.rule, field.vocabulary[:most]
    if field.recipe.lookup is not None:
        return list(field.recipe.lookup)[:most]
    if isinstance(rule, Calendar | Category) and rule.date_format:
        moment = _MOMENT if rule.zones in ("utc", "offsets") else _MOMENT.replace(tzinfo=None)
        written = {ISO: moment.isoformat(), UNIX: int(_MOMENT.timestamp())}
        return [written.get(rule.date_format) or moment.strftime(rule.date_format)]
    if isinstance(rule, Categories):
        items = (field.slots + 1) // 2
        return [field.vocabulary[first : first + items] for first in range(len(tokens))]
    if isinstance(rule, Category):
        return tokens
    return rule.edges[:most] if isinstance(rule, Quantiles) else list(range(most))
