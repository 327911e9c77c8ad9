"""The grid stage: every combination of two parameters, with all others held at the best values."""

import math
from itertools import chain

from reports import wording
from reports.findings.axes import needs_another_round
from reports.findings.grid import ranked_cells
from reports.inputs import GridLayout
from study.spec.sections import FIRST_CELL_SEED, MAX_SEEDS
from study.spec.space import ModelSpace, Params, digest
from study.stages.clock import epoch_cost
from study.stages.stage import Candidate, Stage, Wanted
from study.store.records import TrialRecord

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
        leaders = self.previous.leaders(space)
        # One whole round is enough to add a finalist, since a time budget may allow no second.
        has_a_round = all(map(self.is_finished, self.essential(space)))
        if not self._chooses(space) or (self._is_searched(space) and not has_a_round):
            return leaders
        cells = {each.candidate.configuration: each.candidate for each in self.wanted(space)}
        ranked = ranked_cells(self.ledger.reported, self.layout(space), self.settings.objective)
        if not self._is_searched(space):
            return [cells[each] for each in ranked[: self.settings.confirm.top]]
        challenger = self._challenger(space, leaders[0], cells[ranked[0]]) if ranked else None
        return [*leaders, challenger] if challenger and challenger not in leaders else leaders

    def leaders_are_final(self, space: ModelSpace) -> bool:
        has_chosen = not self._chooses(space) or self.cut_short or not self.left(space)
        return has_chosen and self.previous.leaders_are_final(space)

    def leaders_expected(self, space: ModelSpace) -> int:
        if not self._chooses(space) or self._is_searched(space):
            return max(self.previous.leaders_expected(space), len(self.leaders(space)))
        if self.left(space):
            return min(self.settings.confirm.top, self._size(space))
        return len(self.leaders(space))

    def decisions(self) -> list[str]:
        space = self.spec.grid_space
        if not space or not self.done(space) or not self._is_searched(space):
            return []
        axes = self.settings.grid.axes
        held, leaders = self._held(space), self.previous.leaders(space)
        sentences = []
        if others := {name: held[name] for name in space.searched if name not in axes}:
            is_winner = others.items() <= leaders[0].params.items()
            why = "search's winner" if is_winner else "cheapest trial within the margin of the best"
            sentences.append(f"The grid is held at {wording.settings(others)}, as in the {why}.")
        for each in self.leaders(space)[len(leaders) :]:
            cell = wording.settings({axis: each.params[axis] for axis in axes})
            sentences.append(
                f"The grid's best cell, {cell}, beat the cell of the search's winner by more than "
                "the margin, so the winner's settings in that cell are a finalist too."
            )
        return sentences

    def notes(self) -> list[str]:
        grid = self.settings.grid
        if not grid.seeds or self.spec.grid_space is not None:
            return []
        return [
            f"There is no grid: no model has both {grid.rows} and {grid.columns} with a choice of "
            "values for either."
        ]

    def layout(self, space: ModelSpace) -> GridLayout:
        """The grid as a report takes it."""
        grid, (rows, columns) = self.settings.grid, self.spec.axis_values(space)
        cells = [[cell.configuration for cell in row] for row in self._cells(space)]
        is_auto = grid.seeds == "auto"
        return GridLayout(space.label, *grid.axes, rows, columns, grid.most_seeds, cells, is_auto)

    def _is_controlled(self, space: ModelSpace) -> bool:
        return space is self.spec.grid_space and bool(self.settings.grid.seeds)

    def _is_searched(self, space: ModelSpace) -> bool:
        return bool(self.previous.done(space) or self.spec.trials_for(space))

    def _chooses(self, space: ModelSpace) -> bool:
        """Whether the grid picks the finalists (without a search), or may add one (`auto`)."""
        has_a_say = self.settings.grid.seeds == "auto" or not self._is_searched(space)
        return self._is_controlled(space) and has_a_say

    def _size(self, space: ModelSpace) -> int:
        return math.prod(map(len, self.spec.axis_values(space)))

    def _seed(self, cell: Candidate, number: int) -> int:
        """The cell's seed in a round. Cells with the same seed and depth share much of their noise,
        which blurs the effect of depth. So with `auto` every cell has seeds of its own. They rise
        from round to round, which is how the report tells the rounds apart."""
        search_seed = self.settings.search.seed
        if self.settings.grid.seeds != "auto":
            return search_seed + 1 + MAX_SEEDS + number
        offset = int(digest(search_seed, cell.configuration), 16) % _SEEDS_PER_ROUND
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
        held = self._held(space)
        return [
            [Candidate.of(space, held | {grid.rows: row, grid.columns: each}) for each in columns]
            for row in rows
        ]

    def _held(self, space: ModelSpace) -> Params:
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
        axes = self.settings.grid.axes
        own = Candidate.of(space, best.params | {axis: winner.params[axis] for axis in axes})
        *standing, score = self.ledger.rank(self.name, own.configuration)
        to_beat = (*standing, score + self.settings.margin)
        if self.ledger.rank(self.name, best.configuration) <= to_beat:
            return None
        return Candidate.of(space, winner.params | {axis: best.params[axis] for axis in axes})
