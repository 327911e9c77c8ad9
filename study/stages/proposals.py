"""Proposes a model's configurations: those of `search.start`, a first sample, then TPE's."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Iterable

import optuna
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from study.spec.space import ModelSpace, Params, digest
from study.spec.study import MAX_AXIS_VALUES
from study.stages.ledger import Ledger
from study.stages.optuna_bridge import direction, distributions, from_optuna, to_optuna
from study.store.records import Origin, TrialRecord, TrialSpec

RANDOM_START = 10
# TPE suggests the best of this many draws. If the suggestion has been tried already, it is asked
# again with fewer draws, which gives more varied suggestions from the same good region.
CANDIDATES = (24, 8, 3, 1, 1, 1)
RANDOM_DRAWS = 20

Cell = tuple[int, int]


def spread_order(rows: int, columns: int) -> Iterable[Cell]:
    """Orders the cells so that the first few use rows and columns evenly, and lie far apart."""
    used: Counter[tuple[str, int]] = Counter()
    distance = dict.fromkeys(itertools.product(range(rows), range(columns)), math.inf)

    def crowding(cell: Cell) -> tuple[int, float]:
        return used["row", cell[0]] + used["column", cell[1]], -distance[cell]

    while distance:
        chosen = min(distance, key=crowding)
        del distance[chosen]
        used.update([("row", chosen[0]), ("column", chosen[1])])
        for cell, nearest in distance.items():
            distance[cell] = min(nearest, math.dist(cell, chosen))
        yield chosen


def _has(trial: TrialSpec, values: Params) -> bool:
    return all(trial.params[name] == value for name, value in values.items())


class _KnownSpaceTPE(TPESampler):
    """Each proposal has a new sampler, which would otherwise scan all trials to learn the space."""

    def __init__(self, space: dict[str, BaseDistribution], candidates: int, seed: int) -> None:
        super().__init__(n_startup_trials=1, n_ei_candidates=candidates, seed=seed)
        self._known_space = dict(sorted(space.items()))

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return self._known_space


class Proposer:
    """It proposes no configuration twice. Each proposal is seeded by its number, so a resumed
    search proposes what an unbroken one would have."""

    def __init__(self, ledger: Ledger, space: ModelSpace) -> None:
        spec = ledger.spec
        self._ledger, self._spec, self._space = ledger, spec, space
        self._told = 0  # how many of the finished trials Optuna knows
        self._study = optuna.create_study(direction=direction(spec.settings.objective))
        self._distributions = distributions(space)
        self._taken: set[str] = set()
        self._covering = 0
        self._scored = 0
        self._asked: dict[str, optuna.Trial] = {}  # running trials, which TPE keeps away from
        self._cells: list[Params] = []
        # With `auto`, the grid trains every cell itself, so the search need not cover them.
        has_grid = spec.grid_space is not None and spec.settings.grid.seeds != "auto"
        if has_grid and spec.has_axes(space) and self._axes_are_lists():
            grid, (rows, columns) = spec.settings.grid, spec.axis_values(space)
            order = spread_order(len(rows), len(columns))
            self._cells = [{grid.rows: rows[i], grid.columns: columns[j]} for i, j in order]

    def _axes_are_lists(self) -> bool:
        return all(
            0 < len(values) <= MAX_AXIS_VALUES for values in self._spec.axis_values(self._space)
        )

    def _catch_up(self) -> None:
        finished = self._ledger.finished("search", self._space)
        for record in finished[self._told :]:
            self._note_finished(record)
        self._told = len(finished)
        for each in self._ledger.unfinished.values():
            if (each.spec.stage, each.spec.model) == ("search", self._space.label):
                self._note_started(each.spec)

    def _note_started(self, trial: TrialSpec) -> None:
        if trial.configuration not in self._taken:
            self._taken.add(trial.configuration)
            self._covering += trial.origin == "cover"
            self._cells = [cell for cell in self._cells if not _has(trial, cell)]

    def _note_finished(self, record: TrialRecord) -> None:
        self._note_started(record)
        if asked := self._asked.pop(record.configuration, None):
            self._study.tell(asked, state=TrialState.FAIL)
        trial = to_optuna(self._space, record)
        if record.state == "diverged" or record.out_of_memory:
            trial.state = TrialState.PRUNED  # TPE ignores a failure, but ranks this last
        self._scored += trial.state != TrialState.FAIL
        self._study.add_trial(trial)

    def propose(self) -> tuple[Params, Origin]:
        self._catch_up()
        search = self._spec.settings.search
        half = search.trials // 2
        for start in self._ledger.untried(self._space, self._spec.searched_starts(self._space)):
            if params := self._draw(RandomSampler(self._seed(0)), start):
                return params, "start"
        if self._cells and self._covering < half:
            return self._draw(RandomSampler(self._seed(0)), self._cells[0]) or {}, "cover"
        if self._scored >= 2 and len(self._taken) >= min(RANDOM_START, half):
            for attempt, count in enumerate(CANDIDATES):
                seed = self._seed(attempt)
                tpe = _KnownSpaceTPE(self._distributions, count, seed)
                if params := self._draw(tpe, {}):
                    return params, "tpe"
        elif search.stop_early:  # it must not end for want of having tried some value
            for params in self._space.spread(max(1, min(RANDOM_START, half)), search.seed):
                if self._space.configuration(params) not in self._taken:
                    return params, "random"
        for attempt in range(RANDOM_DRAWS):
            if params := self._draw(RandomSampler(self._seed(attempt)), {}):
                return params, "random"
        return random.Random(self._seed(0)).choice(self._untried()), "random"

    def _seed(self, attempt: int) -> int:
        key = digest(self._spec.settings.search.seed, self._space.label, len(self._taken), attempt)
        return int(key[:8], 16)

    def _draw(self, sampler: BaseSampler, fixed: Params) -> Params | None:
        """Draws the values that are not `fixed`. Returns None if the result has been tried."""
        self._study.sampler = sampler
        asked = self._study.ask(self._distributions)
        params = from_optuna(self._space, asked.params) | fixed
        configuration = self._space.configuration(params)
        is_new = configuration not in self._taken
        if is_new and not fixed:
            self._asked[configuration] = asked
        else:
            self._study.tell(asked, state=TrialState.FAIL)
        return params if is_new else None

    def _untried(self) -> list[Params]:
        """Lists untried configurations, for when random draws keep hitting tried ones."""
        searched = self._space.searched
        combinations = itertools.product(*(each.values or [] for each in searched.values()))
        every = (
            self._space.params(dict(zip(searched, each, strict=True))) for each in combinations
        )
        untried = (each for each in every if self._space.configuration(each) not in self._taken)
        return list(itertools.islice(untried, 100))
