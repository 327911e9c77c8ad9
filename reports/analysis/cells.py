"""The grid's cells, from the controlled trials where there are any, and else from the search."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reports.analysis import blocks
from reports.analysis.factorial import Position, ruined_trials
from reports.analysis.intervals import Floats, Interval, OverSeeds, over_seeds
from reports.analysis.ranking import CEILING, by_seed, merit, rank_key, scored, validation
from reports.inputs import GridLayout, Study
from reports.records import Objective, TrialRecord, direction
from reports.wording import phrases


@dataclass(frozen=True)
class Cell:
    params: dict[str, Any]  # its values on the two axes
    trials: list[TrialRecord]  # all that have ended
    counted: list[
        TrialRecord
    ]  # those behind its figures; in a controlled grid, in the seeds' order
    by_round: list[TrialRecord] = field(default_factory=list)  # of the whole rounds, lost ones too

    @property
    def name(self) -> str:
        return phrases.settings(self.params)

    @property
    def all_pruned(self) -> bool:
        return bool(self.counted) and all(trial.state == "pruned" for trial in self.counted)

    @property
    def losses(self) -> str:
        """Such as "2 diverged"; empty if no trial was lost."""
        states = [trial.state for trial in self.trials]
        return ", ".join(f"{states.count(s)} {s}" for s in ("diverged", "failed") if s in states)


@dataclass(frozen=True)
class Cells:
    layout: GridLayout
    controlled: bool
    at: dict[Position, Cell]
    rounds: int = 0  # that every cell has finished
    seeds: int = 0  # behind the figure of each compared cell
    failed_rounds: int = 0  # set aside in all cells, because a trial failed in them
    ruined: frozenset[Position] = frozenset()  # cells with a trial far below the rest
    unfinished_trials: int = 0  # set aside until their round is complete

    @property
    def independent(self) -> bool:
        """Whether every trial has a seed of its own."""
        return self.controlled

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.layout.row_values), len(self.layout.column_values)

    @property
    def times_compare(self) -> bool:
        """Whether all trials ran on one kind of device. If not, their times say little of cost."""
        return len({trial.device for cell in self.at.values() for trial in cell.counted}) < 2

    @property
    def compared(self) -> list[Position]:
        return [at for at, cell in self.at.items() if cell.counted and at not in self.ruined]

    @property
    def can_compare(self) -> bool:
        return self.seeds > 1 and len(self.compared) > 1

    @property
    def is_compared(self) -> NDArray[np.bool_]:
        return np.reshape([position in self.compared for position in self.at], self.shape)

    def tied_with_best(self, metric: Objective) -> list[Position]:
        if not self.can_compare:
            return []
        tied = blocks.tied_with_best(direction(metric) * self.scores(metric))
        return list(itertools.compress(self.compared, tied))

    def ranked(self, objective: Objective) -> list[Position]:
        """The cells that have a result, best first. Those left out of the comparison come last."""

        def standing(position: Position) -> tuple[bool, tuple[bool, bool, float]]:
            cell = self.at[position]
            return bool(cell.counted), rank_key(cell.counted or cell.trials, objective)

        with_result = (position for position, cell in self.at.items() if scored(cell.trials))
        return sorted(with_result, key=standing, reverse=True)

    def figure(self, position: Position, metric: Objective) -> OverSeeds:
        """A controlled cell's mean over seeds, or a search cell's best trial."""
        values = [validation(trial, metric) for trial in self.at[position].counted]
        if values and not self.controlled:
            values = [max(values, key=lambda value: direction(metric) * value)]
        return over_seeds(values)

    def best(self, metric: Objective) -> Position:
        """The compared cell with the best figure."""
        means = direction(metric) * self.means(metric)
        return max(self.compared, key=lambda position: float(means[position]))

    def is_from_pruned(self, position: Position, metric: Objective) -> bool:
        """Whether the cell's figure is that of a pruned trial, and so from an early epoch."""
        best = max(self.at[position].counted, key=lambda t: merit(t, metric), default=None)
        return best is not None and best.state == "pruned"

    def interval(self, position: Position, metric: Objective) -> Interval | None:
        return self.figure(position, metric).interval(0.0, CEILING[metric])

    def merits(self, objective: Objective) -> Floats:
        """Rows × columns × whole rounds. Higher is better, and a lost trial is NaN."""
        merits = [
            [merit(trial, objective) if trial.best else np.nan for trial in cell.by_round]
            for cell in self.at.values()
        ]
        return np.array(merits, dtype=np.float64).reshape(*self.shape, self.rounds)

    def means(self, metric: Objective) -> Floats:
        """Rows × columns, NaN where a cell has no figure."""
        means = [self.figure(position, metric).mean for position in self.at]
        return np.array(means, dtype=np.float64).reshape(self.shape)

    def scores(self, metric: Objective) -> Floats:
        """Compared cells × seeds, of a controlled grid."""
        rows = [[validation(t, metric) for t in self.at[p].counted] for p in self.compared]
        return np.array(rows, dtype=np.float64)


