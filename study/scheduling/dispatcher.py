"""Decides when a job goes to a Ray worker, and when a worker is kept, reused or ended."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from study.scheduling.crashes import Crash
from study.scheduling.placement import Placement
from study.scheduling.retries import Attempt, Retries
from study.scheduling.trainable import Message, Place, Request, SharedData, SingleUse
from study.stages.driver import Driver
from study.training.messages import CheckpointPiece

# Starting a worker takes seconds, so an idle one is kept this long for the next stage.
IDLE_SECONDS = 120
# When a trial has waited this long for a worker, an idle worker is released for it.
STALLED_SECONDS = 1
SILENT_SECONDS = 90


@dataclass
class _Assignment:
    number: int
    request: Request
    has_spare_card: bool
    payload: SingleUse[Any]
    since: float
    place: Place | None = None  # known once a worker has taken the job


class Dispatcher:
    """Its methods take Tune's trial ids. Tune isn't told that a trial has ended until `released`
    yields its id, which keeps the trial's worker alive for the next job."""

    def __init__(self, driver: Driver, placement: Placement, data: SharedData) -> None:
        self._driver, self._placement, self._data = driver, placement, data
        self._retries = Retries(driver, placement)
        self._active: dict[str, _Assignment] = {}
        self._idle: dict[str, _Assignment] = {}  # the longest idle first
        self._dismissed: deque[str] = deque()  # their workers are not to be used again
        self._has_warned = False
        self._last_said = time.monotonic()

    def next_config(self, tune_id: str) -> dict[str, Any] | None:
        held = [*self._active.values(), *self._idle.values()]
        if not self._has_room(held) or (job := self._driver.next_job()) is None:
            return None
        number, spare_card = job.spec.trial, self._has_spare_card()
        request = self._request(number, spare_card)
        payload = SingleUse((self._data.portable(job), self._data))
        self._active[tune_id] = _Assignment(number, request, spare_card, payload, time.monotonic())
        return {"request": request, "payload": payload}

    def _has_room(self, held: list[_Assignment]) -> bool:
        """One trial is handed out even without a node, since Tune would block while it has none."""
        placement = self._placement
        taken = sum(each.request.share.weight(placement.share) for each in held)
        return not held or (len(held) < placement.limit and taken + 0.5 < placement.slots)

    def _has_spare_card(self) -> bool:
        active = self._active.items()
        if sum(each.has_spare_card for _, each in active) >= self._placement.spare_cards:
            return False
        # A trial that has no worker yet may take any card.
        taken = {(each.place.node, each.place.card) if each.place else id_ for id_, each in active}
        return len(taken) < sum(node.gpus for node in self._placement.nodes.usable.values())

    def _request(self, number: int, spare_card: bool) -> Request:
        share = self._placement.share_for(self._driver.unfinished(number))
        if spare_card and self._placement.spare_cards:
            share = replace(share, gpus=1)
        shunned = self._retries.nodes_to_shun(number, share)
        return Request(share, shunned | self._placement.nodes.unfit_for(share))

    def started(self, tune_id: str) -> None:
        self._active[tune_id].payload.take()

    def receive(self, tune_id: str, message: Message) -> bool:
        """Returns whether the trial goes on."""
        if isinstance(message, Place):
            return self._placed(tune_id, message)
        if isinstance(message, CheckpointPiece):
            self._driver.add_to_checkpoint(message)
            return True
        assignment, record = self._active[tune_id], message.record
        assert assignment.place
        share, has_failed = assignment.request.share, record.state == "failed"
        uses_gpu = self._driver.plan.spec.spaces[record.model].family.uses_gpu
        if share.gpus and record.device.startswith("CPU") and uses_gpu and not self._has_warned:
            self._has_warned = True
            self._driver.console.note(
                f"Warning: trial {record.trial} was given a GPU, but its node's torch finds no "
                "CUDA, so it trains on the CPU. Check the driver and the build of torch."
            )
        if has_failed:
            self._retries.failed(Attempt(record.trial, share, assignment.place), message)
        elif self._driver.receive(message):
            return True
        elif record.best:
            self._retries.ran_well(record, assignment.place.node)
        del self._active[tune_id]
        if has_failed and share.gpus:
            self._dismissed.append(tune_id)  # after some errors, CUDA fails until its process ends
        else:
            self._idle[tune_id] = replace(assignment, since=time.monotonic())
        return False

    def _placed(self, tune_id: str, place: Place) -> bool:
        if place.node not in self._placement.nodes.usable:
            self._withdraw(tune_id)  # Ray knew of the node before it was inspected
            return False
        self._active[tune_id].place = place
        if place.is_ready:
            self._retries.started(place.node)
        return True

    def _withdraw(self, tune_id: str) -> None:
        self._driver.plan.pause(self._active.pop(tune_id).number)
        self._dismissed.append(tune_id)

    def crashed(self, tune_id: str, crash: Crash) -> None:
        self._idle.pop(tune_id, None)
        if (assignment := self._active.pop(tune_id, None)) is None:
            return
        number, place = assignment.number, assignment.place
        if place and place.is_ready:
            self._retries.crashed(Attempt(number, assignment.request.share, place), crash)
        else:
            self._retries.start_failed(number, place.node if place else None, crash)

    def follow_the_cluster(self) -> None:
        if not self._placement.refresh():
            return
        for tune_id, each in self._waiting().items():
            if each.request != self._request(each.number, each.has_spare_card):
                self._withdraw(tune_id)
        usable = self._placement.nodes.usable
        for tune_id, each in list(self._idle.items()):
            if each.place and each.place.node not in usable:
                del self._idle[tune_id]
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
            self._driver.console.note(
                f"Still waiting for a worker with {self._placement.share}: the nodes are busy, "
                "or unable to start Python."
            )

    def released(self) -> Iterator[tuple[str, bool]]:
        """Yields the trials that Tune should now end, each with whether to keep its worker.

        Tune keeps only one spare worker for the next trial, so those are released one at a time.
        """
        while self._dismissed:
            yield self._dismissed.popleft(), False
        if not self._idle:
            return
        now = time.monotonic()
        stalled = [each for each in self._waiting().values() if now - each.since > STALLED_SECONDS]
        if (tune_id := self._in_the_way_of_a_retry(stalled)) is not None:
            del self._idle[tune_id]
            yield tune_id, False
            return
        tune_id, longest = next(iter(self._idle.items()))
        has_work = self._has_room(list(self._active.values())) and self._driver.plan.has_work()
        if has_work or stalled or now - longest.since > IDLE_SECONDS:
            del self._idle[tune_id]
            yield tune_id, True

    def _in_the_way_of_a_retry(self, stalled: list[_Assignment]) -> str | None:
        """A retry with a request of its own would starve while new trials reuse every worker."""
        retries = (each for each in stalled if self._driver.unfinished(each.number).attempts > 1)
        for retry in retries:
            for tune_id, idle in self._idle.items():
                is_elsewhere = idle.place and idle.place.node not in retry.request.shunned
                if is_elsewhere and idle.request != retry.request:
                    retry.since = time.monotonic() + 5 * STALLED_SECONDS  # time to start a worker
                    return tune_id
        return None
