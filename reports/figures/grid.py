"""The grid as heat maps, and each of its axes on its own."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from reports.analysis.findings import Findings
from reports.analysis.grid.cells import Cell, Cells
from reports.analysis.grid.departures import Position
from reports.analysis.grid.factorial import level_weights
from reports.analysis.grid.verdicts import GridVerdict
from reports.analysis.intervals import ROUNDING, Interval, over_seeds
from reports.analysis.ranking import rank_key
from reports.figures.chart import (
    CHARACTER_WIDTH,
    LONGEST_TICK,
    Chart,
    Exhibit,
    Mark,
    Spec,
    colour_bar,
    lines,
    named_axis,
    points,
    shades,
)
from reports.figures.colours import GREY, INK, RULE
from reports.figures.scales import (
    LEAST_SPAN,
    figure_axis,
    off_scale,
    span,
    span_with_bars,
    usual,
    with_intervals,
)
from reports.inputs import Study
from reports.records import Objective, direction
from reports.wording import phrases
from reports.wording.grid import cell_losses, cell_name

SPAN_OF_UNKNOWN_NOISE = 0.01
ERRORS_IN_SPAN = 15  # noise alone spreads the cells over about five standard errors
CELL_WIDTH, CELL_HEIGHT = 54, 44
MOST_COLUMNS_SIDE_BY_SIDE = 6


def heat_maps(found: Findings, verdict: GridVerdict) -> Exhibit:
    study, cells, grid = found.study, verdict.cells, verdict.cells.layout
    reading = "Each cell gives one seed's score."
    if not cells.controlled:
        reading = (
            "Each cell gives its best search trial, in grey with † if that was pruned, and its "
            "number of trials; more trials alone also raise a cell's figure."
        )
        if cells.trials_left_out:
            others = phrases.counted(cells.trials_left_out, "trial")
            reading += f" The map leaves out {others} at other values, which may be better."
    elif cells.rounds > 1:
        reading = f"Each cell gives its mean over {cells.rounds} seeds."
    if cells.controlled and grid.held:
        reading += f" All have {phrases.settings(grid.held)}."
    if cells.controlled and verdict.analysis.noise:
        noise = f"{phrases.gap(verdict.analysis.noise)} {phrases.METRICS[study.objective]}"
        reading += f" One seed's noise is {noise} (sd)."
    framed = found.recommended_cell(verdict)
    reading += " Stronger blue is better."
    if framed:
        reading += (
            f" The frame is at the {'leading' if found.unfinished else 'recommended'} values."
        )
    if any(_off_scale(verdict, metric) for metric in study.metrics):
        reading += " A cell with ▼ is far worse than the colours reach."
    suffix = f"/{grid.rows}" * (verdict is not found.grid)
    return Exhibit(
        f"Validation figures of {grid.model} by {' and '.join(grid.names)}",
        reading,
        [_heat_map(verdict, metric, framed, f"grid_{metric}{suffix}") for metric in study.metrics],
        columns=2 if cells.shape[1] <= MOST_COLUMNS_SIDE_BY_SIDE else 1,
    )


def _coloured(cells: Cells, metric: Objective) -> dict[Position, float]:
    """Leaves out pruned trials, whose early figures would paint the pruning's pattern."""
    whole = [at for at in cells.compared if not cells.is_from_pruned(at, metric)]
    means = cells.means(metric)
    return {at: float(means[at]) for at in whole or cells.compared}


def colour_range(verdict: GridVerdict, metric: Objective) -> list[float]:
    """A range so wide that differences within the noise or the margin take up a third at most."""
    cells, least = verdict.cells, SPAN_OF_UNKNOWN_NOISE
    if (error := cells.cell_error(metric)) is not None:
        least = max(LEAST_SPAN, ERRORS_IN_SPAN * error)
    least = max(least, 3 * verdict.margin)
    return span(usual(list(_coloured(cells, metric).values()), direction(metric)), least)


def _off_scale(verdict: GridVerdict, metric: Objective) -> set[Position]:
    cells = verdict.cells
    worst = min(direction(metric) * end for end in colour_range(verdict, metric))
    merits = direction(metric) * cells.means(metric)
    beyond = (at for at in cells.at if merits[at] < worst - ROUNDING)
    return {at for at in beyond if not cells.is_from_pruned(at, metric)}


def _heat_map(verdict: GridVerdict, metric: Objective, framed: Position | None, name: str) -> Chart:
    cells = verdict.cells
    grid, (height, width) = cells.layout, cells.shape
    label, (low, high) = phrases.METRICS[metric], colour_range(verdict, metric)
    means = {at: cells.figure(at, metric).mean for at in cells.at}
    # These are drawn too, as a gap could be neither hovered nor clicked.
    grey = {
        at
        for at, cell in cells.at.items()
        if cell.trials and (means[at] is None or cells.is_from_pruned(at, metric))
    }

    def each(value: Callable[[Position], object]) -> list[list[object]]:
        return [[value((i, j)) for j in range(width)] for i in range(height)]

    heat = {
        "type": "heatmap",
        "z": each(lambda at: None if at in grey else means[at]),
        "hoverongaps": False,
        "hovertext": each(lambda at: _hover(cells, at, metric)),
        "customdata": each(lambda at: _numbers(cells.at[at], metric)),
        "hoverinfo": "text",
        "xgap": 3,
        "ygap": 3,
        "zmin": low,
        "zmax": high,
        "colorscale": shades(metric),
        "colorbar": colour_bar(),
    }
    greyed = heat | {
        "z": each(lambda at: low if at in grey else None),
        "colorscale": [(0, RULE), (1, RULE)],
        "showscale": False,
    }
    signs = dict.fromkeys(_off_scale(verdict, metric), "▼")
    labels = {
        "type": "scatter",
        "mode": "text",
        "hoverinfo": "skip",
        "textfont": {"size": 12},
        "x": [j for _, j in cells.at],
        "y": [i for i, _ in cells.at],
        "text": [_label(cells, at, metric, signs.get(at, "")) for at in cells.at],
    }
    layout = {
        "xaxis": named_axis(grid.column_values, grid.columns) | {"side": "top"},
        "yaxis": named_axis(grid.row_values, grid.rows, downwards=True),
        "shapes": [_frame(framed)] if framed else [],
        "margin": {"l": 8, "r": 2, "t": 8, "b": 8},
    }
    longest = min(LONGEST_TICK, max(len(phrases.short(value)) for value in grid.row_values))
    return Chart(
        name,
        f"{label} ({'higher' if direction(metric) > 0 else 'lower'} is better)",
        [heat, labels, greyed] if grey else [heat, labels],
        layout,
        height=100 + CELL_HEIGHT * height,
        least_width=36 + CHARACTER_WIDTH * longest + CELL_WIDTH * width,
    )


