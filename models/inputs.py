"""What every model is given: a description of the fields, then batches of rows."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor


@dataclass(frozen=True)
class Field:
    """One input column. Its ids run from 0, the unknown value, to `size` - 1."""

    name: str
    size: int
    # A multi-valued field has `slots` columns of ids, whose embeddings are averaged. Its unused
    # slots hold `size`; its first slot is always used.
    slots: int = 1
    # A scaled field's embedding is multiplied by the field's column of `Batch.values`.
    scaled: bool = False


class Batch(NamedTuple):
    ids: Tensor  # rows × slots of all fields, in order; int64
    values: Tensor  # rows × scaled fields; float32
