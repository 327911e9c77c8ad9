"""The grid stage: it trains each map's cells in rounds, until its axes have their verdicts."""

import math

from reports.analysis.grid.cells import controlled_cells, ranked_cells
from reports.analysis.grid.verdicts import GridVerdict, judge
from reports.inputs import GridLayout
from study.spec.space import ModelSpace, Params, digest
from study.stages.ledger import Candidate, Ledger
from study.stages.maps import Map, design, empty_layout
from study.stages.stage import Stage, Wanted

FIRST_CELL_SEED = 2**31 + 2**20  # above the seeds of the other stages
_SEEDS_PER_ROUND = 2**20
CLEAR_LEAD = 2  # standard errors; the best of some noisy cells leads by less through luck alone


class GridStage(Stage):
    name = "grid"

    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger)
        self._maps: dict[str, list[Map]] = {}

    def reconsider(self) -> None:
        super().reconsider()
        self._maps.clear()

    def plan_trials(self, space: ModelSpace) -> list[Wanted]:
        trials: dict[tuple[str, int], Wanted] = {}
        for each in self.maps(space):
            rounds = self._rounds(each)
            for wanted in rounds + self._retrials(each, rounds):
                trials.setdefault((wanted.candidate.configuration, wanted.seed), wanted)
        return sorted(trials.values(), key=lambda wanted: wanted.round)

    def left(self, space: ModelSpace) -> int:
        if self.wanted(space) or not self._is_controlled(space):
            return super().left(space)
        seeds, will_start = self.settings.grid.seeds, self.previous.leaders_expected(space) > 0
        return will_start * self._fewest_cells(space) * (1 if seeds == "auto" else seeds)

    def fewest_and_most_left(self, space: ModelSpace) -> tuple[int, int]:
        """The most allows for every round, and for the retrials of one losing value an axis."""
        if not (left := self.left(space)):
            return 0, 0
        grid, axes = self.settings.grid, self.spec.axes(space)
        cells = sum(len(each.row_values) * len(each.column_values) for each in self.layouts(space))
        retrials = grid.retrials * len(axes) * (len(space.searched) > len(axes))
        return left, max(left, cells * grid.most_seeds + retrials - self.done(space))

    def essential(self, space: ModelSpace) -> list[Wanted]:
        return [each for each in self.wanted(space) if each.round == 0]

    def choose_leaders(self, space: ModelSpace) -> list[Candidate]:
        """After a search, the grid may add two finalists. Without one, the first map's best cells
        are the finalists, and the other maps may add one."""
        leaders, maps = self.previous.leaders(space), self.maps(space)
        if maps and not self.is_searched(space):
            first, *maps = maps
            ranked = self._ranked(first)
            leaders = [first.candidates[each] for each in ranked[: self.settings.confirm.top]]
        if not leaders or not self._may_add_a_finalist(space):
            return leaders
        challenger = self._challenger(space, leaders[0], maps, 0)
        if challenger not in leaders and not self._has_begun("confirm", challenger):
            challenger = self._challenger(space, leaders[0], maps, CLEAR_LEAD)
        added = [challenger, *self._rival_cell(space, leaders[0])]
        return list({each.configuration: each for each in (*leaders, *added)}.values())

    def leaders_are_final(self, space: ModelSpace) -> bool:
        has_chosen = not self._is_controlled(space) or self.cut_short or not self.left(space)
        return has_chosen and self.previous.leaders_are_final(space)

    def leaders_expected(self, space: ModelSpace) -> int:
        expected = self.previous.leaders_expected(space)
        if self._is_controlled(space) and not self.is_searched(space):
            first = self.layouts(space)[0]
            cells = len(first.row_values) * len(first.column_values)
            expected = min(self.settings.confirm.top, cells) if self.left(space) else 0
        return max(expected, len(self.leaders(space)))

    def maps(self, space: ModelSpace) -> list[Map]:
        """None until the search has a leader, or if the grid trains nothing."""
        if space.label not in self._maps:
            leaders = self.previous.leaders(space) if self._is_controlled(space) else []
            self._maps[space.label] = design(self.ledger, space, leaders[0]) if leaders else []
        return self._maps[space.label]

    def layouts(self, space: ModelSpace) -> list[GridLayout]:
        """The maps as a report takes them."""
        return [each.layout for each in self.maps(space)] or [
            empty_layout(self.ledger, space, axes) for axes in self.spec.maps(space)
        ]

    def is_searched(self, space: ModelSpace) -> bool:
        return bool(self.previous.done(space) or self.spec.trials_for(space))

    def _is_controlled(self, space: ModelSpace) -> bool:
        return space is self.spec.grid_space and bool(self.settings.grid.seeds)

    def _fewest_cells(self, space: ModelSpace) -> int:
        """If all maps are held at one configuration, so that they share what they can."""
        cells = (each.params(at) for each in self.layouts(space) for at in each.positions)
        return len({digest(space.params(cell)) for cell in cells})

    def _rounds(self, map_: Map) -> list[Wanted]:
        grid, shared = self.settings.grid, map_.layout.shared
        trials: list[Wanted] = []
        for number in range(grid.most_seeds):
            round_ = [Wanted(cell, self._seed(cell, number), number) for cell in map_.cells]
            own = (each for each in round_ if each.candidate.configuration not in shared)
            if grid.seeds == "auto" and trials and not any(map(self.is_finished, own)):
                verdict = self._verdict(map_) if all(map(self.is_finished, trials)) else None
                if not (verdict and verdict.wants_a_round):
                    break
            trials += round_
        return trials

    def _retrials(self, map_: Map, rounds: list[Wanted]) -> list[Wanted]:
        """Those that have begun and, after the last round, those for which a verdict waits."""
        due = []
        if map_.layout.retrials and all(map(self.is_finished, rounds)):
            verdict = self._verdict(map_)
            due = [each for axis in (verdict.axes if verdict else []) for each in axis.awaited]
        trials = []
        for retrial in map_.layout.retrials:
            candidate = map_.candidates[retrial.configuration]
            if retrial in due or self._has_begun(self.name, candidate):
                trials.append(Wanted(candidate, self._seed(candidate, 0), rounds[-1].round + 1))
        return trials

    def _verdict(self, map_: Map) -> GridVerdict | None:
        """The report reaches the same verdict from the same records."""
        cells = controlled_cells(self.ledger.records, map_.layout)
        return judge(cells, self.settings.objective, self.settings.margin) if cells else None

    def _ranked(self, map_: Map) -> list[str]:
        """Cells over the limit on latency come last."""
        ledger = self.ledger
        cells = ranked_cells(ledger.records, map_.layout, self.settings.objective)
        return sorted(
            cells, key=lambda c: not ledger.is_in_time(*ledger.seeds(self.name, c).values())
        )

    def _has_begun(self, stage: str, candidate: Candidate) -> bool:
        return bool(self._seeds_begun(stage, candidate))

    def _seeds_begun(self, stage: str, candidate: Candidate) -> set[int]:
        key, begun = (stage, candidate.configuration), self.ledger.unfinished.values()
        seeds = {
            each.spec.seed for each in begun if (each.spec.stage, each.spec.configuration) == key
        }
        return seeds | self.ledger.seeds(*key).keys()

    def _seed(self, cell: Candidate, number: int) -> int:
        """The cell's seed in a round. Cells with the same seed and depth share much of their noise,
        which blurs the effect of depth, so every cell has seeds of its own. They rise from round
        to round, which is how the analysis tells the rounds apart."""
        seeds = self._seeds_begun(self.name, cell)
        # Formats 1 and 2 could give all cells the same, lower seeds. Those are the first rounds.
        if number < len(shared := sorted(seed for seed in seeds if seed < FIRST_CELL_SEED)):
            return shared[number]
        offset = int(digest(self.settings.search.seed, cell.configuration), 16) % _SEEDS_PER_ROUND
        return FIRST_CELL_SEED + number * _SEEDS_PER_ROUND + offset

    def _may_add_a_finalist(self, space: ModelSpace) -> bool:
        """One whole round is enough, since a time budget may allow no second. Stored rounds whose
        cells shared a seed added none, and a study that they finished stays finished."""
        has_a_round = all(map(self.is_finished, self.essential(space)))
        return has_a_round and any(each.seed >= FIRST_CELL_SEED for each in self.wanted(space))

    def _rival_cell(self, space: ModelSpace, winner: Candidate) -> list[Candidate]:
        """The best cell at other held settings than the search winner's, if it scores as well as
        the winner did. Nothing else would compare the two, and the winner may have been lucky."""
        if not self.is_searched(space):
            return []
        apart = (m for m in self.maps(space) if not m.layout.held.items() <= winner.params.items())
        cells = [each.candidates[best] for each in apart for best in self._ranked(each)[:1]]
        ranks = [self.ledger.rank(self.name, each.configuration) for each in cells]
        if not cells or max(ranks) < self.ledger.rank(self.previous.name, winner.configuration):
            return []
        best = cells[ranks.index(max(ranks))]
        # Grids of formats 1 and 2 kept no replicates and added no such cell. They stay finished.
        trials = self.ledger.seeds(self.name, best.configuration).values()
        return [best] if any(each.validation_replicates for each in trials) else []

    def _challenger(
        self, space: ModelSpace, winner: Candidate, maps: list[Map], errors: float
    ) -> Candidate:
        """The winner, moved to each map's best cell where that beats its own cell by the margin,
        and by so many standard errors."""
        moves: Params = {}
        for map_ in maps:
            if not (ranked := self._ranked(map_)):
                continue
            own, best = map_.nearest_cell(winner.params), map_.candidates[ranked[0]]
            lead = self.settings.margin
            if errors and (verdict := self._verdict(map_)) and verdict.analysis.noise:
                error = verdict.analysis.noise * math.sqrt(2 / verdict.cells.rounds)
                lead = max(lead, errors * error)
            *standing, score = self.ledger.rank(self.name, own.configuration)
            if self.ledger.rank(self.name, best.configuration) > (*standing, score + lead):
                moves |= {axis: best.params[axis] for axis in map_.layout.names}
        return self.ledger.candidate(space, winner.params | moves) if moves else winner
