"""The search stage: Optuna proposes configurations, and ASHA stops the weak ones early."""

import random
from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING

from reports.wording import counted, listed
from study.spec.space import ModelSpace
from study.stages import pruning, stopping
from study.stages.ledger import Ledger
from study.stages.stage import Candidate, Stage, Wanted
from study.store.records import TrialRecord, merit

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
        self._settled: set[str] = set()
        self._checked: Counter[str] = Counter()  # label -> trials known not to have settled it
        self._leaders: dict[str, list[Candidate]] = {}

    def reconsider(self) -> None:
        self._leaders.clear()

    def done(self, space: ModelSpace) -> int:
        return len(self.ledger.finished(self.name, space))

    def left(self, space: ModelSpace) -> int:
        most = self.spec.trials_for(space)
        if self._has_settled(space):
            # Trials that have begun still end, and an entry added to `search.start` is still tried.
            begun = self.ledger.started(self.name, space)
            starts = self.ledger.untried(space, self.spec.searched_starts(space))
            most = min(most, len(begun) + len(starts))
        return max(0, most - self.done(space))

    def fewest_and_most_left(self, space: ModelSpace) -> tuple[int, int]:
        most = self.left(space)
        if not self.settings.search.stop_early:
            return most, most
        return min(most, max(1, self._fewest_trials(space) - self.done(space))), most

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
        audited = bool(search.asha and self.spec.is_pruned(space) and draw < search.asha.audit)
        return Wanted(candidate, search.seed, started, origin, audited)

    def should_stop(self, record: TrialRecord) -> bool:
        space, asha = self.spec.spaces[record.model], self.settings.search.asha
        if asha is None or not self.spec.is_pruned(space):
            return False
        if asha.grace_epochs != "auto":
            return self._asha.should_stop(record, record.curve) and not record.audited
        if record.audited or record.state != "pruned":
            return False
        finished = self.ledger.finished(self.name, space)
        return pruning.is_behind(record, finished, asha.reduction_factor, self.settings.margin)

    def rungs(self, space: ModelSpace) -> list[float]:
        """With `auto`, this is the first rung as the curves give it now."""
        asha = self.settings.search.asha
        if asha is None or asha.grace_epochs != "auto":
            return self.spec.rungs(space)
        grace = pruning.grace_epochs(self.ledger.finished(self.name, space), asha.reduction_factor)
        return [] if grace is None else [grace]

    def decisions(self) -> list[str]:
        return [
            f"The search of {label} ended after {self.done(space)} of at most "
            f"{self.spec.trials_for(space)} trials, because its best trials lie so close together "
            f"that more are unlikely to gain the margin of {self.settings.margin:g}."
            for label, space in self.spec.spaces.items()
            if self._has_settled(space)
            and not self.left(space)
            and self.done(space) < self.spec.trials_for(space)
        ]

    def notes(self) -> list[str]:
        spec, search, notes = self.spec, self.settings.search, []
        for label, space in spec.spaces.items():
            trials = spec.trials_for(space)
            if 0 < trials < search.trials:
                notes.append(
                    f"The space of {label} runs out after {trials} configurations, so its search "
                    f"ends there and not at {search.trials} trials."
                )
            if trials and search.asha and not spec.is_pruned(space):
                notes.append(
                    f"ASHA is off for {label}: its grace period of "
                    f"{counted(float(search.asha.grace_epochs), 'epoch')} is not below max_epochs."
                )
            given = (pair for start in spec.starts(space) for pair in start.items())
            if fixed := {name for name, value in given if value not in space.dimensions[name]}:
                notes.append(
                    f"{label} does not search {listed(sorted(fixed))}, so it ignores the values "
                    "that `search.start` gives for that."
                )
            if space.searched and len(spec.searched_starts(space)) > trials:
                notes.append(
                    f"`search.start` has more entries for {label} than its search has trials, so "
                    "some may not be tried."
                )
            if space.searched and not trials and space is not spec.grid_space:
                notes.append(
                    f"With no search trials, {label} takes the first value of each list and range."
                )
        if search.asha is None and any(map(spec.trials_for, spec.spaces.values())):
            notes.append("ASHA is off, since `search.asha` is null or empty.")
        return notes

    def _has_settled(self, space: ModelSpace) -> bool:
        """Once the trials up to some point have settled, those that end later can't undo it."""
        finished, label = self.ledger.finished(self.name, space), space.label
        if not self.settings.search.stop_early or label in self._settled:
            return label in self._settled
        checked, fewest = self._checked[label], self._fewest_trials(space)
        if checked == len(finished):
            return False
        scores = []
        for count, record in enumerate(finished[: self.spec.trials_for(space) - 1], 1):
            if record.best:
                scores.append(merit(record.best, record.objective))
            left = self.spec.trials_for(space) - count
            is_due = count > checked and count >= fewest
            if is_due and stopping.has_settled(scores, left, self.settings.margin):
                self._settled.add(label)
                return True
        self._checked[label] = len(finished)
        return False

    def _fewest_trials(self, space: ModelSpace) -> int:
        """A larger space needs more trials before a plateau means anything."""
        own = max(stopping.FEWEST_TRIALS, stopping.TRIALS_PER_PARAMETER * len(space.searched))
        return len(self.spec.starts(space)) + own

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
