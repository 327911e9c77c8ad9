"""What scheduling needs of a study."""

from typing import Protocol

from data.dataset import Dataset
from study.spec.study import StudySpec
from study.store.records import Unfinished
from study.training.messages import CheckpointPiece, Job, Update


class Trials(Protocol):
    """Hands out jobs, and takes what becomes of them. A trial is known by its number."""

    @property
    def spec(self) -> StudySpec: ...

    @property
    def dataset(self) -> Dataset: ...

    def is_over(self) -> bool:
        """Whether to stop now: nothing is running or can start, or the time is up."""

    def has_work(self) -> bool:
        """Whether `next_job` would give one. A trial that ends can change the answer."""

    def left(self) -> int:
        """How many trials are still to finish, with those that are running."""

    def running(self) -> int: ...

    def next_job(self) -> Job | None: ...

    def unfinished(self, number: int) -> Unfinished: ...

    def add_to_checkpoint(self, piece: CheckpointPiece) -> None: ...

    def receive(self, update: Update) -> bool:
        """Returns whether the trial goes on."""

    def put_back(self, number: int) -> None:
        """The trial did not get to train, so this does not count as an attempt."""

    def try_again(self, number: int, why: str, **doublings: int) -> None: ...

    def fail(
        self, number: int, why: str, traceback: str | None, *, out_of_memory: bool = False
    ) -> None: ...

    def runs_at_once(self, count: int) -> None:
        """Tells how many trials there is room for."""

    def note(self, text: str) -> None: ...

    def warn(self, text: str) -> None: ...
