"""One model's searched parameters against its results."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from reports.analysis.ranking import is_number, merit, scored, validation
from reports.analysis.search import Importance, varying
from reports.figures.chart import (
    Chart,
    Exhibit,
    Mark,
    axis,
    by_row,
    height_for,
    lying_bars,
    named_axis,
    points,
    strands,
    tick,
    upright,
)
from reports.figures.colours import FAINT, INK, MUTED, SKY, VEIL, VERMILION
from reports.figures.scales import (
    OFF_SCALE,
    logarithmic,
    off_scale,
    span,
)
from reports.figures.search import about, by_state, mark_of, trials_axis
from reports.inputs import Searched, Study
from reports.records import TrialRecord, direction
from reports.wording import phrases

MOST_LEVELS = 8  # a parameter with more values than this gets a continuous scale
LITTLE_EXPLAINED = 0.1
BELOW_SCALE = -0.08  # where parallel coordinates put a result that is off the scale


def importance(model: str, found: Importance) -> Exhibit:
    shares = list(found.shares.values())
    texts = [f"{share:.0%}" for share in shares]
    bars = lying_bars(shares, text=texts, textposition="outside", hoverinfo="skip")
    across = axis("share of the variance in rank", range=[0, 1.08], tickformat=".0%")
    layout = by_row(list(found.shares), across)
    caveat = ", so the ranking is mostly noise or interactions"
    return Exhibit(
        f"Importance of the parameters of {model}",
        f"A bar is how much of the ranking of {found.trials:,} trials can't be predicted without "
        f"that parameter; together they predict {found.explained:.0%}"
        + (caveat if found.explained < LITTLE_EXPLAINED else "")
        + ".",
        [Chart(f"importance/{model}", "", [bars], layout, height_for(len(shares)))],
    )


@dataclass(frozen=True)
class Scale:
    """Where a parameter's values lie along an axis: at named levels, or else by their size."""

    name: str
    levels: list[Any] | None
    log: bool
    bounds: tuple[float, ...] = ()  # of a searched range

    def place(self, trial: TrialRecord) -> float:
        value = trial.params.get(self.name)
        return float(self.levels.index(value) if self.levels else value or 0)


def _scale(name: str, searched: Searched, trials: list[TrialRecord]) -> Scale:
    """It has room for all that was searched, whether or not a trial has had it."""
    low, high, listed = searched.low, searched.high, searched.choices or []
    if isinstance(low, int) and isinstance(high, int) and searched.count <= MOST_LEVELS:
        listed = list(range(low, high + 1))
    every = [*listed, *(trial.params.get(name) for trial in trials)]
    values: list[Any] = list({phrases.exact(value): value for value in every}.values())
    if not all(map(is_number, values)):
        return Scale(name, values, log=False)
    if listed and len(values) <= MOST_LEVELS:
        return Scale(name, sorted(values), log=False)
    bounds = (min(values), max(values)) if low is None or high is None else (low, high)
    return Scale(name, None, searched.log and min(values) > 0, bounds)


def _trials_and_scales(study: Study, model: str) -> tuple[list[TrialRecord], list[Scale]]:
    """The search's trials, with those that failed or diverged."""
    trials = study.of_stage("search", model)
    names = varying(study, model, trials) if scored(trials) else []
    return trials, [_scale(name, study.searched[model][name], trials) for name in names]


def _jitter(trial: TrialRecord) -> float:
    """An evenly spread offset from −1 to 1, which is the same for a trial in every chart."""
    return 2 * (trial.trial * 0.618034 % 1) - 1


def slices(study: Study, model: str) -> Exhibit | None:
    trials, parameters = _trials_and_scales(study, model)
    if not parameters:
        return None
    reading = (
        "Each mark is a trial, hollow if pruned. The other parameters vary too, so look at the "
        "best marks above each value."
    )
    if len(scored(trials)) < len(trials):
        reading += " The crosses below the scale are trials that failed or diverged."
    if any(scale.bounds for scale in parameters):
        reading += " Dotted lines are the bounds of the search."
    charts = [_slice(study, trials, scale) for scale in parameters]
    if any(trace["name"] == OFF_SCALE for trace in charts[0].traces):
        reading += " A triangle is off the scale."
    return Exhibit(
        f"Each parameter of {model} on its own",
        reading,
        charts,
        columns=2 if len(parameters) in (2, 4) else min(3, len(parameters)),
    )


