"""Decides what follows a failure: another attempt, a record of it, or a node that is avoided."""

from collections import Counter
from dataclasses import dataclass

from reports.records import TrialRecord
from study.errors import StudyError
from study.scheduling.blame import FAILURES_TO_AVOID, Blame
from study.scheduling.crashes import Crash, last_stack
from study.scheduling.placement import Placement
from study.scheduling.shares import Share
from study.scheduling.trainable import Place
from study.stages.driver import Driver
from study.training.messages import Update

# Failed starts in a row, beyond those that one lost node explains, until ...
FAILED_STARTS_TO_AVOID = 2  # ... a node is avoided
FAILED_STARTS_TO_END = 5  # ... the study ends
_MOST_DOUBLINGS = 20


@dataclass(frozen=True)
class Attempt:
    number: int
    share: Share
    place: Place


class Retries:
    def __init__(self, driver: Driver, placement: Placement) -> None:
        self._driver, self._placement = driver, placement
        self._blame = Blame()
        self._last_errors: dict[str, str] = {}  # by node
        self._failed_starts: Counter[str | None] = Counter()

    def nodes_to_shun(self, number: int, share: Share) -> frozenset[str]:
        """The nodes on which a trial has failed, if there is another one for it."""
        tried = self._blame.nodes_tried(number)
        return tried if tried and self._placement.has_room_beyond(tried, share) else frozenset()

    def started(self, node: str) -> None:
        del self._failed_starts[node], self._failed_starts[None]

    def start_failed(self, number: int, node: str | None, crash: Crash) -> None:
        """It is not the trial's fault: the worker had died while idle, or cannot start at all."""
        self._driver.plan.pause(number)
        placement, usable = self._placement, self._placement.nodes.usable
        self._failed_starts[node] += 1
        failures = self._failed_starts[node]
        if node and node in usable and placement.has_room_beyond({node}, placement.share):
            if failures >= FAILED_STARTS_TO_AVOID + placement.share.slots([usable[node]]):
                placement.avoid(node, f"a worker cannot start there: {crash.cause}")
        elif failures >= FAILED_STARTS_TO_END + 2 * placement.most_slots:
            raise StudyError(f"no worker can start: {crash.cause}")

    def ran_well(self, record: TrialRecord, node: str) -> None:
        for faulty in self._blame.ran_well(record, node):
            self._placement.avoid(
                faulty,
                f"{FAILURES_TO_AVOID} trials in a row failed there, and then ran on other nodes. "
                f"The last error was: {self._last_errors[faulty]}",
            )

    def failed(self, attempt: Attempt, update: Update) -> None:
        """The worker has sent the record of a failed trial."""
        record = update.record
        if record.out_of_memory:
            on_gpu = attempt.share.gpus > 0 and update.exhausted == "GPU"
            self._out_of_memory(attempt, on_gpu, f": {record.error}", record.traceback)
        elif not self._tried_elsewhere(attempt, str(record.error)):
            self._driver.receive(update)

    def crashed(self, attempt: Attempt, crash: Crash) -> None:
        if crash.out_of_memory:
            self._out_of_memory(attempt, False, "", crash.report)
            return
        trial, why = self._driver.unfinished(attempt.number), "its worker died"
        self._blame.failed(trial.spec, attempt.place.node)
        self._last_errors[attempt.place.node] = why
        deaths = trial.attempts - trial.doublings - trial.host_doublings
        if deaths <= self._driver.plan.spec.settings.resources.retries:
            self._driver.try_again(trial.trial, why)
        else:
            stack = last_stack(attempt.place.node, attempt.place.stack_file)
            why += f", in the last of {trial.attempts} attempts"
            self._driver.fail(trial.trial, why, f"{stack}\n{crash.report}".strip())

    def _out_of_memory(
        self, attempt: Attempt, on_gpu: bool, detail: str, traceback: str | None
    ) -> None:
        """A larger share of a card gives more of its memory. Ray does not divide host memory, but
        a larger share of a node's cores leaves room for fewer trials beside this one."""
        trial, had = self._driver.unfinished(attempt.number), attempt.share
        why = f"it ran out of {'GPU' if on_gpu else 'host'} memory with {had}"
        key = "doublings" if on_gpu else "host_doublings"
        # One doubling may not do: the usual share can have shrunk, or a spare card was given.
        for times in range(getattr(trial, key) + 1, _MOST_DOUBLINGS):
            larger = self._placement.share_for(trial.model_copy(update={key: times}))
            if larger.gpus > had.gpus if on_gpu else larger.cpus > had.cpus:
                self._driver.try_again(trial.trial, f"{why}, and gets {larger}", **{key: times})
                return
        if not self._tried_elsewhere(attempt, why):
            why += f", which is the most that there is{detail}"
            self._driver.fail(trial.trial, why, traceback, out_of_memory=True)

    def _tried_elsewhere(self, attempt: Attempt, error: str) -> bool:
        trial, node = self._driver.unfinished(attempt.number).spec, attempt.place.node
        self._last_errors[node] = error
        if self._blame.failed(trial, node) or not self.nodes_to_shun(trial.trial, attempt.share):
            return False
        name = self._placement.nodes.name(node)
        self._driver.try_again(trial.trial, f"{name} may be at fault for this failure: {error}")
        return True
