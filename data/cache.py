"""The cache of encoded datasets. Whatever it holds is checked before it is used."""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from data.atomic import SCRATCH_SUFFIX, remove, replacing
from data.progress import Progress

# Raise this number whenever the same files and options would give another entry.
FORMAT = 23
_CONTENTS = "contents.json"
# Smaller files are hashed every time, which takes less than a tenth of a second.
_REMEMBER_DIGEST_FROM = 64 << 20
_PROBES, _PROBE_BYTES = 256, 4096


def cache_folder() -> Path:
    chosen = os.environ.get("DCAP_STUDY_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("dcap-study")


def key_of(*facts: object) -> str:
    text = json.dumps([FORMAT, *facts], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def file_stamp(path: Path) -> tuple[int, ...]:
    """Changes whenever a program writes to the file, even one that resets its time."""
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


@dataclass
class Cache:
    progress: Progress
    repairs: list[str] = field(default_factory=list)  # tells the user what was found damaged

    def digest(self, path: Path) -> str:
        """Returns a file's SHA-256. A large file is read whole only if it is new or has changed."""
        stamp, size = file_stamp(path), path.stat().st_size
        if size < _REMEMBER_DIGEST_FROM:
            return self._hash(path, size)
        with path.open("rb") as file:  # the probes notice damage that leaves the stamp as it was
            probes = hashlib.sha256()
            for number in range(_PROBES):
                file.seek(size * number // _PROBES)
                probes.update(file.read(_PROBE_BYTES))
        note = cache_folder() / "digests" / key_of(stamp, probes.hexdigest())
        if remembered := _read_sealed(note, note.name):
            return str(remembered)
        if note.exists():
            self.repairs.append(f"The cache file {note} was damaged, so {path} was hashed again.")
        digest = self._hash(path, size)
        if file_stamp(path) == stamp:
            _write_sealed(note, note.name, digest)
        return digest

    def _hash(self, path: Path, size: int) -> str:
        digest = hashlib.sha256()
        with path.open("rb") as file:
            while block := file.read(1 << 22):
                digest.update(block)
                self.progress("Checking", file.tell() / max(size, file.tell()))
        return digest.hexdigest()

    def entry(self, key: str, build: Callable[[Path], None]) -> Path:
        """Returns the folder of `key`. If it is absent or damaged, `build` fills a new one."""
        folder = cache_folder() / "datasets" / key
        if self._damaged_file(folder) is None:
            return folder
        if other_key := _read_sealed(folder.with_suffix(".same"), key):
            other = folder.with_name(other_key)
            if (damaged := self._damaged_file(other)) is None:
                return other
            self._note_damage(damaged)
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.with_suffix(".lock"))
        try:
            lock.acquire(blocking=False)
        except Timeout:
            self.progress("Waiting for another study that is preparing this data", None)
            lock.acquire()
        try:
            if damaged := self._damaged_file(folder):
                self._note_damage(damaged)
                self._build(folder, build)
        finally:
            lock.release()
        return folder

    def share(self, folder: Path, key: str) -> None:
        """Notes that `key` gives the same data as this entry, so that it is not built again."""
        note = folder.with_name(f"{key}.same")
        if key != folder.name and _read_sealed(note, key) != folder.name:
            _write_sealed(note, key, folder.name)

    def _note_damage(self, file: Path) -> None:
        if file.parent.exists():
            self.repairs.append(
                f"The cache file {file} was damaged, so the data was encoded again."
            )

    def _build(self, folder: Path, build: Callable[[Path], None]) -> None:
        for abandoned in folder.parent.glob(f".*{SCRATCH_SUFFIX}/{folder.name}"):
            remove(abandoned.parent)  # its process was killed, or it would still hold the lock
        remove(folder)
        with replacing(folder) as new:
            new.mkdir()
            build(new)
            digests = {path.name: self.digest(path) for path in new.iterdir()}
            _write_sealed(new / _CONTENTS, folder.name, digests)

    def _damaged_file(self, folder: Path) -> Path | None:
        digests = _read_sealed(folder / _CONTENTS, folder.name)
        if digests is None:
            return folder / _CONTENTS
        for name, digest in digests.items():
            path = Path(folder, name)
            if not path.is_file() or self.digest(path) != digest:
                return path
        return None


def _write_sealed(path: Path, key: str, content: Any) -> None:
    """Writes JSON with a checksum of the content and of the key that it belongs to."""
    with replacing(path) as new:
        new.write_text(json.dumps([content, key_of(key, content)]))


def _read_sealed(path: Path, key: str) -> Any:
    try:
        content, checksum = json.loads(path.read_bytes())
    except (OSError, ValueError, TypeError):
        return None
    return content if checksum == key_of(key, content) else None
