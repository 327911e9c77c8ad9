"""Carries a model's past on through a warm refit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from data.past.events import Events
from data.past.state import MOST_RECENT_EVENTS, Past
from data.past.tallies import BUCKETS, Entries
from data.past.whole_log import highest_trained
from data.reading.cells import TEXT
from data.shaping.clock import usual_end


def with_items(past: Past, vocabulary: Sequence[str]) -> Past:
    """For a new vocabulary of the history's items."""
    assert past.recipe.history is not None
    key = next(each for each in past.recipe.columns if each.name == past.recipe.history.of)
    return _renumbered(replace(past, items=key.hashes_of_clean(pa.array(vocabulary, TEXT))))


def _renumbered(past: Past) -> Past:
    if not past.recipe.history:
        return past
    *counts, (stamps, facts) = past.folded
    histories = past.recipe.tallies(past.items)[-1].running(Entries(stamps, facts.copy()))
    return replace(past, folded=[*counts, histories])


def with_all_buckets(past: Past) -> Past:
    """Gives rows the buckets beyond those that the model was trained on."""
    highest = [[BUCKETS - 1] * len(each) for each in past.recipe.highest]
    return replace(past, recipe=past.recipe.model_copy(update={"highest": highest}))


def trained_on(past: Past, ids: NDArray[Any]) -> Past:
    """Raises the highest buckets to those that are usual in `ids`, the rows × slots of the past's
    fields as `with_all_buckets` gives them. Rarer ones are lowered in place."""
    recipe, width = past.recipe, len(past.recipe.counts.statistics)
    columns = [ids[:, key * width : (key + 1) * width] for key in range(len(recipe.keys))]
    buckets = [((each - 1) % BUCKETS).astype(np.uint8) for each in columns]
    reached = (highest_trained(recipe, each) for each in buckets)
    highest = [np.maximum(*each).tolist() for each in zip(recipe.highest, reached, strict=True)]
    recipe = recipe.model_copy(update={"highest": highest})
    for key, own in enumerate(columns):
        own[:] = recipe.ids_of(key, buckets[key])
    return replace(past, recipe=recipe)


def carried_on(past: Past, files: Sequence[Events], since: float, most_idle: float) -> Past:
    """The state after these events, without the keys that were idle for `most_idle`.

    Rows from `since` on may yet come late, so it keeps the events that their past needs, if few.
    """
    end = usual_end(np.concatenate([each.moments for each in files]))
    state = past.observed([each.take(each.moments <= end) for each in files])
    horizon = max(since, state.end - most_idle) - state.recipe.delay
    horizon = state.recent.moments[:-MOST_RECENT_EVENTS].max(initial=horizon)
    state = state.folded_until(min(horizon, state.end - state.recipe.delay))
    return _renumbered(state.without_idle_keys(state.end - most_idle))
