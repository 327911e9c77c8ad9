"""The grid's cells, from the grid's own trials where there are any, and else from the search."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reports.analysis.grid.departures import Position, ruined_trials
from reports.analysis.intervals import Floats, Interval, OverSeeds, over_seeds
from reports.analysis.ranking import CEILING, by_seed, merit, rank_key, scored, validation
from reports.inputs import GridLayout, Study
from reports.records import Objective, TrialRecord, direction


@dataclass(frozen=True)
class Cell:
    params: dict[str, Any]  # its values on the axes
    trials: list[TrialRecord]  # all that have ended
    counted: list[TrialRecord]  # those behind its figures
    by_round: list[TrialRecord] = field(default_factory=list)  # of the whole rounds, lost ones too

    @property
    def all_pruned(self) -> bool:
        return bool(self.counted) and all(trial.state == "pruned" for trial in self.counted)


@dataclass(frozen=True)
class Cells:
    layout: GridLayout
    controlled: bool
    at: dict[Position, Cell]
    rounds: int = 0  # that every cell has finished
    ruined: frozenset[Position] = frozenset()  # cells with a trial far below the rest
    # Of a round that is not yet whole or, in a search's grid, at values that the axes leave out.
    trials_left_out: int = 0
    retried: dict[str, TrialRecord] = field(default_factory=dict)  # retrials, by configuration

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.layout.row_values), len(self.layout.column_values)

    @property
    def times_compare(self) -> bool:
        """Whether the trials' times show their cost. They don't on two kinds of device, or on a
        GPU, where a trial's time depends on the others that share it."""
        devices = {trial.device for cell in self.at.values() for trial in cell.counted}
        return len(devices) < 2 and all(not each or each.startswith("CPU") for each in devices)

    @property
    def compared(self) -> list[Position]:
        return [at for at, cell in self.at.items() if cell.counted and at not in self.ruined]

    @property
    def is_compared(self) -> NDArray[np.bool_]:
        compared = set(self.compared)
        return np.reshape([position in compared for position in self.at], self.shape)

    @property
    def shared_seeds(self) -> bool:
        """Formats 1 and 2 could give every cell the same seed in a round."""
        return len({trial.seed for cell in self.at.values() for trial in cell.by_round[:1]}) == 1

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
        return self.by_trial(lambda trial: merit(trial, objective))

    def by_trial(self, figure: Callable[[TrialRecord], float]) -> Floats:
        figures = [
            [figure(trial) if trial.best else np.nan for trial in cell.by_round]
            for cell in self.at.values()
        ]
        return np.array(figures, dtype=np.float64).reshape(*self.shape, self.rounds)

    def replicates(self, objective: Objective) -> Floats | None:
        """`merits` on each resample of the validation rows. None unless every trial has them."""
        trials = [trial for cell in self.at.values() for trial in cell.by_round]
        counts = {len(trial.validation_replicates) for trial in scored(trials)}
        if len(counts) != 1 or 0 in counts:
            return None
        lost = [np.nan] * counts.pop()
        figures = [trial.validation_replicates if trial.best else lost for trial in trials]
        merits: Floats = direction(objective) * np.array(figures)
        return merits.reshape(*self.shape, self.rounds, -1)

    def means(self, metric: Objective) -> Floats:
        """Rows × columns, NaN where a cell has no figure."""
        means = [self.figure(position, metric).mean for position in self.at]
        return np.array(means, dtype=np.float64).reshape(self.shape)

    def cell_error(self, metric: Objective) -> float | None:
        """The typical standard error of a cell's mean, if cells have several seeds."""
        figures = (self.figure(position, metric) for position in self.compared)
        variances = [each.sd**2 / each.n for each in figures if each.sd is not None]
        return float(np.sqrt(np.mean(variances))) if variances else None

    def rectangle(self) -> NDArray[np.bool_]:
        """The compared cells in rows and columns without a hole."""
        filled = self.is_compared
        rows, columns = filled.any(axis=1), filled.any(axis=0)
        whole_rows = np.outer(filled[:, columns].all(axis=1), columns)
        whole_columns = np.outer(rows, filled[rows].all(axis=0))
        return max(whole_rows, whole_columns, key=np.count_nonzero)


