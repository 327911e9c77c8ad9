"""The `training:` block of a study file. It imports no torch, so a file is checked at once."""

import math
from typing import Annotated, Literal

from pydantic import Field

from models.options import ModelOptions

Epochs = Annotated[int | float, Field(ge=0.0001, le=100_000)]
Trees = Annotated[int, Field(ge=1, le=100_000)]
EPOCH_TOLERANCE = 1e-7


class Training(ModelOptions):
    optimizer: Literal["adam", "adamw", "adagrad"] = Field("adam", description="The update rule.")
    learning_rate: float = Field(1e-2, gt=0, description="The step size.")
    adam_beta1: float = Field(
        0.5, ge=0, lt=1, description="Decay per step of Adam's and AdamW's average gradient."
    )
    adam_beta2: float = Field(
        0.98, ge=0, lt=1, description="Decay per step of their average squared gradient."
    )
    weight_decay: float = Field(
        2e-6, ge=0, description="L2 added to the gradient; decoupled with `adamw`."
    )
    embedding_decay: float | None = Field(
        None, ge=0, description="The same for embedding tables; left out, `weight_decay`."
    )
    batch_size: int = Field(4096, ge=2, le=2**24, description="Rows per step.")
    max_epochs: Epochs = Field(30, description="The most epochs; may be a fraction.")
    patience: Epochs = Field(2, description="Epochs without a better validation before a stop.")
    validate_every: Epochs = Field(1, description="Epochs between validations; may be a fraction.")
    plateau_factor: float = Field(
        1.0, gt=0, le=1, description="Multiplies the learning rate on a plateau; 1 is off."
    )
    plateau_patience: Epochs = Field(1, description="Epochs without progress that make a plateau.")
    clip_norm: float | None = Field(None, gt=0, description="The largest gradient norm.")
    weight_average: float = Field(
        0.0,
        ge=0,
        lt=1,
        description="Decay per step of a moving average of the weights, which is then what is "
        "validated and saved; 0 is off.",
    )
    rare_id_dropout: float = Field(
        0.0,
        ge=0,
        description="An id that training holds n times is made unknown with the chance x/(x + n), "
        "which trains the unknown id; 0 is off.",
    )
    sparse_embeddings: bool = Field(
        False,
        description="Update and decay only the embedding rows that a batch used. Faster with "
        "millions of ids, and it changes the results.",
    )
    precision: Literal["float32", "tf32", "bfloat16"] = Field(
        "float32",
        description="Of the training steps; `tf32` matters on a GPU only. Scoring is in float32.",
    )


class Boosting(ModelOptions):
    """The training of trees. An epoch, which is one pass over the rows, adds one tree."""

    learning_rate: float = Field(0.05, gt=0, le=1, description="Multiplies each new tree.")
    max_epochs: Trees = Field(2000, description="The most trees.")
    patience: Trees = Field(100, description="Trees without a better validation before a stop.")
    validate_every: Trees = Field(20, description="Trees between validations.")


def scaled_recipe(
    training_rows: int, batch_size: int | None = None, validate_every: float | None = None
) -> dict[str, float]:
    """The defaults of a network's training that follow the size of the data."""
    batch_size = batch_size or min(4096, max(32, 1 << int(math.log2(training_rows / 50 + 1))))
    steps = max(1, training_rows / batch_size)
    return {
        "batch_size": batch_size,
        "embedding_decay": float(f"{min(30 / training_rows, 2e-3):.2g}"),
        "weight_average": round(1 - 1 / min(2.5 * steps, 1000), 4),
    }
