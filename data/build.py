"""Builds a dataset: reads the rows, splits and encodes them, and checks for copies and leaks."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from data.dataset import MANIFEST, SPLITS, Profile, SplitProfile, array_path, full_log_weights
from data.encoding.encoder import Encoder
from data.encoding.upkeep import Upkeep
from data.errors import DataError
from data.guessing import notation
from data.option_types import ReadingOptions
from data.options import DataOptions
from data.past.state import Past
from data.progress import Progress
from data.reading.files import FORMATS, format_suffix
from data.reading.spool import Spool
from data.shaping.clock import Clock, RowTimes, stray_warnings, usual_end
from data.shaping.impressions import marks_in
from data.shaping.labels import read_labels
from data.shaping.leaks import refuse_leaks
from data.shaping.users import user_codes
from data.shaping.weights import read_weights, refuse_dominant_rows, refuse_double_correction
from data.sources import DataSource
from data.sources.side_tables import check_matches
from data.steps.assigning import Assignment, assign_rows
from data.steps.encoding import encode_fields
from data.steps.guessed import guessed_options
from data.steps.past import PastStep
from data.steps.writing import FieldWriter, Vectors, check_field_count

Labels = NDArray[np.uint8]


def build(
    options: DataOptions, source: DataSource, scratch: Path, folder: Path, progress: Progress
) -> None:
    spool = _read(source, scratch, progress)
    is_trusted, may_lack = source.label in source.trusted, not source.holds_out or source.sample < 1
    labels = read_labels(spool.column(source.label), source.positive, is_trusted, may_lack)
    users, hashed_as, warnings = _users(source, spool)
    requests = user_codes(spool.column(source.request), True) if source.request else None
    groups = _groups_to_split(source, spool, users)
    assignment = assign_rows(source, spool, labels, groups, requests)
    weights = _weights(source, spool, labels, assignment)
    times = _times(source, spool, assignment)
    for join, side in zip(source.joins, source.log.sides, strict=True):
        warnings += check_matches(join, side, spool, times) + list(side.warnings)

    writer, plans, copies = encode_fields(source, spool, labels, assignment, scratch, progress)
    refuse_leaks(writer.leaks, source.trusted)
    left_out = source.left_out | {n: p.reason for n, p in plans if p.reason and not p.recipes}
    if not writer.encoders:
        raise DataError(
            f"{source.tables[0].name} has no column to learn from (left out: "
            f"{left_out or 'none'}). List some under `data.categorical` or `data.numeric`."
        )
    guesses, past = guessed_options(options, source, assignment, dict(plans)), None
    if source.past:
        has_copies, own = copies is not None, times if _past_has_times(source, assignment) else None
        step = PastStep(source, spool, writer, assignment, labels, weights, groups, has_copies, own)
        asked, guessed = step.completed(source.past, left_out)
        past, guesses = step.add_fields(asked, progress), guesses | guessed
        warnings += stray_warnings(own.clock, own[:]) if own and past else []
        source = replace(source, log=replace(source.log, clock=step.clock or source.log.clock))
    if shown := source.log.impressions:
        marks = marks_in(spool.column(shown.item).values)
        source = replace(source, log=replace(source.log, marks_in_items=marks))
    vectors: dict[str, NDArray[np.generic] | None]
    vectors = {"labels": labels, "groups": users, "weights": weights, "requests": requests}
    if not source.holds_out:
        vectors, copies = vectors | {"moments": assignment.moments, "copies": copies}, None
    dropped = labels[:0] if copies is None else labels[copies]
    present: Vectors = {name: each for name, each in vectors.items() if each is not None}
    fingerprint = writer.write(folder, present, hashed_as, source.negative_rate, progress)
    for name, rows in zip(SPLITS, writer.rows, strict=True) if source.holds_out else ():
        np.save(array_path(folder, name, "places"), spool.places(rows))

    upkeep = _upkeep(options, assignment, times, writer.rows[0])
    found = {key: each.value for key, each in guesses.items()}
    encoder = _encoder(source, writer, past, upkeep, found)
    if times and not source.holds_out:
        ids, rows = np.load(array_path(folder, "train", "ids"), mmap_mode="r"), writer.rows[0]
        encoder = encoder.with_last_rows(ids, labels[rows], times[rows])
    encoder.save(folder)
    profile = Profile(
        writer.profiles,
        _split_profiles(writer, weights, source.negative_rate),
        left_out,
        assignment.split.min_positives * source.holds_out,
        len(dropped),
        [name for name, plan in plans if plan.guess and plan.guess.doubtful],
        int(dropped.sum()),
    )
    warnings = [*source.warnings, *warnings, *assignment.warnings, *writer.warnings]
    manifest = {
        "fields": list(map(asdict, writer.fields)),
        "fingerprint": fingerprint,
        "negative_rate": source.negative_rate,
        "profile": asdict(profile),
        "guesses": {key: [each.value, each.reason] for key, each in guesses.items()},
        "warnings": list(dict.fromkeys(warnings)),
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
    progress("Writing", 1.0)


def _read(source: DataSource, scratch: Path, progress: Progress) -> Spool:
    # A libFM position has two inputs, but seldom gives two fields.
    check_field_count(min(len(source.features), len(source.tables[0].columns) - 1))
    needed = [source.label, source.group, source.request, source.weight, *source.split.columns]
    needed += [*dict(source.features), *source.time_columns, source.time]
    needed += [key.name for side in source.log.sides for key in side.keys]
    needed += [source.log.impressions.item] if source.log.impressions else []
    needed += source.past.columns if source.past else []
    spool = Spool(scratch, [name for name in dict.fromkeys(needed) if name is not None])
    find_mark = notation.decimal_mark_of_sample
    sample = 1.0 if source.samples_after_reading else source.sample
    spool.fill(source.tables, source.layout, sample, source.seed, progress, find_mark)
    if not spool.rows:
        raise DataError(f"{source.tables[0].name} gives no rows. Check it, and `data.sample`.")
    _refuse_two_formats([Path(table.name) for table in source.tables], spool.table_rows)
    return spool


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


def _users(source: DataSource, spool: Spool) -> tuple[NDArray[np.int32] | None, Vectors, list[str]]:
    """Returns each row's user, what stands for them in the fingerprint, and warnings."""
    if source.group is None:
        return None, {}, []
    column = spool.column(source.group)
    with column.naming_errors():
        column.require_exact_ids()
    users = user_codes(column, source.group in source.trusted)
    if not (anonymous := users != column.codes).any():
        return users, {}, []
    commonest = column.values[int(np.bincount(column.codes[anonymous]).argmax())].as_py()
    warning = (
        f"{anonymous.sum():,} rows have no {column.name!r}, or a placeholder: mostly "
        f"{commonest!r}. Each counts as a user of its own."
    )
    # So few rows move no figure, and a stored study that counted them as one user can go on.
    is_slight = anonymous.mean() < 0.01 and source.split.columns != [source.group]
    return users, {"groups": column.codes} if is_slight else {}, [warning]


