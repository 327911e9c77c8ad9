"""The stored types that only the run folder needs. Trials' records are in `reports.records`."""

from typing import Any, Literal

from reports.records import Stored, TrialSpec, Validation

Command = Literal["run", "train"]


class RunFacts(Stored):
    """The circumstances of a run, which study.yaml holds under `run`."""

    version: str
    command: Command
    dataset: dict[str, Any]
    code: dict[str, str]  # label -> digest of a user's model file
    environment: dict[str, dict[str, str]]
    started: float | None = None  # Unix time of the study's first run; format 1 kept none


class StoredStudy(Stored):
    settings: dict[str, Any]  # the keys of a study file
    run: RunFacts


class Unfinished(Stored):
    """A trial that has started. It is run again, from its checkpoint, until it has a record."""

    spec: TrialSpec
    curve: list[Validation] = []  # the validations that the pruner has seen
    attempts: int = 1
    doublings: int = 0  # how often its share of a GPU was doubled for lack of memory
    host_doublings: int = 0  # the same for its share of a node

    @property
    def trial(self) -> int:
        return self.spec.trial
