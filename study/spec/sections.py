"""The keys of a study file, with their types and defaults."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from data.options import DataOptions
from study.training.options import Epochs

# Each stage takes its seeds from a range of this size, so that no two stages share a seed.
MAX_SEEDS = 1000


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class Asha(Section):
    grace_epochs: Epochs = Field(4, description="The first rung. No trial is pruned before it.")
    reduction_factor: int | float = Field(
        3, ge=1.1, description="Rungs lie this factor apart, and one in this many trials passes."
    )
    audit: float = Field(
        0.0, ge=0, le=1, description="A random share of trials that is never pruned."
    )


class Search(Section):
    trials: int = Field(50, ge=0, le=100_000, description="Search trials per model.")
    seed: int = Field(0, ge=0, lt=2**31, description="Seeds the proposals and every trial.")
    asha: Asha | None = Field(Asha(), description="Pruning of weak trials; `null` turns it off.")


class Grid(Section):
    rows: str = Field("layers", description="The parameter down the grid.")
    columns: str = Field("heads", description="The parameter across the grid.")
    seeds: int = Field(
        0, ge=0, le=MAX_SEEDS, description="Above 0, every cell is trained on this many seeds."
    )
    model: str | None = Field(
        None, description="The label whose grid it is; left out, the first that searches an axis."
    )

    @model_validator(mode="after")
    def _has_two_axes(self) -> Self:
        if self.rows == self.columns:
            raise ValueError(f"rows and columns must differ, but both are {self.rows!r}")
        return self


class Confirm(Section):
    top: int = Field(1, ge=1, le=100, description="Configurations per model to retrain and test.")
    seeds: int = Field(3, ge=0, le=MAX_SEEDS, description="Fresh seeds for each; 0 tests nothing.")


class Resources(Section):
    cpus_per_trial: float | None = Field(
        None, ge=0.01, description="Cores and threads per trial; left out, 1 (more on large nodes)."
    )
    gpus_per_trial: float | None = Field(
        None, ge=0, le=1, description="Share of a GPU; left out, from the trial's memory."
    )
    max_concurrent: int | None = Field(
        None, ge=1, description="The most trials at once; left out, as many as fit."
    )
    checkpoint_seconds: float = Field(
        60, ge=0, description="Training time between checkpoints, which fall on validations."
    )
    retries: int = Field(3, ge=0, description="New attempts for a trial whose worker died.")


class StudyFile(Section):
    name: str = Field(
        "study", min_length=1, max_length=200, description="Left out, the file's own name."
    )
    data: DataOptions = Field(description="What to read, and how to split and encode it.")
    models: dict[str, dict[str, Any] | None] = Field(
        min_length=1, description="Label to parameters; `false` in their place leaves a model out."
    )
    training: dict[str, Any] = Field({}, description="Training options for every model.")
    objective: Literal["auc", "logloss"] = Field(
        "auc", description="The validation figure that stops, prunes and ranks trials."
    )
    margin: float = Field(
        0.001, gt=0, lt=1, description="Differences in the objective below this don't matter."
    )
    search: Search = Search()
    grid: Grid = Grid()
    confirm: Confirm = Confirm()
    resources: Resources = Resources()
