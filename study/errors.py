"""The two errors that commands show as a message, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

from data.errors import DataError
from data.s3.copies import with_urls
from models.errors import ModelError


class InputError(Exception):
    """A mistake in the study file, the data or the flags. Commands exit with status 2."""


class StudyError(Exception):
    """The study could not go on, though its input was accepted. Commands exit with status 1."""


@contextmanager
def input_errors() -> Iterator[None]:
    """Gives callers one public exception for bad input, whichever package found it."""
    try:
        yield
    except (DataError, ModelError) as error:
        raise InputError(with_urls(str(error))) from None
