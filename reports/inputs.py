"""What a report is made from. `Trial` and all that it holds are stored in run folders."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Stage = Literal["search", "grid", "confirm"]
State = Literal["complete", "pruned", "diverged", "failed"]
Objective = Literal["auc", "logloss"]
Origin = Literal["cover", "random", "tpe", "planned"]


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Validation(Stored):
    """One point of a learning curve."""

    epoch: float
    train_loss: float
    auc: float
    logloss: float


class CalibrationBin(Stored):
    rows: int
    predicted: float
    observed: float


class Evaluation(Stored):
    """A confirm trial's figures on the test split."""

    auc: float
    logloss: float
    normalised_entropy: float
    group_auc: float | None = None
    calibration: list[CalibrationBin]
    # Replicate r uses the same resample in every trial of a study, so differences are paired.
    resampled: Literal["rows", "groups"]
    resampled_units: int | None = None  # how many rows or groups there were to draw from
    auc_replicates: list[float]
    logloss_replicates: list[float]


class Cross(Stored):
    """One combination of raw values in a wide part, and its weight in log odds."""

    values: dict[str, str]
    weight: float
    rows: int


class Trial(Stored):
    trial: int
    stage: Stage
    model: str  # the label in the study file
    seed: int
    params: dict[str, Any]  # every model and training option by bare name, defaults included
    configuration: str  # digest of `model` and `params`: equal ones differ only in the seed
    origin: Origin = "planned"  # who chose `params`
    audited: bool = False  # drawn at random to run on, whatever ASHA says
    state: State
    error: str | None = None
    curve: list[Validation] = []
    best: Validation | None = None  # by the objective; None in diverged and failed trials
    seconds: float = 0.0  # training and validation
    parameters: int | None = None
    worker: str = ""
    started: float = 0.0  # Unix time
    finished: float = 0.0
    # Confirm trials only:
    test: Evaluation | None = None
    scored_rows_per_second: float | None = None
    shuffle_loss: dict[str, float] = {}  # field -> validation AUC lost when it is shuffled
    attention: list[list[list[list[float]]]] | None = None  # layer, head, from field, to field
    crosses: list[Cross] = []

    @property
    def epochs(self) -> float:
        return self.curve[-1].epoch if self.curve else 0.0


@dataclass(frozen=True)
class Searched:
    """The values that a searched parameter may take: `choices`, or else `low` to `high`."""

    choices: list[Any] | None = None
    low: float | None = None
    high: float | None = None
    log: bool = False
    # Whether the option itself allows anything below and above these values.
    can_go_lower: bool = True
    can_go_higher: bool = True


@dataclass(frozen=True)
class Grid:
    model: str
    rows: str
    columns: str
    row_values: list[Any]
    column_values: list[Any]
    seeds: int  # 0: the grid is read off the search trials
    # The controlled grid's configuration per cell, rows × columns. Empty until the search has a
    # winner. Grid trials of other configurations belong to an earlier winner.
    configurations: list[list[str]] = field(default_factory=list)


@dataclass(frozen=True)
class Study:
    name: str
    objective: Objective
    margin: float  # differences in the objective below this don't matter
    trials: list[Trial]
    searched: dict[str, dict[str, Searched]]  # every label, in the file's order
    rungs: dict[str, list[float]]  # label -> ASHA's rungs in epochs; empty when it is off
    reduction_factor: float
    grid: Grid | None
    # label -> today's top configurations, best first. Confirm trials of other configurations
    # belong to an earlier winner: they are counted as scored on test, and never pooled.
    finalists: dict[str, list[str]]
    winner: str | None  # a finalist, chosen by validation; it may have no confirm trial yet
    planned: dict[Stage, int]
    done: dict[Stage, int]
    dataset: dict[str, Any]  # rows, positives, fields (column -> size), fingerprint
    environment: dict[str, dict[str, str]]  # "versions" and "hardware"
    study_yaml: str
    command: str
    notes: list[str] = field(default_factory=list)

    def open_parameters(self, model: str) -> list[str]:
        """Those that the search or the grid varies."""
        axes = [self.grid.rows, self.grid.columns] if self.grid and self.grid.model == model else []
        return list(dict.fromkeys([*self.searched.get(model, {}), *axes]))
