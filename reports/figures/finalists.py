"""The finalists side by side: on the test split, and before and after fresh seeds."""

from itertools import count

from reports.analysis.comparisons import Comparison, interval_on_test
from reports.analysis.findings import Findings
from reports.analysis.ranking import CEILING
from reports.figures.chart import (
    FULL_HEIGHT,
    Chart,
    Exhibit,
    Mark,
    axis,
    by_row,
    height_for,
    lines,
    points,
    strands,
    upright,
)
from reports.figures.colours import BLUE, GREY, MUTED, ORANGE, RULE
from reports.figures.scales import (
    figure_axis,
    span_with_bars,
    usual,
    with_intervals,
)
from reports.records import Objective, direction
from reports.wording import phrases

TICKS = 5  # more would run into each other beside long names


def _on_arrows(charts: list[Chart]) -> str:
    has_one = any(chart.traces[1:] for chart in charts)  # the first trace has the dots
    return " An arrow marks what goes on beyond the scale." * has_one


def scores_on_test(found: Findings) -> Exhibit | None:
    confirmed = found.confirmed
    if len(confirmed) + bool(found.blend) < 2:
        return None
    covers = "other seeds and another test set"
    if found.blend or any(len(finalist.confirmed) == 1 for finalist in confirmed):
        covers = "another test set and, where there are several, other seeds"
    charts = [_scores(found, metric) for metric in found.study.metrics]
    return Exhibit(
        "Test figures of the finalists",
        f"Bars are 95% intervals that cover {covers}; all finalists share their test rows, so "
        f"bars may overlap where the paired difference is clear.{_on_arrows(charts)}",
        charts,
        columns=2,
    )


def _scores(found: Findings, metric: Objective) -> Chart:
    label = phrases.METRICS[metric]
    names = [finalist.name for finalist in found.confirmed]
    scores = [interval_on_test(finalist, metric) for finalist in found.confirmed]
    colours = [BLUE if finalist is found.recommended else MUTED for finalist in found.confirmed]
    if found.blend:
        place = 0 if found.blend is found.recommended else len(names)  # as in the leaderboard
        names.insert(place, found.blend.name)
        scores.insert(place, found.blend.interval_on_test(metric))
        colours.insert(place, BLUE if found.blend is found.recommended else MUTED)
    marks = [
        Mark(score.estimate, row, lines(name, phrases.mean_and_interval(score.estimate, score)))
        for row, (name, score) in enumerate(zip(names, scores, strict=True))
    ]
    shown = span_with_bars(usual([each.estimate for each in scores], direction(metric)), scores)
    traces = with_intervals(marks, scores, shown, "x", GREY, marker={"color": colours, "size": 9})
    layout = by_row(names, figure_axis(f"test {label}", shown, TICKS))
    return Chart(f"test_{metric}", label, traces, layout, height_for(len(names)))


def differences(found: Findings) -> Exhibit | None:
    rivals = found.against_reference
    if not rivals:
        return None
    margin = found.study.margin
    charts = [_differences(rivals, metric, margin) for metric in found.study.metrics]
    return Exhibit(
        f"{rivals[0].first.name} minus each other finalist, on the test split",
        "A bar that misses the dotted zero is a real difference, and one wholly inside the grey "
        f"band of ±{margin:g} is too small to matter. The verdicts go by "
        f"{phrases.METRICS[found.study.objective]}.{_on_arrows(charts)}",
        charts,
        columns=2,
    )


def _differences(rivals: list[Comparison], metric: Objective, margin: float) -> Chart:
    label, gaps = phrases.METRICS[metric], [rival.differences[metric] for rival in rivals]
    names, means = [rival.second.name for rival in rivals], [gap.estimate for gap in gaps]
    marks = [
        Mark(
            gap.estimate,
            row,
            lines(f"minus {name}", phrases.signed(gap.estimate), phrases.span(gap)),
        )
        for row, (name, gap) in enumerate(zip(names, gaps, strict=True))
    ]
    band = {"type": "rect", "x0": -margin, "x1": margin, **FULL_HEIGHT}
    band |= {"fillcolor": RULE, "line": {"width": 0}, "layer": "below"}
    # The reference is one of the finalists, at zero, and the worst rival has the largest lead.
    shown = span_with_bars([-margin, margin, *usual([0.0, *means], -direction(metric))], gaps)
    across = axis(f"difference in test {label}", range=shown, nticks=TICKS)
    layout = by_row(names, across, shapes=[band, upright(0)])
    side = "left" if metric == "logloss" else "right"
    title = f"{label} ({rivals[0].first.name} leads to the {side})"
    traces = with_intervals(marks, gaps, shown, "x")
    return Chart(f"difference_{metric}", title, traces, layout, height_for(len(gaps)))


def winners_curse(found: Findings) -> Exhibit | None:
    metric = found.study.objective
    chosen = [finalist for finalist in found.confirmed if finalist.chosen_on]
    if len(chosen) < 2:
        return None
    before = [finalist.when_chosen(metric).mean or 0.0 for finalist in chosen]
    after = [finalist.validation(metric) for finalist in chosen]
    names, means = [f.name for f in chosen], [figure.mean or 0.0 for figure in after]
    intervals = [figure.interval(0.0, CEILING[metric]) for figure in after]
    fresh = map(lines, names, map(phrases.mean_and_interval, means, intervals))
    shown = span_with_bars(usual([*before, *means], direction(metric)), intervals)
    traces = [
        strands(
            ([Mark(before[row], row), Mark(means[row], row)] for row in range(len(chosen))),
            line={"color": RULE, "width": 5},
            showlegend=False,
            hoverinfo="skip",
        ),
        *with_intervals(
            list(map(Mark, means, count(), fresh)), intervals, shown, "x", name="on fresh seeds"
        ),
        points(
            map(Mark, before, count(), map(lines, names, map(phrases.score, before))),
            name="when chosen",
            marker={"color": ORANGE, "size": 13, "symbol": "diamond-open", "line": {"width": 2}},
        ),
    ]
    across = figure_axis(f"validation {phrases.METRICS[metric]}", shown, TICKS)
    layout = by_row(names, across, showlegend=True)
    return Exhibit(
        "Validation figures when chosen, and on fresh seeds",
        "A finalist was chosen partly by luck, so trust the dot (with its 95% interval, given "
        "several seeds) over the diamond.",
        [Chart("winners_curse", "", traces, layout, 30 + height_for(len(chosen)))],
    )
