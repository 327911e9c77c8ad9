"""Turns raw rows into the ids that a model was trained on, and stores itself as encoder.json."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.atomic import replacing
from data.cells import EXACT_FLOATS_END, as_text, to_numpy, with_decimal_point
from data.errors import CellError, DataError
from data.options import ReadingOptions
from data.profile import EncodedField
from data.reading.columnar import to_arrow
from data.reading.table import Layout
from data.rules import Categories, Category, Recipe, Scaled, fill_slots

# Entry n - 1 turns a stored encoder of format n into one of format n + 1.
_MIGRATIONS: list[Callable[[dict[str, Any]], dict[str, Any]]] = []
FORMAT = len(_MIGRATIONS) + 1
FILE_NAME = "encoder.json"
UNKNOWN = "(unknown)"
Encoded = tuple[NDArray[np.int64], NDArray[np.float32]]

_INTEGER = re.compile(r"[+-]?[0-9]{1,40}")
_DECIMAL = re.compile(r"[+-]?[0-9]*\.[0-9]+")


@dataclass(frozen=True)
class FieldEncoder:
    recipe: Recipe
    vocabulary: list[str]  # the tokens of ids 1, 2, ...
    slots: int = 1

    @cached_property
    def field(self) -> EncodedField:
        scaled = isinstance(self.recipe.rule, Scaled)
        return EncodedField(self.recipe.name, len(self.vocabulary) + 1, self.slots, scaled)

    def ids(self, values: pa.Array) -> NDArray[np.int64]:
        """Returns the ids of these values, as rows × slots."""
        rule = self.recipe.rule
        typed = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
        if typed and isinstance(rule, Category) and not (rule.hash_buckets or rule.date_format):
            return self._ids_of_numbers(values, rule)[:, None]
        tokens = rule.tokens(values)
        if isinstance(rule, Categories):
            items = _look_up(self._by_token, tokens.flatten())
            return fill_slots(tokens, items, self.slots, self.field.size)
        return _look_up(self._by_token, tokens)[:, None]

    def _ids_of_numbers(self, values: pa.Array, rule: Category) -> NDArray[np.int64]:
        """pandas and Parquet hold the category 007 as 7, and 1.50 as 1.5."""
        if pa.types.is_floating(values.type):
            values = (
                values if pa.types.is_float64(values.type) else values.cast("str").cast("double")
            )
            if (rounded := np.abs(to_numpy(values)) >= EXACT_FLOATS_END).any():
                raise CellError(
                    int(rounded.argmax()),
                    "as a float, this id has lost digits. Read the column as text (`dtype=str`)",
                )
        ids = _look_up(self._by_number, values.fill_null(0) if values.null_count else values)
        if values.null_count or pa.types.is_floating(values.type):
            ids[to_numpy(values.is_null(nan_is_null=True))] = self._by_token.get(rule.missing, 0)
        return ids

    @cached_property
    def _by_token(self) -> dict[str, int]:
        return {token: id for id, token in enumerate(self.vocabulary, 1)}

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

    @cached_property
    def fields(self) -> tuple[EncodedField, ...]:
        return tuple(encoder.field for encoder in self.encoders)

    @property
    def columns(self) -> list[str]:
        """The input columns that it needs."""
        return self.layout.wanted

    def encode(self, frame: pd.DataFrame) -> Encoded:
        """ids (rows × slots) and values (rows × scaled fields), exactly as in training."""
        labels = frame.columns.tolist()
        if len(set(labels)) < len(labels):
            raise DataError("The DataFrame has two columns of the same name. Rename one.")
        names = [str(label) for label in labels]
        lists = {self.layout.find(name, names) for name in self.layout.lists}

        def column(position: int) -> pa.Array:
            mark = None if position in lists else self.reading.decimal
            return with_decimal_point(to_arrow(frame[labels[position]]), mark)

        return self.encode_columns(names, column, "The DataFrame", lambda row: f"position {row}")

    def encode_columns(
        self,
        names: Sequence[str],
        column: Callable[[int], pa.Array],
        origin: str,
        place: Callable[[int], str],
    ) -> Encoded:
        """Encode any table, given its columns by position and a way to name a bad row."""
        inputs = {name: column(self.layout.require(name, names, origin)) for name in self.columns}
        ids, scales = [], []
        for encoder in self.encoders:
            recipe = encoder.recipe
            try:
                values = recipe.looked_up(inputs[recipe.column])
                own = None if recipe.lookup is None else self.layout.find(recipe.name, names)
                if own is not None:  # a new user or movie can bring what the side table lacks
                    values = pc.if_else(pc.equal(values, ""), as_text(column(own)), values)
                ids.append(encoder.ids(values))
                if isinstance(recipe.rule, Scaled):
                    scales.append(recipe.rule.scales(values))
            except CellError as error:
                raise DataError(
                    f"{origin}, {place(error.index)}, column {recipe.column!r}: {error.problem}."
                ) from None
        matrix = np.stack(scales, axis=1) if scales else np.empty((len(ids[0]), 0), np.float32)
        return np.concatenate(ids, axis=1), matrix

    def decode(self, field_name: str, id: int) -> str:
        """The raw value, or the bucket, that an id stands for."""
        for encoder in self.encoders:
            if encoder.recipe.name == field_name:
                if not 0 <= id < encoder.field.size:
                    raise IndexError(f"{field_name!r} has no id {id}")
                return encoder.vocabulary[id - 1] if id else UNKNOWN
        raise KeyError(field_name)

    def save(self, folder: Path | str) -> None:
        """Write `encoder.json`, in which a token's id is its position in `vocabulary`."""
        fields = [
            asdict(encoder.field)
            | encoder.recipe.model_dump(exclude_none=True)
            | {"vocabulary": [None, *encoder.vocabulary]}
            for encoder in self.encoders
        ]
        document = {
            "format": FORMAT,
            "layout": asdict(self.layout),
            "reading": self.reading.model_dump(),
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
                )
                for field in document["fields"]
            ]
            return cls(
                encoders, Layout(**document["layout"]), ReadingOptions(**document["reading"])
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DataError(
                f"{path} is missing or damaged ({error}). Copy the model's whole folder again."
            ) from error
