"""Writes that leave the old file or the new one, never a part of either."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from study.errors import StudyError

PARTIAL = ".partial"


@contextmanager
def _partial(path: Path) -> Iterator[Path]:
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
    except OSError as error:
        raise StudyError(
            f"cannot write {path}: {error.strerror or error}. Finished trials are safe: "
            "once the folder can be written to, run the same command again."
        ) from None
    finally:
        remove(partial)


def write_file(path: Path, content: str | bytes) -> None:
    with _partial(path) as partial:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


@contextmanager
def replace_folder(path: Path) -> Iterator[Path]:
    """Yields an empty folder, which takes the place of `path` once it has been filled."""
    with _partial(path) as new, _partial(path) as old:
        new.mkdir()
        yield new
        if path.exists():
            path.rename(old)
        new.rename(path)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    elif path.exists():
        path.unlink(missing_ok=True)
