"""Proposes a model's configurations: those of `search.start`, a first sample, then guided ones.

All use of Optuna is here, with the conversions to and from its types.
"""

import itertools
import json
import math
import random
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import Any, Literal

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import RandomSampler, TPESampler
from optuna.storages.journal import BaseJournalBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState
from threadpoolctl import ThreadpoolController

from reports.analysis.search import projected_merits
from reports.records import Objective, Origin, TrialRecord, direction
from study.spec.sections import MAX_AXIS_VALUES
from study.spec.space import Choice, Dimension, ModelSpace, Params, digest
from study.stages.costs import guessed_cost
from study.stages.ledger import Ledger
from study.stages.maps import empty_layout
from study.stages.surrogate import Surrogate

optuna.logging.set_verbosity(optuna.logging.ERROR)

RANDOM_START = 10
# The candidates for a guided trial. Each of TPE's is the best of so many draws near the good
# trials, and the others are spread over the whole space.
TPE_DRAWS, SPREAD_CANDIDATES = (24, 8, 3, 1), 128
FITTED_TRIALS = 120  # a long search goes by its best and latest trials, so that it stays as quick
RANDOM_DRAWS = 20

Cell = tuple[int, int]

# Samplers take these where they have no use for them.
_NO_STUDY, _NO_TRIAL = optuna.create_study(), optuna.trial.create_trial(state=TrialState.RUNNING)
_STATES = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "diverged": TrialState.FAIL,
    "failed": TrialState.FAIL,
    "too_slow": TrialState.FAIL,
}


def _direction(objective: Objective) -> Literal["maximize", "minimize"]:
    return "maximize" if direction(objective) > 0 else "minimize"


def _scalar(value: Any) -> Any:
    """Optuna's choices are scalars, so a list such as the dense layers' sizes goes as text."""
    return json.dumps(value) if isinstance(value, list | dict) else value


def _distribution(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, Choice):
        return CategoricalDistribution([_scalar(value) for value in dimension.values])
    if dimension.values is None:
        return FloatDistribution(dimension.low, dimension.high, log=dimension.log)
    return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)


def _distributions(space: ModelSpace) -> dict[str, BaseDistribution]:
    return {name: _distribution(each) for name, each in space.searched.items()}


def _from_optuna(space: ModelSpace, drawn: Params) -> Params:
    chosen = dict(drawn)
    for name, dimension in space.searched.items():
        if isinstance(dimension, Choice):
            chosen[name] = next(each for each in dimension.values if _scalar(each) == drawn[name])
    return space.params(chosen)


def _to_optuna(space: ModelSpace, record: TrialRecord) -> FrozenTrial:
    values = [getattr(point, record.objective) for point in record.curve] if record.best else []
    best_so_far = itertools.accumulate(values, max if direction(record.objective) > 0 else min)
    trial = optuna.trial.create_trial(
        state=_STATES[record.state],
        value=getattr(record.best, record.objective) if record.best else None,
        params={name: _scalar(record.params[name]) for name in space.searched},
        distributions=_distributions(space),
        intermediate_values=dict(enumerate(best_so_far, 1)),
        user_attrs={"trial": record.trial, "origin": record.origin, "state": record.state},
    )
    trial.datetime_start = datetime.fromtimestamp(record.started)
    trial.datetime_complete = datetime.fromtimestamp(record.finished)
    return trial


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


def _cells_to_cover(ledger: Ledger, space: ModelSpace) -> list[Params]:
    """A grid with `seeds: 0` trains nothing itself, so the search tries its cells."""
    spec = ledger.spec
    if spec.grid_space is None or spec.settings.grid.seeds or not spec.axes(space):
        return []
    layout = empty_layout(ledger, space, spec.maps(space)[0])
    shape = len(layout.row_values), len(layout.column_values)
    return list(map(layout.params, spread_order(*shape))) if max(shape) <= MAX_AXIS_VALUES else []


