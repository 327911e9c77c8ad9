"""The base class of all models' options, and the options that several models share."""

from itertools import pairwise
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

MAX_LAYER_WEIGHTS = 10**9  # 4 GB, of which training needs five copies


def _within_the_limit(widths: list[int]) -> list[int]:
    weights = sum(inputs * outputs for inputs, outputs in pairwise(widths))
    if weights > MAX_LAYER_WEIGHTS:
        raise ValueError(
            f"these layers would have {weights:,} weights, and the limit is "
            f"{MAX_LAYER_WEIGHTS:,}; use fewer or narrower layers"
        )
    return widths


Rate = Annotated[float, Field(ge=0, lt=1)]
Width = Annotated[int, Field(ge=1, le=8192)]
Depth = Annotated[int, Field(ge=1, le=64)]
Heads = Annotated[int, Field(ge=1, le=256)]
Widths = Annotated[list[Width], Field(max_length=64), AfterValidator(_within_the_limit)]
SomeWidths = Annotated[Widths, Field(min_length=1)]


class ModelOptions(BaseModel):
    """The base class for a model's options. It refuses unknown keys and values of the wrong type.

    Each attribute of a subclass is an option, which a study file can fix or search.

    Example:
        >>> class Options(ModelOptions):
        ...     embedding_size: int = 16
        >>> Options(embedding_size=32).embedding_size
        32
    """

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class EmbeddingOptions(ModelOptions):
    embedding_size: int = Field(16, ge=1, le=1024, description="Length of each field's vector.")


class DropoutOptions(EmbeddingOptions):
    dropout: Rate = Field(0.1, description="Share of the activations dropped in training.")


class DenseOptions(DropoutOptions):
    dense_layers: Widths = Field([128, 64], description="Widths of the dense network's layers.")
    batch_norm: bool = Field(True, description="Whether dense layers normalise over the batch.")
