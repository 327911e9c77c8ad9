"""The model that is being served. It follows its folder, which may be replaced at any moment."""

import gc
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from models.fast.allocator import return_freed_memory
from study.errors import InputError
from study.serving.saved_model import SavedModel
from study.store.folder import sha256
from study.store.model_folder import CARD, find_model

RETRY_SECONDS = 60  # the cause may have been outside the folder, such as a lack of memory

logger = logging.getLogger("study.serve")


@dataclass(frozen=True)
class Served:
    model: SavedModel
    id: str
    loaded: datetime


class LiveModel:
    """A request reads `served` once, and so is answered by one model from start to end."""

    def __init__(self, path: str | Path, label: str | None, trust_code: bool) -> None:
        self._path, self._label, self._trust_code = path, label, trust_code
        self._seen, self._tried_at = self._look(), time.monotonic()
        self._refusal: str | None = None
        self.swaps = self.refusals = 0
        self.served = self._load(self._seen)

    @property
    def problems(self) -> list[str]:
        return [self._refusal] if self._refusal else []

    @contextmanager
    def following(self, seconds: float) -> Iterator[None]:
        ended = threading.Event()

        def follow() -> None:
            while not ended.wait(seconds):
                self.refresh()

        # A daemon, so that a server can stop in the middle of loading a large model.
        threading.Thread(target=follow, name="follower", daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    def refresh(self) -> None:
        """Changes to the folder's model if that is another one, and sound."""
        try:
            self._follow_folder()
        except Exception as error:  # whatever is wrong with the new model, the old one goes on
            cause = str(error) if isinstance(error, InputError) else repr(error)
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
            self.served = self._load(files)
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
        return Served(model, identity, datetime.now(UTC))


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
