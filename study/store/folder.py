"""Reads and writes the files of a run folder."""

import hashlib
import os
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import filelock

from data.atomic import SCRATCH_SUFFIX, remove, remove_abandoned_scratch, replacing
from data.s3.client import stamp_of
from data.s3.copies import copy_of, fetch, fetch_folder, url_of
from data.s3.urls import is_url, key_of_url
from reports.records import BlendRecord, TrialRecord
from reports.status import SCRIPT
from study import formats
from study.errors import InputError, StudyError, input_errors
from study.formats import FORMAT, Damaged, Document
from study.spec.document import dump_yaml, parse_yaml
from study.spec.study import StudySpec
from study.store.records import RunFacts, StoredStudy, Unfinished

MAX_UNZIPPED_BYTES = 2**30
LEASE = ".lease"  # of a folder on S3
_LOCK = ".lock"
_HEADER = "# The study as it was run, with every default filled in. dcap-study writes this file.\n"
_TrialFile = TypeVar("_TrialFile", TrialRecord, Unfinished)
# The folders that this process has claimed, each with the file system's identity for it.
_claims: dict[Path, os.stat_result] = {}
_objections: dict[Path, Callable[[], str | None]] = {}


@contextmanager
def writes_forbidden(folder: Path, reason: Callable[[], str | None]) -> Iterator[None]:
    """Within the block, a write to the folder raises once there is a `reason`."""
    _objections[folder] = reason
    try:
        yield
    finally:
        del _objections[folder]


