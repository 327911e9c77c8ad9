"""Describes an encoded dataset: its fields, their roles, and the size of each split."""

from dataclasses import dataclass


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

    def one_class_problems(self) -> list[str]:
        problems = []
        for split in (each for each in self.splits if each.rows):  # a refit has training only
            if split.positives in (0, split.rows):
                lacking = "positive" if split.positives == 0 else "negative"
                problems.append(
                    f"The {split.name} split ({split.rows:,} rows) has no {lacking} label, and AUC "
                    "needs both classes. Check `data.positive`, use more rows, or change "
                    "`data.split` or `data.seed`."
                )
            elif 0 in (split.positive_weight, split.negative_weight):
                lacking = "positive" if split.positive_weight == 0 else "negative"
                problems.append(
                    f"Every {lacking} row of the {split.name} split has the weight 0, and AUC "
                    "needs both classes. Check the column that `data.weight` names."
                )
        return problems
