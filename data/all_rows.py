"""A study's data for a refit: no row is held out, and each column keeps the role that it had."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from data.cache import Cache
from data.encoding.encoder import Encoder
from data.errors import DataError
from data.options import ROLES, DataOptions, FileOptions, SplitOptions, TableOptions
from data.reading.files import Files, expand, find_files
from data.sources import DataSource


def with_roles_of(encoder: Encoder, options: DataOptions) -> DataOptions:
    """States the roles that the study inferred, since more rows might suggest others."""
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
            "split": split if split.by == "files" else SplitOptions(),
        }
    )


def all_files(options: FileOptions, cache: Cache) -> tuple[Files, list[str]]:
    """With `by: files`, a folder of the three splits gives those, as in the study. Returns the
    files, and a warning if the folder has others."""
    if options.split.by == "files" and options.path and Path(options.path).is_dir():
        with suppress(DataError):
            paths = find_files(options, cache).paths
            others = [each for each in expand(Path(options.path)) if each not in paths]
            return _pooled(paths), [
                f"{each.name} belongs to no split, so it is left out. To read every file of the "
                "folder, give --data a glob such as 'FOLDER/*'."
                for each in others[:1]
            ]
    return _pooled(
        find_files(options.model_copy(update={"split": SplitOptions()}), cache).paths
    ), []


def _pooled(paths: list[Path]) -> Files:
    return Files(paths, dict.fromkeys(paths, 0))


def unsplit(source: DataSource, options: DataOptions, encoder: Encoder) -> DataSource:
    """A table gives only the study's columns, in the study's order."""
    features = source.features
    if isinstance(options, TableOptions):
        planners, first = dict(features), source.tables[0]
        names = (source.layout.require(name, first) for name in encoder.columns)
        features = [(name, planners[name]) for name in names]
    return replace(
        source, features=features, split=SplitOptions(), holds_out=False, screen_for_repeats=False
    )
