"""The messages between the driver and a worker. They hold bytes, so the two share no files."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import BinaryIO, Literal

from reports.records import TrialRecord, TrialSpec

PIECE_BYTES = 2**24
CrossByIds = tuple[dict[str, int], float, int]  # field -> id, weight, training rows
Memory = Literal["GPU", "host"]


@dataclass(frozen=True)
class Timing:
    """How a trial measures its latency, and what follows from it."""

    candidates: int
    encoding_ms: float
    limit_ms: float | None = None  # trees are cut down to it
    skip_above_ms: float | None = None  # a slower network is not trained


@dataclass(frozen=True)
class Job:
    spec: TrialSpec
    code: str | None = field(repr=False)  # the text of a user's model file
    open_checkpoint: Callable[[], BinaryIO] | None = field(repr=False)
    checkpoint_seconds: float
    calibrate: bool = False
    timing: Timing | None = None


@dataclass(frozen=True)
class CheckpointPiece:
    """A checkpoint is several times the model's size, so neither side ever holds a whole one."""

    trial: int
    offset: int
    content: bytes = field(repr=False)


@dataclass(frozen=True)
class Update:
    # Before the trial has ended, this is the record to store if it is pruned at this point.
    record: TrialRecord
    ended: bool
    has_checkpoint: bool = False  # in the pieces that came just before this update
    weights: bytes | None = field(default=None, repr=False)
    crosses: list[CrossByIds] = field(default_factory=list)
    exhausted: Memory | None = None  # what a failed trial ran out of
