"""The search stage: Optuna proposes configurations, and ASHA stops the weak ones early."""

import random
from functools import cached_property
from typing import TYPE_CHECKING

from reports.wording import counted
from study.spec.space import ModelSpace
from study.stages.ledger import Ledger
from study.stages.stage import Candidate, Stage, Wanted
from study.store.records import TrialRecord

# Optuna and Ray are imported on first use, since reading a run folder needs neither.
if TYPE_CHECKING:
    from study.scheduling.asha import RayAsha
    from study.stages.proposals import Proposer


class SearchStage(Stage):
    """Its trials can't be listed in advance, so it counts them and proposes one at a time."""

    name = "search"

    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger)
        self._proposers: dict[str, Proposer] = {}
        self._leaders: dict[str, list[Candidate]] = {}

    def reconsider(self) -> None:
        self._leaders.clear()

    def done(self, space: ModelSpace) -> int:
        return len(self.ledger.finished(self.name, space))

    def left(self, space: ModelSpace) -> int:
        return max(0, self.spec.trials_for(space) - self.done(space))

    def leaders(self, space: ModelSpace) -> list[Candidate]:
        """Without a search, a model's only leader has the first value of each list and range."""
        if not self.done(space) and not self.spec.trials_for(space):
            return [Candidate.of(space, {})]
        if space.label not in self._leaders:
            scored = [each for each in self.ledger.finished(self.name, space) if each.best]
            scored.sort(
                key=lambda each: self.ledger.rank(self.name, each.configuration), reverse=True
            )
            self._leaders[space.label] = [
                Candidate(each.model, each.params, each.configuration)
                for each in scored[: self.settings.confirm.top]
            ]
        return self._leaders[space.label]

    def leaders_are_final(self, space: ModelSpace) -> bool:
        return self.cut_short or not self.left(space)

    def leaders_expected(self, space: ModelSpace) -> int:
        return min(self.settings.confirm.top, len(self.leaders(space)) + self.left(space))

    def next_round(self, space: ModelSpace) -> int | None:
        running = self._running(space)
        return self.done(space) + running if self.left(space) > running else None

    def next_trial(self, space: ModelSpace) -> Wanted:
        search, started = self.settings.search, self.done(space) + self._running(space)
        for trial in self.ledger.paused():
            if (trial.stage, trial.model) == (self.name, space.label):
                candidate = Candidate(trial.model, trial.params, trial.configuration)
                return Wanted(candidate, trial.seed, started)
        params, origin = self._proposer(space).propose()
        candidate = Candidate.of(space, params)
        draw = random.Random(f"{search.seed} {candidate.configuration}").random()
        audited = bool(search.asha and self.spec.rungs(space) and draw < search.asha.audit)
        return Wanted(candidate, search.seed, started, origin, audited)

    def should_stop(self, record: TrialRecord) -> bool:
        if not self.spec.rungs(self.spec.spaces[record.model]):
            return False
        return self._asha.should_stop(record, record.curve) and not record.audited

    def notes(self) -> list[str]:
        spec, search, notes = self.spec, self.settings.search, []
        for label, space in spec.spaces.items():
            trials = spec.trials_for(space)
            if 0 < trials < search.trials:
                notes.append(
                    f"The space of {label} runs out after {trials} configurations, so its search "
                    f"ends there and not at {search.trials} trials."
                )
            if trials and search.asha and not spec.rungs(space):
                notes.append(
                    f"ASHA is off for {label}: its grace period of "
                    f"{counted(search.asha.grace_epochs, 'epoch')} is not below max_epochs."
                )
            if space.searched and not trials and space is not spec.grid_space:
                notes.append(
                    f"With no search trials, {label} takes the first value of each list and range."
                )
        if search.asha is None and any(map(spec.trials_for, spec.spaces.values())):
            notes.append("ASHA is off, since `search.asha` is null or empty.")
        return notes

    def _running(self, space: ModelSpace) -> int:
        running = self.ledger.running.values()
        return sum((each.stage, each.model) == (self.name, space.label) for each in running)

    def _proposer(self, space: ModelSpace) -> "Proposer":
        from study.stages.proposals import Proposer

        if space.label not in self._proposers:
            self._proposers[space.label] = Proposer(self.ledger, space)
        return self._proposers[space.label]

    @cached_property
    def _asha(self) -> "RayAsha":
        from study.scheduling.asha import RayAsha

        past = [(each, each.curve) for each in self.ledger.records]
        begun = [(each.spec, each.curve) for each in self.ledger.unfinished.values()]
        return RayAsha(self.spec, [each for each in (*past, *begun) if each[0].stage == self.name])
