"""Decides what follows a failure: another attempt, a record of it, or a node that is avoided."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from reports.records import TrialRecord, TrialSpec
from study.errors import StudyError
from study.scheduling.on_ray.crashes import Crash, last_stack
from study.scheduling.on_ray.placement import Placement
from study.scheduling.on_ray.trainable import Place
from study.scheduling.shares import Share
from study.scheduling.trials import Trials
from study.training.messages import Update

MOST_NODES_TRIED = 3
# A node is faulty once this many trials in a row have failed on it, and then run elsewhere.
FAILURES_TO_AVOID = 3
# Failed starts in a row, beyond those that one lost node explains, until ...
FAILED_STARTS_TO_AVOID = 2  # ... a node is avoided
FAILED_STARTS_TO_END = 5  # ... the study ends
_MOST_DOUBLINGS = 20


@dataclass(frozen=True)
class Attempt:
    number: int
    share: Share
    place: Place


class NodeFaults:
    """Tells a node's fault from a configuration's, by how the same trial fares on other nodes.

    Each model is followed by itself: trees can still train on a node whose GPU is broken.
    """

    def __init__(self) -> None:
        self._tried: dict[int, set[str]] = defaultdict(set)  # trial -> nodes on which it failed
        self._sound: set[tuple[str, str]] = set()  # node and model, if the last such trial ran well
        # node -> trial -> model, for the failures since that model last ran well there
        self._failures: dict[str, dict[int, str]] = defaultdict(dict)
        self._cleared: set[int] = set()  # trials that failed and then ran well on another node

    def nodes_tried(self, number: int) -> frozenset[str]:
        return frozenset(self._tried.get(number, ()))

    def failed(self, trial: TrialSpec, node: str) -> bool:
        """Returns whether the trial itself is at fault, so that another node would not help."""
        tried, was_sound = self._tried[trial.trial], (node, trial.model) in self._sound
        tried.add(node)
        self._sound.discard((node, trial.model))
        self._failures[node][trial.trial] = trial.model
        return len(tried) >= (2 if was_sound else MOST_NODES_TRIED)

    def ran_well(self, trial: TrialSpec, node: str) -> list[str]:
        """Returns the nodes that this shows to be faulty."""
        self._sound.add((node, trial.model))
        failures = self._failures[node].items()
        self._failures[node] = {number: model for number, model in failures if model != trial.model}
        if suspects := self._tried.pop(trial.trial, set()) - {node}:
            self._cleared.add(trial.trial)
        return [
            each
            for each in suspects
            if len(self._cleared & self._failures[each].keys()) >= FAILURES_TO_AVOID
        ]


class Retries:
    def __init__(self, trials: Trials, placement: Placement) -> None:
        self._trials, self._placement = trials, placement
        self._faults = NodeFaults()
        self._last_errors: dict[str, str] = {}  # by node
        self._failed_starts: Counter[str | None] = Counter()

    def nodes_to_shun(self, number: int, share: Share) -> frozenset[str]:
        """The nodes on which a trial has failed, if there is another one for it."""
        tried = self._faults.nodes_tried(number)
        return tried if tried and self._placement.has_room_beyond(tried, share) else frozenset()

    def started(self, node: str) -> None:
        del self._failed_starts[node], self._failed_starts[None]

    def start_failed(self, number: int, node: str | None, crash: Crash) -> None:
        """It is not the trial's fault: the worker had died while idle, or cannot start at all."""
        self._trials.put_back(number)
        placement, usable = self._placement, self._placement.nodes.usable
        self._failed_starts[node] += 1
        failures = self._failed_starts[node]
        if node and node in usable and placement.has_room_beyond({node}, placement.share):
            if failures >= FAILED_STARTS_TO_AVOID + placement.share.slots([usable[node]]):
                placement.avoid(node, f"a worker cannot start there: {crash.cause}")
        elif failures >= FAILED_STARTS_TO_END + 2 * placement.most_slots:
            raise StudyError(f"no worker can start: {crash.cause}")

    def ran_well(self, record: TrialRecord, node: str) -> None:
        for faulty in self._faults.ran_well(record, node):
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
            self._trials.receive(update)

    def crashed(self, attempt: Attempt, crash: Crash) -> None:
        if crash.out_of_memory:
            self._out_of_memory(attempt, False, "", crash.report)
            return
        trial, why = self._trials.unfinished(attempt.number), "its worker died"
        self._faults.failed(trial.spec, attempt.place.node)
        self._last_errors[attempt.place.node] = why
        deaths = trial.attempts - trial.doublings - trial.host_doublings
        if deaths <= self._trials.spec.settings.resources.retries:
            self._trials.try_again(trial.trial, why)
        else:
            stack = last_stack(attempt.place.node, attempt.place.stack_file)
            why += f", in the last of {trial.attempts} attempts"
            self._trials.fail(trial.trial, why, f"{stack}\n{crash.report}".strip())

    def _out_of_memory(
        self, attempt: Attempt, on_gpu: bool, detail: str, traceback: str | None
    ) -> None:
        """A larger share of a GPU gives more of its memory. Ray does not divide host memory, but
        a larger share of a node's cores leaves room for fewer trials beside this one."""
        trial, had = self._trials.unfinished(attempt.number), attempt.share
        why = f"it ran out of {'GPU' if on_gpu else 'host'} memory with {had}"
        key = "doublings" if on_gpu else "host_doublings"
        # One doubling may not do: the usual share can have shrunk, or a spare GPU was given.
        for times in range(getattr(trial, key) + 1, _MOST_DOUBLINGS):
            larger = self._placement.share_for(trial.model_copy(update={key: times}))
            if larger.gpus > had.gpus if on_gpu else larger.cpus > had.cpus:
                self._trials.try_again(trial.trial, f"{why}, and gets {larger}", **{key: times})
                return
        if not self._tried_elsewhere(attempt, why):
            why += f", which is the most that there is{detail}"
            self._trials.fail(trial.trial, why, traceback, out_of_memory=True)

    def _tried_elsewhere(self, attempt: Attempt, error: str) -> bool:
        trial, node = self._trials.unfinished(attempt.number).spec, attempt.place.node
        self._last_errors[node] = error
        if self._faults.failed(trial, node) or not self.nodes_to_shun(trial.trial, attempt.share):
            return False
        name = self._placement.nodes.name(node)
        self._trials.try_again(trial.trial, f"{name} may be at fault for this failure: {error}")
        return True
