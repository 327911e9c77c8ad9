"""Turns the plan's trials into jobs for workers, and stores what the workers send back."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO, Protocol

from data.dataset import Dataset
from reports.records import CrossWeight, TrialRecord
from study.errors import InputError
from study.spec.study import StudySpec
from study.stages import latency
from study.stages.clock import Clock
from study.stages.confirm import ConfirmStage
from study.stages.plan import Plan
from study.store.folder import RunFolder, sha256
from study.store.records import Unfinished
from study.training.messages import CheckpointPiece, Job, Update

# Under a time budget, a trial that is cut off loses about this share of the budget at most.
BUDGET_PER_CHECKPOINT = 0.05


class Display(Protocol):
    """Where the driver tells what happens."""

    def note(self, text: str) -> None: ...
    def warn(self, text: str) -> None: ...
    def show(self, plan: Plan, clock: Clock) -> None: ...
    def validated(self, record: TrialRecord) -> None: ...
    def finished(self, record: TrialRecord, plan: Plan, clock: Clock) -> None: ...


@dataclass
class Driver:
    """It is the `Trials` that scheduling runs, which describes its methods."""

    plan: Plan
    clock: Clock
    dataset: Dataset
    folder: RunFolder
    console: Display
    on_change: Callable[[Plan, Clock], None] = lambda plan, clock: None
    _has_kept_progress: bool = field(default=False, init=False)

    @property
    def spec(self) -> StudySpec:
        return self.plan.spec

    def is_over(self) -> bool:
        return self.clock.is_over()

    def has_work(self) -> bool:
        return self.plan.has_work()

    def left(self) -> int:
        return self.plan.trials_left()

    def running(self) -> int:
        return len(self.plan.ledger.running)

    def runs_at_once(self, count: int) -> None:
        self.clock.slots = count

    def note(self, text: str) -> None:
        self.console.note(text)

    def warn(self, text: str) -> None:
        self.console.warn(text)

    def unfinished(self, number: int) -> Unfinished:
        return self.plan.ledger.unfinished[number]

    def next_job(self) -> Job | None:
        if (trial := self.plan.start_next()) is None:
            return None
        self._save(trial.trial)
        checkpoint = self.folder.checkpoint(trial.trial)
        usual = self.spec.settings.resources.checkpoint_seconds
        return Job(
            spec=trial,
            code=self.plan.spec.spaces[trial.model].code,
            open_checkpoint=partial(_open, checkpoint) if checkpoint else None,
            checkpoint_seconds=min(usual, BUDGET_PER_CHECKPOINT * self.clock.budget_left()),
            calibrate=self.plan.spec.settings.calibrate,
            timing=latency.timing_for(trial, self.plan.ledger, self._encoding_ms),
        )

    @cached_property
    def _encoding_ms(self) -> float:
        return latency.encoding_ms(self.plan.ledger, self.dataset, self.warn)

    def add_to_checkpoint(self, piece: CheckpointPiece) -> None:
        self.folder.add_to_next_checkpoint(piece.trial, piece.offset, piece.content)

    def receive(self, update: Update) -> bool:
        """Stores a worker's update, and returns whether its trial should go on."""
        record, stage = update.record, self.plan.stage_of(update.record)
        # The stage also hears a trial's last validation, which counts against later trials.
        if (reason := stage.reason_to_prune(record)) and not update.ended:
            record = record.model_copy(update={"ended_by": reason})
        if reason or update.ended:
            crosses = [self._in_raw_values(*cross) for cross in update.crosses]
            self._finish(record.model_copy(update={"crosses": crosses}), update.weights)
            return False
        # After a crash, a trial repeats the epochs since its checkpoint.
        curve = max(record.curve, self.unfinished(record.trial).curve, key=len)
        self._save(record.trial, curve=curve)
        if update.has_checkpoint:
            self.folder.keep_next_checkpoint(record.trial)
            self._has_kept_progress = True
        self.console.validated(record)
        if stage.cut_short:
            self.plan.pause(record.trial)
        return not stage.cut_short

    def put_back(self, number: int) -> None:
        self.plan.pause(number)

    def try_again(self, number: int, why: str, **doublings: int) -> None:
        self._save(number, attempts=self.unfinished(number).attempts + 1, **doublings)
        self.plan.pause(number)
        self.console.note(f"Trial {number} will be tried again: {why}.")

    def fail(
        self, number: int, why: str, traceback: str | None, *, out_of_memory: bool = False
    ) -> None:
        """Writes the record of a trial whose worker could not send one."""
        record = TrialRecord(
            **self.unfinished(number).spec.model_dump(),
            state="failed",
            error=why,
            traceback=traceback,
            out_of_memory=out_of_memory,
            curve=self.unfinished(number).curve,
            started=time.time(),
            finished=time.time(),
        )
        self._finish(record, None)

    def require_progress(self) -> None:
        """Raises if a time budget has ended this run with nothing kept, as it would the next."""
        if math.isfinite(self.clock.budget_left()) and self.left() and not self._has_kept_progress:
            raise InputError(
                "the time budget is too short: this run finished no trial and kept no checkpoint, "
                "so the same command would not get further. It has to cover the start, a network's "
                "next validation or a whole trial of trees, and confirming a new winner. Give a "
                "longer budget, or none."
            )

    def _save(self, number: int, **changes: object) -> None:
        unfinished = self.unfinished(number).model_copy(update=changes)
        self.folder.save_unfinished(unfinished)
        self.plan.ledger.unfinished[number] = unfinished
        self.console.show(self.plan, self.clock)
        self.on_change(self.plan, self.clock)

    def _finish(self, record: TrialRecord, weights: bytes | None) -> None:
        attempts, checksum = self.unfinished(record.trial).attempts, weights and sha256(weights)
        # A resumed study orders its records by `finished`, and must see the order that this one
        # saw. But updates can overtake each other, and the clocks of two nodes can differ.
        ledger = self.plan.ledger
        latest = max((t.finished for t in ledger.records[-1:] + ledger.too_slow[-1:]), default=0.0)
        finished = max(record.finished, math.nextafter(latest, math.inf))
        changes = {"attempts": attempts, "weights_sha256": checksum, "finished": finished}
        record = latency.as_first_measured(record.model_copy(update=changes), ledger)
        self.folder.add_record(record, weights)
        self.plan.finish(record)
        self._has_kept_progress = True
        if weights is not None:
            self.folder.keep_weights_of(self.plan[ConfirmStage].worth_keeping())
        self.console.finished(record, self.plan, self.clock)
        self.on_change(self.plan, self.clock)

    def _in_raw_values(self, ids: dict[str, int], weight: float, rows: int) -> CrossWeight:
        values = {name: self.dataset.encoder.decode(name, index) for name, index in ids.items()}
        return CrossWeight(values=values, weight=weight, rows=rows)


def _open(checkpoint: Path) -> BinaryIO:
    return checkpoint.open("rb")
