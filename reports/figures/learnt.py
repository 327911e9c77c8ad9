"""What the confirmed models have learnt: calibration, columns and attention."""

import itertools
import math

import numpy as np

from reports.analysis.finalists import Finalist
from reports.analysis.intervals import Interval, critical, over_seeds
from reports.figures.chart import (
    CHARACTER_WIDTH,
    LONGEST_TICK,
    Chart,
    Exhibit,
    Mark,
    Spec,
    axis,
    by_row,
    lines,
    lying_bars,
    named_axis,
    points,
    shades,
)
from reports.figures.colours import (
    BLUE,
    INK,
    MUTED,
    SHADES,
)
from reports.figures.scales import (
    error_bars,
    span_with_bars,
    with_intervals,
)
from reports.inputs import Study
from reports.records import Evaluation
from reports.wording import phrases

MOST_COLUMNS = 25
MOST_UNFOLDED_HEADS = 12
MOST_ANNOTATED_FIELDS = 6
FIELD_SIZE = 18  # pixels, of a row or a column of attention; less and their names would touch


def exhibits(study: Study, finalist: Finalist) -> list[Exhibit]:
    best = finalist.best_run(study.objective)
    name = finalist.name + " (its best seed)" * (len(finalist.confirmed) > 1)
    found = (calibration(name, best.test), columns(finalist), attention(study, finalist))
    return [exhibit for exhibit in found if exhibit]


def calibration(name: str, test: Evaluation | None) -> Exhibit | None:
    if test is None or not test.calibration:
        return None
    bins = test.calibration
    gaps = [
        Interval(
            b.observed - b.predicted,
            critical() * math.sqrt(b.predicted * (1 - b.predicted) / (b.effective_rows or b.rows)),
            limits=(-b.predicted, 1 - b.predicted),
        )
        for b in bins
    ]
    marks = [
        Mark(
            b.predicted,
            gap.estimate,
            lines(
                f"predicted {phrases.score(b.predicted)}",
                f"observed {phrases.score(b.observed)}",
                phrases.counted(b.rows, "row"),
            ),
        )
        for b, gap in zip(bins, gaps, strict=True)
    ]
    dots = points(marks, marker={"color": BLUE, "size": 6}, error_y=error_bars(gaps, BLUE))
    layout = calibration_axes(max(b.predicted for b in bins))
    return Exhibit(
        f"Calibration of {name}",
        "Each dot is an equal share of the test rows, and above zero the model predicts too "
        "little; where its 95% bar reaches zero, the gap may be chance.",
        [Chart("reliability", "", [dots], layout)],
    )


def calibration_axes(most_predicted: float) -> Spec:
    """For the gap to the diagonal. Beside the diagonal itself, the dots would hide their bars."""
    # Click rates are often a few percent, which a scale up to one would hide in a corner.
    top = min(1.0, 1.1 * most_predicted)
    zero = {"zeroline": True, "zerolinecolor": MUTED, "rangemode": "tozero"}
    return {
        "xaxis": axis("predicted probability", range=[0, top], nticks=6),
        "yaxis": axis("observed minus predicted", exponentformat="none", **zero),
    }


def columns(finalist: Finalist) -> Exhibit | None:
    runs = [run.shuffle_loss for run in finalist.confirmed if run.shuffle_loss]
    if not runs:
        return None
    losses = {name: over_seeds(run[name] for run in runs) for name in runs[0]}
    names = sorted(losses, key=lambda name: -(losses[name].mean or 0))[:MOST_COLUMNS]
    means = [losses[name].mean or 0.0 for name in names]
    intervals = [losses[name].interval(-1.0, 1.0) for name in names]
    texts = list(map(lines, names, map(phrases.mean_and_interval, means, intervals)))
    shown = span_with_bars([0.0, *means], intervals)
    marks = list(map(Mark, means, itertools.count(), texts))
    traces = [
        lying_bars(means, marker={"color": SHADES[-1]}, hovertext=texts, hoverinfo="text"),
        *with_intervals(marks, intervals, shown, "x", INK, marker={"color": INK, "size": 4}),
    ]
    layout = by_row(names, axis("validation AUC lost", range=shown, nticks=5))
    among = f" (the first {len(names)} of {len(losses)})" if len(losses) > len(names) else ""
    return Exhibit(
        f"Columns that {finalist.name} relies on{among}",
        "A bar is the AUC lost when that column is shuffled between rows; columns that hold the "
        "same information make up for each other.",
        [Chart("columns", "", traces, layout, max(320, 70 + 18 * len(names)))],
    )


