"""One field's vocabulary: how it is counted in training, and how values are looked up in it."""

import re
from dataclasses import dataclass
from dataclasses import field as attribute
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.dataset import EncodedField
from data.encoding.rules import Categories, Category, LogSquare, Quantiles, Recipe, Rule, Scaled
from data.guessing.notation import list_separator_to_score
from data.reading.cells import (
    TEXT,
    as_text,
    clean,
    holds_any,
    matches,
    require_exact_ids,
    to_numpy,
    try_numbers,
)
from data.shaping.spelling import NULLS, Lookalikes, Numbering, Respellings, spelling_matters

_BOOLEANS = {"true": "1", "false": "0", "1": "true", "0": "false"}
_INTEGER = re.compile(r"[+-]?[0-9]{1,40}")
_DECIMAL = re.compile(r"[+-]?[0-9]*\.[0-9]+")


@dataclass(frozen=True)
class FieldEncoder:
    recipe: Recipe
    vocabulary: list[str]  # the tokens of ids 1, 2, ...
    slots: int = 1
    unknown_share: float | None = attribute(default=None, compare=False)  # in validation
    exact_spelling: bool = False  # set if the study's rows held values such as Sale and sale

    @cached_property
    def field(self) -> EncodedField:
        rule, order = self.recipe.rule, tuple[int, ...]()
        if isinstance(rule, Quantiles | LogSquare):
            order = tuple(self.by_token[token] for token in rule.ascending(self.vocabulary))
        size = len(self.vocabulary) + 1
        name, is_scaled, unknown = self.recipe.name, isinstance(rule, Scaled), self.unknown_share
        return EncodedField(name, size, self.slots, is_scaled, order, unknown_share=unknown or 0.0)

    def ids(self, values: pa.Array, rule: Rule) -> NDArray[np.int64]:
        """Returns rows × slots. `rule` is the recipe's rule in the notation of these values."""
        if isinstance(rule, Categories):
            return self._ids_of_lists(values, rule)
        if isinstance(rule, Category):
            if pa.types.is_floating(values.type):
                require_exact_ids(to_numpy(values), pa.types.is_float32(values.type))
            typed = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
            if typed and rule.keeps_text:
                return self._ids_of_numbers(values, rule)[:, None]
            if self.vocabulary and self.vocabulary[0].isdigit() and holds_any(values, b"+"):
                rounded = matches(values, r"\d(\.\d+)?[eE]\+\d+")  # as a spreadsheet saves an id
                require_exact_ids(try_numbers(as_text(values)) * rounded, single_precision=False)
            if rule.keeps_text and not rule.numbers:  # `by_token` does the rest of the rule's work
                return self._look_up(self.by_token, clean(values))[:, None]
        return self._look_up(self.by_token, rule.tokens(values))[:, None]

    def _ids_of_lists(self, values: pa.Array, rule: Categories) -> NDArray[np.int64]:
        lists = rule.tokens(values)
        items = self._look_up(self.by_token, lists.flatten())

        def are_known(pieces: pa.Array) -> NDArray[np.bool_]:
            return self._look_up(self.by_token, pieces) > 0

        if rule.keeps_text and not items.all():
            unknown = lists.flatten().filter(items == 0)
            if found := list_separator_to_score(values, unknown, rule.separator, are_known):
                lists = rule.model_copy(update={"separator": found.value}).tokens(values)
                items = self._look_up(self.by_token, lists.flatten())
        return _fill_slots(lists, items, self.slots, self.field.size)

    def _ids_of_numbers(self, values: pa.Array, rule: Category) -> NDArray[np.int64]:
        """Looks numbers up by value, since pandas holds the category 007 as 7, and 1.50 as 1.5."""
        if pa.types.is_floating(values.type) and not pa.types.is_float64(values.type):
            values = values.cast("str").cast("double")
        ids = self._look_up(self._by_number, values.fill_null(0) if values.null_count else values)
        if values.null_count or pa.types.is_floating(values.type):
            ids[to_numpy(values.is_null(nan_is_null=True))] = self.by_token.get(rule.missing, 0)
        return ids

    def _look_up(self, ids: dict[Any, int], keys: pa.Array) -> NDArray[np.int64]:
        """Uses a dict, because Arrow would hash the whole vocabulary again at every call."""
        if not isinstance(keys, pa.DictionaryArray):
            keys = keys.dictionary_encode()
        distinct = to_numpy(keys.dictionary).tolist()
        found = np.fromiter(map(ids.get, distinct, repeat(0)), np.int64, len(distinct))
        if not found.all() and self._respellings:
            self._respellings.complete(keys.dictionary, found)
        return found.take(to_numpy(keys.indices))

    @cached_property
    def by_token(self) -> dict[str, int]:
        ids = {token: id for id, token in enumerate(self.vocabulary, 1)}
        for token, synonym in _BOOLEANS.items():
            if token in ids:
                ids.setdefault(synonym, ids[token])
        if isinstance(rule := self.recipe.rule, Category) and rule.missing in ids:
            ids.update({null: ids[rule.missing] for null in ("", *NULLS) if null not in ids})
        return ids

    @cached_property
    def lookalikes(self) -> Lookalikes:
        return Lookalikes(self.vocabulary)

    @cached_property
    def numbering(self) -> Numbering:
        return Numbering(self.vocabulary, self.by_token)

    @cached_property
    def _respellings(self) -> Respellings | None:
        if self.exact_spelling or not self.recipe.rule.keeps_text:
            return None
        if spelling_matters(pa.array(self.vocabulary, TEXT), self.vocabulary):  # before format 3
            return None
        return Respellings(self.vocabulary, self.by_token)

    @cached_property
    def _by_number(self) -> dict[float, int]:
        ids: dict[float, int] = {}
        for token, id in self.by_token.items():
            parse = int if _INTEGER.fullmatch(token) else _DECIMAL.fullmatch(token) and float
            # Where 7 and 007 are both categories, the number 7 is the former.
            if parse and (parse(token) not in ids or str(parse(token)) == token):
                ids[parse(token)] = id
        return ids


