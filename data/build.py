"""Builds an encoded dataset: reads the rows, splits them, counts values and writes the ids."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.dataset import (
    MANIFEST,
    SPLITS,
    FieldProfile,
    Profile,
    SplitName,
    SplitProfile,
    array_path,
    full_log_weights,
)
from data.encoding.encoder import Encoder, FieldEncoder
from data.encoding.rules import Categories, Recipe, Scaled, fill_slots
from data.errors import MAX_FIELDS, DataError
from data.progress import Progress
from data.reading.cells import as_text, to_numpy
from data.reading.files import FORMATS, format_suffix
from data.reading.spool import Column, MatrixWriter, SplitColumn, Spool, id_type, write_vector
from data.shaping import splits
from data.shaping.labels import double_correction_warning, read_labels, read_weights
from data.shaping.screening import RepeatFinder, leak_warning
from data.sources import DataSource, Planner


def read_source(source: DataSource, scratch: Path, progress: Progress) -> Spool:
    # A libFM position has two inputs, but seldom gives two fields.
    _check_field_count(min(len(source.features), len(source.tables[0].columns) - 1))
    needed = [
        source.label,
        source.group,
        source.weight,
        source.split.column,
        *dict(source.features),
    ]
    spool = Spool(scratch, [name for name in dict.fromkeys(needed) if name is not None])
    spool.fill(source.tables, source.layout, source.sample, source.seed, progress)
    if not spool.rows:
        raise DataError(f"{source.tables[0].name} gives no rows. Check it, and `data.sample`.")
    _refuse_two_formats([Path(table.name) for table in source.tables], spool.table_rows)
    return spool


def write_dataset(
    source: DataSource, spool: Spool, scratch: Path, folder: Path, progress: Progress
) -> None:
    labels, warnings = read_labels(spool.column(source.label), source.positive)
    weights = None if source.weight is None else read_weights(spool.column(source.weight))
    if weights is not None and 0 < labels.sum() < len(labels):
        means = np.bincount(labels, weights) / np.bincount(labels)
        warnings += double_correction_warning(means[0], means[1], source.negative_rate)
    parts, groups, split_warnings = _assign_rows(source, spool)
    rows = [np.flatnonzero(parts == part).astype(np.uint32) for part in range(len(SPLITS))]
    builder = _Builder(source, scratch, rows, [labels[chosen] for chosen in rows])
    builder.warnings += warnings + split_warnings
    repeats = RepeatFinder(parts, labels)
    for number, (name, planner) in enumerate(source.features):
        progress("Encoding", number / len(source.features))
        column = spool.column(name)
        if builder.add_column(column, planner):
            repeats.add(column.codes)
        del column  # or it would stay in memory while the next one is read
    builder.warnings += repeats.warning() if source.screen_for_repeats else []
    progress("Encoding", 1.0)
    builder.write(folder, groups, weights, progress)


def _check_field_count(count: int) -> None:
    if count > MAX_FIELDS:
        raise DataError(
            f"There are {count:,} fields; the limit is {MAX_FIELDS:,}. List some columns under "
            "`data.ignore`, and keep each category in one column, not one column per value."
        )


def _refuse_two_formats(paths: list[Path], rows: list[int]) -> None:
    """Refuses clicks.csv beside a clicks.parquet of the same length."""
    seen: dict[tuple[Path, str, int], Path] = {}
    for path, count in zip(paths, rows, strict=True):
        if count and (suffix := format_suffix(path)) in (*FORMATS, ".txt"):
            stem = path.name.lower().rpartition(suffix)[0].removesuffix(".snappy")
            if (first := seen.setdefault((path.parent, stem, count), path)) != path:
                raise DataError(
                    f"{path} has the same name and length as {first.name}, so its rows would be "
                    "read twice. Move one away, or choose one format with a glob in `data.path`."
                )


def _assign_rows(
    source: DataSource, spool: Spool
) -> tuple[splits.Parts, NDArray[np.int32] | None, list[str]]:
    """Returns each row's split and group, and warnings."""
    split, groups, warnings = source.split, None, list[str]()
    if source.group is not None:
        users = spool.column(source.group)
        with users.naming_errors():
            users.require_exact_ids()
        is_split = split.by == "group" and split.column == source.group
        groups = splits.group_codes(users)[0] if is_split else users.codes
    if not source.holds_out:
        parts = np.zeros(spool.rows, np.uint8)
    elif source.parts is not None:
        parts = np.repeat(source.parts, np.diff([*spool.table_starts, spool.rows])).astype(np.uint8)
        if not (rows := np.bincount(parts, minlength=len(SPLITS))).all():
            raise DataError(
                f"The {SPLITS[rows.argmin()]} files give no rows. Check them, and `data.sample`."
            )
    elif split.column is not None:
        column = spool.column(split.column)
        if split.by == "time":
            parts, warnings = splits.by_time(column, split, source.date_format)
        else:
            codes, warnings = splits.group_codes(column)
            parts = splits.by_group(codes, column.name, split.fractions, source.seed)
        warnings += splits.lopsided_warning(parts, split, column.name)
    elif split.by == "order":
        parts = splits.in_order(spool.rows, split.fractions)
    else:
        parts = splits.at_random(spool.rows, split.fractions, source.seed)
    return parts, groups, warnings


@dataclass(frozen=True)
class Fitted:
    encoder: FieldEncoder
    ids: NDArray[np.integer]  # the column's distinct values × slots
    scales: NDArray[np.float32] | None  # per distinct value
    cut_short: NDArray[np.bool_] | None  # the values that have more items than slots