def attention(study: Study, finalist: Finalist) -> Exhibit | None:
    """The attention of one trial. Heads don't correspond across seeds, so a mean would blur."""
    layers = finalist.best_run(study.objective).attention
    if not layers:
        return None
    count = len(layers[0][0])
    fields = list(study.dataset.get("fields", {}))
    if len(fields) != count:
        fields = [f"field {number}" for number in range(1, count + 1)]
    # Even attention stays pale, however slightly its weights differ.
    top = min(1.0, max(3 / count, *(float(np.max(heads)) for heads in layers)))
    return Exhibit(
        f"Attention between fields in {finalist.name}",
        "A row holds one field's attention, averaged over validation rows for the best seed; "
        f"stronger blue is more weight, and even attention would be {1 / count:.2f} everywhere.",
        [_layer(number, heads, fields, top) for number, heads in enumerate(layers, start=1)],
        folded=sum(map(len, layers)) > MOST_UNFOLDED_HEADS,
        wide=True,
    )


def _layer(number: int, heads: list[list[list[float]]], fields: list[str], top: float) -> Chart:
    across = 4 if len(fields) <= 8 else 2 if len(fields) <= 20 else 1
    down, used = math.ceil(len(heads) / across), min(across, len(heads))
    names = CHARACTER_WIDTH * min(LONGEST_TICK, max(map(len, fields)))  # the room that they take
    labels = names if across == 1 else 0  # a head that fills the screen needs its own column names
    band = 30 + labels + max(150, FIELD_SIZE * len(fields))
    look = {"type": "heatmap", "coloraxis": "coloraxis", "xgap": 1, "ygap": 1}
    look["hovertemplate"] = "%{y} → %{x}: %{z:.3f}<extra></extra>"  # these give the ticks' texts
    if len(fields) <= MOST_ANNOTATED_FIELDS:
        look |= {"texttemplate": "%{z:.2f}", "textfont": {"size": 10, "color": INK}}
    traces, titles = [], []
    layout: Spec = {
        "coloraxis": {
            "cmin": 0,
            "cmax": top,
            "colorscale": shades(),
            "colorbar": {
                "title": {"text": "weight", "side": "right"},
                "thickness": 8,
                "outlinewidth": 0,
                "lenmode": "pixels",
                "len": 150,
            },
        }
    }
    for head, weights in enumerate(heads):
        row, column = divmod(head, across)
        key = str(head + 1) if head else ""
        left, upper = column / used, 1 - row / down - 24 / band / down
        right = left + 0.94 / used
        layout[f"xaxis{key}"] = named_axis(fields) | {
            "domain": [left, right],
            "anchor": f"y{key}",
            "tickangle": -45 if len(fields) <= MOST_ANNOTATED_FIELDS else -90,
            "showticklabels": bool(labels) or row == down - 1,
        }
        layout[f"yaxis{key}"] = named_axis(fields, downwards=True) | {
            "domain": [max(0.0, 1 - (row + 1 - labels / band) / down), upper],
            "anchor": f"x{key}",
            "showticklabels": column == 0,
        }
        titles.append(
            {"text": f"head {head + 1}", "showarrow": False, "xref": "paper", "yref": "paper"}
            | {"x": left, "y": upper, "xanchor": "left", "yanchor": "bottom"}
        )
        place = {"xaxis": f"x{key}", "yaxis": f"y{key}"}
        traces.append(look | place | {"z": np.round(weights, 4).tolist()})
    layout["annotations"] = titles
    return Chart(
        f"attention/{number}",
        f"Layer {number}",
        traces,
        layout,
        height=30 + names + band * down,
        least_width=100 + names + used * max(150, FIELD_SIZE * len(fields)),
        most_width=100 + names + used * max(240, 24 * len(fields)),
    )