def cells(study: Study, layout: GridLayout) -> Cells:
    controlled, searched = controlled_cells(study.trials, layout), _searched(study, layout)
    # Until every cell has been run once, the search says more than a few lone cells do.
    if controlled is None or (searched.compared and not controlled.rounds):
        return searched
    ruined = ruined_trials(controlled.merits(study.objective), study.margin)
    return replace(controlled, ruined=frozenset((i, j) for i, j, _ in ruined))


def _positions(layout: GridLayout) -> dict[Position, dict[str, Any]]:
    return {position: layout.params(position) for position in layout.positions}


def _searched(study: Study, layout: GridLayout) -> Cells:
    trials = study.of_stage("search", layout.model)
    at = {}
    for position, params in _positions(layout).items():
        own = [trial for trial in trials if params.items() <= trial.params.items()]
        at[position] = Cell(params, own, scored(own))
    placed = sum(len(cell.trials) for cell in at.values())
    return Cells(layout, controlled=False, at=at, trials_left_out=len(trials) - placed)


def controlled_cells(trials: Iterable[TrialRecord], layout: GridLayout) -> Cells | None:
    """The cells of the grid's own trials, on the rounds that all cells that have begun finished.

    A cell that diverged has no figure, because its other seeds would overrate it. A failure is
    taken as the machine's fault, and costs the cell that trial alone.
    """
    if not layout.configurations:
        return None
    positions, runs_of = _positions(layout), by_seed(t for t in trials if t.stage == "grid")
    seeded = {(i, j): runs_of.get(layout.configurations[i][j], {}) for i, j in positions}
    runs = {at: [own[seed] for seed in sorted(own)] for at, own in seeded.items()}
    if not any(runs.values()):
        return None
    shared, whole = min(len(own) for own in runs.values() if own), min(map(len, runs.values()))
    at = {}
    for position, own in runs.items():
        diverged = any(trial.state == "diverged" for trial in own)
        counted = [] if diverged else scored(own[:shared])
        at[position] = Cell(positions[position], own, counted, own[:whole])
    # A cell that another map has too may be ahead for that map's sake.
    alone = (
        own for (i, j), own in runs.items() if layout.configurations[i][j] not in layout.shared
    )
    ahead = sum(len(own[shared:]) for own in alone)
    retrials = ((each.configuration, runs_of.get(each.configuration)) for each in layout.retrials)
    retried = {configuration: own[min(own)] for configuration, own in retrials if own}
    return Cells(layout, True, at, rounds=whole, trials_left_out=ahead, retried=retried)


def ranked_cells(
    trials: Iterable[TrialRecord], layout: GridLayout, objective: Objective
) -> list[str]:
    """The configurations of the cells that have a result, best first."""
    if (found := controlled_cells(trials, layout)) is None:
        return []
    counted = {at: cell.counted for at, cell in found.at.items() if cell.counted}
    if not any(trial.validation_replicates for own in counted.values() for trial in own):
        counted = _on_common_rounds(found)

    def standing(position: Position) -> tuple[bool, tuple[bool, bool, float]]:
        own = counted.get(position, found.at[position].trials)
        return position in counted, rank_key(own, objective)

    with_result = (position for position, cell in found.at.items() if scored(cell.trials))
    return [layout.configurations[i][j] for i, j in sorted(with_result, key=standing, reverse=True)]


def _on_common_rounds(found: Cells) -> dict[Position, list[TrialRecord]]:
    """Formats 1 and 2 ranked cells on the rounds in which none failed or, if those were too few,
    left out the cells that failed. Their studies keep the finalists that this gave them."""
    good = {
        position: {number for number, trial in enumerate(cell.trials) if trial in cell.counted}
        for position, cell in found.at.items()
        if cell.counted
    }
    rounds = min(len(cell.trials) for cell in found.at.values() if cell.trials)
    common = set(range(rounds)).intersection(*good.values())
    if len(common) < min(2, rounds):
        common = max(good.values(), key=len)
    kept = (position for position, own in good.items() if own >= common)
    return {at: [found.at[at].trials[number] for number in sorted(common)] for at in kept}
