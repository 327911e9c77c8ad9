"""The search stage: Optuna proposes configurations, and ASHA stops the weak ones early."""

import math
import random
from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING, Any

from reports.wording import counted, listed, settings
from study.errors import InputError
from study.spec.space import Choice, ModelSpace
from study.spec.study import StudySpec
from study.stages import pruning, stopping
from study.stages.ledger import Ledger
from study.stages.stage import Candidate, Stage, Wanted
from study.store.folder import RunFolder
from study.store.records import TrialRecord

# Optuna and Ray are imported on first use, since reading a run folder needs neither.
if TYPE_CHECKING:
    from study.scheduling.asha import RayAsha
    from study.stages.proposals import Proposer

STARTS_PER_MODEL = 5  # taken from an earlier run


class SearchStage(Stage):
    """A search can't list its trials in advance. So it has no `plan_trials`, and overrides the
    methods that count trials and pick the next one."""

    name = "search"

    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger)
        self._settled: set[str] = set()  # the labels whose search has ended early
        self._checked: Counter[str] = Counter()  # label -> trials that `_has_settled` has seen

    def done(self, space: ModelSpace) -> int:
        return len(self.ledger.finished(self.name, space))

    def left(self, space: ModelSpace) -> int:
        most = self.spec.trials_for(space)
        if self._has_settled(space):
            # Trials that have begun still end, and an entry added to `search.start` is still tried.
            starts = list(self.ledger.untried(space, self.spec.searched_starts(space)))
            most = min(most, len(self.ledger.started(self.name, space)) + len(starts))
        return max(0, most - self.done(space))

    def fewest_and_most_left(self, space: ModelSpace) -> tuple[int, int]:
        most = self.left(space)
        if not self.settings.search.stop_early:
            return most, most
        return min(most, max(1, self._fewest_trials(space) - self.done(space))), most

    def choose_leaders(self, space: ModelSpace) -> list[Candidate]:
        """Without a search, a model's only leader has the first value of each list and range."""
        if not self.done(space) and not self.spec.trials_for(space):
            return [Candidate.of(space, {})]
        scored = [each for each in self.ledger.finished(self.name, space) if each.best]
        scored.sort(key=lambda each: self.ledger.rank(self.name, each.configuration), reverse=True)
        best = scored[: self.settings.confirm.top]
        return [Candidate(each.model, each.params, each.configuration) for each in best]

    def leaders_are_final(self, space: ModelSpace) -> bool:
        return self.cut_short or not self.left(space)

    def leaders_expected(self, space: ModelSpace) -> int:
        return min(self.settings.confirm.top, len(self.leaders(space)) + self.left(space))

    def next_round(self, space: ModelSpace) -> int | None:
        running = len(self._running(space))
        return self.done(space) + running if self.left(space) > running else None

    def next_trial(self, space: ModelSpace) -> Wanted:
        search = self.settings.search
        for trial in self.ledger.paused():
            if (trial.stage, trial.model) == (self.name, space.label):
                candidate = Candidate(trial.model, trial.params, trial.configuration)
                return Wanted(candidate, trial.seed)
        params, origin = self._proposers[space.label].propose()
        candidate = Candidate.of(space, params)
        draw = random.Random(f"{search.seed} {candidate.configuration}").random()
        audited = bool(search.asha and self.spec.is_pruned(space) and draw < search.asha.audit)
        return Wanted(candidate, search.seed, origin=origin, audited=audited)

    def reason_to_prune(self, record: TrialRecord) -> str | None:
        space, asha = self.spec.spaces[record.model], self.settings.search.asha
        if asha is None or not self.spec.is_pruned(space):
            return None
        if asha.grace_epochs != "auto":
            cut = self._asha.missed_cut(record, record.curve)  # an audited trial sets cuts too
            return cut.sentence(record) if cut and not record.audited else None
        if record.audited or record.state != "pruned":
            return None
        finished = self.ledger.finished(self.name, space)
        cut = pruning.missed_cut(record, finished, asha.reduction_factor, self.settings.margin)
        return cut.sentence(record) if cut else None

    def rungs(self, space: ModelSpace) -> list[float]:
        """ASHA's rungs in epochs. With `auto`, it is only the first, from the curves so far."""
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
            if not self.left(space) and self.done(space) < self.spec.trials_for(space)
        ]

    def notes(self) -> list[str]:
        spec, search, notes = self.spec, self.settings.search, []
        for label, space in spec.spaces.items():
            trials = spec.trials_for(space) if space.searched else 0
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
                    f"{label} does not search {listed(sorted(fixed))}, so it keeps the fixed value "
                    "and ignores the one in search.start."
                )
            if space.searched and len(spec.searched_starts(space)) > trials:
                notes.append(
                    f"search.start has more entries for {label} than its search has trials, so "
                    "some may not be tried."
                )
            if self._has_settled(space) and (untried := self._untried_choices(space)):
                notes.append(
                    f"The search of {label} ended early, and never tried {untried}. To try such "
                    "a value, name it in search.start, or turn off search.stop_early."
                )
            if space.searched and not trials and space is not spec.grid_space:
                notes.append(
                    f"With no search trials, {label} takes the first value of each list and range."
                )
        if search.asha is None and any(map(spec.is_searched, spec.spaces.values())):
            notes.append("ASHA is off, since search.asha is null or empty.")
        return notes

    def _untried_choices(self, space: ModelSpace) -> str:
        """Names listed values that no trial has had, such as those added after the search ended."""
        lists = {name: each for name, each in space.searched.items() if isinstance(each, Choice)}
        choices = [{name: value} for name, each in lists.items() for value in each.values]
        untried = [] if self.left(space) else list(self.ledger.untried(space, choices))
        more = f" and {len(untried) - 3} more" if len(untried) > 3 else ""
        return ", ".join(map(settings, untried[:3])) + more

    def _has_settled(self, space: ModelSpace) -> bool:
        """Whether the stopping rule held after any trial. Trials that end later can't undo that."""
        finished, label = self.ledger.finished(self.name, space), space.label
        if self.settings.search.stop_early and label not in self._settled:
            most = self.spec.trials_for(space)
            first = max(self._checked[label] + 1, self._fewest_trials(space))
            self._checked[label] = len(finished)
            counts = range(first, min(len(finished) + 1, most))
            scores = [each.score for each in finished] if counts else []
            for count in counts:
                so_far = list(filter(math.isfinite, scores[:count]))
                if stopping.has_settled(so_far, most - count, self.settings.margin):
                    self._settled.add(label)
                    break
        return label in self._settled

    def _fewest_trials(self, space: ModelSpace) -> int:
        """A larger space needs more trials before a plateau means anything."""
        own = max(stopping.FEWEST_TRIALS, stopping.TRIALS_PER_PARAMETER * len(space.searched))
        return len(self.spec.starts(space)) + own

    @cached_property
    def _proposers(self) -> "dict[str, Proposer]":
        from study.stages.proposals import Proposer

        return {label: Proposer(self.ledger, space) for label, space in self.spec.spaces.items()}

    @cached_property
    def _asha(self) -> "RayAsha":
        from study.scheduling.asha import RayAsha

        past = [(each, each.curve) for each in self.ledger.records]
        begun = [(each.spec, each.curve) for each in self.ledger.unfinished.values()]
        return RayAsha(self.spec, [each for each in (*past, *begun) if each[0].stage == self.name])


