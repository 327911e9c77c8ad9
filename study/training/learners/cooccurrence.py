"""A prior for embeddings: ids that occur in the same company are expected to be alike.

Which movies a user has rated tells of that user's taste, whatever the ratings were (Koren, 2008).
Correspondence analysis of the training rows gives each id a few coordinates, without the labels.
Decay then pulls an embedding towards the best linear function of its coordinates, and not towards
zero. Only training changes, so the saved model is no larger and no slower.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import linalg, sparse
from torch import Tensor, nn

from data.dataset import EncodedField
from models.embedding import FieldEmbedding
from study.training.batches import Rows
from study.training.learners.drifting_ids import columns_by_field, counts_of, drift

RANK = 64
FEWEST_IDS = 4 * RANK  # fewer would be fitted by any coordinates
MOST_FIELDS, MOST_IDS, MOST_PAIRS = 8, 500_000, 40_000_000  # these bound the time and the memory
STEPS_PER_FIT = 8
_POPULARITY_SCALE = 0.3  # beside the other coordinates, whose squares add up to 1 on average
_POWER_ITERATIONS, _SPARE_VECTORS = 5, 10
_PAIR_BYTES = 24


class Coordinates(NamedTuple):
    """Of a field's commonest ids, from id 1 on."""

    points: Tensor  # ids × RANK
    inverse: Tensor  # RANK × RANK, which turns `points.T @ vectors` into ridge coefficients


_known: WeakKeyDictionary[Rows, dict[str, Coordinates]] = WeakKeyDictionary()


class CooccurrencePrior:
    """A model's expected embeddings, which follow the embeddings as they learn."""

    def __init__(
        self, model: nn.Module, fields: Sequence[EncodedField], train: Rows, strength: float
    ) -> None:
        if train not in _known:  # the trials of one worker share their rows
            _known[train] = coordinates_of(fields, train)
        self.strength, sizes = strength, {field.name: field.size for field in fields}
        self._parts = [
            (embedding.table.weight, slice(start + 1, start + 1 + len(own.points)), own)
            for embedding in model.modules()
            if isinstance(embedding, FieldEmbedding)
            for field, start in zip(embedding.fields, embedding.starts, strict=True)
            if (own := _known[train].get(field.name)) and field.size == sizes[field.name]
        ]
        self._steps, self._expected = 0, list[Tensor]()

    def next_step(self, tables: Collection[Tensor]) -> Iterator[tuple[Tensor, slice, Tensor]]:
        """Yields one of `tables`, some of its rows, and the vectors that are expected there."""
        if self._steps % STEPS_PER_FIT == 0:
            self._expected = [
                points @ (inverse @ (points.T @ table[rows].float()))
                for table, rows, (points, inverse) in self._parts
            ]
        self._steps += 1
        for (table, rows, _), expected in zip(self._parts, self._expected, strict=True):
            if table in tables:
                yield table, rows, expected.to(table.device)

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self._steps, "expected": self._expected}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._steps, self._expected = state["steps"], state["expected"]


def peak_bytes(fields: Sequence[EncodedField], rows: int) -> int:
    used = _used_ids(list(filter(_has_many_ids, fields)), rows)
    return 3 * 4 * RANK * sum(used.values()) + _PAIR_BYTES * rows * max(0, len(used) - 1)


def _has_many_ids(field: EncodedField) -> bool:
    return field.size > FEWEST_IDS and field.slots == 1 and not (field.order or field.is_past)


def _used_ids(fields: Sequence[EncodedField], rows: int) -> dict[str, int]:
    """The largest of these fields that the limits allow, and how many ids of each."""
    large = sorted(fields, key=lambda field: -field.size)[:MOST_FIELDS]
    while rows * len(large) * (len(large) - 1) > MOST_PAIRS:
        large.pop()
    return {f.name: min(f.size - 1, MOST_IDS // len(large)) for f in large if len(large) > 1}


def coordinates_of(fields: Sequence[EncodedField], train: Rows) -> dict[str, Coordinates]:
    """A field that drifts has no part in them. Its ids will be gone, and as company they mostly
    tell when a row was logged."""
    columns = columns_by_field(fields, train.split.ids)
    steady = [f for f in filter(_has_many_ids, fields) if not drift(f, counts_of(f, columns))]
    ids = {field.name: columns[field][:, 0] for field in steady}
    used, found = _used_ids(steady, len(train)), {}
    for own in used:
        links = [_links(ids[own], ids[n], (used[own], used[n])) for n in used if n != own]
        points = _correspondence(sparse.hstack(links, "csr"))
        inverse = linalg.inv(points.T @ points + np.eye(RANK, dtype=np.float32))
        found[own] = Coordinates(*(torch.from_numpy(a).to(train.device) for a in (points, inverse)))
    return found


def _links(own: NDArray[Any], other: NDArray[Any], shape: tuple[int, int]) -> Any:
    """A sparse matrix with a 1 where two ids share a row. Ids are numbered by falling count."""
    kept = (own > 0) & (own <= shape[0]) & (other > 0) & (other <= shape[1])
    pairs = own[kept].astype(np.int32) - 1, other[kept].astype(np.int32) - 1
    return sparse.csr_array((np.ones(len(pairs[0]), np.float32), pairs), shape).sign()


def _correspondence(links: Any) -> NDArray[np.float32]:
    """Ids × RANK, by a randomised SVD (Halko et al., 2011)."""
    own, other = (1 + links.sum(axis) for axis in (1, 0))
    links = sparse.diags_array(own**-0.5) @ links @ sparse.diags_array(other**-0.5)
    basis = np.random.default_rng(0).standard_normal((len(own), RANK + _SPARE_VECTORS), np.float32)
    for _ in range(_POWER_ITERATIONS):
        basis = linalg.qr(links @ (links.T @ basis), mode="economic")[0]
    projected = links.T @ basis
    squares, turns = linalg.eigh(projected.T @ projected)  # in rising order
    points = (basis @ turns * np.sqrt(squares.clip(0)))[:, -RANK:] / np.sqrt(own)[:, None]
    # The last vector is the same for all ids, and gives its place to their popularity.
    points /= np.sqrt((points[:, :-1] ** 2).sum(1).mean()) + 1e-6
    popularity = np.log(own) - np.log(own).mean()
    points[:, -1] = _POPULARITY_SCALE * popularity / (popularity.std() + 1e-3)
    return np.ascontiguousarray(points, np.float32)
