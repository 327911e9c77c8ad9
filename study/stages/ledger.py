"""Every trial that a study knows of: finished, running, or paused and waiting to go on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from reports.analysis.ranking import rank_key
from reports.records import TrialRecord, TrialSpec, is_within
from study.spec.space import ModelSpace, Params, digest
from study.spec.study import StudySpec
from study.store.records import Unfinished

# A model whose first trials all fail is broken, and more of them would only repeat the error.
FAILURES_TO_GIVE_UP = 5
DIVERGENCES_TO_GIVE_UP = 15  # more, since a wide range of learning rates makes some diverge


class Candidate(NamedTuple):
    """A model's label, the value of each of its parameters, and an id for the two together."""

    model: str
    params: Params
    configuration: str


class Ledger:
    """The stages read it, and the `Plan` adds to it."""

    def __init__(
        self, spec: StudySpec, records: Iterable[TrialRecord], unfinished: Iterable[Unfinished]
    ) -> None:
        self.spec = spec
        self.records: list[TrialRecord] = []  # in the order in which they finished
        self.too_slow: list[TrialRecord] = []  # they were not trained, and count as no trials
        self.best_trial: TrialRecord | None = None
        self.unfinished = {each.trial: each for each in unfinished}  # running or paused
        self.running: dict[int, TrialSpec] = {}
        self._by_model: dict[tuple[str, str], list[TrialRecord]] = defaultdict(list)
        self._proposed: dict[str, list[TrialRecord]] = defaultdict(list)
        self._by_seed: dict[tuple[str, str], dict[int, TrialRecord]] = defaultdict(dict)
        self._ids = {
            _digest(each.spec): each.spec.configuration for each in self.unfinished.values()
        }
        for record in sorted(records, key=lambda record: record.finished):
            self.add(record)

    def add(self, record: TrialRecord) -> None:
        self._ids[_digest(record)] = record.configuration
        if record.stage == "search":
            self._proposed[record.model].append(record)
        if record.state == "too_slow":
            self.too_slow.append(record)
            return
        self.records.append(record)
        self._by_model[record.stage, record.model].append(record)
        self._by_seed[record.stage, record.configuration][record.seed] = record
        if record.best and record.stage != "ablation" and self.is_in_time(record):
            self.best_trial = max(self.best_trial or record, record, key=lambda each: each.score)

    def candidate(self, space: ModelSpace, chosen: Params) -> Candidate:
        """A configuration keeps the id of its stored trials, to which a migration may have added
        parameters. A new one gets the digest of its label and its parameters."""
        params = space.params(chosen)
        new = digest(space.label, params)
        return Candidate(space.label, params, self._ids.get(new, new))

    def finished(self, stage: str, space: ModelSpace) -> list[TrialRecord]:
        return self._by_model[stage, space.label]

    def started(self, stage: str, space: ModelSpace) -> list[TrialSpec]:
        """The finished trials, and then those that are running or paused."""
        begun = (each.spec for each in self.unfinished.values())
        own = (each for each in begun if (each.stage, each.model) == (stage, space.label))
        return [*self.finished(stage, space), *own]

    def skipped(self, space: ModelSpace) -> list[TrialRecord]:
        """The search's proposals that were too slow to be worth training."""
        return [each for each in self.too_slow if each.model == space.label]

    def proposed(self, space: ModelSpace) -> list[TrialRecord]:
        """The search's finished and skipped trials, in the order in which they ended."""
        return self._proposed[space.label]

    def is_in_time(self, *trials: TrialRecord) -> bool:
        limit = self.spec.settings.serving.latency_ms
        return all(is_within(each.latency_ms, limit) for each in trials)

    def untried(self, space: ModelSpace, entries: Iterable[Params]) -> Iterator[Params]:
        """The entries whose values no search trial of the model has had so far."""
        trials = [*self.started("search", space), *self.skipped(space)]
        tried = [trial.params.items() for trial in trials]
        return (entry for entry in entries if not any(entry.items() <= each for each in tried))

    def seeds(self, stage: str, configuration: str) -> dict[int, TrialRecord]:
        """A configuration's finished trials in a stage, by their seeds."""
        return self._by_seed[stage, configuration]

    def rank(self, stage: str, configuration: str) -> tuple[bool, bool, float]:
        """Higher is better. The first item says whether any of its trials has a score, and the
        second whether none diverged or is over the limit on latency."""
        trials = list(self.seeds(stage, configuration).values())
        has_score, is_stable, score = rank_key(trials, self.spec.settings.objective)
        return has_score, is_stable and self.is_in_time(*trials), score

    def paused(self) -> list[TrialSpec]:
        return [each.spec for each in self.unfinished.values() if each.trial not in self.running]

    def given_up(self, space: ModelSpace) -> bool:
        errors = divergences = 0
        for record in self.records:
            if record.model == space.label:
                if record.best:
                    return False
                errors += record.state == "failed" and not record.out_of_memory
                divergences += record.state == "diverged"
        return errors >= FAILURES_TO_GIVE_UP or divergences >= DIVERGENCES_TO_GIVE_UP

    def active_spaces(self) -> list[ModelSpace]:
        return [space for space in self.spec.spaces.values() if not self.given_up(space)]


def _digest(trial: TrialSpec) -> str:
    return digest(trial.model, trial.params)