class Proposer:
    """Proposes one model's configurations, and none of them twice. A proposal's seed follows from
    the number of trials before it, so a resumed search proposes what an unbroken one would have."""

    def __init__(self, ledger: Ledger, space: ModelSpace) -> None:
        spec = ledger.spec
        self._ledger, self._spec, self._space = ledger, spec, space
        self._thread_pools = ThreadpoolController()
        self._distributions = _distributions(space)
        self._taken: set[str] = set()  # the configurations of all trials that have started
        self._cells = _cells_to_cover(ledger, space)

    def propose(self) -> tuple[Params, Origin]:
        ledger, space, search = self._ledger, self._space, self._spec.settings.search
        finished = ledger.proposed(space)
        started = [*ledger.started("search", space), *ledger.skipped(space)]
        self._taken = {each.configuration for each in started}
        half = search.trials // 2
        if start := next(ledger.untried(space, self._spec.searched_starts(space)), None):
            return self._random(0) | start, "start"
        covering = sum(each.origin == "cover" for each in started)
        if covering < half and (cell := next(ledger.untried(space, self._cells), None)):
            return self._random(0) | cell, "cover"
        first = max(1, min(RANDOM_START, half))
        can_guide = len(self._taken) >= first and sum(map(self._can_win, finished)) >= 2
        if can_guide and (params := self._guided(finished)):
            return params, "guided"
        sample = sorted(space.spread(first, search.seed), key=guessed_cost)
        drawn = itertools.chain(sample, map(self._random, range(RANDOM_DRAWS)))
        params = next(filter(self._is_new, drawn), None)
        return params or random.Random(self._seed(0)).choice(self._untried()), "random"

    def _guided(self, finished: list[TrialRecord]) -> Params | None:
        """The candidate with the greatest expected gain for its cost."""
        space, objective = self._space, self._spec.settings.objective
        known = self._fitted_trials(finished)
        candidates = self._drawn_by_tpe(known) + space.spread(SPREAD_CANDIDATES, self._seed(0))
        scored = [each for each in known if each.best]
        merits = dict(
            zip((t.trial for t in scored), projected_merits(scored, objective), strict=True)
        )
        scores = [merits[each.trial] if self._can_win(each) else -math.inf for each in known]
        begun = (each.spec for each in self._ledger.unfinished.values())
        running = [t.params for t in begun if (t.stage, t.model) == ("search", space.label)]
        # On matrices this small, further threads only wait for cores that the trials are using.
        with self._thread_pools.limit(limits=1, user_api="blas"):
            surrogate = Surrogate(space, [each.params for each in known], scores)
            gains = surrogate.gains(candidates, running)
        worth = gains / list(map(guessed_cost, candidates))
        return next(filter(self._is_new, (candidates[k] for k in np.argsort(-worth))), None)

    def _fitted_trials(self, finished: list[TrialRecord]) -> list[TrialRecord]:
        known = [each for each in finished if each.state != "failed" or each.out_of_memory]
        if len(known) <= FITTED_TRIALS:
            return known
        earlier, latest = known[: -FITTED_TRIALS // 2], known[-FITTED_TRIALS // 2 :]
        earlier.sort(key=lambda each: (self._can_win(each), each.score))
        return earlier[-FITTED_TRIALS // 2 :] + latest

    def _drawn_by_tpe(self, known: list[TrialRecord]) -> list[Params]:
        study = optuna.create_study(direction=_direction(self._spec.settings.objective))
        for record in known:
            trial = _to_optuna(self._space, record)
            if record.state in ("diverged", "too_slow") or record.out_of_memory:
                trial.state = TrialState.PRUNED  # TPE ignores a failure, but ranks this last
            study.add_trial(trial)
        samplers = (
            TPESampler(
                n_startup_trials=1, n_ei_candidates=n, constant_liar=False, seed=self._seed(n)
            )
            for n in TPE_DRAWS
        )
        drawn = (each.sample_relative(study, _NO_TRIAL, self._distributions) for each in samplers)
        return [_from_optuna(self._space, each) for each in drawn]

    def _random(self, attempt: int) -> Params:
        draw = partial(RandomSampler(self._seed(attempt)).sample_independent, _NO_STUDY, _NO_TRIAL)
        drawn = {name: draw(name, each) for name, each in self._distributions.items()}
        return _from_optuna(self._space, drawn)

    def _can_win(self, record: TrialRecord) -> bool:
        return record.best is not None and self._ledger.is_in_time(record)

    def _is_new(self, params: Params) -> bool:
        return self._ledger.candidate(self._space, params).configuration not in self._taken

    def _seed(self, attempt: int) -> int:
        key = digest(self._spec.settings.search.seed, self._space.label, len(self._taken), attempt)
        return int(key[:8], 16)

    def _untried(self) -> list[Params]:
        """Lists untried configurations, for when random draws keep hitting tried ones."""
        searched = self._space.searched
        combinations = itertools.product(*(each.values or [] for each in searched.values()))
        every = (
            self._space.params(dict(zip(searched, each, strict=True))) for each in combinations
        )
        return list(itertools.islice(filter(self._is_new, every), 100))


class _InMemory(BaseJournalBackend):
    """Optuna's file backend syncs each entry to disk, and can't be replaced in one step."""

    def __init__(self) -> None:
        self.entries: list[dict[str, Any]] = []

    def read_logs(self, log_number_from: int) -> Iterable[dict[str, Any]]:
        return self.entries[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self.entries += logs


def journal(ledger: Ledger) -> str:
    """The searches as a journal for optuna-dashboard: a study per model, named by its label."""
    backend = _InMemory()
    storage = JournalStorage(backend)
    goal = _direction(ledger.spec.settings.objective)
    for label, space in ledger.spec.spaces.items():
        if records := ledger.finished("search", space):
            study = optuna.create_study(storage=storage, study_name=label, direction=goal)
            study.add_trials(_to_optuna(space, record) for record in records)
    return "".join(json.dumps(entry, separators=(",", ":")) + "\n" for entry in backend.entries)
