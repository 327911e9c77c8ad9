"""Describes an error for a record. Records are shared, so they hold none of the machine's paths."""

import re
import traceback
from pathlib import Path

MAX_MESSAGE = 2000
MAX_TRACEBACK = 20_000


def without_folders(text: str) -> str:
    """Cuts each absolute path down to its file's name."""
    # A quoted path may hold spaces, and one from Windows has backslashes.
    text = re.sub(r"""(?<=["'])(?:[A-Za-z]:)?(?:[/\\]+[^\n/\\"']+)+[/\\]+""", "", text)
    return re.sub(r"(?<![\w.:/])(?:/[^\s/'\"]+)+/", "", text)


def describe(error: BaseException) -> str:
    """The error and where it arose, in one line."""
    frames = traceback.extract_tb(error.__traceback__)
    outside = [frame for frame in frames if "torch" not in Path(frame.filename).parts] or frames
    where = f"{Path(outside[-1].filename).name}, line {outside[-1].lineno}"
    return f"{type(error).__name__}: {without_folders(str(error))[:MAX_MESSAGE]} ({where})"


def traceback_of(error: BaseException) -> str:
    """Of a long traceback the end is kept, since the cause stands there."""
    return without_folders("".join(traceback.format_exception(error)))[-MAX_TRACEBACK:]
