"""From the options' `kind` to its source."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from data.files import Files
from data.options import (
    AvazuOptions,
    CriteoOptions,
    DataOptions,
    MovieLensOptions,
    SyntheticOptions,
    TableOptions,
)
from data.reading.table import Table
from data.sources.advertising import avazu_source, criteo_source
from data.sources.movielens import movielens_source
from data.sources.source import Source
from data.sources.synthetic import synthetic_source
from data.sources.user_table import table_source


@contextmanager
def open_source(
    options: DataOptions, files: Files, frame: Table | None, folder: Path
) -> Iterator[Source]:
    """An archive is unpacked under `folder` for as long as the source is open."""
    match options:
        case SyntheticOptions():
            yield synthetic_source(options)
        case TableOptions():
            yield table_source(options, files, frame)
        case CriteoOptions():
            yield criteo_source(options, files)
        case AvazuOptions():
            yield avazu_source(options, files)
        case MovieLensOptions():
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                yield movielens_source(options, files.paths, Path(scratch))
