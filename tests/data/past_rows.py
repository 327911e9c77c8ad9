"""The past that rows get, in training and from a saved state."""

from dataclasses import replace

import pandas as pd

from data.options import EvaluationOptions, TableOptions
from data.prepare import prepare
from data.scoring.labelled import events_in
from tests.data.logs import LOG, all_ids, past_ids, shown_items

ROWS = shown_items()


def prepared(rows, **changes):
    return prepare(TableOptions(**LOG | changes), frame=rows)


def training_past(rows, **changes):
    dataset = prepared(rows, **changes)
    return past_ids(dataset.fields, all_ids(dataset))


def buckets(dataset, name):
    """A frame of the field's buckets, with a column for each statistic."""
    start = 0
    for field in dataset.fields:
        if field.name == name:
            ids = all_ids(dataset)[:, start : start + field.slots].astype(int)
            return pd.DataFrame((ids - 1) % 64, columns=field.statistics)
        start += field.slots
    raise KeyError(name)


def events_of(encoder, batches, **options):
    return events_in(encoder, batches, EvaluationOptions(**options), lambda *_: None)


def observed(encoder, *batches, **options):
    for rows in batches:
        encoder = replace(
            encoder, past=encoder.past.observed(events_of(encoder, [rows], **options))
        )
    return encoder


def with_log(encoder, rows):
    return replace(encoder, past=encoder.past.with_log(events_of(encoder, [rows])))


def scored_past(encoder, rows):
    return past_ids(encoder.fields, encoder.encode(rows)[0])
