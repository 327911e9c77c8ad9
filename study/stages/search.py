"""The search stage: it tries proposed configurations, and ASHA stops the weak ones early.

After the stage come the rule that ends a search, and the starts that an earlier run gives it.
"""

import math
import random
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import gammaincinv

from reports.records import TrialRecord
from study.errors import InputError
from study.spec.space import ModelSpace, Params, Range
from study.spec.study import StudySpec
from study.stages import pruning
from study.stages.ledger import Candidate, Ledger
from study.stages.stage import Stage, Wanted
from study.store.folder import RunFolder

# Optuna is imported on first use, since reading a run folder does not need it.
if TYPE_CHECKING:
    from study.stages.proposals import Proposer

STARTS_PER_MODEL = 5  # taken from an earlier run
SAME_SHARE = 0.05  # of a range; two configurations that lie closer are one finalist
PROPOSALS_PER_TRIAL = 5  # at most, counting those that are too slow to be trained

# The rule that ends a search early
FEWEST_TRIALS = 10
TRIALS_PER_PARAMETER = 3
QUIET_TRIALS = 5  # the latest trials, none of which may have gained the margin
PATIENCE = 20  # after so many trials without that gain it ends, however far apart the best lie
TOP_TRIALS = 6  # the best scores, from whose spacing the chance of a better one is estimated
LOWEST_CHANCE = 0.1
_QUANTILES = (np.arange(100) + 0.5) / 100


class SearchStage(Stage):
    """A search can't list its trials in advance. So it has no `plan_trials`, and overrides the
    methods that count trials and pick the next one."""

    name = "search"

    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger)
        self._settled: set[str] = set()  # the labels whose search has ended early
        self._checked: Counter[str] = Counter()  # label -> trials that `has_ended_early` has seen

    def done(self, space: ModelSpace) -> int:
        return len(self.ledger.finished(self.name, space))

    def left(self, space: ModelSpace) -> int:
        most = self.spec.trials_for(space)
        if skipped := len(self.ledger.skipped(space)):
            most = int(min(most, min(space.size, PROPOSALS_PER_TRIAL * most) - skipped))
        if self.has_ended_early(space):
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
            return [self.ledger.candidate(space, {})]
        scored = [each for each in self.ledger.finished(self.name, space) if each.best]
        scored.sort(key=lambda each: self.ledger.rank(self.name, each.configuration), reverse=True)
        best: list[TrialRecord] = []
        for each in scored:
            if len(best) == self.settings.confirm.top:
                break
            is_new = not any(_all_but_equal(space, each.params, other.params) for other in best)
            # One that has been confirmed stays, so that a finished study stays finished.
            if is_new or self.ledger.seeds("confirm", each.configuration):
                best.append(each)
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
        candidate = self.ledger.candidate(space, params)
        draw = random.Random(f"{search.seed} {candidate.configuration}").random()
        audited = bool(search.asha and self.spec.is_pruned(space) and draw < search.asha.audit)
        return Wanted(candidate, search.seed, origin=origin, audited=audited)

    def reason_to_prune(self, record: TrialRecord) -> str | None:
        space, asha = self.spec.spaces[record.model], self.settings.search.asha
        grace = self.grace_epochs(space)
        if asha is None or grace is None or record.audited or record.state != "pruned":
            return None
        finished = list(filter(self.ledger.is_in_time, self.ledger.finished(self.name, space)))
        margin = self.settings.margin
        return pruning.reason_to_prune(record, finished, grace, asha.reduction_factor, margin)

    def grace_epochs(self, space: ModelSpace) -> float | None:
        """The first rung. It is None without pruning, and until the curves so far can set it."""
        asha = self.settings.search.asha
        if asha is None or not self.spec.is_pruned(space):
            return None
        finished = self.ledger.finished(self.name, space)
        return self.spec.fixed_grace(space) or pruning.first_rung(finished, asha.reduction_factor)

    def has_ended_early(self, space: ModelSpace) -> bool:
        """Whether the stopping rule held after any trial. Trials that end later can't undo that."""
        finished, label = self.ledger.finished(self.name, space), space.label
        if self.settings.search.stop_early and label not in self._settled:
            most = self.spec.trials_for(space)
            first = max(self._checked[label] + 1, self._fewest_trials(space))
            self._checked[label] = len(finished)
            counts = range(first, min(len(finished) + 1, most))
            scores = [t.score if self.ledger.is_in_time(t) else -math.inf for t in finished]
            for count in counts:
                so_far = list(filter(math.isfinite, scores[:count]))
                if has_settled(so_far, most - count, self.settings.margin):
                    self._settled.add(label)
                    break
        return label in self._settled

    def _fewest_trials(self, space: ModelSpace) -> int:
        """A larger space needs more trials before a plateau means anything."""
        own = max(FEWEST_TRIALS, TRIALS_PER_PARAMETER * len(space.searched))
        return len(self.spec.starts(space)) + own

    @cached_property
    def _proposers(self) -> "dict[str, Proposer]":
        from study.stages.proposals import Proposer

        return {label: Proposer(self.ledger, space) for label, space in self.spec.spaces.items()}


def _all_but_equal(space: ModelSpace, first: Params, second: Params) -> bool:
    """Whether they differ only in real numbers, and in each by a small share of its range."""
    for name, dimension in space.searched.items():
        if isinstance(dimension, Range) and dimension.values is None:
            values = first[name], second[name], dimension.low, dimension.high
            one, other, low, high = map(math.log if dimension.log else float, values)
            if abs(one - other) > SAME_SHARE * (high - low):
                return False
        elif first[name] != second[name]:
            return False
    return True


def has_settled(scores: Sequence[float], trials_left: int, margin: float) -> bool:
    """`scores` are in the order in which their trials ended, and higher is better."""
    if len(scores) < FEWEST_TRIALS or max(scores) > max(scores[:-QUIET_TRIALS]) + margin:
        return False
    if max(scores) <= max(scores[:-PATIENCE], default=-math.inf) + margin:
        return True
    return chance_of_gain(scores, trials_left, margin) < LOWEST_CHANCE


def chance_of_gain(scores: Sequence[float], trials_left: int, margin: float) -> float:
    """The chance that one of the remaining trials beats the best score by the margin.

    The best scores are taken to have an exponential tail. If they lie close together, compared
    with the margin, many configurations reach the same ceiling, and a far better one is unlikely.
    """
    *top, threshold = sorted(scores, reverse=True)[: TOP_TRIALS + 1]
    excess = sum(score - threshold for score in top)
    # The share of high scores that lie a margin higher still, at each plausible scale of the tail.
    rarity = np.exp(-gammaincinv(len(top), _QUANTILES) * margin / max(excess, 1e-12))
    return float(np.mean(trials_left * rarity / (trials_left * rarity + len(scores))))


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
