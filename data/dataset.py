"""An encoded dataset, and how it is loaded from the cache."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from data.errors import MAX_EMBEDDING_BYTES, DataError
from data.profile import EncodedField as EncodedField
from data.profile import FieldProfile, SplitProfile
from data.profile import Profile as Profile

# The encoder needs Arrow and pandas, which a trial never imports.
if TYPE_CHECKING:
    from data.encoder import Encoder

SplitName = Literal["train", "validation", "test"]
SPLITS: tuple[SplitName, ...] = ("train", "validation", "test")
MANIFEST = "dataset.json"


@dataclass(frozen=True, eq=False)
class Split:
    ids: NDArray[np.integer[Any]]  # rows × slots of all fields, in order
    values: NDArray[np.float32]  # rows × scaled fields
    labels: NDArray[np.uint8]
    groups: NDArray[np.int32] | None  # one code per user, the same in every split
    weights: NDArray[np.float32] | None = None  # the column that `data.weight` names
    negative_rate: float = 1.0  # the share of the log's negatives that these rows hold

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def figure_weights(self) -> NDArray[np.float64] | None:
        """The weights that make a figure that of the full log, or None if all rows count alike."""
        return full_log_weights(self.labels, self.weights, self.negative_rate)


def full_log_weights(
    labels: NDArray[Any], weights: NDArray[Any] | None, negative_rate: float
) -> NDArray[np.float64] | None:
    if weights is None and negative_rate == 1:
        return None
    restored = np.where(labels > 0, 1.0, 1 / negative_rate)
    return restored if weights is None else restored * np.asarray(weights)


@dataclass(frozen=True, eq=False)
class Dataset:
    folder: Path
    fields: tuple[EncodedField, ...]
    train: Split
    validation: Split
    test: Split
    fingerprint: str
    profile: Profile
    warnings: list[str]

    @cached_property
    def encoder(self) -> "Encoder":
        from data.encoder import Encoder

        return Encoder.load(self.folder)

    def summary(self) -> dict[str, Any]:
        rate = self.train.negative_rate
        return {
            "rows": sum(split.rows for split in self.profile.splits),
            "positives": sum(split.positives for split in self.profile.splits),
            "fields": {field.name: field.size for field in self.fields},
            "fingerprint": self.fingerprint,
            **({} if self.train.weights is None else {"weighted": True}),
            **({} if rate == 1 else {"negative_rate": rate}),
        }

    def require_both_classes(self) -> None:
        if problems := self.profile.one_class_problems():
            raise DataError(problems[0])

    def require_embeddings_fit(self, embedding_size: int) -> None:
        needed = 4 * embedding_size * sum(field.size for field in self.fields)
        if needed > MAX_EMBEDDING_BYTES:
            largest = max(self.fields, key=lambda field: field.size)
            raise DataError(
                f"Embeddings of size {embedding_size:,} would take {needed / 2**30:,.1f} GiB; the "
                f"limit is {MAX_EMBEDDING_BYTES >> 30} GiB. The largest field is {largest.name!r}, "
                f"with {largest.size:,} values. Lower `embedding_size`, raise `data.min_count` "
                "or set `data.hash_buckets`."
            )


def array_path(folder: Path, split: SplitName, array: str) -> Path:
    return folder / f"{split}.{array}.npy"


def load_split(folder: Path | str, name: SplitName) -> Split:
    """Maps the arrays read-only, so that all trials on a machine share one copy."""

    def mapped(array: str) -> Any:
        return np.load(array_path(Path(folder), name, array), mmap_mode="r")

    groups, weights = (
        mapped(array) if array_path(Path(folder), name, array).exists() else None
        for array in ("groups", "weights")
    )
    negative_rate = _manifest(Path(folder)).get("negative_rate", 1.0)
    return Split(mapped("ids"), mapped("values"), mapped("labels"), groups, weights, negative_rate)


def _manifest(folder: Path) -> Any:
    return json.loads((folder / MANIFEST).read_text(encoding="utf-8"))


def load_dataset(folder: Path) -> Dataset:
    manifest = _manifest(folder)
    profile = manifest["profile"]
    return Dataset(
        folder=folder,
        fields=tuple(
            EncodedField(**field | {"order": tuple(field["order"])}) for field in manifest["fields"]
        ),
        train=load_split(folder, "train"),
        validation=load_split(folder, "validation"),
        test=load_split(folder, "test"),
        fingerprint=manifest["fingerprint"],
        profile=Profile(
            fields=[FieldProfile(**field) for field in profile["fields"]],
            splits=[SplitProfile(**split) for split in profile["splits"]],
            left_out=profile["left_out"],
        ),
        warnings=manifest["warnings"],
    )
