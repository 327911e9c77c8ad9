"""The format number, and the one way in which a stored document is read.

A new option needs no new format, because its default gives the old behaviour. Any other change to
a stored type raises `FORMAT`. If the defaults of its new keys don't describe the older documents,
the type also gets a migration.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict

from study import __version__
from study.errors import InputError

FORMAT = 2
Document = dict[str, Any]


class Damaged(Exception):
    """A stored file does not hold what it should."""


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class StoredFile(Stored):
    """A stored type that has a file of its own, and so a format number."""

    # Each migration takes a document of the format that is its key to the next format.
    migrations: ClassVar[Mapping[int, Callable[[Document], Document]]] = {}

    format: int = FORMAT
    version: str = __version__

    @classmethod
    def read(cls, path: Path, parse: Callable[[bytes], Any]) -> Self:
        """Reads a file of any released format. Raises `Damaged`, or an OSError."""
        content = path.read_bytes()
        try:
            document = parse(content)
            if document["format"] > FORMAT:
                raise InputError(
                    f"{path} has format {document['format']}, and dcap-study {__version__} reads "
                    f"formats up to {FORMAT}. It needs dcap-study "
                    f"{document.get('version', 'of a later version')} or newer."
                )
            for number in range(document["format"], FORMAT):
                document = cls.migrations.get(number, dict)(document)
            return cls.model_validate(document | {"format": FORMAT})
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise Damaged(path) from error
