"""The errors of this package, and the limits past which it refuses input at once."""

import json
import shlex

MAX_COLUMNS = 5_000
MAX_FIELDS = 1_000
MAX_LINE_BYTES = 1 << 20
MAX_EMBEDDING_BYTES = 16 << 30


class DataError(Exception):
    """Bad input. The message names the file, the line or column, and what to do."""


class EmptyFileError(DataError):
    """A file holds nothing. Among the parts of an export, that is no mistake."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is empty. Export or download it again.")


class LeakError(DataError):
    """Some columns give the label away."""

    def __init__(self, message: str, leaks: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.leaks = leaks or {}  # by column, a phrase that says how


class DataWarning(UserWarning):
    """Rows were scored, but may not have been read as the training rows were."""


class CellError(Exception):
    """A bad value at an index of an array. The caller adds the file and line in a DataError."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(problem)
        self.index = index
        self.problem = problem


def quoted(text: str) -> str:
    """A user's value, short enough for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def flag(key: str, value: object) -> str:
    """Spells a data option as a flag that can be pasted into a shell. Its value is valid YAML."""
    return f"`--set {shlex.quote(f'data.{key}={json.dumps(value, ensure_ascii=False)}')}`"
