"""An encoded dataset, and how it is loaded from the cache."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from data.errors import MAX_EMBEDDING_BYTES, DataError
from data.options import SPLITS as SPLITS
from data.options import DataOptions, SplitName, fewest_of_a_class

# The encoder needs Arrow and pandas, which a trial never imports.
if TYPE_CHECKING:
    from data.encoding.encoder import Encoder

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
    # For buckets of numbers: the ids from the lowest bucket to the highest.
    order: tuple[int, ...] = ()
    # For a history: the field whose ids it holds, newest first.
    history_of: str | None = None
    # For the past of a key: each slot's name. A slot has its own ids, which rise with its number.
    statistics: tuple[str, ...] = ()
    past_of: tuple[str, ...] = ()  # that key's columns
    unknown_share: float = 0.0  # of validation's values, those that training lacks

    @property
    def is_past(self) -> bool:
        return bool(self.statistics or self.history_of)


def slots_before_past(fields: Sequence[EncodedField]) -> int:
    """How many columns of ids a row has of its own. The past's fields come after them."""
    return sum(field.slots for field in fields if not field.is_past)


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
    # With `data.weight` or `data.negative_rate`: what each class weighs in the full log.
    negative_weight: float | None = None
    positive_weight: float | None = None

    @property
    def positive_rate(self) -> float:
        return self.positives / self.rows if self.rows else 0.0

    @property
    def weighted_positive_rate(self) -> float | None:
        if self.positive_weight is None or self.negative_weight is None:
            return None
        return self.positive_weight / (self.positive_weight + self.negative_weight or 1)


@dataclass(frozen=True)
class Profile:
    fields: list[FieldProfile]
    splits: list[SplitProfile]
    left_out: dict[str, str]  # column -> reason
    min_positives: int = 0
    copies: int = 0  # rows that were left out
    doubtful: list[str] = field(default_factory=list)  # columns whose guessed role is unsure
    positive_copies: int = 0

    def class_problems(self) -> list[str]:
        """Why no figure could be trusted on these splits."""
        advice = "Check `data.positive`, use more rows, or change `data.split`."
        if self.copies:
            advice = f"Remove the table's duplicates: {self.copies:,} rows were left out as copies."
        problems = []
        # A refit has training rows only.
        for split in (each for each in self.splits if each.rows or self.copies):
            name = f"The {split.name} split ({split.rows:,} rows)"
            fewest = fewest_of_a_class(split.rows, self.min_positives)
            count = min(split.positives, split.rows - split.positives)
            kind = "positive" if count == split.positives else "negative"
            if not count:
                problems.append(f"{name} has no {kind} label, and AUC needs both classes. {advice}")
            elif count < fewest:
                problems.append(
                    f"{name} has too few {kind}s to compare models on: {count}, where it needs "
                    f"{fewest} (`data.split.min_positives`). {advice}"
                )
            elif 0 in (split.positive_weight, split.negative_weight):
                lacking = "positive" if split.positive_weight == 0 else "negative"
                problems.append(
                    f"Every {lacking} row of the {split.name} split has the weight 0, and AUC "
                    "needs both classes. Check the column that `data.weight` names."
                )
        return problems


@dataclass(frozen=True, eq=False)
class Split:
    ids: NDArray[np.integer[Any]]  # rows × slots of all fields, in order
    values: NDArray[np.float32]  # rows × scaled fields
    labels: NDArray[np.uint8]
    groups: NDArray[np.int32] | None  # one code per user, the same in every split
    weights: NDArray[np.float32] | None = None  # the column that `data.weight` names
    negative_rate: float = 1.0  # the share of the log's negatives that these rows hold
    # Only a refit's rows have these, and only if they have an order, or hold copies.
    moments: NDArray[np.int32] | None = None  # higher for newer rows
    copies: NDArray[np.bool_] | None = None  # whether a row repeats an earlier one
    requests: NDArray[np.int32] | None = None  # one code per request; its rows need not be adjacent
    places: NDArray[np.uint64] | None = None  # each row's index among those read, ascending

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
    options: DataOptions  # with every guess written out; they give this dataset again
    reasons: dict[str, str]  # for each option that was guessed

    @cached_property
    def encoder(self) -> "Encoder":
        from data.encoding.encoder import Encoder

        return Encoder.load(self.folder)

    def with_encoder(self, encoder: "Encoder") -> "Dataset":
        """`encoder` must give the same ids."""
        changed = replace(self, fields=encoder.fields)
        vars(changed)["encoder"] = encoder
        return changed

    def summary(self) -> dict[str, Any]:
        rate, past = self.train.negative_rate, [each.name for each in self.fields if each.is_past]
        copies = {"copies": self.profile.copies, "positive_copies": self.profile.positive_copies}
        return {
            "rows": sum(split.rows for split in self.profile.splits),
            "positives": sum(split.positives for split in self.profile.splits),
            "splits": {
                split.name: {"rows": split.rows, "positives": split.positives}
                for split in self.profile.splits
            },
            "fields": {field.name: field.size for field in self.fields},
            "fingerprint": self.fingerprint,
            **({"past_fields": past} if past else {}),
            **({} if self.train.weights is None else {"weighted": True}),
            **(copies if self.profile.copies else {}),
            **({} if rate == 1 else {"negative_rate": rate}),
        }

    def require_both_classes(self) -> None:
        if problems := self.profile.class_problems():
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

    groups, weights, *others = (
        mapped(array) if array_path(Path(folder), name, array).exists() else None
        for array in ("groups", "weights", "moments", "copies", "requests", "places")
    )
    negative_rate = _manifest(Path(folder)).get("negative_rate", 1.0)
    ids, values, labels = map(mapped, ("ids", "values", "labels"))
    return Split(ids, values, labels, groups, weights, negative_rate, *others)


def _manifest(folder: Path) -> Any:
    return json.loads((folder / MANIFEST).read_text(encoding="utf-8"))


def load_dataset(folder: Path, options: DataOptions) -> Dataset:
    """`options` are those that were asked for; the folder has the guesses that complete them."""
    manifest = _manifest(folder)
    stored, guesses = manifest["profile"], manifest["guesses"]
    stored["fields"] = [FieldProfile(**each) for each in stored["fields"]]
    stored["splits"] = [SplitProfile(**each) for each in stored["splits"]]
    profile, warnings = Profile(**stored), manifest["warnings"]
    values = {key: value for key, (value, _) in guesses.items()}
    completed = options.model_validate(options.model_dump() | values) if values else options
    if profile.copies:
        warnings.append(
            f"The table holds copies of rows. {profile.copies:,} rows are left out, so that no "
            "held-out row counts twice or repeats a training row. Training keeps its own "
            "copies: it is better to remove duplicates, and to oversample only after splitting."
        )
    if profile.doubtful and completed != options:
        warnings.append(
            f"The values don't settle the role of {', '.join(map(repr, profile.doubtful))}. Whole "
            "numbers may be codes (`categorical`) or quantities (`numeric`), and an id may be a "
            "request's (`ignore`). `study.init` writes each guess down, and marks these with CHECK."
        )
    return Dataset(
        folder=folder,
        fields=tuple(
            EncodedField(**each | {k: tuple(each[k]) for k in ("order", "statistics", "past_of")})
            for each in manifest["fields"]
        ),
        train=load_split(folder, "train"),
        validation=load_split(folder, "validation"),
        test=load_split(folder, "test"),
        fingerprint=manifest["fingerprint"],
        profile=profile,
        warnings=warnings + profile.class_problems(),
        options=completed,
        reasons={key: reason for key, (_, reason) in guesses.items()},
    )
