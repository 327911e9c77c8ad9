"""The stored types of a run folder, and the one way in which a stored document is read.

docs/run-folder.md describes their keys. A new option needs no new format, because its default gives
the old behaviour. Any other change to a stored type raises `FORMAT`. If the defaults of its new
keys don't describe the older documents, the type also gets a migration.
"""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator

from models import catalogue
from reports.inputs import Objective, State
from reports.ranking import direction
from study import __version__
from study.errors import InputError
from study.spec.later_options import with_later_defaults

FORMAT = 2
Document = dict[str, Any]
Origin = Literal["start", "cover", "random", "tpe", "planned"]
Command = Literal["run", "train"]


class Damaged(Exception):
    """A stored file does not hold what it should."""


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class StoredFile(Stored):
    """A stored type that has a file of its own, and so a format number."""

    # Each migration takes a document of the format that is its key to the next format.
    migrations: ClassVar[Mapping[int, Callable[[Document], Document]]] = {}

    format: int = FORMAT
    version: str = __version__

    @classmethod
    def read(cls, path: Path, parse: Callable[[bytes], Any]) -> Self:
        """Reads a file of any released format. Raises `Damaged`, or an OSError."""
        content = path.read_bytes()
        try:
            document = parse(content)
            if document["format"] > FORMAT:
                raise InputError(
                    f"{path} has format {document['format']}, and dcap-study {__version__} reads "
                    f"formats up to {FORMAT}. It needs dcap-study "
                    f"{document.get('version', 'of a later version')} or newer."
                )
            for number in range(document["format"], FORMAT):
                document = cls.migrations.get(number, dict)(document)
            return cls.model_validate(document | {"format": FORMAT})
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise Damaged(path) from error


class RunFacts(Stored):
    """The circumstances of a run, which study.yaml holds under `run`."""

    version: str
    command: Command
    dataset: dict[str, Any]
    code: dict[str, str]  # label -> digest of a user's model file
    environment: dict[str, dict[str, str]]
    started: float | None = None  # Unix time of the study's first run; format 1 kept none


class StoredStudy(StoredFile):
    settings: dict[str, Any]  # the keys of a study file
    run: RunFacts


class Validation(Stored):
    """One point of a learning curve."""

    epoch: float
    train_loss: float
    auc: float
    logloss: float
    gauc: float | None = None  # per-user AUC; only where it is the objective


class CalibrationBin(Stored):
    rows: int
    predicted: float
    observed: float
    # Only where rows have weights: their sum, and how many unweighted rows would give `observed`
    # the same chance error.
    weight: float | None = None
    effective_rows: float | None = None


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
    group_auc_replicates: list[float] = []  # only where per-user AUC is the objective
    # The mean prediction over the observed rate, and the bootstrap standard error of its logarithm.
    rate_ratio: float | None = None
    rate_ratio_error: float | None = None


class Correction(Stored):
    """Turns a model's logit x into the log odds `slope` * x + `intercept`."""

    slope: float = 1.0
    intercept: float = 0.0
    is_fitted: bool = False  # on validation, by `calibrate`
    rate_ratio_error: float = 0.0  # the standard error that this fit adds to log(`rate_ratio`)


class CrossWeight(Stored):
    """One combination of raw values in a wide part, and its weight in log odds."""

    values: dict[str, str]
    weight: float
    rows: int


class TrialSpec(Stored):
    """All that is needed to train a trial again, given the data."""

    trial: int
    stage: str
    model: str
    architecture: str  # a built-in model's name, or `file.py:Class` without its folder
    seed: int
    params: dict[str, Any]
    configuration: str
    objective: Objective
    origin: Origin = "planned"
    audited: bool = False

    @field_validator("params")
    @classmethod
    def _complete(cls, params: dict[str, Any], trial: ValidationInfo) -> dict[str, Any]:
        return with_later_defaults(trial.data.get("architecture", ""), params)

    @property
    def epoch_noun(self) -> str:
        return catalogue.epoch_noun(self.architecture)


class TrialRecord(TrialSpec, StoredFile):
    state: State
    error: str | None = None
    traceback: str | None = None  # of a failed trial, without the machine's folders
    ended_by: str | None = None  # a sentence on why it ended, such as the rung and the cut
    curve: list[Validation] = []
    best: Validation | None = None  # by the objective; None in diverged and failed trials
    seconds: float = 0.0  # training and validation
    parameters: int | None = None
    worker: str = ""
    started: float = 0.0  # Unix time
    finished: float = 0.0
    # Confirm trials only:
    correction: Correction | None = None  # `test` and the saved model include it
    test: Evaluation | None = None
    scored_rows_per_second: float | None = None
    shuffle_loss: dict[str, float] = {}  # field -> validation AUC lost when it is shuffled
    attention: list[list[list[list[float]]]] | None = None  # layer, head, from field, to field
    crosses: list[CrossWeight] = []
    weights_sha256: str | None = None  # format 1 kept none
    # A seed can repeat exactly only on the same kind of device and number of threads.
    device: str = ""
    threads: int = 0
    step_seconds: float = 0.0  # the part of `seconds` that is not validation
    attempts: int = 1
    out_of_memory: bool = False

    @property
    def epochs(self) -> float:
        return self.curve[-1].epoch if self.curve else 0.0

    @property
    def is_calibrated(self) -> bool:
        return self.correction is not None and self.correction.is_fitted

    @property
    def score(self) -> float:
        """The `merit` of its best validation. A trial without one has the lowest score."""
        return merit(self.best, self.objective) if self.best else -math.inf


class BlendMember(Stored):
    trial: int
    model: str
    configuration: str
    weight: float  # its share in the mean of the members' corrected logits


class BlendRecord(StoredFile):
    """A weighted mean of confirm trials. Validation figures are of rows left out of the fit."""

    candidates: list[int]  # the trials that could have been members
    members: list[BlendMember]
    correction: Correction | None
    validation: Validation
    gain: float  # in the objective, over the winner's mean on the same rows; higher is better
    flattery: float  # how much larger that gain is on the rows that the weights were fitted to
    is_saved: bool  # whether model/ holds the blend
    test: Evaluation
    scored_rows_per_second: float  # on the driver's CPU


class Unfinished(StoredFile):
    """A trial that has started. It is run again, from its checkpoint, until it has a record."""

    spec: TrialSpec
    curve: list[Validation] = []  # the validations that the pruner has seen
    attempts: int = 1
    doublings: int = 0  # how often its share of a GPU was doubled for lack of memory
    host_doublings: int = 0  # the same for its share of a node

    @property
    def trial(self) -> int:
        return self.spec.trial


def merit(point: Validation, objective: Objective) -> float:
    """The objective with its sign set so that higher is better."""
    figure: float = getattr(point, objective)
    return direction(objective) * figure


def best_point(curve: list[Validation], objective: Objective) -> Validation | None:
    return max(curve, key=lambda point: merit(point, objective), default=None)
