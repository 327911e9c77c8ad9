"""Encoded datasets, kept by content. An entry is whole or absent, whoever else is writing."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from data.progress import Progress

# Raise it with any change to what an entry holds for the same input.
FORMAT = 1
_CONTENTS = "contents.json"
# Smaller files are hashed every time, which takes less than a tenth of a second.
_REMEMBER_DIGEST_FROM = 64 << 20


def cache_folder() -> Path:
    chosen = os.environ.get("DCAP_STUDY_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("dcap-study")


def key_of(*facts: object) -> str:
    text = json.dumps([FORMAT, *facts], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def file_digest(path: Path, progress: Progress) -> str:
    """The SHA-256 of a file. A large file's is remembered until the file is touched."""
    stat = path.stat()
    identity = key_of(str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    note = cache_folder() / "digests" / identity
    if note.exists() and len(remembered := note.read_text()) == 64:
        return remembered
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            digest.update(block)
            progress("Checking", file.tell() / stat.st_size)
    if stat.st_size >= _REMEMBER_DIGEST_FROM:
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(digest.hexdigest())
    return digest.hexdigest()


def entry(key: str, build: Callable[[Path], None], progress: Progress) -> Path:
    """The folder of `key`. If it is absent or damaged, `build` fills an empty one first."""
    folder = cache_folder() / "datasets" / key
    if _is_whole(folder):
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        progress("Waiting for another study that is preparing this data", None)
        lock.acquire()
    try:
        if not _is_whole(folder):
            _build_and_rename(folder, build)
    finally:
        lock.release()
    return folder


def _build_and_rename(folder: Path, build: Callable[[Path], None]) -> None:
    partial = folder.with_suffix(".partial")
    for leftover in (partial, folder):  # of a killed process; a damaged entry
        shutil.rmtree(leftover, ignore_errors=True)
    try:
        partial.mkdir()
        build(partial)
        sizes = {path.name: path.stat().st_size for path in partial.iterdir()}
        (partial / _CONTENTS).write_text(json.dumps(sizes))
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _is_whole(folder: Path) -> bool:
    try:
        sizes = json.loads((folder / _CONTENTS).read_text())
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except (FileNotFoundError, ValueError):
        return False