@dataclass(frozen=True)
class Fitted:
    encoder: FieldEncoder
    ids: NDArray[np.integer]  # the column's distinct values × slots
    scales: NDArray[np.float32] | None  # per distinct value
    cut_short: NDArray[np.bool_] | None  # the values that have more items than slots


def fit_field(recipe: Recipe, values: pa.Array, counts: NDArray[np.intp], min_count: int) -> Fitted:
    """`counts` says how many training rows hold each of the distinct `values`."""
    inputs = recipe.looked_up(values)
    rule = recipe.rule.with_habits_of(inputs)
    recipe = recipe.model_copy(update={"rule": rule})
    tokens = rule.tokens(inputs)
    if not isinstance(rule, Categories):
        tokens = as_text(tokens)
        vocabulary, ids, distinct = _count(
            tokens, counts, min_count, _still_distinct(tokens, values)
        )
        exact = rule.keeps_text and spelling_matters(distinct, vocabulary)
        scales = rule.scales(inputs) if isinstance(rule, Scaled) else None
        encoder = FieldEncoder(recipe, vocabulary, exact_spelling=exact)
        return Fitted(encoder, ids[:, None], scales, None)
    lengths = to_numpy(pc.list_value_length(tokens))
    slots = int(np.clip(lengths[counts > 0].max(), 1, rule.max_values))
    owners = to_numpy(pc.list_parent_indices(tokens))
    # An item that no slot holds would get an embedding that is never trained.
    held = np.arange(len(owners)) - to_numpy(tokens.offsets)[owners] < slots
    vocabulary, ids, distinct = _count(tokens.flatten(), counts[owners] * held, min_count, False)
    exact = rule.keeps_text and spelling_matters(distinct, vocabulary)
    encoder = FieldEncoder(recipe, vocabulary, slots, exact_spelling=exact)
    slotted = _fill_slots(tokens, ids, slots, len(vocabulary) + 1)
    return Fitted(encoder, slotted, None, lengths > slots)


def _still_distinct(tokens: pa.Array, values: pa.Array) -> bool:
    """Whether the rule left the distinct values as they were, or gave one of them a new name."""
    changed = tokens.filter(pc.not_equal(tokens, values))
    return not changed or (len(changed) == 1 and values.index(changed[0]).as_py() < 0)


def _count(
    tokens: pa.Array, counts: NDArray[np.intp], min_count: int, are_distinct: bool
) -> tuple[list[str], NDArray[np.int32], pa.Array]:
    """Numbers the tokens by falling count, then by text, whatever the order of the rows.

    Returns the vocabulary, each token's id, and the distinct tokens.
    """
    owner = None
    if not are_distinct:
        encoded = tokens.dictionary_encode()
        tokens, owner = encoded.dictionary, to_numpy(encoded.indices)
        counts = np.bincount(owner, counts, len(tokens)).astype(np.intp)
    kept = np.flatnonzero((counts >= min_count) & (to_numpy(pc.binary_length(tokens)) > 0))
    table = pa.table({"count": counts[kept], "token": tokens.take(kept)})
    kept = kept[to_numpy(pc.sort_indices(table, [("count", "descending"), ("token", "ascending")]))]
    ids = np.zeros(len(tokens), np.int32)
    ids[kept] = np.arange(1, len(kept) + 1)
    return to_numpy(tokens.take(kept)).tolist(), ids if owner is None else ids[owner], tokens


def _fill_slots(
    lists: pa.Array, item_ids: NDArray[np.integer], slots: int, size: int
) -> NDArray[np.int64]:
    """Returns the ids of each list's first items, padded with `size`. An empty list gives a 0."""
    owners = to_numpy(pc.list_parent_indices(lists))
    places = np.arange(len(owners)) - to_numpy(lists.offsets)[owners]
    ids = np.full((len(lists), slots), size, np.int64)
    ids[:, 0] = 0
    fits = places < slots
    ids[owners[fits], places[fits]] = item_ids[fits]
    return ids
