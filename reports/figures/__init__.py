"""A study's figures, by name and by section of the page."""

from collections.abc import Iterator
from dataclasses import dataclass

from plotly import graph_objects

from reports.figures import finalists, grid, parameters, search, winner
from reports.figures.chart import Chart, Exhibit, plain
from reports.findings.overview import Findings, findings
from reports.inputs import Study

TITLE_HEIGHT = 60


def figures(study: Study) -> dict[str, graph_objects.Figure]:
    """The report's charts by name, such as `grid_auc`, `progress` and `curves/dcap`."""
    made = {}
    for exhibit, chart in gallery(findings(study)).charts():
        title = plain(": ".join(filter(None, [exhibit.title, chart.title])))
        made[chart.name] = graph_objects.Figure(chart.spec).update_layout(
            title={"text": title, "x": 0.01, "y": 1, "yanchor": "top", "pad": {"t": 10}},
            height=chart.height + TITLE_HEIGHT,
            margin={"t": 20 + TITLE_HEIGHT},
        )
    return made


@dataclass(frozen=True)
class Gallery:
    """The exhibits that a study has data for, by section of the page and by model."""

    sections: dict[str, list[Exhibit]]
    models: dict[str, list[Exhibit]]

    def charts(self) -> Iterator[tuple[Exhibit, Chart]]:
        for exhibits in (*self.sections.values(), *self.models.values()):
            yield from ((exhibit, chart) for exhibit in exhibits for chart in exhibit.charts)


def gallery(found: Findings) -> Gallery:
    study, best = found.study, next((f for f in found.confirmed if f.is_winner), None)
    cells = found.cells if found.cells and found.cells.compared else None
    sections = {
        "leaderboard": _present(finalists.scores_on_test(found)),
        "grid": [grid.heat_maps(cells, found.grid)] if cells and found.grid else [],
        "profiles": grid.profiles(cells) if cells else [],
        "differences": _present(finalists.differences(found)),
        "curse": _present(finalists.winners_curse(found)),
        "winner": _present(winner.reliability(best, study), winner.columns(best)) if best else [],
        "attention": _present(winner.attention(found)),
        "search": _present(search.progress(found), search.cost(found)),
        "timeline": _present(search.timeline(study)),
    }
    searched_first = sorted(found.models, key=lambda model: not study.of_stage("search", model))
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
