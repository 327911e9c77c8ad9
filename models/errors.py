"""The error that this package raises for a user's mistake."""


class ModelError(Exception):
    """A model cannot be built as asked. The message says why, and needs no traceback."""
