"""Carries a checkpoint to a node that can't see the run folder, through Ray's object store."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import ray

from study.training.messages import PIECE_BYTES


def stored(open_checkpoint: Callable[[], BinaryIO]) -> Callable[[], BinaryIO]:
    """Returns an opener that works on any node. In pieces, a checkpoint needn't fit the store."""
    with open_checkpoint() as file:
        contents = iter(partial(file.read, PIECE_BYTES), b"")
        pieces = [ray.put(np.frombuffer(each, np.uint8)) for each in contents]
        return partial(_open, pieces, file.tell())


def _open(pieces: "list[ray.ObjectRef[Any]]", size: int) -> BinaryIO:
    return io.BufferedReader(_StoredFile(pieces, size))


class _StoredFile(io.RawIOBase):
    def __init__(self, pieces: "list[ray.ObjectRef[Any]]", size: int) -> None:
        self._pieces, self._size, self._position = pieces, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        index, start = divmod(self._position, PIECE_BYTES)
        part = ray.get(self._pieces[index])[start : start + len(buffer)]
        buffer[: len(part)] = part.data
        self._position += len(part)
        return len(part)
