"""The messages between the driver and a worker. They hold bytes, so the two share no files."""

from dataclasses import dataclass, field

from study.store.records import TrialRecord, TrialSpec

CrossByIds = tuple[dict[str, int], float, int]  # field -> id, weight, training rows


@dataclass(frozen=True)
class Job:
    spec: TrialSpec
    code: str | None = field(repr=False)  # the text of a user's model file
    checkpoint: bytes | None = field(repr=False)
    checkpoint_seconds: float
    calibrate: bool = False


@dataclass(frozen=True)
class Update:
    # Before the trial has ended, this is the record to store if it is pruned at this point.
    record: TrialRecord
    ended: bool
    checkpoint: bytes | None = field(default=None, repr=False)
    weights: bytes | None = field(default=None, repr=False)
    crosses: list[CrossByIds] = field(default_factory=list)
