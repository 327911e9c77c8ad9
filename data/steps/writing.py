"""Encodes a source's columns one at a time, and writes the arrays of each split."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from data.dataset import SPLITS, EncodedField, FieldProfile, array_path
from data.encoding.fields import FieldEncoder, Fitted, fit_field
from data.encoding.matrices import MatrixWriter, id_type, write_vector
from data.encoding.rules import Categories
from data.errors import MAX_FIELDS, DataError
from data.progress import Progress
from data.reading.spool import Column, SplitColumn
from data.shaping import leaks
from data.sources import ColumnPlan, Planner

Vectors = dict[str, NDArray[np.generic]]  # by the name of an array, a value for each row


def check_field_count(count: int) -> None:
    if count > MAX_FIELDS:
        raise DataError(
            f"There are {count:,} fields; the limit is {MAX_FIELDS:,}. List some columns under "
            "`data.ignore`, and keep each category in one column, not one column per value."
        )


class FieldWriter:
    """`rows` are the rows of each split."""

    def __init__(
        self, scratch: Path, rows: list[NDArray[np.uint32]], labels: NDArray[np.uint8]
    ) -> None:
        self.rows, self.labels = rows, [labels[chosen] for chosen in rows]
        self._all_labels = labels
        self.encoders: list[FieldEncoder] = []
        self.wide_fields: list[EncodedField] = []  # those of the past, which come last
        self.profiles: list[FieldProfile] = []
        self.leaks: dict[str, str] = {}  # how each column leaks, if it does
        self.warnings: list[str] = []
        self._ids, self._values = (
            [
                MatrixWriter(scratch / f"{split}.{array}", len(chosen))
                for split, chosen in zip(SPLITS, rows, strict=True)
            ]
            for array in ("ids", "values")
        )

    def add_column(self, whole: Column, planner: Planner, may_leak: bool) -> ColumnPlan:
        codes = [whole.codes.take(rows) for rows in self.rows]
        column = SplitColumn(**vars(whole), split_codes=codes, split_labels=self.labels)
        with column.naming_errors():
            plan = planner(column)
            self.warnings += plan.warnings
            for recipe in plan.recipes:
                fitted = fit_field(recipe, column.values, column.counts, plan.min_count)
                self._add_field(fitted, codes, plan.reason)
                ids, size = fitted.ids, fitted.encoder.field.size
                if may_leak and (how := leaks.as_predictor(column, ids, size, fitted.scales)):
                    self.leaks[column.name] = how
        if may_leak and plan.recipes and (how := leaks.as_summary(whole, self._all_labels)):
            self.leaks.setdefault(column.name, how)
        return plan

    def _add_field(self, fitted: Fitted, codes: list[NDArray[np.int32]], reason: str) -> None:
        recipe, field = fitted.encoder.recipe, fitted.encoder.field
        by_slot = np.ascontiguousarray(fitted.ids.T, id_type(field.size))
        for part, split_codes in enumerate(codes):
            for slot in by_slot:
                self._ids[part].add(slot.take(split_codes))
            if fitted.scales is not None:
                self._values[part].add(fitted.scales.take(split_codes))
        in_validation = by_slot[:, codes[1]]
        unknown = float((in_validation == 0).sum() / max(1, (in_validation < field.size).sum()))
        self.encoders.append(replace(fitted.encoder, unknown_share=unknown))
        self.profiles.append(
            FieldProfile(field.name, recipe.rule.role, field.size, unknown, recipe.column, reason)
        )
        # To name a column under `keep_last` is to expect that its lists are cut.
        keeps_last = isinstance(recipe.rule, Categories) and recipe.rule.keep_last
        if fitted.cut_short is not None and fitted.cut_short.any() and not keeps_last:
            rows = sum(int(fitted.cut_short[split_codes].sum()) for split_codes in codes)
            self.warnings.append(
                f"Field {field.name!r} keeps a row's first {field.slots} values (the most in "
                f"training, up to `data.max_values`); {rows:,} rows have more. If it is a history "
                "that ends with the latest, list it under `data.keep_last`."
            )

    def add_wide_field(
        self, field: EncodedField, ids: Callable[[NDArray[np.uint32]], NDArray[Any]]
    ) -> None:
        """`ids` gives rows × slots for some of the source's rows."""
        for matrix, rows in zip(self._ids, self.rows, strict=True):
            matrix.add_wide(field.slots, partial(lambda rows, part: ids(rows[part]), rows))
        self.wide_fields.append(field)
        role = "history" if field.history_of else "past"
        self.profiles.append(FieldProfile(field.name, role, field.size, 0.0, field.name, ""))

    @property
    def fields(self) -> list[EncodedField]:
        return [encoder.field for encoder in self.encoders] + self.wide_fields

    def write(
        self,
        folder: Path,
        vectors: Vectors,
        hashed_as: Vectors,
        negative_rate: float,
        progress: Progress,
    ) -> str:
        """Writes the ids and the `vectors`, and returns their fingerprint.

        The fingerprint covers the encoded data alone. Neither a renamed column nor a new option
        changes it, so stored studies can go on. In it, `hashed_as` stands in for some vectors.
        """
        fields = self.fields
        check_field_count(len(fields))
        dtype = id_type(
            max(field.size - (field.slots == 1 and not field.is_past) for field in fields)
        )
        meaning = [(e.vocabulary, e.slots, e.field.scaled) for e in self.encoders]
        digests = [hashlib.sha256(json.dumps(meaning).encode()).digest()]
        if negative_rate != 1:
            digests.append(repr(negative_rate).encode())
        for part, (split, rows) in enumerate(zip(SPLITS, self.rows, strict=True)):
            progress("Writing", part / len(SPLITS))
            digests.append(self._ids[part].write(array_path(folder, split, "ids"), dtype))
            digests.append(self._values[part].write(array_path(folder, split, "values"), "<f4"))
            for name, vector in vectors.items():
                digests.append(write_vector(array_path(folder, split, name), vector.take(rows)))
                if name in hashed_as:
                    digests[-1] = hashlib.sha256(hashed_as[name].take(rows).data).digest()
        return hashlib.sha256(b"".join(digests)).hexdigest()[:16]