def _numbers(cell: Cell, metric: Objective) -> list[int]:
    """Of all the cell's trials, the best first."""
    ranked = sorted(cell.trials, key=lambda trial: rank_key([trial], metric), reverse=True)
    return [trial.trial for trial in ranked]


def _label(cells: Cells, position: Position, metric: Objective, sign: str) -> str:
    cell, figure = cells.at[position], cells.figure(position, metric)
    if figure.mean is None:
        return _small(cell_losses(cell).replace(", ", "<br>") or "no trial")
    mean = sign + phrases.score(figure.mean) + "†" * cells.is_from_pruned(position, metric)
    if not cells.controlled:
        return f"{mean}<br>{_small(phrases.counted(len(cell.trials), 'trial'))}"
    return f"{mean}<br>{_small('ruined trial')}" if position in cells.ruined else mean


def _small(text: str) -> str:
    return f'<span style="font-size:10px">{text}</span>'


def _hover(cells: Cells, position: Position, metric: Objective) -> str:
    cell, figure = cells.at[position], cells.figure(position, metric)
    score = phrases.mean_and_interval(figure.mean, cells.interval(position, metric))
    cost = over_seeds(trial.seconds for trial in cell.counted).mean
    return lines(
        cell_name(cell),
        f"{phrases.METRICS[metric]} {score}",
        phrases.counted(len(cell.trials), "trial") + (", all pruned" if cell.all_pruned else ""),
        cell_losses(cell),
        f"{phrases.duration(cost)} a trial" if cost else "",
    )


def _frame(position: Position) -> Spec:
    i, j = position
    corners = {"x0": j - 0.48, "x1": j + 0.48, "y0": i - 0.48, "y1": i + 0.48}
    return {"type": "rect", "line": {"color": INK, "width": 2}, **corners}


def profiles(study: Study, verdict: GridVerdict) -> list[Exhibit]:
    """Each metric against each axis, unless pruned trials would decide the lines' shape."""
    cells, judged = verdict.cells, {axis.name: axis.means for axis in verdict.axes}
    # A search leaves too many holes to fill from the other cells.
    compared = cells.is_compared if cells.controlled else cells.rectangle()
    if any(cells.is_from_pruned(at, study.objective) for at in cells.at if compared[at]):
        return []
    exhibits = []
    for along in (0, 1):
        name, other = cells.layout.axes[along][0], cells.layout.axes[1 - along][0]
        if name not in cells.layout.judged or compared.any(axis=1 - along).sum() < 2:
            continue
        doubt = "it has no intervals, as the noise can't be measured"
        bars = {study.objective: judged.get(name, {})}
        if judged.get(name):
            label = phrases.METRICS[study.objective]
            doubt = f"its bars for {label} are 95% intervals, from the noise of the whole grid"
        exhibits.append(
            Exhibit(
                f"Validation figures against {name}",
                f"Grey dots are cells, and the line is their mean{f' over {other}' * bool(other)}; "
                f"{doubt}.",
                [_profile(verdict, compared, along, m, bars.get(m, {})) for m in study.metrics],
                columns=2,
            )
        )
    return exhibits


def _profile(
    verdict: GridVerdict,
    compared: NDArray[np.bool_],
    along: int,
    metric: Objective,
    intervals: dict[int, Interval],
) -> Chart:
    cells = verdict.cells
    name, values = cells.layout.axes[along]
    label, of_cell = phrases.METRICS[metric], cells.means(metric)
    means = {level: interval.estimate for level, interval in intervals.items()}
    if not means:
        levels = np.flatnonzero(compared.any(axis=1 - along)).tolist()
        weighted = level_weights(compared, along) @ of_cell[compared]
        means = dict(zip(levels, weighted.tolist(), strict=True))
    of_cells = [
        Mark(at[along] + 0.12, of_cell[at], _hover(cells, at, metric), _numbers(cell, metric))
        for at, cell in cells.at.items()
        if compared[at]
    ]
    of_values = []
    for level, mean in means.items():
        text = phrases.mean_and_interval(mean, intervals.get(level))
        of_values.append(Mark(level, mean, lines(phrases.settings({name: values[level]}), text)))
    shown = span_with_bars(colour_range(verdict, metric), intervals.values())
    bars = [intervals.get(level) for level in means]
    traces = [
        points(of_cells, marker={"color": GREY, "size": 5}),
        *with_intervals(of_values, bars, shown, "y", mode="lines+markers"),
        *off_scale(of_cells, shown),
    ]
    layout = {"xaxis": named_axis(values, name), "yaxis": figure_axis(f"validation {label}", shown)}
    return Chart(f"{metric}_against/{name}", label, traces, layout, height=250)
