"""What the confirmed models have learnt: calibration, columns and attention."""

import math

import numpy as np

from reports import wording
from reports.figures.chart import (
    Chart,
    Exhibit,
    Spec,
    axis,
    bars,
    by_row,
    error_bars,
    lines,
    lying_bars,
    named_axis,
    plain,
    points,
    shades,
)
from reports.figures.colours import (
    BLUE,
    GREY,
    INK,
    MUTED,
)
from reports.findings.finalists import Finalist
from reports.findings.overview import Findings
from reports.inputs import Study
from reports.statistics.seeds import over_seeds

MOST_COLUMNS = 25
MOST_UNFOLDED_HEADS = 12
MOST_ANNOTATED_FIELDS = 6


def reliability(winner: Finalist, study: Study) -> Exhibit | None:
    test = winner.best_run(study.objective).test
    if test is None or not test.calibration:
        return None
    bins = test.calibration
    chance = np.array([1.96 * math.sqrt(b.predicted * (1 - b.predicted) / b.rows) for b in bins])
    observed = np.array([b.observed for b in bins])
    texts = (
        lines(f"predicted {b.predicted:.4f}", f"observed {b.observed:.4f}", f"{b.rows:,} rows")
        for b in bins
    )
    below, above = np.minimum(chance, [observed, 1 - observed]).tolist()
    marks = ((b.predicted, b.observed, text) for b, text in zip(bins, texts, strict=True))
    dots = points(marks, marker={"color": BLUE, "size": 8}, error_y=bars(below, above))
    # Click rates are often a few percent, which a scale up to one would hide in a corner.
    top = min(1.0, 1.1 * max(max(b.predicted, b.observed) for b in bins))
    diagonal = {"type": "line", "x0": 0, "y0": 0, "x1": top, "y1": top, "layer": "below"}
    layout = {
        "xaxis": axis("predicted probability", range=[0, top]),
        "yaxis": axis("observed rate", range=[0, top]),
        "shapes": [diagonal | {"line": {"color": GREY, "width": 1}}],
    }
    return Exhibit(
        "Reliability of the saved model",
        "Each dot is an equal share of the test rows; where its bar reaches the diagonal, the "
        "predicted probability is well calibrated.",
        [Chart("reliability", "", [dots], layout)],
    )


def columns(winner: Finalist) -> Exhibit | None:
    runs = [run.shuffle_loss for run in winner.confirmed if run.shuffle_loss]
    if not runs:
        return None
    losses = {name: over_seeds(run[name] for run in runs) for name in runs[0]}
    names = sorted(losses, key=lambda name: -(losses[name].mean or 0))[:MOST_COLUMNS]
    means = [losses[name].mean for name in names]
    intervals = [losses[name].interval(-1.0, 1.0) for name in names]
    texts = list(map(lines, names, map(wording.mean_and_interval, means, intervals)))
    errors = error_bars(intervals, MUTED)
    trace = lying_bars(means, error_x=errors, hovertext=texts, hoverinfo="text")
    layout = by_row(names, axis("validation AUC lost"))
    among = f" (the first {len(names)} of {len(losses)})" if len(losses) > len(names) else ""
    return Exhibit(
        f"Columns that the winner relies on{among}",
        "A bar is the AUC lost when that column is shuffled between rows; columns that hold the "
        "same information make up for each other.",
        [Chart("columns", "", [trace], layout, max(320, 70 + 18 * len(names)))],
    )


def attention(found: Findings) -> Exhibit | None:
    """The attention of one trial. Heads don't correspond across seeds, so a mean would blur."""
    runs = ((f, f.best_run(found.study.objective)) for f in found.confirmed)
    finalist, layers = next(((f, run.attention) for f, run in runs if run.attention), (None, None))
    if finalist is None or not layers:
        return None
    count = len(layers[0][0])
    fields = list(found.study.dataset.get("fields", {}))
    if len(fields) != count:
        fields = [f"field {number}" for number in range(1, count + 1)]
    # Even attention stays pale, however slightly its weights differ.
    top = min(1.0, max(3 / count, *(float(np.max(heads)) for heads in layers)))
    return Exhibit(
        f"Attention between fields in {finalist.name}",
        "A row holds one field's attention, averaged over validation rows for the best seed; "
        f"deeper blue is more weight, and even attention would be {1 / count:.2f} everywhere.",
        [_layer(number, heads, fields, top) for number, heads in enumerate(layers, start=1)],
        folded=sum(map(len, layers)) > MOST_UNFOLDED_HEADS,
    )


def _layer(number: int, heads: list[list[list[float]]], fields: list[str], top: float) -> Chart:
    across = 4 if len(fields) <= 8 else 2 if len(fields) <= 20 else 1
    down, used = math.ceil(len(heads) / across), min(across, len(heads))
    labels = 60 if across == 1 else 0  # a head that fills the screen needs its own column names
    band = 30 + labels + max(150, 16 * len(fields))
    look = {"type": "heatmap", "coloraxis": "coloraxis", "xgap": 1, "ygap": 1}
    look |= _attention_text(fields)
    traces, titles = [], []
    layout: Spec = {
        "coloraxis": {
            "cmin": 0,
            "cmax": top,
            "colorscale": shades(),
            "colorbar": {"thickness": 8, "outlinewidth": 0, "lenmode": "pixels", "len": 150},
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
            "tickangle": -45,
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
        height=70 + band * down,
        least_width=150 + used * max(150, 13 * len(fields)),
        most_width=150 + used * max(240, 24 * len(fields)),
    )


def _attention_text(fields: list[str]) -> Spec:
    if len(fields) > 8:  # a name for every pair of every head would outweigh the rest of the page
        return {"hovertemplate": "weight %{z:.3f}<extra></extra>"}
    return {
        "customdata": [[plain(f"{source} → {target}") for target in fields] for source in fields],
        "hovertemplate": "%{customdata}: %{z:.3f}<extra></extra>",
        "texttemplate": "%{z:.2f}" if len(fields) <= MOST_ANNOTATED_FIELDS else "",
        "textfont": {"size": 10, "color": INK},
    }
