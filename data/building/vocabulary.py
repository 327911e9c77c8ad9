"""A field's vocabulary, counted on training rows, and the ids that it gives to every value."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.cells.text import as_text, to_numpy
from data.encoder import FieldEncoder
from data.rules import Categories, Recipe, Scaled, fill_slots


@dataclass(frozen=True)
class Fitted:
    encoder: FieldEncoder
    ids: NDArray[np.integer]  # the column's distinct values × slots
    scales: NDArray[np.float32] | None  # per distinct value
    cut_short: NDArray[np.bool_] | None  # the values that have more items than slots


def fit_field(recipe: Recipe, values: pa.Array, counts: NDArray[np.intp], min_count: int) -> Fitted:
    """`counts` says how many training rows hold each of the distinct `values`."""
    rule, inputs = recipe.rule, recipe.looked_up(values)
    tokens = rule.tokens(inputs)
    if not isinstance(rule, Categories):
        tokens = as_text(tokens)
        vocabulary, ids = _count(tokens, counts, min_count, distinct=tokens.equals(values))
        scales = rule.scales(inputs) if isinstance(rule, Scaled) else None
        return Fitted(FieldEncoder(recipe, vocabulary), ids[:, None], scales, None)
    lengths = to_numpy(pc.list_value_length(tokens))
    slots = int(np.clip(lengths[counts > 0].max(), 1, rule.max_values))
    owners = to_numpy(pc.list_parent_indices(tokens))
    # An item that no slot holds would get an embedding that is never trained.
    held = np.arange(len(owners)) - to_numpy(tokens.offsets)[owners] < slots
    vocabulary, ids = _count(tokens.flatten(), counts[owners] * held, min_count, distinct=False)
    slotted = fill_slots(tokens, ids, slots, len(vocabulary) + 1)
    return Fitted(FieldEncoder(recipe, vocabulary, slots), slotted, None, lengths > slots)


def _count(
    tokens: pa.Array, counts: NDArray[np.intp], min_count: int, distinct: bool
) -> tuple[list[str], NDArray[np.int32]]:
    """Ids go by falling frequency, then by text, so the order of the rows doesn't matter."""
    owner = None
    if not distinct:
        encoded = tokens.dictionary_encode()
        tokens, owner = encoded.dictionary, to_numpy(encoded.indices)
        counts = np.bincount(owner, counts, len(tokens)).astype(np.intp)
    kept = np.flatnonzero((counts >= min_count) & (to_numpy(pc.binary_length(tokens)) > 0))
    table = pa.table({"count": counts[kept], "token": tokens.take(kept)})
    kept = kept[to_numpy(pc.sort_indices(table, [("count", "descending"), ("token", "ascending")]))]
    ids = np.zeros(len(tokens), np.int32)
    ids[kept] = np.arange(1, len(kept) + 1)
    return to_numpy(tokens.take(kept)).tolist(), ids if owner is None else ids[owner]
