"""The finalists side by side: on the test split, and before and after fresh seeds."""

from reports import wording
from reports.figures.chart import (
    BLUE,
    GREY,
    MUTED,
    ORANGE,
    RULE,
    Chart,
    Exhibit,
    axis,
    ends,
    error_bars,
    figure_axis,
    height_for,
    lines,
    named_axis,
    points,
    span,
    strands,
    upright,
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
        [_scores(confirmed, metric) for metric in wording.METRICS],
        columns=2,
    )


def _scores(confirmed: list[Finalist], metric: Objective) -> Chart:
    label = wording.METRICS[metric]
    found = [interval_on_test(finalist, metric) for finalist in confirmed]
    dots = points(
        (each.estimate for each in found),
        range(len(found)),
        (
            lines(f.name, f"{label} {wording.mean_and_interval(each.estimate, each)}")
            for f, each in zip(confirmed, found, strict=True)
        ),
        marker={"color": [BLUE if f.is_winner else MUTED for f in confirmed], "size": 9},
        error_x=error_bars(found, GREY),
    )
    shown = span([*(each.estimate for each in found), *ends(found)], padding=0.05)
    layout = {
        "xaxis": figure_axis(f"test {label}", shown),
        "yaxis": named_axis([finalist.name for finalist in confirmed], downwards=True),
    }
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
        [_differences(rivals, metric, margin) for metric in wording.METRICS],
        columns=2,
    )


def _differences(rivals: list[Comparison], metric: Objective, margin: float) -> Chart:
    label, gaps = wording.METRICS[metric], [rival.differences[metric] for rival in rivals]
    dots = points(
        (gap.estimate for gap in gaps),
        range(len(gaps)),
        (
            lines(f"minus {rival.second.name}", wording.signed(gap.estimate), wording.span(gap))
            for rival, gap in zip(rivals, gaps, strict=True)
        ),
        marker={"color": BLUE, "size": 9},
        error_x=error_bars(gaps),
    )
    band = {
        "type": "rect",
        "x0": -margin,
        "x1": margin,
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "fillcolor": RULE,
        "line": {"width": 0},
        "layer": "below",
    }
    shown = [-margin, margin, *(gap.estimate for gap in gaps), *ends(gaps)]
    side = "right" if metric == "auc" else "left"
    layout = {
        "xaxis": axis(f"difference in test {label}", range=span(shown, padding=0.05)),
        "yaxis": named_axis([rival.second.name for rival in rivals], downwards=True),
        "shapes": [band, upright(0)],
    }
    title = f"{label} ({rivals[0].first.name} leads to the {side})"
    return Chart(f"difference_{metric}", title, [dots], layout, height_for(len(gaps)))


def winners_curse(found: Findings) -> Exhibit | None:
    metric = found.study.objective
    chosen = [finalist for finalist in found.confirmed if finalist.chosen_on]
    if not chosen:
        return None
    before = [finalist.when_chosen(metric).mean or 0.0 for finalist in chosen]
    after = [finalist.validation(metric) for finalist in chosen]
    means, rows = [figure.mean or 0.0 for figure in after], range(len(chosen))
    intervals = [figure.interval(0.0, CEILING[metric]) for figure in after]
    traces = [
        strands(
            ([(before[row], row, ""), (means[row], row, "")] for row in rows),
            line={"color": RULE, "width": 5},
            showlegend=False,
            hoverinfo="skip",
        ),
        points(
            means,
            rows,
            (
                lines(chosen[row].name, wording.mean_and_interval(means[row], intervals[row]))
                for row in rows
            ),
            name="on fresh seeds",
            marker={"color": BLUE, "size": 9},
            error_x=error_bars(intervals),
        ),
        points(
            before,
            rows,
            (lines(chosen[row].name, wording.score(before[row])) for row in rows),
            name="when chosen",
            marker={"color": ORANGE, "size": 10, "symbol": "diamond"},
        ),
    ]
    shown = span([*before, *means, *ends(intervals)], padding=0.05)
    layout = {
        "xaxis": figure_axis(f"validation {wording.METRICS[metric]}", shown),
        "yaxis": named_axis([finalist.name for finalist in chosen], downwards=True),
        "showlegend": True,
    }
    return Exhibit(
        "Validation figures when chosen, and on fresh seeds",
        "A finalist was chosen partly by luck, so trust the dot (with its 95% interval, given "
        "several seeds) over the diamond.",
        [Chart("winners_curse", "", traces, layout, 30 + height_for(len(chosen)))],
    )
