"""The stored forms of a trial. A change to any of them needs a new format number."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from reports.inputs import Objective, Stage, State
from study import __version__

FORMAT = 1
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


class CrossWeight(Stored):
    """One combination of raw values in a wide part, and its weight in log odds."""

    values: dict[str, str]
    weight: float
    rows: int


class TrialSpec(Stored):
    """Enough to replay a trial alone, given the data."""

    trial: int
    stage: Stage
    model: str
    architecture: str  # a built-in model's name, or `file.py:Class` without its folder
    seed: int
    params: dict[str, Any]
    configuration: str
    objective: Objective
    origin: Origin = "planned"
    audited: bool = False


class TrialRecord(TrialSpec):
    format: int = FORMAT
    version: str = __version__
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
    crosses: list[CrossWeight] = []
    # A seed can repeat exactly only on the same kind of device and number of threads.
    device: str = ""
    threads: int = 0
    step_seconds: float = 0.0  # the part of `seconds` that is not validation
    attempts: int = 1
    out_of_memory: bool = False

    @property
    def epochs(self) -> float:
        return self.curve[-1].epoch if self.curve else 0.0


class Unfinished(Stored):
    """A trial that has started. It is run again, from its checkpoint, until it has a record."""

    format: int = FORMAT
    version: str = __version__
    spec: TrialSpec
    curve: list[Validation] = Field(default_factory=list)  # what ASHA has seen of it
    attempts: int = 1
    doublings: int = 0  # how often its share of the hardware was doubled for lack of memory


def merit(point: Validation, objective: Objective) -> float:
    """The objective with its sign set so that higher is better."""
    return point.auc if objective == "auc" else -point.logloss


def best_point(curve: list[Validation], objective: Objective) -> Validation | None:
    return max(curve, key=lambda point: merit(point, objective), default=None)
