"""Turns raw rows into the ids that a model was trained on, and stores itself as encoder.json."""

import json
import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from dataclasses import field as attribute
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.atomic import replacing
from data.dataset import EncodedField
from data.encoding.rules import (
    Categories,
    Category,
    LogSquare,
    Quantiles,
    Recipe,
    Rule,
    Scaled,
    fill_slots,
)
from data.errors import CellError, DataError, DataWarning, quoted
from data.guessing.notation import settle_decimal_marks, settle_rule
from data.options import ReadingOptions, ScoringOptions, Target
from data.reading.cells import ITEM_MARK, as_text, require_exact_ids, to_numpy, with_decimal_point
from data.reading.columnar import FrameReader
from data.reading.table import Cells, Layout, TableReader

if TYPE_CHECKING:
    import pandas as pd

FILE_NAME = "encoder.json"
UNKNOWN = "(unknown)"
Encoded = tuple[NDArray[np.int64], NDArray[np.float32]]
_NO_OPTIONS = ScoringOptions()
_BOOLEANS = {"true": "1", "false": "0", "1": "true", "0": "false"}
_INTEGER = re.compile(r"[+-]?[0-9]{1,40}")
_DECIMAL = re.compile(r"[+-]?[0-9]*\.[0-9]+")


def _from_format_1(document: dict[str, Any]) -> dict[str, Any]:
    """Format 2 added each field's unknown share, and the fixed order of Criteo and Avazu."""
    aliases = document["layout"]["aliases"]
    document["layout"]["fixed_order"] = "label" in aliases or "click" in aliases
    return document | {"fields": [each | {"unknown_share": None} for each in document["fields"]]}


# Entry n - 1 turns a stored encoder of format n into one of format n + 1.
_MIGRATIONS = [_from_format_1]
FORMAT = len(_MIGRATIONS) + 1


@dataclass(frozen=True)
class FieldEncoder:
    recipe: Recipe
    vocabulary: list[str]  # the tokens of ids 1, 2, ...
    slots: int = 1
    unknown_share: float | None = attribute(default=None, compare=False)  # in validation

    @cached_property
    def field(self) -> EncodedField:
        rule, order = self.recipe.rule, tuple[int, ...]()
        if isinstance(rule, Quantiles | LogSquare):
            order = tuple(self._by_token[token] for token in rule.ascending(self.vocabulary))
        size = len(self.vocabulary) + 1
        return EncodedField(self.recipe.name, size, self.slots, isinstance(rule, Scaled), order)

    def ids(self, values: pa.Array, rule: Rule) -> NDArray[np.int64]:
        """Returns rows × slots. `rule` is the recipe's rule in the notation of these values."""
        if isinstance(rule, Category) and pa.types.is_floating(values.type):
            require_exact_ids(to_numpy(values), pa.types.is_float32(values.type))
        typed = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
        if typed and isinstance(rule, Category) and not (rule.hash_buckets or rule.date_format):
            return self._ids_of_numbers(values, rule)[:, None]
        tokens = rule.tokens(values)
        if isinstance(rule, Categories):
            items = _look_up(self._by_token, tokens.flatten())
            return fill_slots(tokens, items, self.slots, self.field.size)
        return _look_up(self._by_token, tokens)[:, None]

    def _ids_of_numbers(self, values: pa.Array, rule: Category) -> NDArray[np.int64]:
        """Looks numbers up by value, since pandas holds the category 007 as 7, and 1.50 as 1.5."""
        if pa.types.is_floating(values.type) and not pa.types.is_float64(values.type):
            values = values.cast("str").cast("double")
        ids = _look_up(self._by_number, values.fill_null(0) if values.null_count else values)
        if values.null_count or pa.types.is_floating(values.type):
            ids[to_numpy(values.is_null(nan_is_null=True))] = self._by_token.get(rule.missing, 0)
        return ids

    @cached_property
    def _by_token(self) -> dict[str, int]:
        ids = {token: id for id, token in enumerate(self.vocabulary, 1)}
        for token, synonym in _BOOLEANS.items():
            if token in ids:
                ids.setdefault(synonym, ids[token])
        return ids

    @cached_property
    def _by_number(self) -> dict[float, int]:
        ids: dict[float, int] = {}
        for token, id in self._by_token.items():
            parse = int if _INTEGER.fullmatch(token) else _DECIMAL.fullmatch(token) and float
            # Where 7 and 007 are both categories, the number 7 is the former.
            if parse and (parse(token) not in ids or str(parse(token)) == token):
                ids[parse(token)] = id
        return ids