def _slice(study: Study, trials: list[TrialRecord], scale: Scale) -> Chart:
    across = axis(scale.name, **(logarithmic(scale.bounds) if scale.log else {}))
    if scale.levels:
        across = named_axis(scale.levels, scale.name)
    else:
        ends = np.log10(scale.bounds).tolist() if across.get("type") == "log" else scale.bounds
        across["range"] = span(ends, least=0, padding=0.05)

    def place(trial: TrialRecord) -> float:
        at = scale.place(trial)
        return round(at + 0.18 * _jitter(trial), 3) if scale.levels else at

    figures = trials_axis(study, scored(trials))
    marks = [mark_of(study, trial, place(trial)) for trial in scored(trials)]
    traces = by_state(scored(trials), marks) + off_scale(marks, figures["range"])
    layout = {"xaxis": across, "yaxis": figures, "shapes": list(map(upright, scale.bounds))}
    if lost := [Mark(place(t), 0, about(study, t), t.trial) for t in trials if t.best is None]:
        # They have no score, so they get a strip of their own.
        look = {"symbol": "x-thin", "size": 7, "line": {"color": VERMILION, "width": 2}}
        traces.append(points(lost, name="failed or diverged", marker=look, yaxis="y2"))
        layout["xaxis"] = across | {"anchor": "y2"}
        layout["yaxis"] = figures | {"domain": [0.14, 1]}
        layout["yaxis2"] = named_axis(["lost"]) | {"domain": [0, 0.11], "anchor": "x"}
    return Chart(f"slice/{trials[0].model}/{scale.name}", scale.name, traces, layout, height=250)


def parallel(study: Study, model: str) -> Exhibit | None:
    """Drawn as lines, since plotly's own kind needs WebGL and can't be saved as SVG."""
    trials, parameters = _trials_and_scales(study, model)
    if len(parameters) < 2:
        return None
    metric = study.objective
    trials = sorted(scored(trials), key=lambda trial: merit(trial, metric), reverse=True)
    columns = [_parameter_column(scale, trials) for scale in parameters]
    columns.append(_result_column(study, trials))
    paths = [
        [
            Mark(x, round(heights[row], 3), f"trial {t.trial}", t.trial)
            for x, (heights, _) in enumerate(columns)
        ]
        for row, t in enumerate(trials)
    ]
    fifth = max(2, len(trials) // 5)
    traces = [
        strands(paths[fifth:], name="the rest", line={"color": FAINT, "width": 1}),
        strands(paths[1:fifth], name="best fifth", line={"color": SKY, "width": 1.5}),
        strands(paths[:1], name="best search trial", line={"color": INK, "width": 2.5}),
    ]
    names = [*(scale.name for scale in parameters), phrases.METRICS[metric]]
    layout = {
        "xaxis": named_axis(names)
        | {"showgrid": True, "gridcolor": MUTED, "range": [-0.45, len(names) - 0.55]}
        | {"ticklabeloverflow": "allow"},
        "yaxis": {"visible": False, "range": [-0.12, 1.06], "fixedrange": True},
        "annotations": [
            {"x": x, "y": height, "text": tick(text), "showarrow": False, "xanchor": "left"}
            | {"xshift": 2, "font": {"size": 11}, "bgcolor": VEIL}
            for x, (_, ticks) in enumerate(columns)
            for height, text in ticks
        ],
        "showlegend": True,
    }
    return Exhibit(
        f"All parameters of {model} together",
        "A line is one trial, with better results higher on the right; where the blue lines bunch, "
        "the good trials agree.",
        [Chart(f"parallel/{model}", "", traces, layout, 360, least_width=100 * len(names))],
    )


Column = tuple[list[float], list[tuple[float, str]]]  # each trial's height, and the ticks


def _parameter_column(scale: Scale, trials: list[TrialRecord]) -> Column:
    if scale.levels:
        last = max(1, len(scale.levels) - 1)
        ticks = [(i / last, phrases.short(level)) for i, level in enumerate(scale.levels)]
        return [scale.place(trial) / last + 0.02 * _jitter(trial) for trial in trials], ticks
    places = np.array([scale.place(trial) for trial in trials])
    values = (np.geomspace if scale.log else np.linspace)(places.min(), places.max(), 3)
    places = np.log(places) if scale.log else places
    ticks = [(i / 2, f"{value:.3g}") for i, value in enumerate(values)]
    return ((places - places.min()) / (np.ptp(places) or 1)).tolist(), ticks


def _result_column(study: Study, trials: list[TrialRecord]) -> Column:
    figures = [validation(trial, study.objective) for trial in trials]
    ends = trials_axis(study, trials)["range"]
    worst, best = ends[:: direction(study.objective)]
    ticks = [(share, phrases.score(worst + share * (best - worst))) for share in (0, 0.5, 1)]
    heights = [max(BELOW_SCALE, (figure - worst) / (best - worst)) for figure in figures]
    return heights, ticks + [(BELOW_SCALE, "worse")] * (BELOW_SCALE in heights)
