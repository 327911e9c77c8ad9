"""The errors of this package."""


class DataError(Exception):
    """Bad input. The message names the file, the line or column, and what to do."""


class CellError(Exception):
    """A bad value in an array. Whoever knows where the array came from makes it a DataError."""

    def __init__(self, index: int, problem: str) -> None:
        super().__init__(problem)
        self.index = index
        self.problem = problem


def quoted(text: str) -> str:
    """A user's value, short enough for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
