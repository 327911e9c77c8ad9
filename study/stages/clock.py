"""Estimates a study's time from its finished trials, and shares a time budget among its stages."""

import math
import time
from collections.abc import Callable
from statistics import fmean

import numpy as np

from reports.records import TrialRecord
from study.spec.space import ModelSpace
from study.stages.confirm import ConfirmStage
from study.stages.costs import epoch_cost
from study.stages.ledger import Candidate
from study.stages.plan import Plan
from study.stages.stage import Stage

SLACK = 1.3  # another seed may train for more epochs than the one that was timed
SPREAD = 1.5  # how much quicker or slower than the trials so far the rest may be
REPORT_SECONDS = 10
RECENT_TRIALS = 100  # a search drifts towards quicker or slower configurations


class Clock:
    def __init__(
        self, plan: Plan, deadline: float = math.inf, say: Callable[[str], None] = print
    ) -> None:
        self.slots = 1  # trials that can run at once
        self._plan, self._ledger, self._say = plan, plan.ledger, say
        self._deadline = deadline  # on the monotonic clock
        self._needs: tuple[object, list[float]] = None, []

    def budget_left(self) -> float:
        return self._deadline - time.monotonic()

    def is_over(self) -> bool:
        """Whether the study should end now. This also cuts a stage short, once the later stages
        need the time that is left."""
        remaining = self.budget_left()
        if math.isfinite(remaining) and self._ledger.best_trial:
            self._share_out(remaining)
        return remaining <= 0 or self._plan.is_over()

    def ends(self) -> tuple[float, float] | None:
        """The earliest and the latest likely end of the study, on the monotonic clock."""
        now, deadline = time.monotonic(), self._deadline
        if (left := self.seconds_left()) is None:
            return (now, deadline) if math.isfinite(deadline) else None
        return min(now + left[0], deadline), min(now + left[1], deadline)

    def seconds_left(self) -> tuple[float, float] | None:
        """The least, if no further round is needed, and the most, if every one is.

        Each model is estimated from its own trials, since one may be 100 times slower. One that
        has none yet may be as slow as the slowest. While that holds for most trials, the most is
        infinite.
        """
        if self._ledger.best_trial is None:
            return None
        records = self._ledger.records
        timed = {t.configuration: _occupied(t) for t in records if t.state == "complete"}
        least = most = longest = 0.0
        untimed = trials = 0
        for space in self._ledger.active_spaces():
            of_model = [each for each in records if each.model == space.label]
            for stage in self._plan.stages:
                fewest, many = stage.fewest_and_most_left(space)
                trials += many
                if not of_model:
                    untimed += many
                    continue
                missing = [each.candidate.configuration for each in stage.missing(space)]
                known = [timed[each] for each in missing if each in timed]
                quick, slow = _seconds_range(self._ledger.finished(stage.name, space) or of_model)
                least += sum(known) + max(0, fewest - len(known)) * quick
                most += sum(known) + max(0, many - len(known)) * slow
                longest = max([longest, *known, quick if many else 0.0])
        most += math.inf if 2 * untimed > trials else untimed * max(map(_occupied, records))
        # Towards the end, too few trials are left to keep every worker busy.
        tail = longest * (1 - 1 / self.slots)
        return least / self.slots / SPREAD, (most / self.slots + tail) * SPREAD

    def _share_out(self, remaining: float) -> None:
        """Each stage runs until only the time for the later stages' essential trials is left."""
        plan, basis = self._plan, (len(self._ledger.records), self.slots)
        if self._needs[0] != basis:
            self._needs = basis, [self._essential_seconds(stage) for stage in plan.stages]
        needs, spaces = self._needs[1], self._ledger.active_spaces()
        for index in reversed(range(1, len(plan.stages))):
            needed, earlier = sum(needs[index:]), plan.stages[:index]
            # The confirm stage always gets its turn. Another does only if its trials still fit.
            gets_a_turn = plan.stages[index] is plan[ConfirmStage] or (
                needs[index] and needed < remaining
            )
            if gets_a_turn and remaining < SLACK * needed + REPORT_SECONDS:
                if any(not each.cut_short and each.left(s) for each in earlier for s in spaces):
                    name = plan.stages[index].name
                    self._say(f"The time budget is running out, so the {name} stage starts now.")
                    self._cut_short(earlier, True)
                return
        if remaining > 2 * (SLACK * sum(needs[1:]) + REPORT_SECONDS) and plan.is_over():
            self._cut_short(plan.stages, False)  # the later stages were quicker than feared

    def _cut_short(self, stages: list[Stage], is_cut: bool) -> None:
        for stage in stages:
            stage.cut_short = is_cut
        for stage in self._plan.stages:
            stage.reconsider()

    def _essential_seconds(self, stage: Stage) -> float:
        spaces = self._ledger.active_spaces()
        trials = [w for each in spaces for w in stage.essential(each) if not stage.is_finished(w)]
        if not trials:  # all done, but a new search leader would need them again
            searching = [each for each in spaces if self._plan.stages[0].left(each)]
            trials = next(filter(None, map(stage.essential, searching)), [])
        estimates = {space.label: self._estimate(space) for space in spaces}
        costs = [estimates[each.candidate.model](each.candidate) for each in trials] or [0.0]
        return max(max(costs), math.ceil(len(costs) / self.slots) * fmean(costs))

    def _estimate(self, space: ModelSpace) -> Callable[[Candidate], float]:
        """The seconds of a whole trial: as measured if it has run, and otherwise as fitted."""
        scored = [each for each in self._ledger.records if each.best]
        own = [each for each in scored if each.model == space.label]
        timed = {each.configuration: each.seconds for each in own if each.state == "complete"}
        if not timed:
            return lambda candidate: fmean(each.seconds for each in own or scored)
        epochs = fmean(each.epochs for each in own if each.state == "complete")
        seconds = epoch_cost(space, own)
        return lambda each: timed.get(each.configuration) or epochs * seconds(each.params)


def _occupied(record: TrialRecord) -> float:
    """The seconds for which a trial held its worker, which include scoring it on test."""
    return max(record.seconds, record.finished - record.started)


def _seconds_range(records: list[TrialRecord]) -> tuple[float, float]:
    """A low and a high guess at the mean of further trials like these."""
    seconds = [_occupied(record) for record in records[-RECENT_TRIALS:]]
    low, high = map(float, np.quantile(seconds, [0.25, 0.75]))
    return min(low, fmean(seconds)), max(high, fmean(seconds))
