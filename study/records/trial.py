"""The stored forms of a trial. A change to any of them needs a new format number."""

from typing import Any

from pydantic import Field

from reports.inputs import Objective, Origin, Stage, Stored, Trial, Validation
from study import __version__

FORMAT = 1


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


class TrialRecord(Trial):
    format: int = FORMAT
    version: str = __version__
    architecture: str
    objective: Objective
    # A seed can repeat exactly only on the same kind of device and number of threads.
    device: str = ""
    threads: int = 0
    step_seconds: float = 0.0  # the part of `seconds` that is not validation
    attempts: int = 1
    out_of_memory: bool = False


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