@dataclass
class _Builder:
    source: DataSource
    scratch: Path
    rows: list[NDArray[np.uint32]]  # per split
    labels: list[NDArray[np.uint8]]
    encoders: list[FieldEncoder] = field(default_factory=list)
    profiles: list[FieldProfile] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.warnings = list(self.source.warnings)
        self.left_out = dict(self.source.left_out)
        self.ids, self.values = (
            [
                MatrixWriter(self.scratch / f"{split}.{array}", len(rows))
                for split, rows in zip(SPLITS, self.rows, strict=True)
            ]
            for array in ("ids", "values")
        )

    def add_column(self, whole: Column, planner: Planner) -> bool:
        """Adds the fields that the planner makes of a column, and says whether there are any."""
        codes = [whole.codes.take(rows) for rows in self.rows]
        column = SplitColumn(**vars(whole), split_codes=codes, split_labels=self.labels)
        with column.naming_errors():
            plan = planner(column)
            self.warnings += plan.warnings
            if not plan.recipes and plan.reason:
                self.left_out[column.name] = plan.reason
            leaks = []
            for recipe in plan.recipes:
                fitted = fit_field(recipe, column.values, column.counts, plan.min_count)
                self._add_field(fitted, codes, plan.reason)
                if self.source.screen_for_leaks:
                    size = fitted.encoder.field.size
                    leaks += leak_warning(column, fitted.ids, size, fitted.scales)
        self.warnings += leaks[:1]
        return bool(plan.recipes)

    def _add_field(self, fitted: Fitted, codes: list[NDArray[np.int32]], reason: str) -> None:
        recipe, field = fitted.encoder.recipe, fitted.encoder.field
        by_slot = np.ascontiguousarray(fitted.ids.T, id_type(field.size))
        for part, split_codes in enumerate(codes):
            for slot in by_slot:
                self.ids[part].add(slot.take(split_codes))
            if fitted.scales is not None:
                self.values[part].add(fitted.scales.take(split_codes))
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

    def write(
        self,
        folder: Path,
        groups: NDArray[np.int32] | None,
        weights: NDArray[np.float32] | None,
        progress: Progress,
    ) -> None:
        fields = [encoder.field for encoder in self.encoders]
        _check_field_count(len(fields))
        if not fields:
            raise DataError(
                f"{self.source.tables[0].name} has no column to learn from (left out: "
                f"{self.left_out or 'none'}). List some under `data.categorical` or `data.numeric`."
            )
        dtype = id_type(max(field.size - (field.slots == 1) for field in fields))
        # The fingerprint covers the encoded data alone. Neither a renamed column nor a new option
        # changes it, so stored studies can go on.
        meaning = [(e.vocabulary, e.slots, e.field.scaled) for e in self.encoders]
        digests = [hashlib.sha256(json.dumps(meaning).encode()).digest()]
        if (negative_rate := self.source.negative_rate) != 1:
            digests.append(repr(negative_rate).encode())
        sizes = []
        for part, split in enumerate(SPLITS):
            progress("Writing", part / len(SPLITS))
            digests += [
                self.ids[part].write(array_path(folder, split, "ids"), dtype),
                self.values[part].write(array_path(folder, split, "values"), "<f4"),
                write_vector(array_path(folder, split, "labels"), self.labels[part]),
            ]
            if groups is not None:
                codes = groups.take(self.rows[part])
                digests.append(write_vector(array_path(folder, split, "groups"), codes))
            own_weights = None if weights is None else weights.take(self.rows[part])
            if own_weights is not None:
                digests.append(write_vector(array_path(folder, split, "weights"), own_weights))
            sizes.append(_split_profile(split, self.labels[part], own_weights, negative_rate))
        wanted = list(dict.fromkeys(encoder.recipe.column for encoder in self.encoders))
        layout = replace(self.source.layout, wanted=wanted)
        marks = [table.decimal for table in self.source.tables if table.decimal]
        reading = self.source.reading.model_copy(update={"decimal": marks[0] if marks else None})
        Encoder(self.encoders, layout, reading, self.source.target).save(folder)
        profile = Profile(self.profiles, sizes, self.left_out)
        manifest = {
            "fields": [asdict(field) for field in fields],
            "fingerprint": hashlib.sha256(b"".join(digests)).hexdigest()[:16],
            "negative_rate": negative_rate,
            "profile": asdict(profile),
            "warnings": list(dict.fromkeys(self.warnings)) + profile.one_class_problems(),
        }
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
        progress("Writing", 1.0)


def _split_profile(
    name: SplitName,
    labels: NDArray[np.uint8],
    weights: NDArray[np.float32] | None,
    negative_rate: float,
) -> SplitProfile:
    full = full_log_weights(labels, weights, negative_rate)
    by_class = [] if full is None else np.bincount(labels, full, minlength=2).tolist()
    return SplitProfile(name, len(labels), int(labels.sum()), *by_class)


def fit_field(recipe: Recipe, values: pa.Array, counts: NDArray[np.intp], min_count: int) -> Fitted:
    """`counts` says how many training rows hold each of the distinct `values`."""
    rule, inputs = recipe.rule, recipe.looked_up(values)
    tokens = rule.tokens(inputs)
    if not isinstance(rule, Categories):
        tokens = as_text(tokens)
        vocabulary, ids = _count(tokens, counts, min_count, _still_distinct(tokens, values))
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


def _still_distinct(tokens: pa.Array, values: pa.Array) -> bool:
    """Whether the rule left the distinct values as they were, or gave one of them a new name."""
    changed = tokens.filter(pc.not_equal(tokens, values))
    return not changed or (len(changed) == 1 and values.index(changed[0]).as_py() < 0)


def _count(
    tokens: pa.Array, counts: NDArray[np.intp], min_count: int, distinct: bool
) -> tuple[list[str], NDArray[np.int32]]:
    """Numbers the tokens by falling count, then by text, whatever the order of the rows."""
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
