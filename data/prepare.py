"""The way in: options to an encoded dataset, built once and then taken from the cache."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from data import cache
from data.dataset import Dataset, Profile, load_dataset
from data.errors import DataError
from data.files import Files, find_files
from data.options import DataOptions, SyntheticOptions, TableOptions
from data.progress import Progress, silent

# Arrow, pandas and DuckDB are imported only where the cache can't answer without them.
if TYPE_CHECKING:
    import pandas as pd

    from data.reading.table import Table


def prepare(
    options: DataOptions,
    *,
    frame: "pd.DataFrame | None" = None,
    progress: Progress | None = None,
) -> Dataset:
    """Encode the data that `options` describe; with `frame`, that in place of a table's file."""
    with _explaining_system_errors():
        return load_dataset(_cache_entry(options, frame, progress or silent))


def preview(
    options: TableOptions, *, progress: Progress | None = None
) -> tuple[Profile, list[str]]:
    """The roles, sizes and warnings that `prepare` would give, with nothing left in the cache."""
    progress = progress or silent
    with _explaining_system_errors():
        files = find_files(options, progress)
        cache.cache_folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache.cache_folder()) as folder:
            _build(options, files, None, progress, Path(folder))
            dataset = load_dataset(Path(folder))
            return dataset.profile, dataset.warnings


@contextmanager
def _explaining_system_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"Could not prepare the data: {error}. Check the file's permissions and the free "
            f"space in {cache.cache_folder()}; DCAP_STUDY_CACHE names another cache folder."
        ) from error


def _cache_entry(options: DataOptions, frame: "pd.DataFrame | None", progress: Progress) -> Path:
    files, table = Files([]), None
    content: object = None
    if frame is not None:
        from data.reading.columnar import MemoryTable

        if not isinstance(options, TableOptions) or options.split.by == "files":
            raise DataError("A DataFrame needs `kind: table` and a split other than `by: files`.")
        table = MemoryTable.of_frame(frame)
        content = table.digest()
    elif not isinstance(options, SyntheticOptions):
        files = find_files(options, progress)
        content = [(path.name, cache.file_digest(path, progress)) for path in files.paths]
    key = cache.key_of(options.model_dump(exclude={"path"}), content, files.parts)
    return cache.entry(key, partial(_build, options, files, table, progress), progress)


def _build(
    options: DataOptions, files: Files, frame: "Table | None", progress: Progress, folder: Path
) -> None:
    from data.building.build import build_dataset
    from data.sources.kinds import open_source

    with open_source(options, files, frame, folder) as source:
        build_dataset(source, folder, progress)
