"""What every model is given: a description of the fields, then batches of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor


@dataclass(frozen=True)
class Field:
    """One input column, such as `Field("genres", size=19, slots=3)`.

    Attributes:
        size: The number of ids. They run from 0, the unknown value, to `size` - 1.
        slots: The field's columns in `Batch.ids`: more than 1 if a row can have several values.
            An unused slot holds `size`. The first slot is always used.
        scaled: Whether the field has a column in `Batch.values`, which multiplies its embedding.
        order: If the ids are buckets of numbers, the ids from the lowest bucket to the highest.
        history_of: If the slots hold a user's last items, newest first: the field of the items,
            whose ids they use. An empty history has the id 0 in its first slot.
        statistics: If each slot holds the bucket of a number, such as an item's past clicks: their
            names. Every slot is used, and has its own ids, which rise with the number.
    """

    name: str
    size: int
    slots: int = 1
    scaled: bool = False
    order: tuple[int, ...] = ()
    history_of: str | None = None
    statistics: tuple[str, ...] = ()


def histories(fields: Sequence[Field]) -> dict[int, int]:
    """The position of each history among the fields, and that of the field of its items."""
    positions = {field.name: position for position, field in enumerate(fields)}
    return {
        position: positions[field.history_of]
        for position, field in enumerate(fields)
        if field.history_of in positions
    }


class Batch(NamedTuple):
    ids: Tensor  # rows × slots of all fields, in order; int64
    values: Tensor  # rows × scaled fields; float32
