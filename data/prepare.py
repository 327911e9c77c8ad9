"""The entry point: encodes the data that a study file describes, or takes it from the cache."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from data.cache import Cache, cache_folder, file_stamp, key_of
from data.dataset import Dataset, load_dataset
from data.errors import DataError
from data.options import (
    ROLES,
    AvazuOptions,
    CriteoOptions,
    DataOptions,
    MovieLensOptions,
    SyntheticOptions,
    TableOptions,
)
from data.progress import Progress, silent
from data.reading.files import Files, named_splits, partition_values, side_files
from data.steps.split_files import files_by_split

# Arrow, pandas and DuckDB are imported only where the cache can't answer without them.
if TYPE_CHECKING:
    import pandas as pd

    from data.encoding.encoder import Encoder
    from data.reading.columnar import FrameReader
    from data.reading.table import TableReader
    from data.shaping.window import Window
    from data.sources import DataSource


def prepare(
    options: DataOptions,
    *,
    frame: "pd.DataFrame | None" = None,
    progress: Progress | None = None,
    like: "Encoder | None" = None,
    has_copies: bool = False,
    within: "Window | None" = None,
) -> Dataset:
    """Returns the encoded data that `options` describe. A `frame` replaces a table's files.

    With `like`, all rows are training rows, and the columns have the roles that they have in it.
    `has_copies` then says that its study found copies among the rows, and `within` keeps only
    the rows of a span of time.
    """
    cache, files, warnings = Cache(progress or silent), Files([]), list[str]()
    with _explaining_system_errors():
        if like:
            from data.steps import all_rows

            options = all_rows.with_roles_of(like, options)
        if frame is None and not isinstance(options, SyntheticOptions):
            files, warnings = (all_rows.all_files if like else files_by_split)(options, cache)
        options = _with_usual_split(options, files)
        dataset = _cached(options, files, frame, like, has_copies, within, cache)
    return replace(dataset, warnings=cache.repairs + warnings + dataset.warnings)


@contextmanager
def opened(
    options: DataOptions, frame: "pd.DataFrame | None"
) -> "Iterator[tuple[DataSource, list[Path]]]":
    """Opens a dataset's tables as `prepare` does, and also gives the paths of all its files."""
    with _explaining_system_errors(), tempfile.TemporaryDirectory() as scratch:
        files = Files([])
        if frame is None and not isinstance(options, SyntheticOptions):
            files = files_by_split(options, Cache(silent))[0]
        source = _source(options, files, _reader_of(frame, options, None), Path(scratch))
        yield source, _all_paths(options, files)


def _reader_of(
    frame: "pd.DataFrame | None", options: DataOptions, like: "Encoder | None"
) -> "FrameReader | None":
    if frame is None:
        return None
    from data.reading.columnar import FrameReader

    if not isinstance(options, TableOptions) or (options.split.by == "files" and not like):
        raise DataError("A DataFrame needs `kind: table` and a split other than `by: files`.")
    table = FrameReader(frame)
    table.decimal = options.decimal
    return table


def _all_paths(options: DataOptions, files: Files) -> list[Path]:
    return files.paths + [p for join in getattr(options, "join", ()) for p in side_files(join)]


def _with_usual_split(options: DataOptions, files: Files) -> DataOptions:
    """The paper's data sets are split at random, as it did. A table's rows must be read first."""
    if isinstance(options, SyntheticOptions | TableOptions) or options.split.by != "auto":
        return options
    by = "time" if options.split.at else "random" if files.parts is None else "files"
    return options.model_copy(update={"split": options.split.model_copy(update={"by": by})})


@contextmanager
def _explaining_system_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"Could not prepare the data: {error}. Check the file's permissions and the free "
            f"space in {cache_folder()}; DCAP_STUDY_CACHE names another cache folder."
        ) from error


def _cached(
    options: DataOptions,
    files: Files,
    frame: "pd.DataFrame | None",
    like: "Encoder | None",
    has_copies: bool,
    within: "Window | None",
    cache: Cache,
) -> Dataset:
    table, paths = _reader_of(frame, options, like), _all_paths(options, files)
    stamps = [file_stamp(path) for path in paths]
    content = [(path.name, partition_values(path), cache.digest(path)) for path in paths]

    def build(folder: Path) -> None:
        try:
            _build(options, files, table, like, has_copies, within, cache.progress, folder)
        except DataError:  # a half-written file may well have caused the error
            _require_unchanged(paths, stamps)
            raise
        _require_unchanged(paths, stamps)

    splits: list[object] = [list((files.parts or {}).values()), list(named_splits(files.paths))]
    inputs = [
        [table.digest(), *content] if table else content,
        [has_copies, like.field_columns, repr(within)] if like else splits,
    ]

    def key(options: DataOptions) -> str:
        # Defaults are left out, so that an option added in a later release changes no key.
        chosen = options.model_dump(exclude={"path"}, exclude_defaults=True)
        roles = {role: sorted(chosen[role]) for role in ROLES if role in chosen}
        timed = ["time" in join.model_fields_set for join in getattr(options, "join", ())]
        return key_of(options.kind, chosen | roles, inputs, timed)

    dataset = load_dataset(cache.entry(key(options), build), options)
    cache.share(dataset.folder, key(dataset.options))
    return dataset


def _require_unchanged(paths: list[Path], stamps: list[tuple[int, ...]]) -> None:
    for path, stamp in zip(paths, stamps, strict=True):
        if not path.exists() or file_stamp(path) != stamp:
            raise DataError(
                f"{path} changed while it was being read. Run the command again when the file "
                "is complete."
            )


def _build(
    options: DataOptions,
    files: Files,
    frame: "TableReader | None",
    like: "Encoder | None",
    has_copies: bool,
    within: "Window | None",
    progress: Progress,
    folder: Path,
) -> None:
    from data.build import build
    from data.shaping.window import WindowReader
    from data.steps.all_rows import unsplit

    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        source = _source(options, files, frame, Path(scratch))
        source = unsplit(source, options, like, has_copies) if like else source
        if within:
            tables = [WindowReader(each, within, source.layout) for each in source.tables]
            source = replace(source, tables=[*tables])
        build(options, source, Path(scratch), folder, progress)


def _source(
    options: DataOptions, files: Files, frame: "TableReader | None", scratch: Path
) -> "DataSource":
    from data.sources import advertising, movielens, synthetic, user_table

    match options:
        case SyntheticOptions():
            return synthetic.synthetic_source(options)
        case TableOptions():
            tables = {Path(): frame} if frame else user_table.open_files(options, files)
            return user_table.table_source(options, files, tables, scratch)
        case CriteoOptions():
            return advertising.criteo_source(options, files)
        case AvazuOptions():
            return advertising.avazu_source(options, files)
        case MovieLensOptions():
            return movielens.movielens_source(options, files.paths, scratch)
