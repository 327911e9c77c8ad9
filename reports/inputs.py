"""What a report is made from. Nothing here is stored, so these types may change freely."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

State = Literal["complete", "pruned", "diverged", "failed"]
Objective = Literal["auc", "logloss", "gauc"]  # gauc is per-user AUC


class _View(BaseModel):
    """Takes the attributes that a report needs from a stored record, and ignores the others."""

    model_config = ConfigDict(frozen=True, from_attributes=True)


class CurvePoint(_View):
    epoch: float
    train_loss: float
    auc: float
    logloss: float
    gauc: float | None = None  # only where it is the objective


class RateBin(_View):
    rows: int
    predicted: float
    observed: float
    # Only where rows have weights: their sum, and how many equal rows would be as precise.
    weight: float | None = None
    effective_rows: float | None = None


class HeldOutScores(_View):
    auc: float
    logloss: float
    normalised_entropy: float
    group_auc: float | None = None
    calibration: list[RateBin]
    resampled: Literal["rows", "groups"]
    resampled_units: int | None = None
    auc_replicates: list[float]
    logloss_replicates: list[float]
    group_auc_replicates: list[float] = []  # only where per-user AUC is the objective
    # The mean prediction over the observed rate, and the standard error of its logarithm.
    rate_ratio: float | None = None
    rate_ratio_error: float | None = None

    @property
    def gauc(self) -> float | None:
        return self.group_auc


class Correction(_View):
    slope: float = 1.0
    intercept: float = 0.0
    rate_ratio_error: float = 0.0  # what its fit on validation adds; 0 if it was not fitted


class WeightedCross(_View):
    values: dict[str, str]
    weight: float
    rows: int


class Trial(_View):
    """docs/run-folder.md describes each attribute."""

    trial: int
    stage: str
    model: str
    architecture: str = ""
    seed: int
    params: dict[str, Any]
    configuration: str
    origin: str = "planned"
    audited: bool = False
    state: State
    error: str | None = None
    traceback: str | None = None
    ended_by: str | None = None
    curve: list[CurvePoint] = []
    best: CurvePoint | None = None
    seconds: float = 0.0
    parameters: int | None = None
    worker: str = ""
    started: float = 0.0
    finished: float = 0.0
    correction: Correction | None = None
    test: HeldOutScores | None = None
    scored_rows_per_second: float | None = None
    shuffle_loss: dict[str, float] = {}
    attention: list[list[list[list[float]]]] | None = None
    crosses: list[WeightedCross] = []
    device: str = ""
    threads: int = 0

    @property
    def epochs(self) -> float:
        return self.curve[-1].epoch if self.curve else 0.0

    @property
    def is_trees(self) -> bool:
        """Boosting takes one pass over the rows for each tree. Its `parameters` counts leaves."""
        return self.architecture in ("lightgbm", "catboost")

    @property
    def epoch_noun(self) -> str:
        return "tree" if self.is_trees else "epoch"


class BlendMember(_View):
    trial: int
    model: str
    configuration: str
    weight: float


class Blend(_View):
    """A weighted mean of confirm trials. Validation figures are of rows left out of its fit."""

    members: list[BlendMember]
    correction: Correction | None = None
    validation: CurvePoint
    gain: float  # in the objective, over the winner's mean on the same rows; higher is better
    flattery: float  # how much larger that gain is on the rows that the weights were fitted to
    is_saved: bool  # whether model/ holds it
    test: HeldOutScores
    scored_rows_per_second: float  # on the driver's CPU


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
class GridLayout:
    model: str
    rows: str
    columns: str
    row_values: list[Any]
    column_values: list[Any]
    seeds: int  # 0: the grid is read off the search trials
    # The controlled grid's configuration per cell, rows × columns. Empty until the search has a
    # winner. Grid trials of other configurations belong to an earlier winner.
    configurations: list[list[str]] = field(default_factory=list)
    # True for `grid.seeds: auto`. Then `seeds` is the most rounds, every trial has a seed of its
    # own, and a cell's r-th smallest seed is its round r. Otherwise all cells share their seeds.
    sequential: bool = False

    @property
    def axes(self) -> list[tuple[str, list[Any]]]:
        """The name and the values of the rows, and then of the columns."""
        return [(self.rows, self.row_values), (self.columns, self.column_values)]


@dataclass(frozen=True)
class Study:
    name: str
    objective: Objective
    margin: float  # differences in the objective below this don't matter
    trials: list[Trial]  # in the order of their numbers
    searched: dict[str, dict[str, Searched]]  # every label, in the file's order
    rungs: dict[str, list[float]]  # label -> ASHA's rungs in epochs; empty when it is off
    reduction_factor: float
    grid: GridLayout | None
    # label -> the current top configurations, best first. Confirm trials of other configurations
    # belong to an earlier winner: they are counted as scored on test, and never pooled.
    finalists: dict[str, list[str]]
    winner: str | None  # a finalist, chosen by validation; it may have no confirm trial yet
    planned: dict[str, int]  # trials by stage
    done: dict[str, int]
    dataset: dict[str, Any]  # rows, positives, fields (column -> size), fingerprint
    environment: dict[str, dict[str, str]]  # "versions" and "hardware"
    study_yaml: str
    command: str
    notes: list[str] = field(default_factory=list)
    reference: str | None = None  # the label that the other models are compared with
    decisions: list[str] = field(default_factory=list)  # sentences on what the study decided
    blend: Blend | None = None
    needs: list[str] = field(default_factory=list)  # the paths that `study_yaml` reads
    lacks_data: bool = False  # whether the data was a DataFrame, which `study_yaml` can't name

    @property
    def metrics(self) -> list[Objective]:
        """The figures that every trial has: AUC and Logloss, after any other objective."""
        always: list[Objective] = ["auc", "logloss"]
        return always if self.objective in always else [self.objective, *always]

    @property
    def configurations_scored_on_test(self) -> int:
        return len({trial.configuration for trial in self.trials if trial.test})

    def of_stage(self, stage: str, model: str | None = None) -> list[Trial]:
        return [t for t in self.trials if t.stage == stage and model in (None, t.model)]

    def open_parameters(self, model: str) -> list[str]:
        """The parameters that the search or the grid varies."""
        axes = [self.grid.rows, self.grid.columns] if self.grid and self.grid.model == model else []
        return list(dict.fromkeys([*self.searched.get(model, {}), *axes]))

    def varied(self, trial: Trial) -> dict[str, Any]:
        """The part of a trial's parameters that the study chose."""
        names = self.open_parameters(trial.model)
        return {name: trial.params[name] for name in names if name in trial.params}
