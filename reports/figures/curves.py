"""Learning curves. Each model has charts of its own, as thousands of trees can't share an axis
with a dozen epochs."""

import math
from dataclasses import dataclass

from reports.analysis.ranking import merit, scored
from reports.figures.chart import Chart, Exhibit, Mark, Spec, axis, lines, plain, points
from reports.figures.colours import BLUE, FAINT, INK, MUTED
from reports.figures.scales import figure_axis, off_scale, usual_span
from reports.figures.timeline import by_kind
from reports.inputs import Study
from reports.records import TrialRecord, Validation, direction
from reports.wording import phrases

MOST_POINTS = 20_000  # of one figure, in the whole report
POINTS_PER_CURVE = range(4, 201)
MENU = "curves"
# How the page restyles these charts to show one trial among the others.
PICKED = {
    "height": 270,
    "others": {"name": "others", "legendgroup": "others", "line": {"color": FAINT, "width": 1}},
    "own": {"mode": "lines+markers", "line": {"color": BLUE, "width": 2.5}, "marker": {"size": 5}},
    "best": {
        "name": "its best",
        "mode": "markers",
        "marker": {"symbol": "star", "size": 14, "color": INK},
    },
}


@dataclass(frozen=True)
class Plotted:
    """A figure that a curve can show."""

    attribute: str  # of a Validation
    label: str
    axis_title: str
    better: int
    prefix: str  # of its charts' names

    def chart_name(self, model: str) -> str:
        return f"{self.prefix}/{model}"


def plotted(study: Study) -> list[Plotted]:
    """The objective first."""
    figures = [
        Plotted(
            metric,
            phrases.METRICS[metric],
            f"validation {phrases.METRICS[metric]}",
            direction(metric),
            "curves" if metric == study.objective else f"curves_{metric}",
        )
        for metric in sorted(study.metrics, key=lambda metric: metric != study.objective)
    ]
    return [*figures, Plotted("train_loss", "training loss", "training loss", -1, "curves_train")]


def points_per_curve(study: Study) -> int:
    """The most that keep the report within its size. Long curves are thinned before short ones."""
    lengths = [len(trial.curve) for trial in study.trials]
    fitting = (
        most
        for most in reversed(POINTS_PER_CURVE)
        if sum(min(length, most) for length in lengths) <= MOST_POINTS
    )
    return next(fitting, POINTS_PER_CURVE.start)


def curves(study: Study, model: str, most_points: int) -> Exhibit | None:
    """Every trial that was validated at least once, whatever its stage and however it ended."""
    trials = [trial for trial in study.trials if trial.model == model and trial.curve]
    trials = [trial for trial in trials if trial.stage != "ablation"]  # they had other fields
    if not trials:
        return None
    rivals = scored(study.of_stage("search", model)) or scored(trials)
    best = max(rivals, key=lambda trial: merit(trial, study.objective), default=None)
    groups = [
        (plain(kind), {"color": colour, "width": 1}, own)
        for kind, colour, own in by_kind([trial for trial in trials if trial is not best])
    ]
    if best and best.curve:
        groups.append(
            (f"best {best.stage} trial ({best.trial})", {"color": INK, "width": 2.5}, [best])
        )
    kept = {trial.trial: _thinned(trial, most_points) for trial in trials}
    last = max(trial.epochs for trial in trials)
    pruned = [trial for trial in trials if trial.state == "pruned"]
    noun = trials[0].unit
    layout = {
        "xaxis": axis(noun, **({"dtick": 1} if 2 <= last < 10 else {})),
        "showlegend": True,
    }
    charts = []
    for figure in plotted(study):
        traces: list[Spec] = [
            _strands({trial.trial: kept[trial.trial] for trial in own}, figure, noun)
            | {"name": name, "line": line}
            for name, line, own in groups
        ]
        values = [value for trace in traces for value in trace["y"] if value is not None]
        shown = usual_span(values, figure.better)
        traces += _cuts(pruned, figure) + off_scale(_furthest(traces, figure, shown), shown)
        own_layout = layout | {"yaxis": figure_axis(figure.axis_title, shown)}
        charts.append(Chart(figure.chart_name(model), figure.label, traces, own_layout, 340))
    return Exhibit(
        f"Learning curves of {model}",
        "A line is one trial, and its score is its best point."
        + " A cross marks where one was pruned." * bool(pruned),
        charts,
        menu=MENU,
    )


def _cuts(pruned: list[TrialRecord], figure: Plotted) -> list[Spec]:
    marks = [
        Mark(
            brief(trial.epochs),
            round(getattr(trial.curve[-1], figure.attribute), 5),
            f"trial {trial.trial}, pruned",
            trial.trial,
        )
        for trial in pruned
    ]
    look = {"symbol": "x-thin", "size": 7, "line": {"color": MUTED, "width": 1.5}}
    return [points(marks, name="cuts", showlegend=False, marker=look)] if marks else []


def _thinned(trial: TrialRecord, most: int) -> list[Validation]:
    """Evenly spaced points, with the best and the last."""
    step = math.ceil(len(trial.curve) / most)
    always = (trial.epochs, trial.best.epoch if trial.best else None)
    return [p for number, p in enumerate(trial.curve) if number % step == 0 or p.epoch in always]


def _strands(by_trial: dict[int, list[Validation]], figure: Plotted, noun: str) -> Spec:
    """One trace for many trials. It has no text for each point, which would double its size."""
    joined = [(number, point) for number, own in by_trial.items() for point in (*own, None)]
    return {
        "type": "scatter",
        # A line through one point can't be seen.
        "mode": "lines+markers" if any(len(own) == 1 for own in by_trial.values()) else "lines",
        "marker": {"size": 4},
        "x": [point and brief(point.epoch) for _, point in joined],
        "y": [point and round(getattr(point, figure.attribute), 5) for _, point in joined],
        "customdata": [number for number, _ in joined],
        "hovertemplate": f"trial %{{customdata}}, {noun} %{{x}}: %{{y:.5f}}<extra></extra>",
    }


def brief(epoch: float) -> float:
    return int(epoch) if epoch.is_integer() else round(epoch, 3)


def _furthest(traces: list[Spec], figure: Plotted, shown: list[float]) -> list[Mark]:
    """The worst point of each epoch at which a curve is off the scale."""
    beyond = [
        (figure.better * y, x, y, number)
        for trace in traces
        for x, y, number in zip(trace["x"], trace["y"], trace["customdata"], strict=True)
        if y is not None and not shown[0] <= y <= shown[1]
    ]
    worst = {x: (y, number) for _, x, y, number in sorted(beyond, reverse=True)}
    return [Mark(x, y, lines(f"trial {n}: {y:.5f}"), n) for x, (y, n) in sorted(worst.items())]
