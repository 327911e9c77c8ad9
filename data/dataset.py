"""An encoded dataset, as it lies in the cache."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from data.errors import DataError
from data.limits import MAX_EMBEDDING_BYTES

if TYPE_CHECKING:
    from data.encoder import Encoder

SplitName = Literal["train", "validation", "test"]
SPLITS: tuple[SplitName, ...] = ("train", "validation", "test")
MANIFEST = "dataset.json"


@dataclass(frozen=True)
class EncodedField:
    """One input of the model. Its ids run from 0, the unknown value, to `size` - 1."""

    name: str
    size: int
    # A multi-valued field has `slots` columns of ids. Its unused slots hold `size`.
    slots: int = 1
    # A scaled field also has a column in `Split.values`.
    scaled: bool = False


@dataclass(frozen=True, eq=False)
class Split:
    ids: NDArray[np.integer[Any]]  # rows × slots of all fields, in order
    values: NDArray[np.float32]  # rows × scaled fields
    labels: NDArray[np.uint8]
    groups: NDArray[np.int32] | None  # one code per user, the same in every split

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class FieldProfile:
    name: str
    role: str
    size: int
    unknown_share: float  # of validation values
    column: str  # the input column that it is made from
    reason: str  # why it has this role


@dataclass(frozen=True)
class SplitProfile:
    name: str
    rows: int
    positives: int

    @property
    def positive_rate(self) -> float:
        return self.positives / self.rows if self.rows else 0.0


@dataclass(frozen=True)
class Profile:
    fields: list[FieldProfile]
    splits: list[SplitProfile]
    left_out: dict[str, str]  # column -> reason

    def one_class_problems(self) -> list[str]:
        problems = []
        for split in self.splits:
            if split.positives in (0, split.rows):
                lacking = "positive" if split.positives == 0 else "negative"
                problems.append(
                    f"The {split.name} split ({split.rows:,} rows) has no {lacking} label, and AUC "
                    "needs both classes. Check `data.positive`, use more rows, or change "
                    "`data.split` or `data.seed`."
                )
        return problems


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
        return {
            "rows": sum(split.rows for split in self.profile.splits),
            "positives": sum(split.positives for split in self.profile.splits),
            "fields": {field.name: field.size for field in self.fields},
            "fingerprint": self.fingerprint,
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
    """Read-only memory maps, so that all trials on a machine share one copy."""

    def mapped(array: str) -> Any:
        return np.load(array_path(Path(folder), name, array), mmap_mode="r")

    grouped = array_path(Path(folder), name, "groups").exists()
    groups = mapped("groups") if grouped else None
    return Split(mapped("ids"), mapped("values"), mapped("labels"), groups)


def load_dataset(folder: Path) -> Dataset:
    manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
    profile = manifest["profile"]
    return Dataset(
        folder=folder,
        fields=tuple(EncodedField(**field) for field in manifest["fields"]),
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
