"""The files of `--log`, which keep the served model's past current as they arrive."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from data.cache import file_stamp
from data.reading.files import expand
from data.s3.copies import with_urls
from study.errors import InputError, input_errors
from study.serving.saved_model import SavedModel

Stamps = dict[Path, tuple[int, ...]]
PATIENCE_SECONDS = 60  # with a file that never stops growing, or one that could not be read
MOST_PROBLEMS = 10

logger = logging.getLogger("study.serve")


class LogFiles:
    """An event that is given twice counts once, so it does no harm to read a file again."""

    def __init__(self, patterns: Sequence[str | Path], options: Mapping[str, Any]) -> None:
        self._patterns, self._options = [Path(each).expanduser() for each in patterns], options
        self._listed: Stamps = {}  # at the last look
        self._read: Stamps = {}
        self._waiting: dict[Path, float] = {}  # since when a file has been due
        self._unlisted: list[str] = []
        self._unread: dict[Path, str] = {}
        self._is_counted = True  # whether the served model has a past

    @property
    def problems(self) -> list[str]:
        return [*self._unlisted, *self._unread.values()][:MOST_PROBLEMS]

    def count_in(self, model: SavedModel) -> None:
        """For a model that is about to be served. Raises if it can't read what the last one did."""
        try:
            model.observe([])
        except InputError as error:
            logger.warning("The new model does without --log. %s", error)
            self._is_counted, self._unlisted, self._unread = False, [], {}
            return
        listed = self._look()
        # A new file that is still growing waits for this model as it did for the last.
        growing = self._waiting.keys() - self._read.keys() if self._is_counted else set()
        whole = {path: stamp for path, stamp in listed.items() if path not in growing}
        failed = self._observe(model, list(whole))
        for path, cause in failed.items():
            if self._read.get(path) == listed[path] and path not in self._unread and path.exists():
                raise InputError(cause)
        self._is_counted, self._listed, self._read = True, listed, whole
        self._note(failed)

    def keep_current(self, model: SavedModel) -> None:
        """A file is read once two looks have found it the same, so that it is likely whole."""
        if not self._is_counted:
            return
        before, listed, now = self._listed, self._look(), time.monotonic()
        changed = {path for path in listed if listed[path] != self._read.get(path)}
        due = (path for path in listed if path in changed or path in self._unread)
        self._waiting = {path: self._waiting.get(path, now) for path in due}
        ready = [
            path
            for path, since in self._waiting.items()
            if now - since > PATIENCE_SECONDS
            or (path in changed and listed[path] == before.get(path))
        ]
        still_unread = self._unread.keys() & listed.keys() - set(ready)
        self._note(
            {path: self._unread[path] for path in still_unread} | self._observe(model, ready)
        )
        for path in ready:
            self._read[path] = listed[path]
            del self._waiting[path]
        self._listed = listed
        if not self._unlisted:
            self._read = {path: stamp for path, stamp in self._read.items() if path in listed}

    def _look(self) -> Stamps:
        stamps, unlisted = {}, []
        for pattern in self._patterns:
            try:
                with input_errors():
                    paths = expand(pattern, option="`--log`")
            except Exception as error:  # nothing in the log's folders may stop the server
                unlisted.append(str(error))
                continue
            for path in paths:
                with suppress(OSError):  # it has just been rotated away
                    stamps[path] = file_stamp(path)
        for problem in set(unlisted) - set(self._unlisted):
            logger.warning(problem)
        self._unlisted = unlisted
        return stamps

    def _observe(self, model: SavedModel, paths: list[Path]) -> dict[Path, str]:
        """Returns why each bad file could not be read. The others count all the same."""
        if not paths:
            return {}
        try:
            model.observe(paths, **self._options)
        except Exception as error:  # no file may stop the server
            if half := len(paths) // 2:
                return self._observe(model, paths[:half]) | self._observe(model, paths[half:])
            cause = str(error) if isinstance(error, InputError) else f"{paths[0]}: {error!r}"
            return {paths[0]: with_urls(cause)}
        return {}

    def _note(self, unread: dict[Path, str]) -> None:
        for path, cause in unread.items():
            if self._unread.get(path) != cause:
                logger.warning("A log file is not counted: %s", cause)
        self._unread = unread
