"""The keys of a study file, with their types and defaults."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_serializer, model_validator

from data.options import DataOptions
from models.training import Epochs
from study.spec import tracking_uri

MAX_SEEDS = 1000
MAX_AXIS_VALUES = 64
MAX_AXES = 16
USUAL_AXES = ("layers", "heads", "embedding_size", "product")
BLEND = "blend"  # the label of the ensemble

Auto = Literal["auto"]
Seeds = Auto | Annotated[int, Field(ge=0, le=MAX_SEEDS)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class Asha(Section):
    grace_epochs: Auto | Epochs = Field(
        "auto",
        description="The first rung; no trial is pruned before it. With `auto`, the curves so far "
        "set it.",
    )
    reduction_factor: int | float = Field(
        3,
        ge=1.1,
        description="One in this many trials reaches the cut at a rung.",
    )
    audit: float = Field(
        0.0, ge=0, le=1, description="A random share of trials that is never pruned."
    )


class Search(Section):
    trials: int = Field(50, ge=0, le=100_000, description="The most search trials per model.")
    stop_early: bool = Field(
        True, description="Whether to end once more trials are unlikely to gain the margin."
    )
    start: str | Annotated[list[dict[str, Any]], Field(max_length=1000)] = Field(
        [], description="Configurations to try first, or an earlier run to take its best from."
    )
    seed: int = Field(0, ge=0, lt=2**31, description="Seeds the proposals and every trial.")
    asha: Asha | None = Field(Asha(), description="Pruning of weak trials; `null` turns it off.")


class Grid(Section):
    axes: Auto | Annotated[list[str], Field(max_length=MAX_AXES)] = Field(
        "auto",
        description="The searched parameters that get a verdict. `auto` takes those that are "
        "searched among `rows`, `columns`, `embedding_size` and `product`.",
    )
    rows: str = Field("layers", description="The axis down the first map.")
    columns: str = Field("heads", description="The axis across the first map.")
    seeds: Seeds = Field(
        "auto",
        description="The rounds, each of which trains every cell on a new seed. With `auto`, "
        "rounds are added until each axis has a verdict; 0 shows only the search's trials.",
    )
    max_seeds: int = Field(4, ge=1, le=MAX_SEEDS, description="The most seeds with `auto`.")
    max_values: int = Field(
        5,
        ge=2,
        le=MAX_AXIS_VALUES,
        description="Of a range with more values than this, an axis takes a spread. "
        "It takes a list whole.",
    )
    retrials: int = Field(
        3,
        ge=0,
        le=3,
        description="The most trials at other searched settings, such as another learning rate, "
        "that a losing value gets before it counts as beaten.",
    )
    at: Literal["winner", "cheapest"] = Field(
        "cheapest",
        description="Where the other parameters are held: at the search's `winner`, or at the "
        "`cheapest` trial within the margin of it.",
    )
    model: str | None = Field(
        None, description="The label whose grid it is; left out, the first that searches an axis."
    )

    @property
    def most_seeds(self) -> int:
        return self.max_seeds if self.seeds == "auto" else self.seeds

    @model_validator(mode="after")
    def _has_distinct_axes(self) -> Self:
        if self.rows == self.columns:
            raise ValueError(f"rows and columns must differ, but both are {self.rows!r}")
        if self.axes != "auto" and len(set(self.axes)) < len(self.axes):
            raise ValueError("axes names a parameter twice")
        return self


class Confirm(Section):
    top: int = Field(1, ge=1, le=100, description="Configurations per model to retrain and test.")
    seeds: Seeds = Field(
        "auto",
        description="Fresh seeds for each finalist; 0 tests nothing. With `auto`, each gets two, "
        "and those still in doubt get more.",
    )
    max_seeds: int = Field(6, ge=2, le=MAX_SEEDS, description="The most seeds with `auto`.")
    reference: str | None = Field(
        None, description="The label that the others are compared with; left out, the winner."
    )


class Serving(Section):
    latency_ms: int | float | None = Field(
        None,
        gt=0,
        description="The most milliseconds in which the saved model must rank the candidates, on "
        "one thread.",
    )
    candidates: int = Field(
        500, ge=1, le=100_000, description="The rows of the request by which models are timed."
    )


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


class Tracking(Section):
    mlflow: Annotated[str, AfterValidator(tracking_uri.checked)] | None = Field(
        None, description="The URI of an MLflow tracking server, which gets a run for each trial."
    )
    experiment: str | None = Field(
        None, min_length=1, description="MLflow's experiment; left out, the study's name."
    )

    @field_serializer("mlflow", when_used="unless-none")
    def _without_credentials(self, uri: str) -> str:
        return tracking_uri.public(uri)


class StudyFile(Section):
    name: str = Field(
        "study", min_length=1, max_length=200, description="Left out, the file's own name."
    )
    data: DataOptions = Field(description="What to read, and how to split and encode it.")
    models: dict[str, dict[str, Any] | None] = Field(
        min_length=1, description="Label to parameters; `false` in their place leaves a model out."
    )
    training: dict[str, Any] = Field({}, description="Training options for every network.")
    objective: Literal["auc", "logloss", "gauc", "request_auc", "mrr", "ndcg"] = Field(
        "auc",
        description="The validation figure that stops, prunes and ranks trials; `gauc` is per-user "
        "AUC, and `request_auc`, `mrr` and `ndcg` need `data.request`.",
    )
    margin: float = Field(
        0.001, gt=0, lt=1, description="Differences in the objective below this don't matter."
    )
    calibrate: bool = Field(
        True, description="Whether each finalist's probabilities are corrected on validation."
    )
    ensemble: bool = Field(
        False, description="Whether the finalists and their seeds are blended into one model."
    )
    search: Search = Search()
    grid: Grid = Grid()
    confirm: Confirm = Confirm()
    serving: Serving = Serving()
    resources: Resources = Resources()
    tracking: Tracking = Tracking()
