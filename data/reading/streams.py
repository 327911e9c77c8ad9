"""A text file's bytes and lines, and clear errors for what can go wrong with them."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from data.errors import MAX_LINE_BYTES, DataError
from data.files import COMPRESSIONS


@dataclass(frozen=True)
class TextFile:
    path: Path
    name: str
    encoding: str

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")

    @contextmanager
    def open(self) -> Iterator[tuple[pa.NativeFile, pa.NativeFile]]:
        """The unpacked bytes, and the file itself, whose position tells the progress."""
        compression = COMPRESSIONS.get(self.path.suffix.lower())
        file = pa.OSFile(str(self.path))
        try:
            # Arrow closes both when its last reader is done, which may be after an error here.
            yield pa.input_stream(file, compression=compression), file
        except OSError as error:
            if compression is None:
                raise
            raise DataError(
                f"{self.name} is truncated or no {compression} archive ({error}). "
                "Download or copy it again."
            ) from error

    def lines(self) -> Iterator[str]:
        encoding = "utf-8-sig" if self.is_utf8 else self.encoding
        with self.open() as (stream, _):
            # Bad bytes become surrogates, so that the error can name their line.
            text = io.TextIOWrapper(stream, encoding=encoding, errors="surrogateescape")
            number = 1
            try:
                while line := text.readline(MAX_LINE_BYTES + 2):
                    if number == 1 and "\0" in line:
                        raise self.not_text(number)
                    if len(line.rstrip("\n").encode()) > MAX_LINE_BYTES:
                        raise self.too_long(f"line {number}")
                    yield line
                    number += 1
            except UnicodeError:
                raise self.not_text(number) from None

    def not_text(self, line: int) -> DataError:
        return DataError(
            f"{self.name}, line {line}: this is not {self.encoding} text. Set `data.encoding` "
            "(`--encoding` for init and predict) to the file's own, such as cp1252 or utf-16. "
            "If it is no text file, set `data.format` or save it as CSV or Parquet."
        )

    def too_long(self, place: str) -> DataError:
        return DataError(
            f"{self.name}, {place}: the row is longer than the limit of "
            f"{MAX_LINE_BYTES >> 20} MiB. Shorten it, or check the file's line ends and quotes."
        )

    def empty(self) -> DataError:
        return DataError(f"{self.name} is empty. Export or download it again.")
