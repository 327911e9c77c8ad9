"""The grid stage: every combination of two parameters, with all others held at the best values."""

import math
from itertools import chain
from typing import Any

from reports.analysis.grid.cells import ranked_cells
from reports.analysis.grid.verdicts import needs_another_round
from reports.inputs import GridLayout
from reports.records import TrialRecord
from study.spec.space import ModelSpace, Params, digest
from study.stages.costs import epoch_cost
from study.stages.ledger import Candidate
from study.stages.stage import Stage, Wanted

FIRST_CELL_SEED = 2**31 + 2**20  # above the seeds of the other stages
_SEEDS_PER_ROUND = 2**20
WORTHWHILE_SAVING = 0.9  # estimates of cost are rough, so a cheaper trial must be clearly cheaper


class GridStage(Stage):
    name = "grid"

    def plan_trials(self, space: ModelSpace) -> list[Wanted]:
        grid, cells = self.settings.grid, list(chain(*self._cells(space)))
        trials: list[Wanted] = []
        for number in range(grid.most_seeds if cells else 0):
            round_ = [Wanted(cell, self._seed(cell, number), number) for cell in cells]
            is_new = not any(map(self.is_finished, round_))
            if grid.seeds == "auto" and trials and is_new and not self._needs_more(space, trials):
                break
            trials += round_
        return trials

    def left(self, space: ModelSpace) -> int:
        if self.wanted(space) or not self._is_controlled(space):
            return super().left(space)
        seeds, will_start = self.settings.grid.seeds, self.previous.leaders_expected(space) > 0
        return will_start * self._size(space) * (1 if seeds == "auto" else seeds)

    def fewest_and_most_left(self, space: ModelSpace) -> tuple[int, int]:
        left = self.left(space)
        return left, left and self._size(space) * self.settings.grid.most_seeds - self.done(space)

    def essential(self, space: ModelSpace) -> list[Wanted]:
        return [each for each in self.wanted(space) if each.round == 0]

    def choose_leaders(self, space: ModelSpace) -> list[Candidate]:
        """Without a search, the best cells are the finalists. After one, a cell may add one."""
        leaders = self.previous.leaders(space)
        if not self._is_controlled(space):
            return leaders
        cells = {each.candidate.configuration: each.candidate for each in self.wanted(space)}
        ranked = ranked_cells(self.ledger.records, self.layout(space), self.settings.objective)
        if not self.is_searched(space):
            return [cells[each] for each in ranked[: self.settings.confirm.top]]
        if not ranked or not self._may_add_a_finalist(space):
            return leaders
        challenger = self._challenger(space, leaders[0], cells[ranked[0]])
        return [*leaders, challenger] if challenger and challenger not in leaders else leaders

    def leaders_are_final(self, space: ModelSpace) -> bool:
        has_chosen = not self._is_controlled(space) or self.cut_short or not self.left(space)
        return has_chosen and self.previous.leaders_are_final(space)

    def leaders_expected(self, space: ModelSpace) -> int:
        if not self._is_controlled(space) or self.is_searched(space):
            return max(self.previous.leaders_expected(space), len(self.leaders(space)))
        if self.left(space):
            return min(self.settings.confirm.top, self._size(space))
        return len(self.leaders(space))

    def layout(self, space: ModelSpace) -> GridLayout:
        """The grid as a report takes it."""
        grid, (rows, columns) = self.settings.grid, self.spec.axis_values(space)
        cells = [[cell.configuration for cell in row] for row in self._cells(space)]
        is_auto = grid.seeds == "auto"
        return GridLayout(space.label, *grid.axes, rows, columns, grid.most_seeds, cells, is_auto)

    def _is_controlled(self, space: ModelSpace) -> bool:
        return space is self.spec.grid_space and bool(self.settings.grid.seeds)

    def is_searched(self, space: ModelSpace) -> bool:
        return bool(self.previous.done(space) or self.spec.trials_for(space))

    def _may_add_a_finalist(self, space: ModelSpace) -> bool:
        """One whole round is enough, since a time budget may allow no second. Stored rounds whose
        cells shared a seed added none, and a study that they finished stays finished."""
        has_a_round = all(map(self.is_finished, self.essential(space)))
        return has_a_round and any(each.seed >= FIRST_CELL_SEED for each in self.wanted(space))

    def _size(self, space: ModelSpace) -> int:
        return math.prod(map(len, self.spec.axis_values(space)))

    def _seed(self, cell: Candidate, number: int) -> int:
        """The cell's seed in a round. Cells with the same seed and depth share much of their noise,
        which blurs the effect of depth, so every cell has seeds of its own. They rise from round
        to round, which is how the analysis tells the rounds apart."""
        begun = (each.spec for each in self.ledger.unfinished.values())
        seeds = {
            t.seed for t in begun if (t.stage, t.configuration) == (self.name, cell.configuration)
        }
        seeds.update(self.ledger.seeds(self.name, cell.configuration))
        # Formats 1 and 2 could give all cells the same, lower seeds. Those are the first rounds.
        if number < len(shared := sorted(seed for seed in seeds if seed < FIRST_CELL_SEED)):
            return shared[number]
        offset = int(digest(self.settings.search.seed, cell.configuration), 16) % _SEEDS_PER_ROUND
        return FIRST_CELL_SEED + number * _SEEDS_PER_ROUND + offset

    def _needs_more(self, space: ModelSpace, trials: list[Wanted]) -> bool:
        if not all(map(self.is_finished, trials)):
            return False
        finished = [self.ledger.seeds(self.name, w.candidate.configuration)[w.seed] for w in trials]
        objective, margin = self.settings.objective, self.settings.margin
        return needs_another_round(finished, self.layout(space), objective, margin)

    def _cells(self, space: ModelSpace) -> list[list[Candidate]]:
        if not self._is_controlled(space) or not self.previous.leaders(space):
            return []
        grid, (rows, columns) = self.settings.grid, self.spec.axis_values(space)
        held = self.held(space)
        return [
            [
                self.ledger.candidate(space, held | {grid.rows: row, grid.columns: each})
                for each in columns
            ]
            for row in rows
        ]

    def held(self, space: ModelSpace) -> Params:
        """The values at which the parameters other than the axes are held."""
        grid, winner = self.settings.grid, self.previous.leaders(space)[0]
        searched = self.ledger.finished(self.previous.name, space)
        if grid.at == "winner" or not searched:
            return winner.params
        seconds = epoch_cost(space, searched)
        cell = {axis: winner.params[axis] for axis in grid.axes}
        floor = self.ledger.rank(self.previous.name, winner.configuration)[2] - self.settings.margin

        def cost(record: TrialRecord) -> float:
            favour = WORTHWHILE_SAVING if record.configuration == winner.configuration else 1
            return favour * seconds(record.params | cell) * record.epochs

        close = [each for each in searched if each.state == "complete" and each.score >= floor]
        return min(close, key=cost).params if close else winner.params

    def _challenger(
        self, space: ModelSpace, winner: Candidate, best: Candidate
    ) -> Candidate | None:
        """The search winner moved to the best cell, if that cell beats its own by the margin."""
        axes, values = self.settings.grid.axes, self.spec.axis_values(space)
        place = {
            axis: _nearest(own_values, winner.params[axis])
            for axis, own_values in zip(axes, values, strict=True)
        }
        own = self.ledger.candidate(space, best.params | place)
        *standing, score = self.ledger.rank(self.name, own.configuration)
        to_beat = (*standing, score + self.settings.margin)
        if self.ledger.rank(self.name, best.configuration) <= to_beat:
            return None
        return self.ledger.candidate(
            space, winner.params | {axis: best.params[axis] for axis in axes}
        )


def _nearest(values: list[Any], value: Any) -> Any:
    """An axis that is a spread of a range may lack the search winner's own value."""
    return value if value in values else min(values, key=lambda each: abs(each - value))
