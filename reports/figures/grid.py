"""The grid as heat maps, and each of its axes on its own."""

import numpy as np
from numpy.typing import NDArray

from reports import wording
from reports.figures.chart import (
    LEAST_SPAN,
    Chart,
    Exhibit,
    Spec,
    colour_bar,
    error_bars,
    figure_axis,
    lines,
    named_axis,
    points,
    shades,
    span,
    span_with_bars,
)
from reports.figures.colours import (
    BLUE,
    GREY,
    INK,
    RULE,
)
from reports.findings.grid import Cells
from reports.findings.verdict import GridVerdict, rectangle
from reports.inputs import Objective
from reports.ranking import CEILING
from reports.statistics import blocks
from reports.statistics.factorial import Position, level_weights
from reports.statistics.seeds import over_seeds

SPAN_OF_UNKNOWN_NOISE = 0.01
CELL_WIDTH, CELL_HEIGHT = 54, 54
MOST_COLUMNS_SIDE_BY_SIDE = 6


def heat_maps(cells: Cells, verdict: GridVerdict) -> Exhibit:
    grid = cells.layout
    if not cells.controlled:
        reading = (
            "Each cell gives its best search trial and its number of trials, in grey with † where "
            "all were pruned; deeper blue is better, but more trials alone also raise a cell."
        )
    elif cells.can_compare:
        reading = (
            f"Each cell gives its mean over {cells.seeds} seeds ± a 95% interval; deeper blue "
            "is better, bold cells with a dot can't be told from the best, and the framed one is "
            "the cheapest of those."
        )
    else:
        reading = "Deeper blue is better, but the seeds are too few to tell single cells apart."
    return Exhibit(
        f"Validation figures of {grid.model} by {grid.rows} and {grid.columns}",
        reading,
        [_heat_map(cells, verdict, metric) for metric in ("auc", "logloss")],
        columns=2 if cells.shape[1] <= MOST_COLUMNS_SIDE_BY_SIDE else 1,
    )


def colour_range(cells: Cells, metric: Objective) -> list[float]:
    """A range so wide that differences within the noise take up at most a third of it."""
    least = SPAN_OF_UNKNOWN_NOISE
    if cells.can_compare:
        noise = float(np.median(blocks.simultaneous_half_widths(cells.scores(metric))))
        least = max(LEAST_SPAN, 3 * noise)
    coloured = [at for at in cells.compared if not cells.at[at].all_pruned] or cells.compared
    means = cells.means(metric)
    return span((float(means[at]) for at in coloured), least)


def _heat_map(cells: Cells, verdict: GridVerdict, metric: Objective) -> Chart:
    grid, (height, width) = cells.layout, cells.shape
    tied = cells.tied_with_best(metric)
    rows = [[(i, j) for j in range(width)] for i in range(height)]
    low, high = colour_range(cells, metric)
    pruned = {position for position, cell in cells.at.items() if cell.all_pruned}
    heat = {
        "type": "heatmap",
        "z": [
            [None if at in pruned else cells.figure(at, metric).mean for at in row] for row in rows
        ],
        "hoverongaps": False,
        "hovertext": [[_hover(cells, position, metric) for position in row] for row in rows],
        "hoverinfo": "text",
        "xgap": 3,
        "ygap": 3,
        "zmin": low,
        "zmax": high,
        "colorscale": shades(metric),
        "colorbar": colour_bar(),
    }
    # An early epoch's figure on the same scale would paint a pattern that is only the pruning's.
    greyed = heat | {
        "z": [[low if position in pruned else None for position in row] for row in rows],
        "colorscale": [(0, RULE), (1, RULE)],
        "showscale": False,
    }
    labels = {
        "type": "scatter",
        "mode": "text",
        "hoverinfo": "skip",
        "textfont": {"size": 12},
        "x": [j for _, j in cells.at],
        "y": [i for i, _ in cells.at],
        "text": [_label(cells, position, metric, position in tied) for position in cells.at],
    }
    layout = {
        "xaxis": named_axis(grid.column_values, grid.columns) | {"side": "top"},
        "yaxis": named_axis(grid.row_values, grid.rows, downwards=True),
        "shapes": [_frame(verdict.recommended)] if verdict.recommended else [],
        "margin": {"l": 8, "r": 2, "t": 8, "b": 8},
    }
    better = "higher" if metric == "auc" else "lower"
    return Chart(
        f"grid_{metric}",
        f"{wording.METRICS[metric]} ({better} is better)",
        [heat, labels, greyed] if pruned else [heat, labels],
        layout,
        height=100 + CELL_HEIGHT * height,
        least_width=50 + CELL_WIDTH * width,
    )


