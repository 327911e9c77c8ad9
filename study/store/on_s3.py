"""A run's or a refit's folder on S3.

Its writer works in a local copy, so that no trial waits for the network, and a thread sends the
changes. S3 always holds a folder from which the study can go on, at worst some seconds behind.
"""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path

import filelock

from data.atomic import SCRATCH_SUFFIX, remove, replacing
from data.cache import file_stamp, key_of
from data.errors import DataError
from data.s3 import client
from data.s3.copies import fetch_folder, working_folder
from data.s3.urls import SCHEME, is_url, key_of_url
from study.errors import InputError, StudyError, input_errors
from study.store.folder import LEASE, writes_forbidden

SEND_SECONDS = 3.0
RENEW_SECONDS = 5.0
SILENT_SECONDS = 30.0  # a writer that has not renewed its lease for so long is taken for lost
_CARD, _NEXT = "model/model.json", "model/next/"
_SAVED = ("model/", "blend.json")
_MARKS = ("study.yaml", _CARD, "unfinished-refit/")  # one of them makes a folder ours
# A name comes after all that it depends on. The page and the tables go last.
_ORDER = ("study.yaml", "code/", "weights/", "trials/", "model/", "blend.json", "running/")
_OURS_ALONE = (*_ORDER, "unfinished-refit/")  # a user may keep other things beside them


def local_folder(out: str | Path) -> Path:
    """Where the files of `out` are written."""
    with input_errors():
        return working_folder() / key_of_url(out) if is_url(out) else Path(out).expanduser()


@contextmanager
def sent_to_s3(path: Path, note: Callable[[str], None]) -> Iterator[None]:
    """Keeps S3 current while the block writes to `path`, if that is the local copy of a URL."""
    if not path.is_relative_to(working_folder()):
        yield
        return
    folder = _Folder(path, note)
    with _one_writer_here(folder.key), writes_forbidden(path, lambda: folder.lost):
        with input_errors():
            folder.claim()
        try:
            with _repeating(folder.renew, RENEW_SECONDS):
                with input_errors():
                    folder.restore()
                try:
                    with _repeating(folder.send_or_warn, SEND_SECONDS):
                        yield
                finally:
                    folder.send_last()
        finally:
            folder.release()
        note(f"The folder is in {SCHEME}{folder.key}.")


@contextmanager
def _one_writer_here(key: str) -> Iterator[None]:
    try:
        lock = filelock.FileLock(working_folder() / f".{key_of(key)}.lock", timeout=0).acquire()
    except filelock.Timeout:
        raise _taken(key) from None
    with lock:
        yield


def _taken(key: str) -> InputError:
    return InputError(
        f"another study is running in {SCHEME}{key}. Wait for it, or choose another --out."
    )


