"""Each network's own options. They are kept apart from the networks because importing torch takes
seconds, and a study file should be checked at once."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from models.options import (
    DenseOptions,
    Depth,
    DropoutOptions,
    EmbeddingOptions,
    Heads,
    Rate,
    SomeWidths,
    Width,
)


class DCAPOptions(DenseOptions):
    layers: Depth = Field(2, description="Number of cross attentional product layers.")
    heads: Heads = Field(4, description="Number of attention heads.")
    product: Literal["inner", "outer", "kernel"] = Field(
        "inner", description="How two fields are multiplied. The released model uses kernel."
    )
    attention_dropout: Rate | None = Field(
        0.0, description="Dropout on the attention weights; null means the same as dropout."
    )
    project_values: bool = Field(
        True, description="Whether attention projects its values. The released model does not."
    )
    triangular_mask: bool = Field(
        False, description="Whether field i attends only to j ≥ i, as in the released model."
    )
    attention: Literal["multi_head", "afm"] = Field(
        "multi_head", description="Self-attention over fields, or AFM's attention over pairs."
    )
    attention_size: Width = Field(64, description="Hidden width of AFM's attention.")
    outer_mean: bool = Field(
        True,
        description="Whether the outer product takes the mean of x_j in place of its sum, which "
        "grows from layer to layer at high learning rates.",
    )
    identity_start: float | None = Field(
        3.0,
        gt=0,
        le=100,
        description="Start the value and output projections as this multiple of the identity; "
        "null starts them at random.",
    )

    @model_validator(mode="after")
    def _heads_share_unprojected_values(self) -> Self:
        unprojected = self.attention == "multi_head" and not self.project_values
        if unprojected and self.embedding_size % self.heads:
            raise ValueError(
                f"with project_values: false, heads must divide embedding_size, "
                f"and {self.heads} does not divide {self.embedding_size}"
            )
        return self


class AFMOptions(DropoutOptions):
    attention_size: Width = Field(64, description="Hidden width of the attention.")
    attention_dropout: Rate | None = Field(
        None, description="Dropout on the attention weights; null means the same as dropout."
    )


class HOFMOptions(EmbeddingOptions):
    order: int = Field(3, ge=2, le=16, description="The most fields in one product.")


class WideDeepOptions(DenseOptions):
    crosses: list[list[str]] = Field(
        [], description="Cross-product features of the wide part, each a list of fields."
    )
    cross_encoding: Literal["counted", "hashed"] = Field(
        "counted", description="Whether combinations are counted on training rows, or hashed."
    )
    cross_size: int = Field(
        100_000, ge=1, le=100_000_000, description="The most weights that one cross has."
    )
    cross_min_count: int = Field(
        2, ge=1, le=10**9, description="Training rows that a counted combination needs."
    )
    wide_optimizer: Literal["auto", "ftrl", "shared"] = Field(
        "auto", description="FTRL, or the deep part's optimizer; auto is FTRL if there are crosses."
    )
    ftrl_alpha: float = Field(0.1, gt=0, le=100, description="FTRL's learning rate.")
    ftrl_beta: float = Field(
        1.0, gt=0, le=1e6, description="Damps FTRL's first steps on each weight."
    )
    ftrl_l1: float = Field(
        1.0, ge=0, le=1e9, description="L1 penalty, against the loss summed over rows."
    )
    ftrl_l2: float = Field(
        1.0, ge=0, le=1e9, description="L2 penalty, against the loss summed over rows."
    )

    @field_validator("crosses")
    @classmethod
    def _crosses_are_distinct(cls, crosses: list[list[str]]) -> list[list[str]]:
        for i, cross in enumerate(crosses):
            if len(cross) < 2 or len(set(cross)) < len(cross):
                raise ValueError(f"a cross needs two or more fields, each once, not {cross}")
            if set(cross) in map(set, crosses[:i]):
                raise ValueError(f"the cross {cross} is given twice")
        return crosses


class DCNOptions(DenseOptions):
    layers: Depth = Field(2, description="Number of cross layers.")


class XDeepFMOptions(DenseOptions):
    cin_layers: SomeWidths = Field(
        [16, 16], description="Feature maps in each layer of the compressed interaction network."
    )


class AutoIntOptions(DenseOptions):
    layers: Depth = Field(3, description="Number of interacting layers.")
    heads: Heads = Field(4, description="Number of attention heads.")
    attention_size: Width = Field(64, description="Width of all heads together.")
    attention_dropout: Rate = Field(0.0, description="Dropout on the attention weights.")


class AFNOptions(DenseOptions):
    neurons: Width = Field(800, description="Number of logarithmic neurons.")


class DCNv2Options(DenseOptions):
    layers: Depth = Field(2, description="Number of cross layers.")
    rank: Width | None = Field(
        None, description="Rank of each cross layer's matrix; null means a full matrix."
    )
    structure: Literal["parallel", "stacked"] = Field(
        "parallel", description="Whether the dense network is beside the cross layers or on them."
    )


class DINOptions(DenseOptions):
    attention_size: Width = Field(36, description="Hidden width of the attention over a history.")


class MaskNetOptions(DenseOptions):
    blocks: Depth = Field(3, description="Number of mask blocks.")
    block_size: Width = Field(64, description="Width of each block's output.")
    mask_ratio: float = Field(
        2.0, gt=0, le=16, description="Width of a mask's hidden layer, relative to the mask."
    )
    structure: Literal["parallel", "serial"] = Field(
        "parallel", description="Whether the blocks are side by side or feed one another."
    )


class FinalMLPOptions(DenseOptions):
    dense_layers: SomeWidths = Field([100, 100], description="Widths of the first stream's layers.")
    second_layers: SomeWidths = Field(
        [100, 100], description="Widths of the second stream's layers."
    )
    first_gate_fields: list[str] = Field(
        [], description="Fields that the first stream's gate looks at, such as the user's."
    )
    second_gate_fields: list[str] = Field(
        [], description="Fields that the second stream's gate looks at, such as the item's."
    )
    gate_size: Width = Field(64, description="Hidden width of each gate.")
    fusion_heads: Heads = Field(
        1, description="Number of parts into which the fusion splits each stream."
    )

    @model_validator(mode="after")
    def _heads_share_the_streams(self) -> Self:
        for name in ("dense_layers", "second_layers"):
            if (width := getattr(self, name)[-1]) % self.fusion_heads:
                raise ValueError(
                    f"fusion_heads must divide the last of {name}, "
                    f"and {self.fusion_heads} does not divide {width}"
                )
        return self
