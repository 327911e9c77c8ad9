"""The score against the latency, with the limit on it and what that cost."""

from reports.analysis.latency import Timed, timed_results
from reports.figures.chart import Chart, Exhibit, Mark, axis, lines, points, tick, upright
from reports.figures.colours import BLUE, GREEN, GREY, ORANGE
from reports.figures.scales import figure_axis, logarithmic, off_scale, span, usual
from reports.inputs import Study
from reports.records import direction
from reports.wording import phrases

MOST_NAMED = 8  # more names would lie on each other
_KINDS = {
    "search": ("search trials", {"color": GREY, "size": 6}),
    "finalist": ("finalists", {"color": BLUE, "size": 10}),
    "blend": ("blend", {"color": GREEN, "size": 11, "symbol": "diamond"}),
}
_LIMIT = {"name": "limit", "showlegend": True}
_RING = {"color": ORANGE, "size": 20, "symbol": "circle-open", "line": {"width": 2}}


def latency(study: Study) -> Exhibit | None:
    results, limit = timed_results(study), study.latency_limit_ms
    if len(results) < (1 if limit else 2):
        return None

    def mark(each: Timed) -> Mark:
        figures = f"{phrases.score(each.score)} in {each.latency_ms:.1f} ms"
        return Mark(each.latency_ms, each.score, lines(each.name, figures), each.trial)

    traces = [
        points(map(mark, own), name=name, marker=marker)
        for kind, (name, marker) in _KINDS.items()
        if (own := [each for each in results if each.kind == kind])
    ]
    if saved := [each for each in results if each.is_saved]:
        traces.append(points(map(mark, saved), name="recommended", marker=_RING))
    named = [each for each in results if each.kind == "finalist"]
    # Only search trials may be left off the scale, since the choice is among the others.
    scores = usual([each.score for each in results], direction(study.objective))
    shown = span([*scores, *(each.score for each in results if each.kind != "search")], padding=0.1)
    traces += off_scale(map(mark, results), shown)
    if len(named) <= MOST_NAMED:
        look = {"textposition": "top center", "text": [tick(each.name) for each in named]}
        for trace in (each for each in traces if each["name"] == "finalists"):
            trace |= look | {"mode": "markers+text", "cliponaxis": False}
    times = [*(each.latency_ms for each in results), *([limit] if limit else [])]
    label = f"validation {phrases.METRICS[study.objective]}"
    layout = {
        "xaxis": axis(f"ms to rank {study.timed_rows:,} candidates", **logarithmic(times)),
        "yaxis": figure_axis(label, shown),
        "shapes": [upright(limit) | _LIMIT] if limit else [],
        "showlegend": True,
    }
    return Exhibit(
        f"{label[0].upper()}{label[1:]} against latency",
        "A latency is the median time to score and sort the raw rows, on one thread. A search "
        "trial has one seed, so the highest of them are partly luck.",
        [Chart("latency", "", traces, layout)],
    )
