"""All of a study's findings, computed once for every output."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from reports.analysis import doubts
from reports.analysis.comparisons import (
    Blended,
    Comparison,
    Saved,
    blended,
    comparisons,
    reference,
    saved,
    seeds_may_decide,
)
from reports.analysis.finalists import Finalist, finalists
from reports.analysis.grid.cells import cells
from reports.analysis.grid.verdicts import AxisVerdict, GridVerdict, judge
from reports.analysis.past import PastWorth, past_worth
from reports.analysis.search import Importance, PruningAudit, audits, importance
from reports.inputs import Study


@dataclass(frozen=True)
class Findings:
    study: Study
    finalists: list[Finalist]
    comparisons: list[Comparison]  # every pair
    reference: Finalist | None
    against_reference: list[Comparison]
    blend: Blended | None
    saved: Saved | None
    maps: list[GridVerdict]  # of the grid
    importances: dict[str, Importance]
    audits: list[PruningAudit]

    @property
    def winner(self) -> Finalist | None:
        return next((finalist for finalist in self.finalists if finalist.is_winner), None)

    @cached_property
    def past(self) -> PastWorth | None:
        return past_worth(self.study, self.winner)

    @property
    def recommended(self) -> Finalist | Blended | None:
        """What the study saves: the winner, or the blend where that validates better."""
        if self.is_too_slow:
            return None
        return self.blend if self.blend and self.blend.record.is_saved else self.winner

    @property
    def is_too_slow(self) -> bool:
        """Whether even the winner is over the limit on latency, so that nothing is saved."""
        return bool(self.winner and self.winner.confirmed and not self.saved)

    def recommended_settings(self, model: str) -> dict[str, Any]:
        """Empty unless the winner is of that model."""
        winner = self.winner if self.recommended else None
        return winner.params if winner and winner.model == model else {}

    def recommended_cell(self, grid: GridVerdict) -> tuple[int, int] | None:
        own = self.recommended_settings(grid.cells.layout.model).items()
        return next((at for at, cell in grid.cells.at.items() if cell.params.items() <= own), None)

    @property
    def confirmed(self) -> list[Finalist]:
        return [finalist for finalist in self.finalists if finalist.confirmed]

    @property
    def lead(self) -> Comparison | None:
        """The winner against the next finalist by validation, as the tables give that pair."""
        return next(iter(self._winners_pairs), None)

    @property
    def _winners_pairs(self) -> list[Comparison]:
        pairs = (*self.against_reference, *self.comparisons)
        return [pair for pair in pairs if pair.first.is_winner]

    @property
    def open_pairs(self) -> list[Comparison]:
        """The reference's undecided pairs. One that diverged would stay so whatever its seeds."""
        undecided = (pair for pair in self.against_reference if pair.outcome == "inconclusive")
        return [pair for pair in undecided if not (pair.first.diverged or pair.second.diverged)]

    @property
    def pairs_for_more_seeds(self) -> list[Comparison]:
        metric, margin = self.study.objective, self.study.margin
        return [p for p in self.open_pairs if seeds_may_decide(p.differences[metric], margin)]

    @property
    def candidates(self) -> int:
        """How many configurations competed. Grid cells count only if their model had no search."""
        trials = self.study.trials
        searched = {trial.model for trial in trials if trial.stage == "search"}
        rivals = (t for t in trials if t.stage != "grid" or t.model not in searched)
        return len({trial.configuration for trial in rivals})

    @property
    def grid(self) -> GridVerdict | None:
        """The first map, which crosses layers and heads unless the study file says otherwise."""
        return next(iter(self.maps), None)

    @property
    def axes(self) -> list[AxisVerdict]:
        return [axis for each in self.maps for axis in each.axes]

    @property
    def grid_is_beside_the_point(self) -> bool:
        """Whether it is only read off the search of a model that has really lost."""
        if not self.grid or self.grid.cells.controlled:
            return False
        beaten = [pair.second for pair in self._winners_pairs if pair.outcome == "better"]
        own = [each for each in self.confirmed if each.model == self.grid.cells.layout.model]
        return bool(own) and all(finalist in beaten for finalist in own)

    @property
    def grid_is_worth_running(self) -> bool:
        """Whether it is only read off the search, which leaves open that an axis matters."""
        if not self.grid or self.grid.cells.controlled or self.grid_is_beside_the_point:
            return False
        shown = self.importances.get(self.grid.cells.layout.model)
        names = (name for each in self.maps for name in each.cells.layout.judged)
        return not shown or any(map(shown.matters, names))

    @property
    def overruled(self) -> list[AxisVerdict]:
        """The axes on which the grid shows the winner's value to be worse than another."""
        own = self.recommended_settings(self.grid.cells.layout.model) if self.grid else {}
        differing = (axis for axis in self.axes if axis.verdict == "differs" and axis.name in own)
        return [axis for axis in differing if own[axis.name] in axis.beaten]

    @property
    def promising_ends(self) -> dict[str, doubts.End]:
        if (winner := self.winner) is None:
            return {}
        shown = self.importances.get(winner.model)
        return doubts.promising_ends(self.study, winner, shown, self.axes)

    @property
    def models(self) -> list[str]:
        """Every label, in the leaderboard's order."""
        ranked = [finalist.model for finalist in self.finalists]
        return list(dict.fromkeys([*ranked, *self.study.searched]))

    @property
    def unfinished(self) -> bool:
        return any(self.study.done.get(stage, 0) < n for stage, n in self.study.planned.items())


def findings(study: Study) -> Findings:
    top = finalists(study)
    first, blend = reference(study, top), blended(study, top)
    return Findings(
        study=study,
        finalists=top,
        comparisons=comparisons(study, top),
        reference=first,
        against_reference=comparisons(study, top, first) if first else [],
        blend=blend,
        saved=saved(study, top, blend),
        maps=[judge(cells(study, each), study.objective, study.margin) for each in study.maps],
        importances={model: own for model in study.searched if (own := importance(study, model))},
        audits=audits(study),
    )
