"""Reads and writes the files of a run folder."""

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

import filelock

from study import __version__
from study.errors import InputError, StudyError
from study.spec.source import dump_yaml, parse_yaml
from study.spec.study import StudySpec
from study.store.atomic import PARTIAL, remove, write_file
from study.store.records import FORMAT, Stored, TrialRecord, Unfinished

Command = Literal["run", "train"]
_Stored = TypeVar("_Stored", bound=Stored)
_LOCK = ".lock"
_HEADER = "# The study as it was run, with every default filled in. dcap-study writes this file.\n"


class RunFacts(Stored):
    """What study.yaml holds besides the study itself."""

    version: str = __version__
    command: Command
    dataset: dict[str, Any]
    code: dict[str, str]  # label -> digest of a user's model file
    environment: dict[str, dict[str, str]]


def require_known_format(
    stored: Mapping[str, Any], version: object, path: Path, known: int = FORMAT
) -> None:
    if stored["format"] > known:
        raise InputError(
            f"{path} has format {stored['format']}, and dcap-study {__version__} reads formats up "
            f"to {known}. It needs dcap-study {version or 'of a later version'} or newer."
        )


class RunFolder:
    def __init__(self, path: str | Path, say: Callable[[str], None] = lambda note: None) -> None:
        self.path = Path(path).expanduser().resolve()
        self.study_file = self.path / "study.yaml"
        self.model = self.path / "model"
        self._trials = self.path / "trials"
        self._running = self.path / "running"
        self._weights = self.path / "weights"
        self._say = say
        self._is_claimed = False
        self._skipped: set[str] = set()

    def require_ours_or_empty(self) -> None:
        if self.study_file.is_file():
            self.read_study()
        elif self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Choose a folder with --out.")
        elif others := [each.name for each in self.path.glob("*") if not _is_leftover(each)]:
            raise InputError(
                f"{self.path} holds something other than a study ({min(others)}). "
                "Choose a new or empty folder with --out."
            )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Holds the folder for one driver. The system frees the lock if the driver is killed."""
        lock = filelock.FileLock(self.path / _LOCK, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"another study is running in {self.path}. Wait for it, or choose another --out."
            ) from None
        except OSError as error:
            raise InputError(f"cannot write to {self.path}: {error.strerror}") from None
        try:
            self._remove_partial_files()
            self._is_claimed = True
            yield
        finally:
            self._is_claimed = False
            lock.release()

    @contextmanager
    def writing_outputs(self) -> Iterator[None]:
        """One at a time, so that a slow `study.report` can't overwrite the driver's last word."""
        lock = filelock.FileLock(self.path / ".outputs.lock")
        try:
            lock.acquire()
        except OSError as error:
            raise StudyError(f"cannot write to {self.path}: {error.strerror}") from None
        try:
            yield
        finally:
            lock.release()

    def _remove_partial_files(self) -> None:
        for path in list(self.path.rglob(f".*{PARTIAL}")):
            # A fresh one may belong to a `study.report` that is running now.
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > 60:
                    remove(path)

    def relative(self, path: str) -> str:
        return os.path.relpath(path, self.path)

    def write_study(self, spec: StudySpec, facts: RunFacts) -> None:
        document = {"format": FORMAT, **spec.written(self.relative), "run": facts.model_dump()}
        write_file(self.study_file, _HEADER + dump_yaml(document))

    def read_study(self) -> tuple[StudySpec, RunFacts]:
        if not self.study_file.is_file():
            raise InputError(f"{self.path} is not a run folder: it has no study.yaml")
        document = parse_yaml(self.study_file.read_bytes(), str(self.study_file))
        try:
            facts = document.pop("run")
            require_known_format(document, facts.get("version"), self.study_file)
            del document["format"]
            return StudySpec.from_written(document, self.path), RunFacts.model_validate(facts)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise InputError(
                f"{self.study_file} is damaged, or was not written by dcap-study. "
                "Restore it from a copy, or choose another folder with --out."
            ) from None

    def records(self) -> list[TrialRecord]:
        return self._read_all(self._trials, TrialRecord)

    def unfinished(self) -> list[Unfinished]:
        return self._read_all(self._running, Unfinished)

    def _read_all(self, folder: Path, kind: type[_Stored]) -> list[_Stored]:
        found = []
        for path in sorted(folder.glob("[!.]*.json")):
            try:
                stored = json.loads(path.read_bytes())
                require_known_format(stored, stored.get("version"), path)
                item = kind.model_validate(stored)
                number = stored.get("spec", stored)["trial"]
                if path.name != _name(number, "json"):
                    raise ValueError("a copy would count its trial twice")
                found.append(item)
            except FileNotFoundError:
                continue  # a running study has just moved it
            except (AttributeError, KeyError, TypeError, ValueError):
                self._pass_over(path)
            except OSError as error:
                raise InputError(f"cannot read {path}: {error.strerror}") from None
        return found

    def _pass_over(self, damaged: Path) -> None:
        """Only the driver changes the records."""
        name = f"{damaged.parent.name}/{damaged.name}"
        if self._is_claimed:
            self._say(f"{name} is damaged, and moves to trials/damaged/.")
            self._set_aside(damaged, "damaged")
        else:
            self._say(f"{name} is damaged, and is left out. The study's next run makes up for it.")
            self._skipped.add(damaged.name)

    def _set_aside(self, path: Path, reason: str) -> None:
        write_file(self._trials / reason / path.name, path.read_bytes())
        remove(path)

    def damaged(self) -> list[str]:
        return sorted(self._skipped | {path.name for path in self._trials.glob("damaged/*.json")})

    def next_number(self) -> int:
        paths = [*self._trials.rglob("*.json"), *self._running.glob("*.json")]
        return max((int(path.stem) for path in paths if path.stem.isdecimal()), default=0) + 1

    def add_record(self, record: TrialRecord, weights: bytes | None = None) -> None:
        if weights is not None:
            write_file(self.weights(record.trial), weights)
        write_file(self._trials / _name(record.trial, "json"), record.model_dump_json() + "\n")
        self.drop_unfinished(record.trial)

    def retire(self, record: TrialRecord) -> None:
        """Keeps a failed trial's record out of the study, so that it can be tried again."""
        self._set_aside(self._trials / _name(record.trial, "json"), "retried")

    def save_unfinished(self, unfinished: Unfinished, checkpoint: bytes | None = None) -> None:
        number = unfinished.spec.trial
        write_file(self._running / _name(number, "json"), unfinished.model_dump_json())
        if checkpoint is not None:
            write_file(self._running / _name(number, "checkpoint"), checkpoint)

    def checkpoint(self, number: int) -> bytes | None:
        path = self._running / _name(number, "checkpoint")
        return path.read_bytes() if path.exists() else None

    def drop_unfinished(self, number: int) -> None:
        for suffix in ("checkpoint", "json"):
            remove(self._running / _name(number, suffix))

    def weights(self, number: int) -> Path:
        return self._weights / _name(number, "safetensors")

    def keep_weights_of(self, numbers: set[int]) -> None:
        for path in set(self._weights.glob("*.safetensors")) - set(map(self.weights, numbers)):
            remove(path)


def _name(number: int, suffix: str) -> str:
    return f"{number:05d}.{suffix}"


def _is_leftover(path: Path) -> bool:
    return path.name == _LOCK or path.name.endswith(PARTIAL)
