"""Carries the data and checkpoints to nodes that can't see our files, in Ray's object store."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import ray

from data.dataset import SPLITS, Dataset, EncodedField, Split, load_split
from study.training.messages import PIECE_BYTES, Job


@dataclass(frozen=True)
class SharedData:
    """The splits, which a node's workers share: from the cache if Ray is local, and otherwise
    through Ray's object store."""

    fields: Sequence[EncodedField]
    splits: Path | Mapping[str, "ray.ObjectRef[Split]"]

    @classmethod
    def of(cls, dataset: Dataset, is_local: bool) -> "SharedData":
        if is_local:
            return cls(dataset.fields, dataset.folder.resolve())
        return cls(dataset.fields, {name: _stored_split(getattr(dataset, name)) for name in SPLITS})

    def portable(self, job: Job) -> Job:
        """Workers that can read our cache can also read the run folder's checkpoints."""
        if job.open_checkpoint is None or isinstance(self.splits, Path):
            return job
        return replace(job, open_checkpoint=_stored_checkpoint(job.open_checkpoint))

    def load(self, name: Any) -> Split:
        if isinstance(self.splits, Path):
            return load_split(self.splits, name)
        return ray.get(self.splits[name])


def _stored_split(split: Split) -> "ray.ObjectRef[Split]":
    # Only plain arrays are read from the store without a copy.
    parts = (getattr(split, each.name) for each in fields(split))
    plain: list[Any] = [np.asarray(each) if isinstance(each, np.memmap) else each for each in parts]
    return ray.put(Split(*plain))


def _stored_checkpoint(open_checkpoint: Callable[[], BinaryIO]) -> Callable[[], BinaryIO]:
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
