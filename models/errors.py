"""The error for a user's mistake, as opposed to a fault of ours."""


class ModelError(Exception):
    """A model cannot be built as asked. The message says why, and needs no traceback."""
