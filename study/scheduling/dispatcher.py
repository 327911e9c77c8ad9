"""Decides when a job goes to a Ray worker, and what happens to a job whose worker crashed."""

import time
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

from study.errors import StudyError
from study.scheduling.driver import Driver
from study.scheduling.placement import Placement
from study.scheduling.trainable import SharedData, SingleUse
from study.training.messages import Update

# Starting a worker takes seconds, so an idle one is kept this long for the next stage.
IDLE_SECONDS = 120
# When a trial has waited this long for a worker, an idle worker is released for it.
STALLED_SECONDS = 1
FAILED_STARTS = 5
SILENT_SECONDS = 90


@dataclass
class _Assignment:
    number: int
    slots: float
    has_gpu: bool
    payload: SingleUse[Any]
    since: float
    has_started: bool = False


class Dispatcher:
    """Its methods take Tune's trial ids. Tune isn't told that a trial has ended until `release`
    returns its id, which keeps the trial's worker alive for the next job."""

    def __init__(self, driver: Driver, placement: Placement, data: SharedData) -> None:
        self._driver, self._placement, self._data = driver, placement, data
        self._active: dict[str, _Assignment] = {}
        self._idle: deque[tuple[str, _Assignment]] = deque()
        self._failed_starts = 0
        self._has_warned = False
        self._last_said = time.monotonic()

    def next_config(self, tune_id: str) -> dict[str, Any] | None:
        held = [*self._active.values(), *(assignment for _, assignment in self._idle)]
        if not self._has_room(held) or (job := self._driver.next_job()) is None:
            return None
        share = self._placement.larger(self._driver.unfinished(job.spec.trial).doublings)
        payload, slots = SingleUse((job, self._data)), share.weight(self._placement.share)
        self._active[tune_id] = _Assignment(
            job.spec.trial, slots, share.gpus > 0, payload, time.monotonic()
        )
        return {"share": share, "payload": payload}

    def _has_room(self, held: list[_Assignment]) -> bool:
        return sum(each.slots for each in held) + 0.5 < self._placement.wanted

    def started(self, tune_id: str) -> None:
        assignment = self._active[tune_id]
        assignment.has_started, self._failed_starts = True, 0
        assignment.payload.take()

    def receive(self, tune_id: str, update: Update) -> bool:
        """Returns whether the trial goes on."""
        record = update.record
        on_cpu = record.device.startswith("CPU")
        if on_cpu and self._active[tune_id].has_gpu and not self._has_warned:
            self._has_warned = True
            self._driver.console.note(
                f"Warning: trial {record.trial} was given a GPU, but its node's torch finds no "
                "CUDA, so it trains on the CPU. Check the driver and the build of torch."
            )
        if record.out_of_memory:
            self._out_of_memory(record.trial, update)
        elif self._driver.receive(update):
            return True
        self._idle.append((tune_id, replace(self._active.pop(tune_id), since=time.monotonic())))
        return False

    def crashed(self, tune_id: str, why: str, out_of_memory: bool) -> None:
        if (assignment := self._active.pop(tune_id, None)) is None:
            return
        if not assignment.has_started:
            # Not the trial's fault: the worker had died while idle, or cannot start at all.
            self._driver.plan.pause(assignment.number)
            self._failed_starts += 1
            if self._failed_starts >= FAILED_STARTS + 2 * self._placement.wanted:
                raise StudyError(f"no worker can start: {why}")
        elif out_of_memory:
            self._out_of_memory(assignment.number, None)
        else:
            self._worker_died(assignment.number)

    def _worker_died(self, number: int) -> None:
        trial, why = self._driver.unfinished(number), "its worker died"
        if trial.attempts - trial.doublings <= self._driver.plan.spec.settings.resources.retries:
            self._driver.try_again(number, why)
        else:
            self._driver.fail(number, f"{why}, in the last of {trial.attempts} attempts")

    def _out_of_memory(self, number: int, update: Update | None) -> None:
        doublings = self._driver.unfinished(number).doublings
        share, larger = (self._placement.larger(doublings + step) for step in (0, 1))
        why = f"it ran out of memory with {share}"
        if larger != share:
            self._driver.try_again(number, f"{why}, and gets {larger}", larger=True)
        else:
            detail = f": {update.record.error}" if update else ""
            why += f", which is the most that there is{detail}"
            self._driver.fail(number, why, out_of_memory=True)

    def explain_a_long_wait(self) -> None:
        now = time.monotonic()
        if not self._active or any(each.has_started for each in self._active.values()):
            self._last_said = now
        elif now - self._last_said > SILENT_SECONDS:
            self._last_said = now
            self._driver.console.note(
                f"Still waiting for a worker with {self._placement.share}: the nodes are busy, "
                "still to come, or unable to start Python."
            )

    def release(self) -> str | None:
        """Names an ended trial whose worker is needed, or has been idle for too long.

        Tune keeps only one spare worker for the next trial, so they are released one at a time.
        """
        if not self._idle:
            return None
        now, active = time.monotonic(), list(self._active.values())
        stalled = any(
            not each.has_started and now - each.since > STALLED_SECONDS for each in active
        )
        has_work = self._has_room(active) and self._driver.plan.has_work()
        if has_work or stalled or now - self._idle[0][1].since > IDLE_SECONDS:
            return self._idle.popleft()[0]
        return None
