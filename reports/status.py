"""Where an unfinished study stands: the part of a report that changes between its results."""

from pydantic import BaseModel

SCRIPT = "live.js"  # beside the report; an open page loads it again and again
Curve = list[tuple[float, float]]  # the epoch and the objective at each validation


class Begun(BaseModel):
    """A trial that has started and not ended."""

    trial: int
    stage: str
    name: str  # its model and its searched values
    unit: str = "epoch"
    curve: Curve = []
    best: float | None = None
    to_beat: Curve = []  # of the best ended trial of the same model


class Status(BaseModel):
    is_running: bool = False
    at: float | None = None  # Unix time: now if it is running, or else when its last trial ended
    activity: str = ""  # what it is doing, if not training
    done: dict[str, int] = {}  # trials by stage
    planned: dict[str, int] = {}
    ended: int = 0  # trials in all, also those that no stage counts any more
    # The least and the most; of a stopped study, with one trial at a time.
    seconds_left: tuple[float, float] | None = None
    metric: str = ""
    best: str = ""
    begun: list[Begun] = []
    begun_unlisted: int = 0
