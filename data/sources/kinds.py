"""From the options' `kind` to its source."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from data.files import Files
from data.options import DataOptions, MovieLensOptions, SyntheticOptions
from data.reading.table import Table
from data.sources.movielens import movielens_source
from data.sources.source import Source
from data.sources.synthetic import synthetic_source


@contextmanager
def open_source(
    options: DataOptions, files: Files, frame: Table | None, folder: Path
) -> Iterator[Source]:
    """An archive is unpacked under `folder` for as long as the source is open."""
    match options:
        case SyntheticOptions():
            yield synthetic_source(options)
        case MovieLensOptions():
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                yield movielens_source(options, files.paths, Path(scratch))