def _groups_to_split(
    source: DataSource, spool: Spool, users: NDArray[np.int32] | None
) -> NDArray[np.int32] | None:
    if source.split.by != "group" or (name := source.split.columns[0]) == source.group:
        return users
    return user_codes(spool.column(name), name in source.trusted)


def _past_has_times(source: DataSource, assignment: Assignment) -> bool:
    """A study's past follows the times of its split. A refit keeps to what its study had."""
    return bool(source.past and (source.time or (source.holds_out and assignment.split.time)))


def _times(source: DataSource, spool: Spool, assignment: Assignment) -> RowTimes | None:
    if name := source.time or assignment.split.time:
        # Without a past, the column may only order the rows, as a serial number does.
        with suppress(*[] if _past_has_times(source, assignment) else [DataError]):
            column = spool.column(name)
            return RowTimes.of(column, source.log.clock or Clock.of(column, source.date_format))
    return None


def _upkeep(
    options: DataOptions,
    assignment: Assignment,
    times: RowTimes | None,
    trained: NDArray[np.uint32],
) -> Upkeep:
    min_count = getattr(options, "min_count", 1)
    if times is None:
        is_ordered = assignment.split.by in ("time", "order", "files")
        return Upkeep(is_ordered=is_ordered, min_count=min_count)
    until = usual_end(times[trained])
    return Upkeep(clock=times.clock, learnt_until=until, is_ordered=True, min_count=min_count)


def _weights(
    source: DataSource, spool: Spool, labels: Labels, assignment: Assignment
) -> NDArray[np.float32] | None:
    if source.weight is None:
        return None
    weights = read_weights(column := spool.column(source.weight))
    if source.weight not in source.trusted:
        means = np.bincount(labels, weights, 2) / np.bincount(labels, minlength=2).clip(1)
        refuse_double_correction(means[0], means[1], source.negative_rate)
        refuse_dominant_rows(column, weights, labels, assignment.parts)
    return weights


def _encoder(
    source: DataSource,
    writer: FieldWriter,
    past: Past | None,
    upkeep: Upkeep,
    guesses: dict[str, object],
) -> Encoder:
    wanted = [encoder.recipe.column for encoder in writer.encoders] + (past.columns if past else [])
    marks = [table.decimal for table in source.tables if table.decimal]
    found = {key: value for key, value in guesses.items() if key in ReadingOptions.model_fields}
    reading = source.reading.model_copy(update=found | {"decimal": marks[0] if marks else None})
    layout = replace(source.layout, wanted=source.log.before_joins(wanted))
    named = [source.label, source.group, source.request, source.weight]
    log = source.log.for_columns([*wanted, *filter(None, named)])
    return Encoder(writer.encoders, layout, reading, source.target, log, past, upkeep)


def _split_profiles(
    writer: FieldWriter, weights: NDArray[np.float32] | None, negative_rate: float
) -> list[SplitProfile]:
    profiles = []
    for name, rows, labels in zip(SPLITS, writer.rows, writer.labels, strict=True):
        full = full_log_weights(labels, None if weights is None else weights[rows], negative_rate)
        by_class = [] if full is None else np.bincount(labels, full, minlength=2).tolist()
        profiles.append(SplitProfile(name, len(labels), int(labels.sum()), *by_class))
    return profiles
