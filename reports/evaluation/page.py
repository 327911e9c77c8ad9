"""An evaluation's page and its charts."""

from collections.abc import Sequence

from reports.analysis.streamed import StreamedEstimate
from reports.evaluation import text
from reports.evaluation.backtest import SCORERS, Backtested
from reports.evaluation.findings import Evaluated
from reports.evaluation.text import EMPTY_SEGMENT, FIGURES, written
from reports.figures.chart import (
    Chart,
    Exhibit,
    Mark,
    Spec,
    axis,
    bars,
    by_row,
    height_for,
    lines,
    named_axis,
    points,
    upright,
)
from reports.figures.colours import BLUE, ORANGE
from reports.figures.learnt import calibration_axes
from reports.page.document import template

MOST_CHARTED_SEGMENTS = 40


def evaluation_html(found: Evaluated) -> str:
    reliability, segments = _reliability(found), _segments(found)
    return template("evaluation.html").render(
        found=found,
        text=text,
        reliability=reliability,
        segments=segments,
        charts={
            chart.name: chart.spec for each in (reliability, segments) for chart in each.charts
        },
    )


def backtest_html(found: Backtested) -> str:
    exhibit = Exhibit(
        "Each period's figures",
        "The bars are 95% intervals. They cover the chance in a period's rows, and no other seed.",
        [_over_periods(found, key) for key in found.keys],
        columns=2,
    )
    charts = {chart.name: chart.spec for chart in exhibit.charts}
    return template("backtest.html").render(found=found, exhibit=exhibit, charts=charts)


def _over_periods(found: Backtested, key: str) -> Chart:
    traces = []
    for (scorer, name), colour, shift in zip(
        SCORERS.items(), (BLUE, ORANGE), (-0.06, 0.06), strict=True
    ):
        estimates = {start: each.figures[scorer][key] for start, each in found.periods.items()}
        marks = (
            Mark(place + shift, each.value, lines(start, name, *written(each, key)))
            for place, (start, each) in enumerate(estimates.items())
        )
        look = {"mode": "lines+markers", "marker": {"color": colour, "size": 6}}
        traces.append(
            points(marks, name=name, error_y=_bars([*estimates.values()], colour), **look)
        )
    layout = {
        "xaxis": named_axis([*found.periods]),
        "yaxis": axis(FIGURES[key]),
        "showlegend": True,
    }
    return Chart(key, "", traces, layout)


def _bars(estimates: Sequence[StreamedEstimate], colour: str = BLUE) -> Spec:
    below = [None if each.low is None else each.value - each.low for each in estimates]
    above = [None if each.high is None else each.high - each.value for each in estimates]
    return bars(below, above, colour)


def _reliability(found: Evaluated) -> Exhibit:
    traces, top = [], 0.0
    for scorer, bins in found.overall.calibration.items():
        colour = BLUE if scorer == "model" else ORANGE
        marks = [
            Mark(
                b.predicted,
                b.observed.value - b.predicted,
                lines(
                    f"predicted {b.predicted:.4f}",
                    f"observed {b.observed.value:.4f}",
                    f"{b.rows:,} rows",
                ),
            )
            for b in bins
        ]
        errors = _bars([b.observed for b in bins], colour)
        traces.append(
            points(marks, name=scorer, marker={"color": colour, "size": 6}, error_y=errors)
        )
        top = max(top, *(b.predicted for b in bins))
    layout = calibration_axes(top) | {"showlegend": len(traces) > 1}
    return Exhibit(
        "Reliability",
        "Each dot is about a tenth of the rows. Where its 95% interval reaches zero, the "
        "predicted probability is right within chance.",
        [Chart("reliability", "", traces, layout, height=420, most_width=640)],
    )


def _segments(found: Evaluated) -> Exhibit:
    by_size = sorted(found.segments, key=lambda name: -found.segments[name].rows)
    names = [name for name in found.segments if name in by_size[:MOST_CHARTED_SEGMENTS]]
    labels = [name or EMPTY_SEGMENT for name in names]
    ranking = (
        ("difference", "auc", 0.0)
        if "difference" in found.overall.figures
        else ("model", "auc", None)
    )
    charts = []
    for scorer, key, neutral in (ranking, ("model", "rate_ratio", 1.0)) if names else ():
        own = (found.segments[name].figures.get(scorer, {}).get(key) for name in names)
        shown = {place: each for place, each in enumerate(own) if each and each.low is not None}
        marks = (
            Mark(each.value, place, lines(labels[place], *written(each, key, scorer)))
            for place, each in shown.items()
        )
        dots = points(marks, marker={"color": BLUE, "size": 8}, error_x=_bars([*shown.values()]))
        title = FIGURES[key] + " − baseline" * (scorer == "difference")
        layout = by_row(labels, axis(title), shapes=[] if neutral is None else [upright(neutral)])
        charts += [Chart(key, "", [dots], layout, height_for(len(names)))] * bool(shown)
    return Exhibit(
        f"The {len(names)} largest segments" if len(names) < len(by_size) else "The segments",
        "The bars are 95% intervals. A segment that is too small for one has no dot.",
        charts,
        columns=2,
    )
