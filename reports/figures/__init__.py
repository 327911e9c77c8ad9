"""A study's figures."""

from plotly import graph_objects

from reports.figures.chart import plain
from reports.figures.gallery import gallery
from reports.findings.overview import findings
from reports.inputs import Study

TITLE_HEIGHT = 60


def figures(study: Study) -> dict[str, graph_objects.Figure]:
    """The report's charts by name, such as `grid_auc`, `progress` and `curves/dcap`."""
    made = {}
    for exhibit in gallery(findings(study)):
        for chart in exhibit.charts:
            title = plain(": ".join(filter(None, [exhibit.title, chart.title])))
            made[chart.name] = graph_objects.Figure(chart.spec).update_layout(
                title={"text": title, "x": 0.01, "y": 1, "yanchor": "top", "pad": {"t": 10}},
                height=chart.height + TITLE_HEIGHT,
                margin={"t": 20 + TITLE_HEIGHT},
            )
    return made
