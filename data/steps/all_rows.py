"""A study's data for a refit: no row is held out, and each column keeps the role that it had."""

from contextlib import suppress
from dataclasses import replace

from data.cache import Cache
from data.encoding.encoder import Encoder
from data.errors import DataError
from data.guessing.names import TIME_WORDS, has_word
from data.options import ROLES, DataOptions, FileOptions, SplitOptions, TableOptions
from data.reading.files import Files, find_files, local_path
from data.reading.sparse import LibfmReader
from data.sources import DataSource
from data.steps.split_files import files_by_split

_POOLED = SplitOptions(by="random")


def with_roles_of(encoder: Encoder, options: DataOptions) -> DataOptions:
    """States the roles that the model's columns had, and keeps of the split only what orders."""
    if not isinstance(options, TableOptions):
        return options
    recipes = [each.recipe for each in encoder.encoders]
    roles = {recipe.column: recipe.rule.role for recipe in recipes}
    stated = {str(role): [name for name in roles if roles[name] == role] for role in ROLES}
    split = options.split
    return options.model_copy(
        update={
            **stated,
            "keep_last": [r.column for r in recipes if getattr(r.rule, "keep_last", False)],
            "group": options.group or (split.column if split.by == "group" else None),
            "split": _ordering(split),
        }
    )


def all_files(options: FileOptions, cache: Cache) -> tuple[Files, list[str]]:
    """With `by: files`, a folder of splits gives those in order, as in the study. Also returns a
    warning if the folder has other files."""
    paths, warnings = None, list[str]()
    if options.split.by == "files" and options.path and local_path(options.path).is_dir():
        with suppress(DataError):
            files, warnings = files_by_split(options, cache)
            paths = files.paths
    paths = paths or find_files(options.model_copy(update={"split": _POOLED}), cache).paths
    return Files(paths, dict.fromkeys(paths, 0)), warnings


def unsplit(
    source: DataSource, options: DataOptions, encoder: Encoder, has_copies: bool
) -> DataSource:
    """A table gives only the study's columns, in the study's order."""
    features = source.features
    if isinstance(options, TableOptions):
        planners, first = dict(features), source.tables[0]
        names = (source.layout.require(name, first) for name in encoder.field_columns)
        features = [(name, planners[name]) for name in names]
    split = _ordering(source.split)
    return replace(
        source,
        features=features,
        split=split,
        time_columns=[] if split.column else _possible_times(source, encoder),
        holds_out=False,
        has_copies=has_copies,
    )


def _ordering(split: SplitOptions) -> SplitOptions:
    return split if split.by in ("time", "order", "files") else _POOLED


def _possible_times(source: DataSource, encoder: Encoder) -> list[str]:
    """A time that is no field can still order the rows, if every file has it."""
    first, find = source.tables[0], source.layout.find
    if source.time:
        return [source.time]
    if isinstance(first, LibfmReader):
        return []
    return [
        name
        for name in first.inputs
        if name in encoder.field_columns or has_word(name, f"({TIME_WORDS}|year)")
        if name not in (source.label, source.weight)
        if all(find(name, table.inputs) for table in source.tables)
    ]
