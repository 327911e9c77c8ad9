"""The records of a study: one for each trial, and one for the blend.

The run folder stores them as they are, and docs/run-folder.md describes their keys. So a change to
them raises the format number in study/formats.py.
"""

import math
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

State = Literal["complete", "pruned", "diverged", "failed", "too_slow"]
# gauc is per-user AUC.
Objective = Literal["auc", "logloss", "gauc", "request_auc", "mrr", "ndcg"]
REQUEST_FIGURES: tuple[Objective, ...] = ("request_auc", "mrr", "ndcg")
Resampled = Literal["rows", "groups", "requests"]
Origin = Literal["start", "cover", "random", "guided", "tpe", "planned"]  # tpe: formats 1 and 2
Unit = Literal["epoch", "tree"]  # boosting takes one pass over the rows for each tree


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Validation(Stored):
    """One point of a learning curve."""

    epoch: float
    train_loss: float
    auc: float
    logloss: float
    gauc: float | None = None  # per-user AUC; only where it is the objective
    # With `data.request`. The last two need all of a request's negatives.
    request_auc: float | None = None
    mrr: float | None = None
    ndcg: float | None = None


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
    request_auc: float | None = None
    mrr: float | None = None
    ndcg: float | None = None
    calibration: list[CalibrationBin]
    # Replicate r uses the same resample in every trial of a study, so differences are paired.
    resampled: Resampled
    resampled_units: int | None = None  # how many of those there were to draw from
    auc_replicates: list[float]
    logloss_replicates: list[float]
    group_auc_replicates: list[float] = []  # only where per-user AUC is the objective
    request_auc_replicates: list[float] = []
    mrr_replicates: list[float] = []
    ndcg_replicates: list[float] = []
    # The mean prediction over the observed rate, and the bootstrap standard error of its logarithm.
    rate_ratio: float | None = None
    rate_ratio_error: float | None = None

    @property
    def gauc(self) -> float | None:
        return self.group_auc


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
    unit: Unit = "epoch"  # what `epoch` counts in its curve, and `max_epochs` in its `params`


class TrialRecord(TrialSpec):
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
    # To rank `serving.candidates` raw rows on one thread, and the part of that which is encoding.
    # Formats 1 and 2 kept none, and nor do trees that were pruned.
    latency_ms: float | None = None
    encoding_ms: float | None = None
    cut_by_limit_ms: float | None = None  # the limit, if it cost the trial its training or trees
    # In grid and confirm trials: the objective at `best` on resamples of the validation rows, which
    # are the same in every trial of a study. Formats 1 and 2 kept none.
    validation_replicates: list[float] = []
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


class UnlimitedBlend(Stored):
    """The blend that a limit on latency ruled out."""

    validation: Validation
    latency_ms: float


class BlendRecord(Stored):
    """A weighted mean of confirm trials. Validation figures are of rows left out of the fit."""

    candidates: list[int]  # the trials that could have been members
    members: list[BlendMember]
    correction: Correction | None
    validation: Validation
    gain: float  # in the objective, over the winner's mean on the same rows; higher is better
    overfit: float  # how much larger that gain is on the rows that the weights were fitted to
    is_saved: bool  # whether model/ holds the blend
    test: Evaluation
    scored_rows_per_second: float  # on the driver's CPU
    latency_ms: float | None = None  # as a trial's
    limit_ms: float | None = None  # the `serving.latency_ms` for which the members were chosen
    unlimited: UnlimitedBlend | None = None


def is_within(latency_ms: float | None, limit_ms: float | None) -> bool:
    return latency_ms is None or limit_ms is None or latency_ms <= limit_ms


def direction(metric: Objective) -> int:
    """1 if a higher score is better, and −1 if a lower one is."""
    return -1 if metric == "logloss" else 1


def merit(point: Validation, objective: Objective) -> float:
    """The objective with its sign set so that higher is better."""
    figure: float = getattr(point, objective)
    return direction(objective) * figure


def best_point(curve: list[Validation], objective: Objective) -> Validation | None:
    return max(curve, key=lambda point: merit(point, objective), default=None)
