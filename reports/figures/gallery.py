"""Every exhibit that a study has the data for."""

from collections.abc import Iterator
from dataclasses import dataclass

from reports.figures import finalists, grid, parameters, search, winner
from reports.figures.chart import Exhibit
from reports.findings.overview import Findings
from reports.ranking import of_stage


@dataclass(frozen=True)
class Gallery:
    """By the report's sections."""

    sections: dict[str, list[Exhibit]]
    models: dict[str, list[Exhibit]]

    def __iter__(self) -> Iterator[Exhibit]:
        for exhibits in (*self.sections.values(), *self.models.values()):
            yield from exhibits


def gallery(found: Findings) -> Gallery:
    study, cells, best = found.study, found.cells, found.winner
    sections = {
        "leaderboard": _present(finalists.scores_on_test(found)),
        "grid": [],
        "profiles": [],
        "differences": _present(finalists.differences(found)),
        "curse": _present(finalists.winners_curse(found)),
        "winner": [],
        "attention": _present(winner.attention(found)),
        "search": _present(search.progress(found), search.cost(found)),
        "timeline": _present(search.timeline(study)),
    }
    if cells and cells.compared and found.grid:
        sections["grid"] = [grid.heat_maps(cells, found.grid)]
        sections["profiles"] = grid.profiles(cells)
    if best and best.confirmed:
        reliability = winner.reliability(best, study.objective)
        sections["winner"] = _present(reliability, winner.columns(best))
    searched_first = sorted(found.models, key=lambda model: not of_stage(study, "search", model))
    models = {model: _of_model(found, model) for model in searched_first}
    return Gallery(sections, {model: exhibits for model, exhibits in models.items() if exhibits})


def _of_model(found: Findings, model: str) -> list[Exhibit]:
    shares = found.importances.get(model)
    return _present(
        parameters.importance(model, shares) if shares else None,
        parameters.slices(found.study, model),
        parameters.parallel(found.study, model),
        search.curves(found.study, model),
    )


def _present(*exhibits: Exhibit | None) -> list[Exhibit]:
    return [exhibit for exhibit in exhibits if exhibit]
