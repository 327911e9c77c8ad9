"""Who is ahead, and so which grid and confirm trials the study needs. Test figures play no part."""

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

from reports.inputs import Stage
from study.spec.space import ModelSpace, Params
from study.spec.study import StudySpec
from study.store.records import TrialRecord, merit

# A model whose first trials all fail is broken, and more of them would only repeat the error.
FAILURES_TO_GIVE_UP = 5
DIVERGENCES_TO_GIVE_UP = 15  # more, since a wide range of learning rates makes some


class Candidate(NamedTuple):
    model: str
    params: Params
    configuration: str


class Wanted(NamedTuple):
    stage: Stage
    candidate: Candidate
    seed: int

    @property
    def key(self) -> tuple[Stage, str, int]:
        return self.stage, self.candidate.configuration, self.seed


def _merit(record: TrialRecord) -> float:
    return merit(record.best, record.objective) if record.best else -math.inf


class Standings:
    def __init__(self, spec: StudySpec, records: Iterable[TrialRecord]) -> None:
        self.spec = spec
        self.records: list[TrialRecord] = []
        self.searches: dict[str, list[TrialRecord]] = defaultdict(list)
        self.best_trial: TrialRecord | None = None
        self._ranked: dict[str, list[TrialRecord]] = defaultdict(list)  # searches, the best first
        self._by_seed: dict[tuple[Stage, str], dict[int, TrialRecord]] = defaultdict(dict)
        for record in sorted(records, key=lambda record: record.finished):
            self.add(record)

    def add(self, record: TrialRecord) -> None:
        self.records.append(record)
        if record.best and (self.best_trial is None or _merit(record) > _merit(self.best_trial)):
            self.best_trial = record
        if record.stage == "search":
            self.searches[record.model].append(record)
            if record.best:
                bisect.insort(self._ranked[record.model], record, key=lambda each: -_merit(each))
        else:
            self._by_seed[record.stage, record.configuration][record.seed] = record

    def has(self, wanted: Wanted) -> bool:
        return wanted.seed in self._by_seed[wanted.stage, wanted.candidate.configuration]

    def given_up(self, space: ModelSpace) -> bool:
        errors = divergences = 0
        for record in self.records:
            if record.model == space.label:
                if record.best:
                    return False
                errors += record.state == "failed" and not record.out_of_memory
                divergences += record.state == "diverged"
        return errors >= FAILURES_TO_GIVE_UP or divergences >= DIVERGENCES_TO_GIVE_UP

    def search_left(self, space: ModelSpace) -> int:
        return max(0, self.spec.trials_for(space) - len(self.searches[space.label]))

    def _leaders(self, space: ModelSpace) -> list[Candidate]:
        """The search's configurations, best first; without a search, the only one."""
        if not self.searches[space.label] and not self.spec.trials_for(space):
            return [_candidate(space, {})]
        top = self._ranked[space.label][: self.spec.settings.confirm.top]
        return [Candidate(each.model, each.params, each.configuration) for each in top]

    def grid_cells(self) -> list[list[Candidate]]:
        space, grid = self.spec.grid_space, self.spec.settings.grid
        if space is None or not grid.seeds or not (leaders := self._leaders(space)):
            return []
        rows, columns = self.spec.axis_values(space)
        base = leaders[0].params
        return [
            [_candidate(space, base | {grid.rows: row, grid.columns: column}) for column in columns]
            for row in rows
        ]

    def chosen_by_grid(self, space: ModelSpace) -> bool:
        unsearched = not self.searches[space.label] and not self.spec.trials_for(space)
        return unsearched and space is self.spec.grid_space

    def finalists(self, space: ModelSpace) -> list[Candidate]:
        if not self.chosen_by_grid(space):
            return self._leaders(space)
        cells = [cell for row in self.grid_cells() for cell in row if self._scored("grid", cell)]
        cells.sort(key=lambda cell: self._mean_merit("grid", cell), reverse=True)
        return cells[: self.spec.settings.confirm.top]

    def wanted_grid(self) -> list[Wanted]:
        """Round by round, so that a study cut short has a balanced grid."""
        cells = list(itertools.chain(*self.grid_cells()))
        return [Wanted("grid", cell, seed) for seed in self.spec.grid_seeds for cell in cells]

    def wanted_confirm(self, spaces: Iterable[ModelSpace]) -> list[Wanted]:
        finalists = [each for space in spaces for each in self.finalists(space)]
        seeds = self.spec.confirm_seeds
        return [Wanted("confirm", each, seed) for seed in seeds for each in finalists]

    def winner(self) -> Candidate | None:
        """The finalist that validates best on fresh seeds.

        A model that still waits for those competes with its earlier figure, or a baseline would
        win by being confirmed first.
        """
        ranks: dict[str, tuple[bool, float, Candidate]] = {}
        for space in self.spec.spaces.values():
            finalists = self.finalists(space)
            confirmed = [each for each in finalists if self._scored("confirm", each)]
            for each in confirmed:
                ranks[each.configuration] = True, self._mean_merit("confirm", each), each
            for each in [] if confirmed else finalists:
                seeds = self.spec.confirm_seeds
                may_yet = not seeds or not all(self.has(Wanted("confirm", each, s)) for s in seeds)
                if (earlier := self._earlier_merit(each)) is not None:
                    ranks[each.configuration] = may_yet, earlier, each
        return max(ranks.values(), key=lambda rank: rank[:2])[2] if ranks else None

    def _earlier_merit(self, candidate: Candidate) -> float | None:
        for record in self.searches[candidate.model]:
            if record.configuration == candidate.configuration:
                return _merit(record)
        return self._mean_merit("grid", candidate) if self._scored("grid", candidate) else None

    def best_seeds(self) -> dict[str, TrialRecord]:
        """For each confirmed configuration, the trial whose weights are kept."""
        scored = sorted((r for r in self.records if r.stage == "confirm" and r.best), key=_merit)
        return {record.configuration: record for record in scored}

    def counts(
        self, only: Iterable[ModelSpace] | None = None
    ) -> tuple[dict[Stage, int], dict[Stage, int]]:
        """Trials done and trials planned, by stage."""
        spec, settings = self.spec, self.spec.settings
        counted = list(only or spec.spaces.values())
        spaces = [space for space in counted if not self.given_up(space)]
        done: dict[Stage, int] = {
            "search": sum(len(self.searches[space.label]) for space in counted),
            "grid": sum(map(self.has, self.wanted_grid())) if spec.grid_space in counted else 0,
            "confirm": sum(map(self.has, self.wanted_confirm(spaces))),
        }
        cells = 0
        if spec.grid_space in spaces and spec.grid_space and self._may_have_leader(spec.grid_space):
            cells = math.prod(map(len, spec.axis_values(spec.grid_space)))
        finalists = sum(
            min(settings.confirm.top, self._most_finalists(space, cells)) for space in spaces
        )
        planned: dict[Stage, int] = {
            "search": done["search"] + sum(map(self.search_left, spaces)),
            "grid": cells * settings.grid.seeds or done["grid"],
            "confirm": finalists * settings.confirm.seeds,
        }
        return done, planned

    def _may_have_leader(self, space: ModelSpace) -> bool:
        return bool(self.search_left(space) or self._leaders(space))

    def _most_finalists(self, space: ModelSpace, cells: int) -> int:
        if self.chosen_by_grid(space) and not all(map(self.has, self.wanted_grid())):
            return cells
        return len(self.finalists(space)) + self.search_left(space)

    def _scored(self, stage: Stage, candidate: Candidate) -> list[TrialRecord]:
        records = self._by_seed[stage, candidate.configuration].values()
        return [record for record in records if record.best]

    def _mean_merit(self, stage: Stage, candidate: Candidate) -> float:
        return fmean(map(_merit, self._scored(stage, candidate)))


def _candidate(space: ModelSpace, chosen: Params) -> Candidate:
    params = space.params(chosen)
    return Candidate(space.label, params, space.configuration(params))
