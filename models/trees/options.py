"""The options of the tree models. Their names and defaults are those of each library."""

from typing import Annotated

from pydantic import Field

from models.options import ModelOptions

Share = Annotated[float, Field(gt=0, le=1)]
Count = Annotated[int, Field(ge=1, le=10**9)]


class LightGBMOptions(ModelOptions):
    num_leaves: int = Field(31, ge=2, le=131_072, description="The most leaves of a tree.")
    min_data_in_leaf: Count = Field(20, description="The fewest training rows in a leaf.")
    lambda_l2: float = Field(0.0, ge=0, description="L2 penalty on the leaves' values.")
    feature_fraction: Share = Field(1.0, description="Share of the columns that each tree sees.")
    bagging_fraction: Share = Field(1.0, description="Share of the rows that each tree sees.")
    extra_trees: bool = Field(False, description="Whether to try only one random split per column.")
    min_data_per_group: Count = Field(100, description="The fewest rows in a group of categories.")
    cat_smooth: float = Field(10.0, ge=0, description="Smooths the rates of rare categories.")
    cat_l2: float = Field(10.0, ge=0, description="Further L2 penalty in splits of categories.")
    max_cat_threshold: Count = Field(32, description="The most categories on a split's one side.")


class CatBoostOptions(ModelOptions):
    depth: int = Field(6, ge=1, le=16, description="Levels of each tree.")
    l2_leaf_reg: float = Field(3.0, ge=0, description="L2 penalty on the leaves' values.")
    random_strength: float = Field(1.0, ge=0, description="Noise in the choice of splits.")
    subsample: Share = Field(0.8, description="Share of the rows that each tree sees.")
    rsm: Share = Field(1.0, description="Share of the columns that each split sees.")
    one_hot_max_size: int = Field(
        2, ge=1, le=255, description="Fields with more values than this get target statistics."
    )
    max_ctr_complexity: int = Field(
        4, ge=1, le=8, description="The most fields that are combined in one target statistic."
    )
    leaf_estimation_iterations: int = Field(
        10, ge=1, le=100, description="Newton steps for the values of a tree's leaves."
    )
