"""Keeps local copies of objects on S3, and downloads only those that have changed."""

import filecmp
import glob
import json
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from filelock import FileLock

from data.atomic import SCRATCH_SUFFIX, remove, remove_abandoned_scratch
from data.cache import cache_folder, file_stamp, key_of
from data.errors import DataError
from data.s3 import client
from data.s3.client import NoSuchObject, Stamp
from data.s3.urls import SCHEME, key_of_url, plain_key

# S3 keeps times in whole seconds. So an object this young may change again and keep its stamp.
_SETTLED_SECONDS = 2
_DAY = 86_400
Wanted = Callable[[str], bool]  # takes a key


def _home() -> Path:
    return (cache_folder() / "s3" / key_of(client.endpoint())[:8]).resolve()


def copies_folder() -> Path:
    return _home() / "copies"


def working_folder() -> Path:
    """For folders that are being written. A reader's download must not change those."""
    return _home() / "working"


def copy_of(url: str | Path) -> Path:
    return copies_folder() / key_of_url(url)


def url_of(path: Path) -> str | None:
    """The URL of which `path` is a copy, if it is one."""
    roots = (each for each in (copies_folder(), working_folder()) if path.is_relative_to(each))
    return next((SCHEME + path.relative_to(each).as_posix() for each in roots), None)


def with_urls(message: str) -> str:
    for folder in (copies_folder(), working_folder()):
        message = message.replace(f"{folder}/", SCHEME)
    return message


def fetch(url: str | Path, check: Callable[[list[str], list[str]], None] | None = None) -> Path:
    """Copies an object, a folder or a glob's matches. Returns the local path, or the local glob.

    `check` may refuse the keys that are about to be copied. It also gets all that were listed.
    """
    key = key_of_url(url)
    parts = key.split("/")
    fixed = next((n for n, part in enumerate(parts) if glob.has_magic(part)), len(parts))

    def matches(other: str) -> bool:  # these may be too many, which the local glob then leaves out
        pattern = key.replace("**/", "*")
        return any(fnmatchcase(other, each) for each in (pattern, f"{pattern}/*"))

    def copy(root: str, listed: Mapping[str, Stamp], wanted: Wanted) -> None:
        if check:
            check(list(filter(wanted, listed)), list(listed))
        update(copies_folder(), root, listed, wanted)

    if stamp := client.stamp_of(key):
        copy(key, {key: stamp}, key.__eq__)
    elif (listed := client.objects_in(key)) or fixed == len(parts):
        copy(key, listed, lambda other: True)
    else:
        root = "/".join(parts[:fixed])
        is_flat = fixed == len(parts) - 1 and "**" not in key
        if is_flat and any(map(matches, listed := client.objects_in(root, recursive=False))):
            copy(root, listed, lambda other: matches(other) and other.rpartition("/")[0] == root)
        else:
            copy(root, client.objects_in(root), matches)
    return copies_folder() / key


def fetch_folder(key: str, wanted: Wanted, into: Path | None = None) -> Path:
    """For a folder that its writer may be changing, so that a listed object may be gone."""
    into = into or copies_folder()
    for _ in range(client.ATTEMPTS):
        with suppress(NoSuchObject):
            update(into, key, client.objects_in(key), wanted)
            return into / key
    raise DataError(f"{SCHEME}{key} keeps changing while it is downloaded. Try again.")


def update(into: Path, root: str, listed: Mapping[str, Stamp], wanted: Wanted) -> None:
    """Makes the wanted files at or below `into / root` equal to the listed objects."""
    objects = {plain_key(key): stamp for key, stamp in listed.items() if wanted(key)}
    notes, top = _home() / "notes", into / root
    try:
        notes.mkdir(parents=True, exist_ok=True)
        with FileLock(notes / f"{key_of(str(top))}.lock"):
            for path in [*sorted(top.rglob("*"), reverse=True), top]:
                key = path.relative_to(into).as_posix()
                if path.is_file() and wanted(key) and key not in objects:
                    path.unlink()
                elif path.is_dir():
                    with suppress(OSError):  # unless it holds something
                        path.rmdir()
            stale = [key for key in objects if not _is_current(into / key, objects[key])]
            if stale:
                remove_abandoned_scratch(_home() / "downloads", older_than_seconds=_DAY)
            threads = ThreadPoolExecutor(client.THREADS)
            try:
                list(threads.map(lambda key: _download(key, objects[key], into), stale))
            finally:
                threads.shutdown(cancel_futures=True)
    except OSError as error:
        raise DataError(
            f"Could not copy {SCHEME}{root}: {error}. Check the free space in {cache_folder()}; "
            "DCAP_STUDY_CACHE names another cache folder."
        ) from error


def _note_of(path: Path) -> Path:
    return _home() / "notes" / key_of(str(path))


def _is_current(path: Path, stamp: Stamp) -> bool:
    with suppress(OSError, ValueError):
        return bool(json.loads(_note_of(path).read_bytes()) == [*stamp, *file_stamp(path)])
    return False


def _download(key: str, stamp: Stamp, into: Path) -> None:
    path, is_settled = into / key, time.time() - stamp.modified > _SETTLED_SECONDS
    (downloads := _home() / "downloads").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(SCRATCH_SUFFIX, ".", downloads) as scratch:
        client.download(key, new := Path(scratch, "object"))
        # An equal file stays as it is, since a new stamp tells its readers that it has changed.
        if not (path.is_file() and filecmp.cmp(new, path, shallow=False)):
            for parent in PurePosixPath(key).parents:
                if (into / parent).is_file():  # an object has given way to a folder
                    (into / parent).unlink(missing_ok=True)
            if path.is_dir():
                remove(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            new.replace(path)
    if is_settled:
        _note_of(path).write_text(json.dumps([*stamp, *file_stamp(path)]))
