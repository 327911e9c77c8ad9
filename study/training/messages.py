"""What travels between the driver and a worker. Neither needs to see the other's files."""

from dataclasses import dataclass, field

from study.store.records import TrialRecord, TrialSpec

CrossByIds = tuple[dict[str, int], float, int]  # field -> id, weight, training rows


@dataclass(frozen=True)
class Job:
    spec: TrialSpec
    code: str | None = field(repr=False)  # the text of a user's model file
    checkpoint: bytes | None = field(repr=False)
    checkpoint_seconds: float


@dataclass(frozen=True)
class Update:
    # Until the trial has ended, this is the record that stands if ASHA stops it here.
    record: TrialRecord
    ended: bool
    checkpoint: bytes | None = field(default=None, repr=False)
    weights: bytes | None = field(default=None, repr=False)
    crosses: list[CrossByIds] = field(default_factory=list)
