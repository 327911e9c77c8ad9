"""Runs `study.track` beside a study: at its start, once a minute if it has news, and at its end.

It runs as a process, which can be ended when a server hangs, and whose imports, settings and random
numbers stay out of the driver.
"""

import os
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from study.errors import InputError
from study.spec.tracking_uri import URI_VARIABLE
from study.watching.console import Console

PAUSE_SECONDS = 60.0
# The longest that one send may take: beside the trials, after them, and after Ctrl-C or an error.
BESIDE_SECONDS, FINAL_SECONDS, HURRIED_SECONDS = 600.0, 90.0, 20.0


def require_mlflow() -> None:
    # A folder named mlflow in the user's project would be found too, but has no origin.
    found = find_spec("mlflow")
    if found is None or found.origin is None:
        raise InputError("tracking needs the MLflow extra: pip install 'dcap-study[mlflow]'")


class Tracker:
    """A context manager around a study's claim on its folder. Without a URI it does nothing."""

    def __init__(self, uri: str | None, path: Path, console: Console) -> None:
        self._uri, self._run, self._console = uri, path, console
        # The driver's own path finds the same packages, also where a Ray job has unpacked them.
        packages = os.pathsep.join(map(str, sys.path))
        self._environment = os.environ | {URI_VARIABLE: uri or "", "PYTHONPATH": packages}
        self._thread: threading.Thread | None = None
        self._over = threading.Event()
        self._has_warned = False

    def __enter__(self) -> Self:
        return self

    def follow(self, records: Sized) -> None:
        """Begins to send, and sends again when `records` has grown. The folder holds the study."""
        if self._uri:
            self._thread = threading.Thread(target=self._repeat, args=[records], daemon=True)
            self._thread.start()

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if self._thread is None:
            return
        self._over.set()
        self._thread.join()
        sent, message = self._send(HURRIED_SECONDS if kind else FINAL_SECONDS, threading.Event())
        if sent:
            self._console.note(message)
        else:
            command = f"python -m study.track {shlex.quote(str(self._run))}"
            self._console.warn(f"{message}. To send the rest later:\n  {command}")

    def _repeat(self, records: Sized) -> None:
        on_server = None
        while not self._over.is_set():
            if (count := len(records)) != on_server:
                sent, message = self._send(BESIDE_SECONDS, self._over)
                if sent:
                    on_server = count
                elif not self._has_warned and not self._over.is_set():
                    self._has_warned = True
                    self._console.warn(f"{message}. The study goes on, and will try again.")
            self._over.wait(PAUSE_SECONDS)

    def _send(self, seconds: float, cancelled: threading.Event) -> tuple[bool, str]:
        """Returns whether all was sent, and the sender's last line."""
        deadline = time.monotonic() + seconds
        try:
            with self._sender() as process:
                while time.monotonic() < deadline and not cancelled.is_set():
                    try:
                        output, errors = process.communicate(timeout=0.1)
                    except subprocess.TimeoutExpired:
                        continue
                    lines = (errors if process.returncode else output).splitlines()
                    last = lines[-1] if lines else "the process that sends to MLflow was ended"
                    return not process.returncode, last.removeprefix("error: ").rstrip(".")
        except OSError as error:
            return False, f"cannot start the process that sends to MLflow: {error.strerror}"
        return False, f"MLflow had not taken the whole study after {seconds:g} s"

    @contextmanager
    def _sender(self) -> Iterator["subprocess.Popen[str]"]:
        with subprocess.Popen(
            [sys.executable, "-m", "study.track", self._run],
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        ) as process:
            try:
                yield process
            finally:
                process.kill()