def ranked_cells(
    trials: Iterable[TrialRecord], layout: GridLayout, objective: Objective
) -> list[str]:
    """The configurations of a controlled grid's cells that have a result, best first."""
    found = controlled_cells(trials, layout)
    return [layout.configurations[i][j] for i, j in found.ranked(objective)] if found else []


def cells(study: Study) -> Cells | None:
    if study.grid is None:
        return None
    controlled, searched = controlled_cells(study.trials, study.grid), _searched(study, study.grid)
    if controlled is None:
        return searched
    # Until every cell has been run once, the search says more than a few lone cells do.
    started = all(cell.trials for cell in controlled.at.values())
    if searched.compared and not started:
        return searched
    ruined = ruined_trials(controlled.merits(study.objective), study.margin, controlled.independent)
    return replace(controlled, ruined=frozenset((i, j) for i, j, _ in ruined))


def _positions(layout: GridLayout) -> dict[Position, dict[str, Any]]:
    return {
        (i, j): {layout.rows: row, layout.columns: column}
        for i, row in enumerate(layout.row_values)
        for j, column in enumerate(layout.column_values)
    }


def _searched(study: Study, layout: GridLayout) -> Cells:
    trials = study.of_stage("search", layout.model)
    at = {}
    for position, params in _positions(layout).items():
        inside = [t for t in trials if all(t.params.get(k) == v for k, v in params.items())]
        at[position] = Cell(params, inside, scored(inside))
    return Cells(layout, controlled=False, at=at)


def controlled_cells(trials: Iterable[TrialRecord], layout: GridLayout) -> Cells | None:
    """The cells of a controlled grid, all on the same rounds so that they can be compared.

    A cell that diverged is left out, because its other seeds would overrate it. A failure is taken
    as the machine's fault, and its round is left out of every cell. If that would leave too few
    rounds, the cells that failed are left out instead.
    """
    if not layout.configurations:
        return None
    positions, runs_of = _positions(layout), by_seed(t for t in trials if t.stage == "grid")
    runs = {(i, j): runs_of.get(layout.configurations[i][j], {}) for i, j in positions}
    runs = {at: dict(enumerate(run[seed] for seed in sorted(run))) for at, run in runs.items()}
    started = [run for run in runs.values() if run]
    if not started:
        return None
    rounds = set.intersection(*(set(run) for run in started))
    good = {
        position: {seed for seed in rounds & set(run) if run[seed].best}
        for position, run in runs.items()
        if not any(trial.state == "diverged" for trial in run.values())
    }
    good = {position: seeds for position, seeds in good.items() if seeds}
    shared = rounds.intersection(*good.values())
    if good and len(shared) < min(2, len(rounds)):
        shared = max(good.values(), key=len)
        good = {position: seeds for position, seeds in good.items() if seeds >= shared}

    kept = sorted(shared) if good else []
    whole = sorted(rounds) if len(started) == len(runs) else []
    at = {
        p: Cell(
            positions[p],
            list(run.values()),
            [run[s] for s in kept if p in good],
            [run[s] for s in whole],
        )
        for p, run in runs.items()
    }
    return Cells(
        layout,
        controlled=True,
        at=at,
        rounds=len(whole),
        seeds=len(kept),
        failed_rounds=len(rounds - shared),
        unfinished_trials=sum(len(set(run) - rounds) for run in started),
    )
