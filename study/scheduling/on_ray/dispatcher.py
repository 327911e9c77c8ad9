"""Carries jobs to Ray's workers and messages back, and decides when a worker is kept or ended."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import ray
from ray.exceptions import RayError

from study.scheduling.on_ray.crashes import Crash
from study.scheduling.on_ray.placement import Placement
from study.scheduling.on_ray.retries import Attempt, Retries
from study.scheduling.on_ray.shared_data import SharedData
from study.scheduling.on_ray.trainable import Place, Request
from study.scheduling.trials import Trials
from study.training.messages import CheckpointPiece, Job, Update

# Starting a worker takes seconds, so an idle one is kept this long for the next round of trials.
IDLE_SECONDS = 120
# When a trial has waited this long for a worker, an idle worker is released for it.
STALLED_SECONDS = 1
SILENT_SECONDS = 90


@dataclass
class _Assignment:
    job: Job
    request: Request
    has_spare_gpu: bool
    since: float = field(default_factory=time.monotonic)
    place: Place | None = None  # known once a worker has answered
    is_training: bool = False  # until then, a failure is not the trial's

    @property
    def number(self) -> int:
        return self.job.spec.trial


class Dispatcher:
    """Its methods take Tune's trial ids."""

    def __init__(self, trials: Trials, placement: Placement, data: SharedData) -> None:
        self._trials, self._placement, self._data = trials, placement, data
        self._retries = Retries(trials, placement)
        self._active: dict[str, _Assignment] = {}
        self._idle: dict[str, _Assignment] = {}  # ended, but not yet for Tune; the oldest first
        self._dismissed: deque[str] = deque()  # their workers are not to be used again
        self._last_said = time.monotonic()

    def next_config(self, tune_id: str) -> dict[str, Any] | None:
        held = [*self._active.values(), *self._idle.values()]
        if not self._has_room(held) or (job := self._trials.next_job()) is None:
            return None
        spare_gpu = self._has_spare_gpu()
        request = self._request(job.spec.trial, spare_gpu)
        self._active[tune_id] = _Assignment(job, request, spare_gpu)
        return {"trial": job.spec.trial, "request": request}

    def _has_room(self, held: list[_Assignment]) -> bool:
        """One trial is handed out even without a node, since Tune would block while it has none."""
        placement = self._placement
        taken = sum(each.request.share.weight(placement.share) for each in held)
        return not held or (len(held) < placement.limit and taken + 0.5 < placement.slots)

    def _has_spare_gpu(self) -> bool:
        active = self._active.items()
        if sum(each.has_spare_gpu for _, each in active) >= self._placement.spare_gpus:
            return False
        # A trial that has no worker yet may take any GPU.
        taken = {(each.place.node, each.place.gpu) if each.place else id_ for id_, each in active}
        return len(taken) < sum(node.gpus for node in self._placement.nodes.usable.values())

    def _request(self, number: int, spare_gpu: bool) -> Request:
        share = self._placement.share_for(self._trials.unfinished(number))
        if spare_gpu and self._placement.spare_gpus:
            share = replace(share, gpus=1)
        shunned = self._retries.nodes_to_shun(number, share)
        return Request(share, shunned | self._placement.nodes.avoided)

    def goes_on(self, tune_id: str, result: dict[str, Any]) -> bool:
        """Takes the result of a worker's step. `JobRunner` describes the steps."""
        assignment = self._active[tune_id]
        place = assignment.place = assignment.place or result["place"]
        try:
            if "place" in result:
                return self._begin(tune_id, place)
            message = ray.get(place.worker.take_message.remote())
        except RayError as error:
            self.crashed(tune_id, Crash.of(f"{type(error).__name__}: {error}"))
            self._dismissed.append(tune_id)
            return False
        if isinstance(message, Update):
            return self._updated(tune_id, place, message)
        if isinstance(message, CheckpointPiece):
            self._trials.add_to_checkpoint(message)
        else:
            assignment.is_training = True
            self._retries.started(place.node)
        return True

    def _begin(self, tune_id: str, place: Place) -> bool:
        if place.node not in self._placement.nodes.usable:
            self._withdraw(tune_id)  # Ray knew of the node before it was inspected
            return False
        job = self._data.portable(self._active[tune_id].job)
        ray.get(place.worker.begin.remote(job, self._data))
        return True

    def _updated(self, tune_id: str, place: Place, update: Update) -> bool:
        record, share = update.record, self._active[tune_id].request.share
        if has_failed := record.state == "failed":
            self._retries.failed(Attempt(record.trial, share, place), update)
        elif self._trials.receive(update):
            return True
        elif record.best:
            self._retries.ran_well(record, place.node)
        ended = self._active.pop(tune_id)
        if has_failed and share.gpus:
            self._dismissed.append(tune_id)  # after some errors, CUDA fails until its process ends
        else:
            self._idle[tune_id] = replace(ended, since=time.monotonic())
        return False

    def _withdraw(self, tune_id: str) -> None:
        self._trials.put_back(self._active.pop(tune_id).number)
        self._dismissed.append(tune_id)

    def crashed(self, tune_id: str, crash: Crash) -> None:
        if (assignment := self._active.pop(tune_id, None)) is None:
            return
        number, place = assignment.number, assignment.place
        if place and assignment.is_training:
            self._retries.crashed(Attempt(number, assignment.request.share, place), crash)
        else:
            self._retries.start_failed(number, place.node if place else None, crash)

    def holds_back(self, tune_id: str) -> bool:
        """Whether Tune should not yet be told to stop a trial that has ended. Tune keeps only one
        worker that no trial waits for, and would end the others whenever a round runs out."""
        return list(self._idle) != [tune_id] or not self._wants_a_worker()

    def _wants_a_worker(self) -> bool:
        return self._has_room(list(self._active.values())) and self._trials.has_work()

    def released(self) -> Iterator[tuple[str, bool]]:
        """Yields the trials that Tune should stop now, each with whether to keep its worker. Of
        those that Tune may keep there is one at a time."""
        while self._dismissed:
            yield self._dismissed.popleft(), False
        if self._idle:
            (tune_id, oldest), now = next(iter(self._idle.items())), time.monotonic()
            is_stalled = any(
                now - each.since > STALLED_SECONDS for each in self._waiting().values()
            )
            if is_stalled or now - oldest.since > IDLE_SECONDS or self._wants_a_worker():
                yield tune_id, True

    def forget(self, tune_id: str) -> None:
        self._idle.pop(tune_id, None)

    def follow_the_cluster(self) -> None:
        if not self._placement.refresh():
            return
        for tune_id, each in self._waiting().items():
            if each.request != self._request(each.number, each.has_spare_gpu):
                self._withdraw(tune_id)
        for tune_id, each in list(self._idle.items()):
            if each.place and each.place.node not in self._placement.nodes.usable:
                self.forget(tune_id)
                self._dismissed.append(tune_id)
        self._explain_a_long_wait()

    def _waiting(self) -> dict[str, _Assignment]:
        return {tune_id: each for tune_id, each in self._active.items() if each.place is None}

    def _explain_a_long_wait(self) -> None:
        now = time.monotonic()
        if len(self._waiting()) < len(self._active) or not self._placement.slots:
            self._last_said = now
        elif now - self._last_said > SILENT_SECONDS:
            self._last_said = now
            self._trials.note(
                f"Still waiting for a worker with {self._placement.share}: the nodes are busy, "
                "or unable to start Python."
            )

    def kill_workers(self) -> None:
        for each in self._active.values():
            if each.place:
                ray.kill(each.place.worker)
