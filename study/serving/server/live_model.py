"""The model that is being served. It follows its folder, which may be replaced at any moment."""

import gc
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from data.encoding.examples import example_request
from data.errors import DataWarning
from models.fast.allocator import return_freed_memory
from study.errors import InputError, StudyError
from study.serving.saved_model import SavedModel
from study.serving.server.log_files import LogFiles, logger
from study.store.folder import sha256
from study.store.model_folder import CARD, find_model

RETRY_SECONDS = 60  # the cause may have been outside the folder, such as a lack of memory
FOLLOWING_SHARE = 0.1  # of the core, beyond which it looks less often
LONGEST_PAUSE = 5  # times the usual one
_TRIAL_ROWS = 64


@dataclass(frozen=True)
class Served:
    model: SavedModel
    id: str
    loaded: datetime

    def state_age(self, time_zone: str | None) -> float | None:
        """In seconds. Times without a zone are in `time_zone`, or else in this machine's."""
        if (end := self.model.state_end) is None:
            return None
        if end.tzinfo is None and time_zone:
            end = end.replace(tzinfo=ZoneInfo(time_zone))
        return time.time() - end.timestamp()


class LiveModel:
    """A request reads `served` once, and so is answered by one model from start to end."""

    def __init__(
        self, path: str | Path, label: str | None, trust_code: bool, log: LogFiles | None = None
    ) -> None:
        self._path, self._label, self._trust_code = path, label, trust_code
        self._seen, self._tried_at = self._look(), time.monotonic()
        self._refusal: str | None = None
        self.swaps = self.refusals = 0
        self._log = log
        self.served = self._load(self._seen)
        if log:
            self.served.model.observe([])  # raises if the model counts no events
            log.count_in(self.served.model)

    @property
    def problems(self) -> list[str]:
        return [*filter(None, [self._refusal]), *(self._log.problems if self._log else ())]

    @contextmanager
    def following(self, seconds: float) -> Iterator[None]:
        ended = threading.Event()

        def follow() -> None:
            pause = seconds
            while not ended.wait(pause):
                started = time.thread_time()
                self.refresh()
                spent = time.thread_time() - started  # by a log of many files, say
                pause = min(max(seconds, spent / FOLLOWING_SHARE), LONGEST_PAUSE * seconds)

        # A daemon, so that a server can stop in the middle of loading a large model.
        threading.Thread(target=follow, name="follower", daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    def refresh(self) -> None:
        """Counts the log's new files, and changes to the folder's model if it is new and sound."""
        if self._log:
            self._log.keep_current(self.served.model)
        try:
            self._follow_folder()
        except Exception as error:  # whatever is wrong with the new model, the old one goes on
            cause = str(error) if isinstance(error, InputError | StudyError) else repr(error)
            refusal = f"The model {self.served.id} stays, since the new one can't be used: {cause}"
            if refusal != self._refusal:
                logger.warning(refusal)
                self._refusal, self.refusals = refusal, self.refusals + 1

    def _follow_folder(self) -> None:
        files = self._look()
        is_due = self._refusal and time.monotonic() - self._tried_at > RETRY_SECONDS
        if files == self._seen and not is_due:
            return
        self._seen, self._tried_at = files, time.monotonic()
        if _identity(files.folder) != self.served.id:
            new = self._load(files)
            if self._log:
                self._log.count_in(new.model)
            self.served = new
            self.swaps += 1
            logger.info("Serving the model %s (%s).", self.served.id, self.served.model.label)
            gc.collect()
            return_freed_memory()
        self._refusal = None

    def _look(self) -> "_Files":
        try:
            return _Files.of(find_model(self._path).resolve())
        except (InputError, OSError):
            self._seen = _Files(Path(), ())  # so that the same files count as new when they return
            raise

    def _load(self, files: "_Files") -> Served:
        identity = _identity(files.folder)
        model = SavedModel(files.folder, label=self._label, trust_code=self._trust_code)
        # Otherwise it might have one model's weights and another's vocabulary.
        if _Files.of(files.folder) != files:
            raise InputError(f"{files.folder} changed while it was being read.")
        _try_out(model)
        return Served(model, identity, datetime.now(UTC))


def _try_out(model: SavedModel) -> None:
    """This also builds the tables for which the first request would wait."""
    with warnings.catch_warnings(action="ignore", category=DataWarning), suppress(InputError):
        scores = model.predict(example_request(model._encoder, _TRIAL_ROWS), time_zone="UTC")
        if scores.isna().any():
            raise StudyError("the model gives scores that are not numbers")


@dataclass(frozen=True)
class _Files:
    """What any write to a model's folder changes, and any replacement of it."""

    folder: Path
    stamps: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, folder: Path) -> "_Files":
        stats = (each.stat() for each in (folder, *sorted(folder.iterdir())))
        return cls(folder, tuple((s.st_ino, s.st_size, s.st_ctime_ns) for s in stats))


def _identity(folder: Path) -> str:
    """The card has the checksums of all the other files."""
    return sha256((folder / CARD).read_bytes())[:16]
