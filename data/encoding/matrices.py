"""Writes encoded columns as the arrays that trials map into memory."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from data.threads import in_threads

_BLOCK_CELLS = 1 << 20


def id_type(largest: int) -> DTypeLike:
    return next(kind for kind in ("u1", "<u2", "<i4") if largest <= np.iinfo(kind).max)


class MatrixWriter:
    """Collects columns in a scratch file, and then writes them as a row-major `.npy`."""

    def __init__(self, scratch: Path, rows: int) -> None:
        self._scratch, self._rows = scratch, rows
        self._columns: list[tuple[int, np.dtype[Any]]] = []  # offset and type
        self._wide: list[tuple[int, Callable[[slice], NDArray[Any]]]] = []
        scratch.touch()

    def add(self, column: NDArray[Any]) -> None:
        with self._scratch.open("ab") as file:
            self._columns.append((file.tell(), column.dtype))
            file.write(np.ascontiguousarray(column).data)

    def add_wide(self, width: int, rows: Callable[[slice], NDArray[Any]]) -> None:
        """Adds columns at the end, which `rows` gives a block at a time as they are written."""
        self._wide.append((width, rows))

    def write(self, path: Path, dtype: DTypeLike) -> bytes:
        """Writes a `.npy` file, and returns the digest of its numbers."""
        width = len(self._columns) + sum(width for width, _ in self._wide)
        digest = hashlib.sha256()
        header = {"descr": np.dtype(dtype).str, "fortran_order": False}
        step = max(1, _BLOCK_CELLS // max(1, width))

        def rows_from(start: int) -> NDArray[Any]:
            block = np.empty((len(self._columns), min(step, self._rows - start)), dtype)
            with self._scratch.open("rb") as columns:
                for row, (offset, kind) in zip(block, self._columns, strict=True):
                    columns.seek(offset + start * kind.itemsize)
                    row[:] = np.frombuffer(columns.read(len(row) * kind.itemsize), kind)
            wide = [rows(slice(start, start + step)) for _, rows in self._wide]
            rows = np.empty((block.shape[1], width), dtype)
            return np.concatenate([block.T, *wide], axis=1, out=rows, casting="unsafe")

        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header | {"shape": (self._rows, width)})
            for rows in in_threads(rows_from, range(0, self._rows if width else 0, step)):
                file.write(rows.data)
                digest.update(rows.data)
        self._scratch.unlink()
        return digest.digest()


def write_vector(path: Path, vector: NDArray[Any]) -> bytes:
    """Writes a `.npy` file, and returns the digest of its numbers."""
    np.save(path, vector)
    return hashlib.sha256(vector.data).digest()
