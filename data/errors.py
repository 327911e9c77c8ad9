"""The errors of this package, and the limits past which it refuses input at once."""

MAX_COLUMNS = 5_000
MAX_FIELDS = 1_000
MAX_LINE_BYTES = 1 << 20
MAX_EMBEDDING_BYTES = 16 << 30


class DataError(Exception):
    """Bad input. The message names the file, the line or column, and what to do."""


class CellError(Exception):
    """A bad value at an index of an array. The caller adds the file and line in a DataError."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(problem)
        self.index = index
        self.problem = problem


def quoted(text: str) -> str:
    """A user's value, short enough for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