def _look_up(ids: dict[Any, int], keys: pa.Array) -> NDArray[np.int64]:
    """Uses a dict, because Arrow would hash the whole vocabulary again at every call."""
    if not isinstance(keys, pa.DictionaryArray):
        keys = keys.dictionary_encode()
    distinct = to_numpy(keys.dictionary).tolist()
    found = np.fromiter(map(ids.get, distinct, repeat(0)), np.int64, len(distinct))
    return found.take(to_numpy(keys.indices))


@dataclass(frozen=True)
class Encoder:
    encoders: list[FieldEncoder]
    layout: Layout  # of the files that it can score
    reading: ReadingOptions  # as in training
    target: Target

    @cached_property
    def fields(self) -> tuple[EncodedField, ...]:
        return tuple(encoder.field for encoder in self.encoders)

    @property
    def columns(self) -> list[str]:
        """The input columns that it needs."""
        return self.layout.wanted

    def encode(self, frame: "pd.DataFrame", notation: ScoringOptions | None = None) -> Encoded:
        """Returns ids (rows × slots) and values (rows × scaled fields), exactly as in training."""
        labels = {str(label): label for label in frame.columns.tolist()}
        if len(labels) < len(frame.columns):
            raise DataError("The DataFrame has two columns of the same name. Rename one.")
        needed = [self.layout.find(name, labels) for name in self.columns]
        if None not in needed:  # converting the other columns would take time
            own = [e.recipe.name for e in self.encoders if e.recipe.lookup is not None]
            needed += [self.layout.find(name, labels) for name in own]
            labels = {name: labels[name] for name in needed if name is not None}
        table = FrameReader({name: frame[label] for name, label in labels.items()})
        tally = UnknownTally(self)
        ((_, encoded),) = self.encode_table(
            table, lambda: [table.cells], notation or _NO_OPTIONS, tally
        )
        tally.warn()
        return encoded

    def encode_table(
        self,
        table: TableReader,
        blocks: Callable[[], Iterable[Cells]],
        notation: ScoringOptions,
        tally: "UnknownTally",
    ) -> Iterator[tuple[Cells, Encoded]]:
        """Yields each of the table's `blocks` with its ids and values."""
        names = {name: self.layout.require(name, table) for name in self.columns}
        recipes = [encoder.recipe for encoder in self.encoders]
        roles = {names[r.column]: Category.role if r.lookup else r.rule.role for r in recipes}
        marks = settle_decimal_marks(table, blocks, roles, notation.decimal, self.reading.decimal)
        rules = [settle_rule(table, blocks, names[r.column], r.rule, notation) for r in recipes]
        start = 0
        for cells in blocks():
            inputs = {
                n: with_decimal_point(table.inputs[n](cells), marks[n]) for n in names.values()
            }
            ids, scales = [], []
            for encoder, recipe, rule in zip(self.encoders, recipes, rules, strict=True):
                try:
                    values = recipe.looked_up(inputs[names[recipe.column]])
                    # A new user or movie can bring what the side table lacks.
                    if recipe.lookup and (own := self.layout.find(recipe.name, table.inputs)):
                        brought = as_text(table.inputs[own](cells))
                        values = pc.if_else(pc.equal(values, ""), brought, values)
                    ids.append(encoder.ids(values, rule))
                    if isinstance(rule, Scaled):
                        scales.append(rule.scales(values))
                except CellError as error:
                    raise table.bad_cell(
                        start + error.index, recipe.column, error.problem
                    ) from None
                tally.add(encoder, ids[-1], inputs[names[recipe.column]])
            start += len(ids[0])
            matrix = np.stack(scales, axis=1) if scales else np.empty((len(ids[0]), 0), np.float32)
            yield cells, (np.concatenate(ids, axis=1), matrix)

    def decode(self, field_name: str, id: int) -> str:
        """Returns the raw value, or the bucket, that an id stands for."""
        for encoder in self.encoders:
            if encoder.recipe.name == field_name:
                if not 0 <= id < encoder.field.size:
                    raise IndexError(f"{field_name!r} has no id {id}")
                return encoder.vocabulary[id - 1] if id else UNKNOWN
        raise KeyError(field_name)

    def save(self, folder: Path | str) -> None:
        """Writes `encoder.json`, in which a token's id is its position in `vocabulary`."""
        fields = [
            asdict(encoder.field)
            | encoder.recipe.model_dump(exclude_none=True)
            | {"unknown_share": encoder.unknown_share, "vocabulary": [None, *encoder.vocabulary]}
            for encoder in self.encoders
        ]
        document = {
            "format": FORMAT,
            "layout": asdict(self.layout),
            "reading": self.reading.model_dump(),
            "target": self.target.model_dump(),
            "fields": fields,
        }
        with replacing(Path(folder) / FILE_NAME) as new:
            new.write_text(json.dumps(document, ensure_ascii=False) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        """Reads the `encoder.json` in `folder`, which any earlier release may have written."""
        path = Path(folder) / FILE_NAME
        try:
            document = json.loads(path.read_text(encoding="utf-8"))
            if document["format"] > FORMAT:
                raise DataError(
                    f"{path} has format {document['format']}, and this version reads formats up "
                    f"to {FORMAT}. A newer dcap-study wrote it: upgrade yours."
                )
            for migrate in _MIGRATIONS[document["format"] - 1 :]:
                document = migrate(document)
            encoders = [
                FieldEncoder(
                    Recipe(**{key: field[key] for key in Recipe.model_fields if key in field}),
                    field["vocabulary"][1:],
                    field["slots"],
                    field["unknown_share"],
                )
                for field in document["fields"]
            ]
            return cls(
                encoders,
                Layout(**document["layout"]),
                ReadingOptions(**document["reading"]),
                Target(**document.get("target", {})),
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DataError(
                f"{path} is missing or damaged ({error}). Copy the model's whole folder again."
            ) from error


class UnknownTally:
    """Counts the unknown values in rows to score, and warns of fields with far too many."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoders = encoder.encoders
        self._unknown, self._values = Counter[str](), Counter[str]()
        self._examples: dict[str, pa.Array] = {}

    def add(self, encoder: FieldEncoder, ids: NDArray[np.int64], values: pa.Array) -> None:
        name, filled = encoder.recipe.name, int(np.count_nonzero(ids))
        self._unknown[name] += ids.size - filled
        unused = int((ids == encoder.field.size).sum()) if encoder.slots > 1 else 0
        self._values[name] += ids.size - unused
        if filled < ids.size and name not in self._examples:
            self._examples[name] = values.slice(int(ids.argmin()) // encoder.slots, 1)

    def shares(self) -> Iterator[tuple[str, float, float | None]]:
        """Yields each field's name, its share of unknown values, and validation's share."""
        for encoder in self._encoders:
            name = encoder.recipe.name
            yield name, self._unknown[name] / max(1, self._values[name]), encoder.unknown_share

    def warn(self) -> None:
        for encoder, (name, share, usual) in zip(self._encoders, self.shares(), strict=True):
            count = self._values[name]
            # An encoder of format 1 stores no share, so it warns only if most values are unknown.
            if _far_above(share, count, 0.6 if usual is None and count > 20 else usual or 0.0):
                here = as_text(self._examples[name])[0].as_py().replace(ITEM_MARK, "|")
                known = ", ".join(map(quoted, encoder.vocabulary[:2])) or "no value"
                warnings.warn(
                    f"Field {name!r} is unknown or missing in {share:.0%} of the values to score"
                    + ("" if usual is None else f", and in {usual:.0%} of validation's")
                    + f". These rows have {quoted(here)}, where training had {known}. Unless the "
                    "values are really new, spell them as in training.",
                    DataWarning,
                    stacklevel=2,
                )


def _far_above(share: float, count: int, usual: float) -> bool:
    """Whether a share is far above the usual one, and by Chernoff's bound not by chance."""
    if share < min(2 * usual + 0.2, (1 + usual) / 2) or usual >= 1:
        return False
    chance = max(usual, 0.02)
    divergence = share * math.log(share / chance)
    if share < 1:
        divergence += (1 - share) * math.log((1 - share) / (1 - chance))
    return count * divergence > math.log(1000)
