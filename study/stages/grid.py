"""The grid stage: every combination of two parameters, with all others held at the best values."""

import math
from itertools import chain

from reports.findings.grid import ranked_cells
from reports.inputs import GridLayout
from study.spec.sections import MAX_SEEDS
from study.spec.space import ModelSpace
from study.stages.stage import Candidate, Stage, Wanted


class GridStage(Stage):
    name = "grid"

    def plan_trials(self, space: ModelSpace) -> list[Wanted]:
        cells, first_seed = self._cells(space), self.settings.search.seed + 1 + MAX_SEEDS
        rounds = range(self.settings.grid.seeds)
        return [Wanted(cell, first_seed + n, n) for n in rounds for cell in chain(*cells)]

    def left(self, space: ModelSpace) -> int:
        if self.wanted(space) or not self._is_controlled(space):
            return super().left(space)
        will_start = self.previous.leaders_expected(space) > 0
        return will_start * self._size(space) * self.settings.grid.seeds

    def essential(self, space: ModelSpace) -> list[Wanted]:
        return []

    def leaders(self, space: ModelSpace) -> list[Candidate]:
        if not self._chooses(space) or (layout := self.layout()) is None:
            return self.previous.leaders(space)
        cells = {each.candidate.configuration: each.candidate for each in self.wanted(space)}
        ranked = ranked_cells(self.ledger.reported, layout, self.settings.objective)
        return [cells[each] for each in ranked[: self.settings.confirm.top]]

    def leaders_are_final(self, space: ModelSpace) -> bool:
        has_chosen = not self._chooses(space) or self.cut_short or not self.left(space)
        return has_chosen and self.previous.leaders_are_final(space)

    def leaders_expected(self, space: ModelSpace) -> int:
        if not self._chooses(space):
            return self.previous.leaders_expected(space)
        if self.left(space):
            return min(self.settings.confirm.top, self._size(space))
        return len(self.leaders(space))

    def notes(self) -> list[str]:
        grid = self.settings.grid
        if not grid.seeds or self.spec.grid_space is not None:
            return []
        return [
            f"There is no grid: no model has both {grid.rows} and {grid.columns} with a choice of "
            "values for either."
        ]

    def layout(self) -> GridLayout | None:
        """The grid as a report takes it."""
        space, grid = self.spec.grid_space, self.settings.grid
        if space is None:
            return None
        rows, columns = self.spec.axis_values(space)
        cells = [[cell.configuration for cell in row] for row in self._cells(space)]
        return GridLayout(space.label, grid.rows, grid.columns, rows, columns, grid.seeds, cells)

    def _is_controlled(self, space: ModelSpace) -> bool:
        return space is self.spec.grid_space and bool(self.settings.grid.seeds)

    def _chooses(self, space: ModelSpace) -> bool:
        """A model that has had no search gets its finalists from the grid."""
        searched = self.previous.done(space) or self.spec.trials_for(space)
        return self._is_controlled(space) and not searched

    def _size(self, space: ModelSpace) -> int:
        return math.prod(map(len, self.spec.axis_values(space)))

    def _cells(self, space: ModelSpace) -> list[list[Candidate]]:
        if not self._is_controlled(space) or not (leaders := self.previous.leaders(space)):
            return []
        grid, (rows, columns) = self.settings.grid, self.spec.axis_values(space)
        held = leaders[0].params
        return [
            [Candidate.of(space, held | {grid.rows: row, grid.columns: each}) for each in columns]
            for row in rows
        ]
