"""The `training:` block of a study file. It imports no torch, so a file is checked at once.

A network's defaults are the recipe for about a million rows. `scaled_recipe` fits it to other data.
"""

import math
from typing import Annotated, Literal

from pydantic import Field

from models.options import ModelOptions

Epochs = Annotated[int | float, Field(ge=0.0001, le=100_000)]
Trees = Annotated[int, Field(ge=1, le=100_000)]
EPOCH_TOLERANCE = 1e-7
STEPS_PER_EPOCH = 50  # the fewest that the default batch size gives
AVERAGED_EPOCHS = 2.5  # how far back the default weight average reaches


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
        4e-5, ge=0, description="The same for embedding tables; `null` means `weight_decay`."
    )
    cooccurrence_prior: float = Field(
        2.0,
        ge=0,
        description="In fields with many ids, an embedding decays this many times as fast, and "
        "towards those of the ids that occur in similar rows; 0 is off.",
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
        0.998,
        ge=0,
        lt=1,
        description="Decay per step of a moving average of the weights, which is then what is "
        "validated and saved; 0 is off.",
    )
    rare_id_dropout: float = Field(
        0.5,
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
    hide_drifting_ids: bool = Field(
        True,
        description="Whether training hides the ids of a field that the future rarely repeats.",
    )


def scaled_recipe(
    rows: int, batch_size: int | None, *, sparse_embeddings: bool, is_deep: bool
) -> dict[str, float]:
    """The defaults that follow the number of training rows. docs/study-file.md gives the rules."""
    batch_size = batch_size or min(4096, max(32, 2 ** int(math.log2(1 + rows / STEPS_PER_EPOCH))))
    averaged_steps = min(AVERAGED_EPOCHS * max(1, rows / batch_size), 1000)
    # The loss is a mean over rows, so one prior on the embeddings weighs 1 / rows in it. Dense
    # layers can scale small embeddings up again, but a shallow model would lose its interactions.
    decay = min((32 if is_deep else 2) / rows, 2.5e-3)
    recipe = {
        "batch_size": batch_size,
        "embedding_decay": float(f"{decay:.2g}"),
        "weight_average": round(1 - 1 / averaged_steps, 3),
    }
    if sparse_embeddings:  # an average or a prior would touch every row of the tables
        recipe |= {"weight_average": 0.0, "cooccurrence_prior": 0.0, "learning_rate": 3e-3}
    if rows <= 20_000:  # validation is then noisy, and an epoch costs little
        recipe["patience"] = 3
    if rows >= 10_000_000:  # AUC then peaks within two epochs
        recipe |= {"validate_every": 0.25, "patience": 0.5, "max_epochs": 3}
    return recipe