def _label(cells: Cells, position: Position, metric: Objective, tied: bool) -> str:
    cell, figure = cells.at[position], cells.figure(position, metric)
    if figure.mean is None:
        return _small(cell.losses.replace(", ", "<br>") or "no trial")
    mean = wording.score(figure.mean) + ("†" if cell.all_pruned else "")
    if not cells.controlled:
        return f"{mean}<br>{_small(wording.counted(len(cell.trials), 'trial'))}"
    if position in cells.ruined:
        return f"{mean}<br>{_small('ruined trial')}"
    if (found := cells.interval(position, metric)) is None:
        return mean
    interval = _small("too noisy" if found.is_too_wide else wording.plus_minus(found))
    return f"<b>•{mean}</b><br>{interval}" if tied else f"{mean}<br>{interval}"


def _small(text: str) -> str:
    return f'<span style="font-size:10px">{text}</span>'


def _hover(cells: Cells, position: Position, metric: Objective) -> str:
    cell, figure = cells.at[position], cells.figure(position, metric)
    score = wording.mean_and_interval(figure.mean, cells.interval(position, metric))
    cost = over_seeds(trial.seconds for trial in cell.counted).mean
    return lines(
        cell.name,
        f"{wording.METRICS[metric]} {score}",
        wording.counted(len(cell.trials), "trial") + (", all pruned" if cell.all_pruned else ""),
        cell.losses,
        f"{wording.duration(cost)} a trial" if cost else "",
    )


def _frame(position: Position) -> Spec:
    i, j = position
    corners = {"x0": j - 0.48, "x1": j + 0.48, "y0": i - 0.48, "y1": i + 0.48}
    return {"type": "rect", "line": {"color": INK, "width": 2}, **corners}


def profiles(cells: Cells) -> list[Exhibit]:
    """AUC and Logloss against each axis, unless pruned cells would decide the lines' shape."""
    compared = cells.is_compared
    if not cells.controlled:
        # A search leaves too many holes to fill from the other cells.
        compared = np.zeros_like(compared)
        compared[np.ix_(*rectangle(cells))] = True
    if any(cell.all_pruned for position, cell in cells.at.items() if compared[position]):
        return []
    exhibits = []
    for axis in (1, 0):
        name, other = cells.layout.axes[axis][0], cells.layout.axes[1 - axis][0]
        if compared.any(axis=1 - axis).sum() < 2:
            continue
        doubt = "it has no interval, as each cell has one seed"
        if cells.seeds > 1:
            doubt = "its bars are 95% intervals over seeds"
        exhibits.append(
            Exhibit(
                f"AUC and Logloss against {name}",
                f"Grey dots are cells, and the line is their mean over {other}; {doubt}.",
                [_profile(cells, compared, axis, metric) for metric in ("auc", "logloss")],
                columns=2,
            )
        )
    return exhibits


def _profile(cells: Cells, compared: NDArray[np.bool_], axis: int, metric: Objective) -> Chart:
    name, values = cells.layout.axes[axis]
    label = wording.METRICS[metric]
    scores = cells.scores(metric) if cells.controlled else cells.means(metric)[compared][:, None]
    levels = np.flatnonzero(compared.any(axis=1 - axis)).tolist()
    means = dict(zip(levels, map(over_seeds, level_weights(compared, axis) @ scores), strict=True))
    intervals = {level: mean.interval(0.0, CEILING[metric]) for level, mean in means.items()}
    of_cells = [
        (at[axis] + 0.12, cells.figure(at, metric).mean, _hover(cells, at, metric))
        for at in cells.at
        if compared[at]
    ]
    of_values = []
    for i, mean in means.items():
        text = wording.mean_and_interval(mean.mean, intervals[i])
        of_values.append((i, mean.mean, lines(wording.settings({name: values[i]}), text)))
    dots = points(of_cells, marker={"color": GREY, "size": 5})
    look = {"mode": "lines+markers", "marker": {"color": BLUE, "size": 8}}
    line = points(of_values, error_y=error_bars(intervals.values()), **look)
    shown = span_with_bars(colour_range(cells, metric), intervals.values())
    layout = {"xaxis": named_axis(values, name), "yaxis": figure_axis(f"validation {label}", shown)}
    return Chart(f"{metric}_against/{name}", label, [dots, line], layout, height=250)
