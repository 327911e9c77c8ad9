"""The finalists side by side: on the test split, and before and after fresh seeds."""

from itertools import count

from reports import wording
from reports.figures.chart import (
    FULL_HEIGHT,
    Chart,
    Exhibit,
    axis,
    by_row,
    error_bars,
    figure_axis,
    height_for,
    lines,
    points,
    span_with_bars,
    strands,
    upright,
)
from reports.figures.colours import (
    BLUE,
    GREY,
    MUTED,
    ORANGE,
    RULE,
)
from reports.findings.comparisons import Comparison, interval_on_test
from reports.findings.finalists import Finalist
from reports.findings.overview import Findings
from reports.inputs import Objective
from reports.ranking import CEILING


def scores_on_test(found: Findings) -> Exhibit | None:
    confirmed = found.confirmed
    if len(confirmed) < 2:
        return None
    covers = "other seeds and another test set"
    if any(len(finalist.confirmed) == 1 for finalist in confirmed):
        covers = "another test set and, where there are several, other seeds"
    return Exhibit(
        "Test figures of the finalists",
        f"Bars are 95% intervals that cover {covers}; all finalists share their test rows, so "
        "bars may overlap where the paired difference is clear.",
        [_scores(confirmed, metric) for metric in found.study.metrics],
        columns=2,
    )


def _scores(confirmed: list[Finalist], metric: Objective) -> Chart:
    label = wording.METRICS[metric]
    found = [interval_on_test(finalist, metric) for finalist in confirmed]
    names, means = [f.name for f in confirmed], [each.estimate for each in found]
    texts = [f"{label} {wording.mean_and_interval(each.estimate, each)}" for each in found]
    marks = zip(means, count(), map(lines, names, texts))
    colours = [BLUE if finalist.is_winner else MUTED for finalist in confirmed]
    dots = points(marks, marker={"color": colours, "size": 9}, error_x=error_bars(found, GREY))
    shown = span_with_bars(means, found)
    layout = by_row(names, figure_axis(f"test {label}", shown))
    return Chart(f"test_{metric}", label, [dots], layout, height_for(len(found)))


def differences(found: Findings) -> Exhibit | None:
    rivals = found.against_reference
    if not rivals:
        return None
    margin = found.study.margin
    return Exhibit(
        f"{rivals[0].first.name} minus each other finalist, on the test split",
        "A bar that misses the dotted zero is a real difference, and one wholly inside the grey "
        f"band of ±{margin:g} is too small to matter. A dot without a bar is {wording.TOO_WIDE}.",
        [_differences(rivals, metric, margin) for metric in found.study.metrics],
        columns=2,
    )


def _differences(rivals: list[Comparison], metric: Objective, margin: float) -> Chart:
    label, gaps = wording.METRICS[metric], [rival.differences[metric] for rival in rivals]
    names, means = [rival.second.name for rival in rivals], [gap.estimate for gap in gaps]
    marks = [
        (gap.estimate, row, lines(f"minus {name}", wording.signed(gap.estimate), wording.span(gap)))
        for row, (name, gap) in enumerate(zip(names, gaps, strict=True))
    ]
    dots = points(marks, marker={"color": BLUE, "size": 9}, error_x=error_bars(gaps))
    band = {"type": "rect", "x0": -margin, "x1": margin, **FULL_HEIGHT}
    band |= {"fillcolor": RULE, "line": {"width": 0}, "layer": "below"}
    shown = span_with_bars([-margin, margin, *means], gaps)
    across = axis(f"difference in test {label}", range=shown)
    layout = by_row(names, across, shapes=[band, upright(0)])
    side = "left" if metric == "logloss" else "right"
    title = f"{label} ({rivals[0].first.name} leads to the {side})"
    return Chart(f"difference_{metric}", title, [dots], layout, height_for(len(gaps)))


def winners_curse(found: Findings) -> Exhibit | None:
    metric = found.study.objective
    chosen = [finalist for finalist in found.confirmed if finalist.chosen_on]
    if not chosen:
        return None
    before = [finalist.when_chosen(metric).mean or 0.0 for finalist in chosen]
    after = [finalist.validation(metric) for finalist in chosen]
    names, means = [f.name for f in chosen], [figure.mean or 0.0 for figure in after]
    intervals = [figure.interval(0.0, CEILING[metric]) for figure in after]
    fresh = map(wording.mean_and_interval, means, intervals)
    traces = [
        strands(
            ([(before[row], row, ""), (means[row], row, "")] for row in range(len(chosen))),
            line={"color": RULE, "width": 5},
            showlegend=False,
            hoverinfo="skip",
        ),
        points(
            zip(means, count(), map(lines, names, fresh)),
            name="on fresh seeds",
            marker={"color": BLUE, "size": 9},
            error_x=error_bars(intervals),
        ),
        points(
            zip(before, count(), map(lines, names, map(wording.score, before))),
            name="when chosen",
            marker={"color": ORANGE, "size": 10, "symbol": "diamond"},
        ),
    ]
    shown = span_with_bars([*before, *means], intervals)
    across = figure_axis(f"validation {wording.METRICS[metric]}", shown)
    layout = by_row(names, across, showlegend=True)
    return Exhibit(
        "Validation figures when chosen, and on fresh seeds",
        "A finalist was chosen partly by luck, so trust the dot (with its 95% interval, given "
        "several seeds) over the diamond.",
        [Chart("winners_curse", "", traces, layout, 30 + height_for(len(chosen)))],
    )
