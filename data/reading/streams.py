"""Unpacks and decodes a text file, and explains what can go wrong with that."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa

from data.errors import MAX_LINE_BYTES, DataError, flag
from data.reading.files import COMPRESSIONS

RAGGED_ADVICE = "Correct or remove the line; if it is the last, the file may be truncated."
_BLOCK_LINES = 1 << 15


@dataclass(frozen=True)
class TextFile:
    path: Path
    name: str  # for messages
    encoding: str = "utf-8"

    @property
    def codec(self) -> str:
        return re.sub("^utf-8$", "utf-8-sig", codecs.lookup(self.encoding).name)

    @contextmanager
    def open(self) -> Iterator[tuple[pa.NativeFile, Callable[[], float]]]:
        """Yields the unpacked bytes, and a function that tells the fraction read so far."""
        compression = COMPRESSIONS.get(self.path.suffix.lower())
        # Arrow closes the file when its last reader is done, which may be after an error here.
        file = pa.OSFile(str(self.path))
        try:
            stream = pa.input_stream(file, compression=compression)
            yield stream, lambda: 1.0 if file.closed else file.tell() / file.size()
        except OSError as error:
            if compression is None:
                raise
            raise DataError(
                f"{self.name} is truncated or no {compression} archive ({error}). "
                "Download or copy it again."
            ) from error

    def blocks(self, skipped_lines: int = 0) -> Iterator[tuple[str, float]]:
        """Yields many whole lines at a time, with about the fraction read so far."""
        lines, size, read = islice(self.lines(), skipped_lines, None), self.path.stat().st_size, 0
        while block := "".join(islice(lines, _BLOCK_LINES)):
            yield block, min(1.0, (read := read + len(block)) / size)

    def lines(self) -> Iterator[str]:
        # Bad bytes become surrogates, which `encode` refuses, so the error can name their line.
        with self.open() as (stream, _):
            text = io.TextIOWrapper(stream, self.codec, "surrogateescape")
            number = 1
            try:
                while line := text.readline(MAX_LINE_BYTES + 2):
                    if number == 1 and "\0" in line:
                        raise UnicodeError
                    if len(line.rstrip("\n").encode()) > MAX_LINE_BYTES:
                        raise DataError(
                            f"{self.name}, line {number}: the row is longer than the limit of "
                            f"{MAX_LINE_BYTES >> 20} MiB. Shorten it, or check the line ends."
                        )
                    yield line
                    number += 1
            except UnicodeError:
                raise DataError(
                    f"{self.name}, line {number}: this is not {self.encoding} text. Give the "
                    f"file's encoding, as in {flag('encoding', 'cp1252')} or "
                    f"{flag('encoding', 'utf-16')}. If it is no text file, set `data.format` or "
                    "save it as CSV or Parquet."
                ) from None