def require_in_place(path: Path) -> None:
    """Raises if `path` lies in a claimed folder that has moved. A write would make a new folder
    under the old name, or change another study that has taken the name."""
    for folder, reason in _objections.copy().items():
        if path.is_relative_to(folder) and (why := reason()):
            raise StudyError(why)
    for folder, claimed in _claims.copy().items():
        if path.is_relative_to(folder) and not (
            folder.is_dir() and os.path.samestat(claimed, folder.stat())
        ):
            raise StudyError(
                f"{folder} was moved or deleted while its study ran. A moved folder has all the "
                "finished trials: run the same command again, with its new place as --out."
            ) from None


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Replaces a file in one step. A full disk or a read-only folder gets a clear message."""
    with _write_errors(path), replacing(path) as scratch:
        yield scratch


@contextmanager
def _write_errors(path: Path) -> Iterator[None]:
    require_in_place(path)
    try:
        yield
    except OSError as error:
        require_in_place(path)
        raise StudyError(
            f"cannot write {path}: {error.strerror or error}. Finished trials are safe: "
            "once the folder can be written to, run the same command again."
        ) from None


def write_file(path: Path, content: str | bytes) -> None:
    with writing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class RunFolder:
    """A run folder at `path`. It calls `warn` with a sentence on any damaged file that it meets."""

    def __init__(self, path: str | Path, warn: Callable[[str], None] = lambda text: None) -> None:
        self.path = (_fetched(path) if is_url(path) else Path(path)).expanduser().resolve()
        self.study_file = self.path / "study.yaml"
        self.model = self.path / "model"
        self.page = self.path / "report.html"
        self.status_script = self.path / SCRIPT
        self.warn = warn
        self._trials = self.path / "trials"
        self._running = self.path / "running"
        self._weights = self.path / "weights"
        self._blend = self.path / "blend.json"
        self._is_claimed = False
        self._skipped: set[str] = set()

    @classmethod
    def around(cls, model: Path) -> "RunFolder | None":
        """The run whose `model/` or `model/next/` this is, if it is still in one."""
        run = cls(model.parent if model.name == "model" else model.parent.parent)
        if model.is_relative_to(run.model) and (url := url_of(run.path)):
            _fetched(url, with_weights=True)
        return run if run.study_file.is_file() and model.is_relative_to(run.model) else None

    def require_ours_or_empty(self) -> None:
        if self.study_file.is_file():
            self.read_study()
        elif self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Choose a folder with --out.")
        elif others := self._contents():
            raise InputError(
                f"{self.path} holds something other than a study ({min(others)}). "
                "Choose a new or empty folder with --out."
            )

    def is_empty(self) -> bool:
        return not self._contents()

    def _contents(self) -> set[str]:
        """The names in the folder, without those that a study leaves if it is killed early."""
        names = {each.name for each in self.path.glob("*") if not is_leftover(each)}
        return set() if names in ({SCRIPT}, {SCRIPT, self.page.name}) else names

    def has_other_driver(self) -> bool:
        if self._is_claimed or not (self.path / _LOCK).exists():
            return False
        try:
            with filelock.FileLock(self.path / _LOCK, blocking=False):
                return False
        except filelock.Timeout:
            return True
        except OSError:  # somebody else's folder, whose lock we may not try
            script = self.status_script
            return script.exists() and '"is_running": true' in script.read_text(encoding="utf-8")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Locks the folder for one driver. The system frees the lock if the driver is killed."""
        try:
            # It waits a little, because `has_other_driver` holds the lock for an instant.
            lock = filelock.FileLock(self.path / _LOCK, timeout=0.5).acquire()
        except filelock.Timeout:
            raise InputError(
                f"another study is running in {self.path}. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}") from None
        with lock:
            # Younger scratch files may belong to a `study.report` that is running now.
            remove_abandoned_scratch(self.path, older_than_seconds=60)
            self._is_claimed, _claims[self.path] = True, self.path.stat()
            try:
                yield
            except (InputError, OSError):
                require_in_place(self.path)  # a read fails too once the folder has moved
                raise
            finally:
                self._is_claimed = False
                del _claims[self.path]

    @contextmanager
    def readable(self) -> Iterator["RunFolder"]:
        """This folder or, if the path is a zip of one, a temporary copy of its records."""
        if not self.path.is_file():
            yield self
            return
        with tempfile.TemporaryDirectory() as scratch:
            try:
                unpacked = _unzip_records(self.path, Path(scratch))
            except (OSError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
                raise InputError(f"{self.path} is no run folder or zip of one: {error}") from None
            yield RunFolder(unpacked, self.warn)

    def relative(self, path: str) -> str:
        """The place of a folder's local copy means nothing on another machine."""
        is_far = is_url(path) or (url_of(self.path) and not Path(path).is_relative_to(self.path))
        return path if is_far else os.path.relpath(path, self.path)

    def write_study(self, spec: StudySpec, facts: RunFacts) -> None:
        settings = spec.written(self.relative) | spec.settings.model_dump(include={"tracking"})
        document = {"format": FORMAT, **settings, "run": facts.model_dump()}
        write_file(self.study_file, _HEADER + dump_yaml(document))

    def read_study(self) -> tuple[StudySpec, RunFacts]:
        if not self.study_file.is_file():
            problem = f"{url_of(self.path) or self.path} is not a run folder: it has no study.yaml"
            if any((each / "model.json").is_file() for each in (self.model, self.path)):
                problem += (
                    ". It holds a refit or another saved model, without trials or test figures. "
                    "Open the run that it came from, or measure it with study.evaluate."
                )
            raise InputError(problem)
        try:
            stored = formats.read(StoredStudy, self.study_file, self._parse_study)
            return StudySpec.from_written(stored.settings, self.path), stored.run
        except (Damaged, KeyError, TypeError, ValueError):
            raise InputError(
                f"{self.study_file} is damaged, or was not written by dcap-study. "
                "Restore it from a copy, or choose another folder with --out."
            ) from None

    def _parse_study(self, content: bytes) -> Document:
        """The settings stand at the top level of the file, so that it works as a study file."""
        settings = parse_yaml(content, str(self.study_file))
        number, run = settings.pop("format"), settings.pop("run")
        return {"format": number, "version": run["version"], "settings": settings, "run": run}

    def records(self) -> list[TrialRecord]:
        return self._read_all(self._trials, TrialRecord)

    def unfinished(self) -> list[Unfinished]:
        return self._read_all(self._running, Unfinished)

    def _read_all(self, folder: Path, kind: type[_TrialFile]) -> list[_TrialFile]:
        found = []
        for path in sorted(folder.glob("[!.]*.json")):
            try:
                item = formats.read(kind, path)
                if path.name != _name(item.trial, "json"):
                    raise Damaged(path)  # a copy would count its trial twice
                found.append(item)
            except FileNotFoundError:
                continue  # a running study has just moved it
            except Damaged:
                self._pass_over(path)
            except OSError as error:
                raise InputError(f"cannot read {path}: {error.strerror}") from None
        return found

    def _pass_over(self, damaged: Path) -> None:
        """Leaves a damaged file out. Only the driver, which holds the lock, moves it aside."""
        name = f"{damaged.parent.name}/{damaged.name}"
        if self._is_claimed:
            self.warn(f"{name} is damaged, and moves to trials/damaged/.")
            self._set_aside(damaged, "damaged")
        else:
            self.warn(f"{name} is damaged, and is left out. The study's next run replaces it.")
            self._skipped.add(damaged.name)

    def _set_aside(self, path: Path, reason: str) -> None:
        write_file(self._trials / reason / path.name, path.read_bytes())
        remove(path)

    def damaged(self) -> list[str]:
        return sorted(self._skipped | {path.name for path in self._trials.glob("damaged/*.json")})

    def next_number(self) -> int:
        patterns = ("trials/*.json", "trials/[!.]*/*.json", "running/*.json")
        names = (path.stem for pattern in patterns for path in self.path.glob(pattern))
        return max((int(name) for name in names if name.isdecimal()), default=0) + 1

    def add_record(self, record: TrialRecord, weights: bytes | None = None) -> None:
        if weights is not None:
            write_file(self.weights(record.trial), weights)
        write_file(self._trials / _name(record.trial, "json"), formats.as_json(record))
        self.drop_unfinished(record.trial)

    def retire(self, record: TrialRecord) -> None:
        """Moves a failed trial's record out of the study, so that the trial can be tried again."""
        self._set_aside(self._trials / _name(record.trial, "json"), "retried")

    def save_unfinished(self, unfinished: Unfinished) -> None:
        write_file(self._running / _name(unfinished.trial, "json"), formats.as_json(unfinished))

    def add_to_next_checkpoint(self, number: int, offset: int, content: bytes) -> None:
        path = self._next_checkpoint(number)
        with _write_errors(path), path.open("ab" if offset else "wb") as file:
            file.write(content)

    def keep_next_checkpoint(self, number: int) -> None:
        with writing(self._running / _name(number, "checkpoint")) as scratch:
            self._next_checkpoint(number).replace(scratch)

    def _next_checkpoint(self, number: int) -> Path:
        return self._running / f".{_name(number, 'checkpoint')}{SCRATCH_SUFFIX}"

    def checkpoint(self, number: int) -> Path | None:
        """torch saves a checkpoint as a zip, whose checksums show any damage."""
        path = self._running / _name(number, "checkpoint")
        if not path.exists():
            return None
        with (
            suppress(EOFError, OSError, RuntimeError, ValueError, zipfile.BadZipFile),
            zipfile.ZipFile(path) as archive,
        ):
            if archive.testzip() is None:
                return path
        self.warn(f"running/{path.name} is damaged, so trial {number} starts from the beginning.")
        return None

    def drop_unfinished(self, number: int) -> None:
        remove(self._next_checkpoint(number))
        for suffix in ("checkpoint", "json"):
            remove(self._running / _name(number, suffix))

    def read_blend(self) -> BlendRecord | None:
        try:
            return formats.read(BlendRecord, self._blend)
        except FileNotFoundError:
            return None
        except (Damaged, OSError):
            self.warn("blend.json is damaged, and is left out. Running the study fits it again.")
            return None

    def write_blend(self, record: BlendRecord) -> None:
        write_file(self._blend, formats.as_json(record))

    def drop_blend(self) -> None:
        remove(self._blend)

    def code(self, digest: str) -> Path:
        return self.path / "code" / f"{digest}.py"

    def weights(self, number: int) -> Path:
        return self._weights / _name(number, "safetensors")

    def keep_weights_of(self, numbers: set[int]) -> None:
        for path in set(self._weights.glob("*.safetensors")) - set(map(self.weights, numbers)):
            remove(path)


def _fetched(url: str | Path, *, with_weights: bool = False) -> Path:
    """The local copy of a zip on S3, or of a run folder's records. Its model is fetched apart."""
    needed = ("study.yaml", "blend.json", "trials/", *(("weights/", "code/") * with_weights))
    with input_errors():
        key = key_of_url(url)
        if stamp_of(key):
            return fetch(url)
        if not stamp_of(f"{key}/study.yaml"):  # a listing might be that of a whole data lake
            remove(copy_of(url) / "study.yaml")
            return copy_of(url)
        return fetch_folder(key, lambda each: each.removeprefix(f"{key}/").startswith(needed))


def _unzip_records(path: Path, scratch: Path) -> Path:
    with zipfile.ZipFile(path) as archive:
        members = [
            each for each in archive.infolist() if each.filename.endswith((".yaml", ".json"))
        ]
        if sum(each.file_size for each in members) > MAX_UNZIPPED_BYTES:
            raise ValueError("its records exceed the limit of 1 GiB, so unpack it first")
        archive.extractall(scratch, members)
    studies = list(scratch.rglob("study.yaml"))
    if len(studies) != 1:
        raise ValueError(f"it should hold one study.yaml, but holds {len(studies)}")
    return studies[0].parent


def _name(number: int, suffix: str) -> str:
    return f"{number:05d}.{suffix}"


def is_leftover(path: Path) -> bool:
    return path.name in (_LOCK, LEASE) or path.name.endswith(SCRATCH_SUFFIX)
