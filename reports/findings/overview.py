"""All of a study's findings, computed once for every output."""

from dataclasses import dataclass

from reports.analysis.axes import AxisVerdict, study_axes
from reports.analysis.cells import Cells, cells
from reports.analysis.finalists import Finalist, finalists
from reports.findings.comparisons import Comparison, comparisons, reference
from reports.findings.saved import Blended, Saved, blended, saved
from reports.findings.search import Importance, PruningAudit, audits, importance
from reports.findings.verdict import GridVerdict, verdict
from reports.findings.warnings import Doubt, doubts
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
    cells: Cells | None
    axes: list[AxisVerdict]
    grid: GridVerdict | None
    importances: dict[str, Importance]
    audits: list[PruningAudit]
    doubts: list[Doubt]

    @property
    def winner(self) -> Finalist | None:
        return next((finalist for finalist in self.finalists if finalist.is_winner), None)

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
    def grid_is_beside_the_point(self) -> bool:
        """Whether it is only read off the search of a model that has really lost."""
        if not (self.cells and self.grid and self.grid.verdict == "uncontrolled"):
            return False
        beaten = [pair.second for pair in self._winners_pairs if pair.outcome == "better"]
        own = [each for each in self.confirmed if each.model == self.cells.layout.model]
        return bool(own) and all(finalist in beaten for finalist in own)

    @property
    def models(self) -> list[str]:
        """Every label, in the leaderboard's order."""
        ranked = [finalist.model for finalist in self.finalists]
        return list(dict.fromkeys([*ranked, *self.study.searched]))

    @property
    def warnings(self) -> list[str]:
        return [doubt.sentence for doubt in self.doubts]

    @property
    def unfinished(self) -> bool:
        return any(self.study.done.get(stage, 0) < n for stage, n in self.study.planned.items())


def findings(study: Study) -> Findings:
    top, grid, pruning = finalists(study), cells(study), audits(study)
    axes = study_axes(study, grid) if grid else []
    first = reference(study, top)
    importances = {model: found for model in study.searched if (found := importance(study, model))}
    blend = blended(study, top)
    kept = saved(study, top, blend)
    return Findings(
        study=study,
        finalists=top,
        comparisons=comparisons(study, top),
        reference=first,
        against_reference=comparisons(study, top, first) if first else [],
        blend=blend,
        saved=kept,
        cells=grid,
        axes=axes,
        grid=verdict(study, grid) if grid else None,
        importances=importances,
        audits=pruning,
        doubts=doubts(study, top, kept, importances, pruning, grid, axes),
    )