@contextmanager
def _repeating(step: Callable[[], None], seconds: float) -> Iterator[None]:
    over = threading.Event()

    def loop() -> None:
        while not over.wait(seconds):
            step()

    (thread := threading.Thread(target=loop, name="S3", daemon=True)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()


class _Folder:
    """S3 has no locks. So the writer keeps changing a lease, which holds its id and a count. The
    local copy has that id for as long as it may be ahead of S3."""

    def __init__(self, path: Path, note: Callable[[str], None]) -> None:
        self.key = path.relative_to(working_folder()).as_posix()
        self.lost: str | None = None
        self._path, self._note, self._lease = path, note, f"{self.key}/{LEASE}"
        self._id, self._is_ahead, self._has_warned = secrets.token_hex(8).encode(), False, False
        self._sent: dict[str, tuple[int, ...] | None] = {}  # by name, the file that S3 has

    def claim(self) -> None:
        names = self._names_on_s3()
        if names and not any(name.startswith(_MARKS) for name in names):
            raise InputError(
                f"{SCHEME}{self.key} holds something other than a study or a refit ({min(names)}). "
                "Choose a new or empty folder with --out."
            )
        lease, own = client.read(self._lease), self._path / LEASE
        if lease and own.is_file() and lease.split()[0] == own.read_bytes():
            self._id, self._is_ahead = own.read_bytes(), True
        elif lease:
            self._note(f"Waiting {SILENT_SECONDS:g} s for a sign of life from the last writer.")
            deadline = time.monotonic() + SILENT_SECONDS
            while time.monotonic() < deadline:
                time.sleep(RENEW_SECONDS / 5)
                if client.read(self._lease) != lease:
                    raise _taken(self.key)
        self._write_lease()

    def restore(self) -> None:
        if self._is_ahead:
            self._sent = {n: None for n in self._names_on_s3() if n.startswith(_OURS_ALONE)}
            return
        remove(self._path / LEASE)

        def is_needed(key: str) -> bool:
            return key.removeprefix(f"{self.key}/").startswith(_OURS_ALONE)

        fetch_folder(self.key, is_needed, working_folder())
        for name in self._files():
            if not name.startswith(_OURS_ALONE):  # left by an earlier study of this name
                remove(self._path / name)
        self._sent = dict(self._files())
        with replacing(self._path / LEASE) as new:
            new.write_bytes(self._id)
        self._is_ahead = True

    def renew(self) -> None:
        with suppress(DataError):  # the sender reports it
            if self._holds_lease():
                self._write_lease()

    def release(self) -> None:
        """After a failure to send, the lease stays, and tells this machine that its copy counts."""
        with suppress(DataError):
            if not self._is_ahead and self._holds_lease():
                client.delete(self._lease)

    def send_or_warn(self) -> None:
        try:
            self._send(with_model=False)
            self._has_warned = False
        except DataError as error:
            if not self._has_warned:
                self._note(f"{error} The work goes on, and is sent once S3 answers.")
            self._has_warned = True

    def send_last(self) -> None:
        try:
            self._send(with_model=True)
        except DataError as error:
            raise StudyError(
                f"{error} All results are safe on this machine: run the same command again here."
            ) from None
        if self.lost:
            raise StudyError(self.lost)
        remove(self._path / LEASE)
        self._is_ahead = False

    def _write_lease(self) -> None:
        client.write(self._lease, b"%s %d" % (self._id, time.time_ns()))

    def _holds_lease(self) -> bool:
        if not self.lost and (client.read(self._lease) or b"").split()[:1] != [self._id]:
            self.lost = f"another writer has taken over {SCHEME}{self.key}, so this one stops."
        return not self.lost

    def _names_on_s3(self) -> set[str]:
        return {key.removeprefix(f"{self.key}/") for key in client.objects_in(self.key)} - {LEASE}

    def _files(self) -> dict[str, tuple[int, ...]]:
        """Listed against the order of sending, so that no file is seen without what it needs."""
        files = {}
        for top in sorted(self._path.glob("[!.]*"), key=lambda each: -_place(f"{each.name}/")):
            with suppress(FileNotFoundError):
                for path in list(top.rglob("[!.]*")) if top.is_dir() else [top]:
                    name = path.relative_to(self._path).as_posix()
                    with suppress(FileNotFoundError):
                        if path.is_file() and f"{SCRATCH_SUFFIX}/" not in name:
                            files[name] = file_stamp(path)
        return files

    def _send(self, *, with_model: bool) -> None:
        """The model is saved at the end of the work, and sent only once it can't change."""
        # Found first, so that what has replaced a deleted file is sent before that goes.
        gone = {name for name in self._sent if not (self._path / name).exists()}
        files = self._files()
        if not with_model or (self._path / _NEXT).exists():
            files = {name: files[name] for name in files if not name.startswith(_SAVED)}
            gone = {name for name in gone if not name.startswith(_SAVED)}
        changed = [name for name in files if files[name] != self._sent.get(name)]
        has_begun = any(name.startswith(_MARKS) for name in files)
        if not (has_begun and (changed or gone) and self._holds_lease()):
            return
        if _CARD in self._sent and any(name.startswith("model/") for name in changed):
            # As on a disk, readers have next/ while the files of model/ are replaced one by one.
            spare = {n.replace("model/", _NEXT, 1): n for n in files if n.startswith("model/")}
            self._sent |= dict.fromkeys(spare)
            self._upload(spare, {})
            gone |= spare.keys()
        self._upload({name: name for name in changed}, files)
        for name in sorted(gone - files.keys(), key=lambda name: not name.endswith("model.json")):
            client.delete(f"{self.key}/{name}")
            del self._sent[name]

    def _upload(self, sources: dict[str, str], stamps: dict[str, tuple[int, ...]]) -> None:
        """`sources` has the local name of each name on S3."""

        def upload(name: str) -> None:
            with suppress(client.NoSuchObject):  # the study has deleted it since
                client.upload(self._path / sources[name], f"{self.key}/{name}")
                self._sent[name] = stamps.get(name)

        with ThreadPoolExecutor(client.THREADS) as threads:
            for _, names in groupby(sorted(sources, key=_place), _place):
                list(threads.map(upload, names))


def _place(name: str) -> float:
    """A model's card follows the files whose checksums it has."""
    place = next((n for n, each in enumerate(_ORDER) if name.startswith(each)), len(_ORDER))
    return place + 0.5 * name.endswith("/model.json")
