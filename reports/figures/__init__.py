"""A study's figures, by name and by section of the page."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from plotly import graph_objects

from reports.analysis.findings import Findings, findings
from reports.figures import curves, finalists, grid, latency, learnt, parameters, search, timeline
from reports.figures.chart import Chart, Exhibit, plain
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
    """The exhibits that a study has data for, by section of the page, by finalist and by model."""

    sections: dict[str, list[Exhibit]]
    finalists: dict[str, list[Exhibit]]
    models: dict[str, list[Exhibit]]

    def charts(self) -> Iterator[tuple[Exhibit, Chart]]:
        for exhibits in (*self.sections.values(), *self.finalists.values(), *self.models.values()):
            yield from ((exhibit, chart) for exhibit in exhibits for chart in exhibit.charts)


def gallery(found: Findings) -> Gallery:
    study = found.study
    maps = [each for each in found.maps if each.cells.compared]
    sections = {
        "leaderboard": _present(finalists.scores_on_test(found), latency.latency(study)),
        "grid": [grid.heat_maps(found, each) for each in maps],
        "profiles": [exhibit for each in maps for exhibit in grid.profiles(study, each)],
        "differences": _present(finalists.differences(found)),
        "curse": _present(finalists.winners_curse(found)),
        "search": _present(search.progress(found), search.cost(found)),
        "timeline": _present(timeline.timeline(study)),
    }
    learnt_by = {finalist.name: learnt.exhibits(study, finalist) for finalist in found.confirmed}
    if found.blend:
        learnt_by[found.blend.name] = _present(
            learnt.calibration("the blend", found.blend.record.test)
        )
    searched_first = sorted(found.models, key=lambda model: not study.of_stage("search", model))
    most_points = curves.points_per_curve(study)
    models = {model: _of_model(found, model, most_points) for model in searched_first}
    return Gallery(
        sections,
        _with_unique_names(learnt_by),
        {model: exhibits for model, exhibits in models.items() if exhibits},
    )


def _of_model(found: Findings, model: str, most_points: int) -> list[Exhibit]:
    shares = found.importances.get(model)
    return _present(
        parameters.importance(model, shares) if shares else None,
        parameters.slices(found.study, model),
        parameters.parallel(found.study, model),
        curves.curves(found.study, model, most_points),
    )


def _with_unique_names(by_finalist: dict[str, list[Exhibit]]) -> dict[str, list[Exhibit]]:
    """The first chart of a kind keeps its name, such as `columns`; others become `columns/fm`."""
    taken: set[str] = set()

    def renamed(chart: Chart, finalist: str) -> Chart:
        name = f"{chart.name}/{finalist}" if chart.name in taken else chart.name
        taken.add(name)
        return replace(chart, name=name)

    return {
        finalist: [replace(e, charts=[renamed(c, finalist) for c in e.charts]) for e in exhibits]
        for finalist, exhibits in by_finalist.items()
    }


def _present(*exhibits: Exhibit | None) -> list[Exhibit]:
    return [exhibit for exhibit in exhibits if exhibit]
