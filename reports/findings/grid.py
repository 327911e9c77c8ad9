"""The grid's cells, from the controlled trials where there are any, and else from the search."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reports import wording
from reports.inputs import GridLayout, Objective, Study, Trial
from reports.ranking import by_seed, direction, of_stage, rank_key, scored, validation
from reports.statistics.seeds import Floats, OverSeeds, over_seeds

Position = tuple[int, int]  # row, column


@dataclass(frozen=True)
class Cell:
    params: dict[str, Any]  # its values on the two axes
    trials: list[Trial]  # all that have ended
    counted: list[Trial]  # those behind its figures; in a controlled grid, in the seeds' order

    @property
    def name(self) -> str:
        return wording.settings(self.params)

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
    axes: GridLayout
    controlled: bool
    at: dict[Position, Cell]
    seeds: list[int] = field(default_factory=list)  # shared by every compared cell
    failed_rounds: int = 0  # seeds set aside in all cells, as one of them failed on it
    unfinished_trials: int = 0  # set aside until their round is complete

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.axes.row_values), len(self.axes.column_values)

    @property
    def compared(self) -> list[Position]:
        return [position for position, cell in self.at.items() if cell.counted]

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

    def means(self, metric: Objective) -> Floats:
        """Rows × columns, NaN where a cell has no figure."""
        means = [self.figure(position, metric).mean for position in self.at]
        return np.array(means, dtype=np.float64).reshape(self.shape)

    def scores(self, metric: Objective) -> Floats:
        """Compared cells × seeds, of a controlled grid."""
        rows = [[validation(t, metric) for t in self.at[p].counted] for p in self.compared]
        return np.array(rows, dtype=np.float64)


def ranked_cells(trials: Iterable[Trial], layout: GridLayout, objective: Objective) -> list[str]:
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
    return controlled if started or not searched.compared else searched


def _positions(axes: GridLayout) -> dict[Position, dict[str, Any]]:
    return {
        (i, j): {axes.rows: row, axes.columns: column}
        for i, row in enumerate(axes.row_values)
        for j, column in enumerate(axes.column_values)
    }


def _searched(study: Study, axes: GridLayout) -> Cells:
    trials = of_stage(study, "search", axes.model)
    at = {}
    for position, params in _positions(axes).items():
        inside = [t for t in trials if all(t.params.get(k) == v for k, v in params.items())]
        at[position] = Cell(params, inside, scored(inside))
    return Cells(axes, controlled=False, at=at)


def controlled_cells(trials: Iterable[Trial], axes: GridLayout) -> Cells | None:
    """Keep the design balanced, without letting a lost trial flatter its cell.

    Divergence is the configuration's doing, so the mean of its other seeds would be too good: the
    cell is left out. A failure is taken as the machine's, and its seed is left out of every cell,
    unless that would leave too few: then the cells that failed go instead.
    """
    if not axes.configurations:
        return None
    positions, runs_of = _positions(axes), by_seed(t for t in trials if t.stage == "grid")
    runs = {(i, j): runs_of.get(axes.configurations[i][j], {}) for i, j in positions}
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

    seeds = sorted(shared) if good else []
    at = {
        p: Cell(positions[p], list(run.values()), [run[s] for s in seeds] if p in good else [])
        for p, run in runs.items()
    }
    return Cells(
        axes,
        controlled=True,
        at=at,
        seeds=seeds,
        failed_rounds=len(rounds - shared),
        unfinished_trials=sum(len(set(run) - rounds) for run in started),
    )