def with_listed_starts(spec: StudySpec) -> StudySpec:
    """If `search.start` names an earlier run, puts that run's best configurations in its place.
    The new run folder can then be read without the earlier one."""
    search = spec.settings.search
    if not isinstance(search.start, str):
        return spec
    try:
        with RunFolder(search.start).readable() as folder:
            earlier = Ledger(folder.read_study()[0], folder.records(), [])
    except InputError as error:
        raise InputError(f"search.start: {error}") from None
    starts = [start for space in spec.spaces.values() for start in _best_of(earlier, space)]
    if not starts:
        raise InputError(
            f"search.start: {search.start} has no finished trial of this study's models with a "
            "value that this study searches."
        )
    return spec.with_start(starts)


def _best_of(earlier: Ledger, space: ModelSpace) -> list[dict[str, Any]]:
    """The earlier run's best configurations of this architecture, from the model with the same
    label if there is one. Values outside the new ranges are left out."""
    alike = [each for each in earlier.records if each.best and each.architecture == space.name]
    records = [each for each in alike if each.model == space.label] or alike
    records.sort(key=lambda each: earlier.rank(each.stage, each.configuration), reverse=True)
    starts: list[dict[str, Any]] = []
    for record in records:
        known = (name for name in space.searched if name in record.params)
        values = {k: record.params[k] for k in known if record.params[k] in space.searched[k]}
        if values and (start := {"model": space.label} | values) not in starts:
            starts.append(start)
        if len(starts) == STARTS_PER_MODEL:
            break
    return starts
