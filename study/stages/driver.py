"""Hands out jobs, and makes what comes back durable. All trials run through it."""

import math
import time
from collections.abc import Iterable

from data.dataset import Dataset
from study.display.console import Console
from study.display.live_table import Progress
from study.errors import StudyError
from study.spec.study import StudySpec
from study.stages.budget import seconds_left, seconds_to_confirm
from study.stages.plan import Plan
from study.store.folder import RunFolder
from study.store.records import CrossWeight, TrialRecord, Unfinished
from study.training.messages import Job, Update


class Driver:
    def __init__(
        self,
        spec: StudySpec,
        dataset: Dataset,
        folder: RunFolder,
        records: Iterable[TrialRecord],
        console: Console,
        deadline: float = math.inf,
    ) -> None:
        self.spec, self.dataset, self.console = spec, dataset, console
        self.unfinished = {each.spec.trial: each for each in folder.unfinished()}
        waiting = [each.spec for each in self.unfinished.values()]
        self.plan = Plan(spec, records, waiting, folder.next_number())
        self.slots = 1  # trials that can run at once
        self._folder = folder
        self._deadline = deadline  # on the monotonic clock
        self._reserved: tuple[object, float | None] = None, None

    def next_job(self) -> Job | None:
        trial = self.plan.start_next()
        if trial is None:
            return None
        self._keep(self.unfinished.get(trial.trial) or Unfinished(spec=trial))
        self._show()
        return Job(
            spec=trial,
            code=self.spec.spaces[trial.model].code,
            checkpoint=self._folder.checkpoint(trial.trial),
            checkpoint_seconds=self.spec.settings.resources.checkpoint_seconds,
        )

    def receive(self, update: Update, prune: bool = False) -> bool:
        """Takes a trial's news, and says whether it should go on."""
        record = update.record
        if update.ended or prune:
            crosses = [self._in_raw_values(*cross) for cross in update.crosses]
            self._finish(record.model_copy(update={"crosses": crosses}), update.weights)
            return False
        unfinished = self.unfinished[record.trial]
        # After a crash, a trial repeats the epochs since its checkpoint.
        curve = max(record.curve, unfinished.curve, key=len)
        self._keep(unfinished.model_copy(update={"curve": curve}), update.checkpoint)
        self.console.validated(record)
        if self.plan.confirm_only and record.stage != "confirm":
            self.plan.put_back(record.trial)
            return False
        self._show()
        return True

    def try_again(self, number: int, why: str, *, larger: bool = False) -> None:
        unfinished = self.unfinished[number]
        changes = {"attempts": unfinished.attempts + 1, "doublings": unfinished.doublings + larger}
        self._keep(unfinished.model_copy(update=changes))
        self.plan.put_back(number)
        self.console.note(f"Trial {number} will be tried again: {why}.")

    def lose(self, number: int, why: str) -> None:
        """The trial's worker is gone, and has left no record."""
        unfinished = self.unfinished[number]
        if unfinished.attempts - unfinished.doublings <= self.spec.settings.resources.retries:
            self.try_again(number, why)
        else:
            self.fail(number, f"{why}, in the last of {unfinished.attempts} attempts")

    def fail(self, number: int, why: str, *, out_of_memory: bool = False) -> None:
        unfinished = self.unfinished[number]
        record = TrialRecord(
            **unfinished.spec.model_dump(),
            state="failed",
            error=why,
            out_of_memory=out_of_memory,
            curve=unfinished.curve,
            started=time.time(),
            finished=time.time(),
        )
        self._finish(record, None)

    def is_over(self) -> bool:
        """Also moves on to the confirm stage, once only the time that it needs is left."""
        remaining, plan = self._deadline - time.monotonic(), self.plan
        if math.isfinite(remaining) and (reserve := self._reserve()):
            if remaining < reserve and self._may_cut_short():
                plan.confirm_only = True
                self.console.note("The time budget is nearly spent: confirming the best so far.")
            elif plan.confirm_only and remaining > 2 * reserve and plan.is_over():
                plan.confirm_only = False  # it took less time than was feared
        return remaining <= 0 or plan.is_over()

    def _reserve(self) -> float | None:
        basis = len(self.plan.standings.records), self.slots
        if self._reserved[0] != basis:
            self._reserved = basis, seconds_to_confirm(self.plan.standings, self.slots)
        return self._reserved[1]

    def tidy_up(self) -> None:
        """Drops the checkpoints of trials that a finished study no longer wants."""
        done, planned = self.plan.standings.counts()
        for number in self.unfinished if done == planned else ():
            self._folder.drop_unfinished(number)

    def require_a_result(self) -> None:
        standings = self.plan.standings
        failures, what = standings.records, "no trial succeeded"
        if winner := standings.winner():
            own = (each for each in failures if each.configuration == winner.configuration)
            failures = [each for each in own if each.stage == "confirm"]
            what = "the winner could not be confirmed"
        if failures and self.plan.is_over() and not any(each.best for each in failures):
            first = min(failures, key=lambda record: (record.state != "failed", record.trial))
            raise StudyError(f"{what}. Trial {first.trial} {first.state}: {first.error}")

    def _may_cut_short(self) -> bool:
        done, planned = self.plan.standings.counts()
        earlier_left = any(done[stage] < planned[stage] for stage in done if stage != "confirm")
        return earlier_left and not self.plan.confirm_only

    def _keep(self, unfinished: Unfinished, checkpoint: bytes | None = None) -> None:
        self._folder.save_unfinished(unfinished, checkpoint)
        self.unfinished[unfinished.spec.trial] = unfinished

    def _finish(self, record: TrialRecord, weights: bytes | None) -> None:
        record = record.model_copy(update={"attempts": self.unfinished[record.trial].attempts})
        self._folder.add_record(record, weights)
        del self.unfinished[record.trial]
        self.plan.finish(record)
        if weights is not None:
            kept = self.plan.standings.best_seeds().values()
            self._folder.keep_weights_of({each.trial for each in kept})
        self._show()
        self.console.finished(record)

    def _in_raw_values(self, ids: dict[str, int], weight: float, rows: int) -> CrossWeight:
        values = {name: self.dataset.encoder.decode(name, index) for name, index in ids.items()}
        return CrossWeight(values=values, weight=weight, rows=rows)

    def progress(self) -> Progress:
        standings = self.plan.standings
        estimate = seconds_left(standings, self.slots)
        ends = min(self._deadline, math.inf if estimate is None else time.monotonic() + estimate)
        running = [self.unfinished[number] for number in self.plan.running]
        return Progress(self.spec, *standings.counts(), running, standings.best_trial, ends)

    def _show(self) -> None:
        self.console.show(self.progress())
