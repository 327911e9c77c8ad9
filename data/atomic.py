"""The one way to write a file or a folder: a reader finds the old one or the whole new one."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from data.s3 import client
from data.s3.urls import is_url, key_of_url

SCRATCH_SUFFIX = ".partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path with the same name, and moves it to `path` once it has been written.

    A file replaces an existing file. A folder can only take a place that is free. Other files
    that the writer has put beside the scratch path are moved first. A file's path may be an S3 URL.
    """
    if is_url(path):
        key = key_of_url(path)
        with tempfile.TemporaryDirectory() as scratch:
            yield (new := Path(scratch, path.name))
            for each in sorted(Path(scratch).iterdir(), key=lambda each: each == new):
                client.upload(each, key.removesuffix(path.name) + each.name)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(SCRATCH_SUFFIX, ".", path.parent) as scratch:
        new = Path(scratch, path.name)
        yield new
        for each in Path(scratch).rglob("*"):
            if each.is_file():
                with each.open("r+b") as file:
                    os.fsync(file.fileno())  # or a power cut could leave an empty file in place
        for each in sorted(Path(scratch).iterdir(), key=lambda each: each == new):
            each.replace(path.parent / each.name)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def remove_abandoned_scratch(folder: Path, older_than_seconds: float) -> None:
    """Removes what killed writers have left in `folder` or below it."""
    for path in list(folder.rglob(f".*{SCRATCH_SUFFIX}")):
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime >= older_than_seconds:
                remove(path)
