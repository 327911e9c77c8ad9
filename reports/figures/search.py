"""Charts of the search: its progress, its cost, its learning curves and its workers."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from reports import wording
from reports.figures.chart import (
    Chart,
    Exhibit,
    Spec,
    axis,
    by_row,
    height_for,
    lines,
    logarithmic,
    lying_bars,
    plain,
    points,
    strands,
    tick,
    upright,
    validation_axis,
)
from reports.figures.colours import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PAPER,
    PURPLE,
    SERIES,
    SKY,
    VERMILION,
)
from reports.findings.overview import Findings
from reports.inputs import Objective, Study, Trial
from reports.ranking import merit, scored, validation

SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "cross")
DASHES = ("solid", "dash", "dot", "dashdot", "longdash", "longdashdot")
MOST_CURVE_POINTS = 20_000  # in the whole report
TIMELINE_COLOURS = {
    "search": BLUE,
    "pruned": GREY,
    "grid": SKY,
    "confirm": GREEN,
    "diverged": ORANGE,
    "failed": VERMILION,
}
CROWD = 300  # more marks than this are drawn smaller
LONGEST_PAUSE = 30.0  # seconds


def _searches(found: Findings) -> dict[str, list[Trial]]:
    trials = {model: scored(found.study.of_stage("search", model)) for model in found.models}
    return {model: own for model, own in trials.items() if own}


def _series(searches: dict[str, list[Trial]]) -> Iterator[tuple[list[Trial], int | None, Spec]]:
    """The leading models get a colour each. The others are grey, and are drawn beneath them."""
    for place, (model, trials) in reversed(list(enumerate(searches.items()))):
        if place < len(SERIES):
            yield trials, place, {"name": tick(model), "legendrank": place}
        else:
            first = place == len(SERIES)
            yield trials, None, {"name": "others", "legendgroup": "others", "showlegend": first}


def trials_axis(study: Study, trials: list[Trial]) -> Spec:
    return validation_axis([validation(t, study.objective) for t in trials], study.objective)


def _leaders(trials: list[Trial], metric: Objective) -> list[Trial]:
    """The best so far, after each trial."""
    better = partial(max, key=lambda trial: merit(trial, metric))
    return list(itertools.accumulate(trials, better))


def _mark(study: Study, trial: Trial, x: float) -> tuple[float, float, str]:
    return x, validation(trial, study.objective), about(study, trial)


def progress(found: Findings) -> Exhibit | None:
    study, searches = found.study, _searches(found)
    if max(map(len, searches.values()), default=0) < 2:
        return None
    count = {
        trial.trial: number
        for model in searches
        for number, trial in enumerate(study.of_stage("search", model), start=1)
    }
    alone, traces = len(searches) == 1, []
    for trials, place, legend in _series(searches):
        leaders = _leaders(trials, study.objective)
        look = {"color": GREY} if place is None else {"color": SERIES[place], "dash": DASHES[place]}
        if alone:
            traces += marks(study, trials, lambda trial: count[trial.trial])
            look, legend = {"color": INK}, {"name": "best so far"}
        steps = [_mark(study, b, count[t.trial]) for t, b in zip(trials, leaders, strict=True)]
        line = look | {"shape": "hv", "width": 1.5 if alone or place is None else 2}
        traces.append(points(steps, mode="lines", line=line, **legend))
    shown = [figure for trace in traces if trace["name"] != "best so far" for figure in trace["y"]]
    layout = {
        "xaxis": axis("trials" if alone else "trials of each model", tickformat="d")
        | ({"dtick": 1} if max(count.values()) < 10 else {}),
        "yaxis": validation_axis(shown, study.objective),
        "showlegend": True,
    }
    return Exhibit(
        "Progress of the search" + (f" of {next(iter(searches))}" if alone else ""),
        "A line is the best score so far. If it still improves at the right, more trials may help.",
        [Chart("progress", "", traces, layout, height=340)],
    )


def cost(found: Findings) -> Exhibit | None:
    study, searches = found.study, _searches(found)
    searches = {model: [t for t in own if t.seconds > 0] for model, own in searches.items()}
    trials = [trial for own in searches.values() for trial in own]
    if len(trials) < 2:
        return None
    traces = marks(study, trials, _seconds) if len(searches) == 1 else _by_model(study, searches)
    cheapest_first = _leaders(sorted(trials, key=_seconds), study.objective)
    front = [_mark(study, t, _seconds(t)) for t, _ in itertools.groupby(cheapest_first)]
    line = {"color": INK, "width": 1.5, "shape": "hv"}
    frontier = points(front, mode="lines", name="best for its time", line=line)
    seconds = [trial.seconds for trial in trials]
    wide = max(seconds) > 10 * min(seconds)
    layout = {
        "xaxis": axis("seconds of training", **(logarithmic(seconds) if wide else {})),
        "yaxis": trials_axis(study, trials),
        "showlegend": True,
    }
    return Exhibit(
        f"{wording.METRICS[study.objective]} against cost",
        "Each mark is a search trial, hollow if pruned; where the line flattens, more training "
        "time gains nothing.",
        [Chart("cost", "", [*traces, frontier], layout, height=340)],
    )


def _seconds(trial: Trial) -> float:
    return round(trial.seconds, 3)


def _by_model(study: Study, searches: dict[str, list[Trial]]) -> list[Spec]:
    return [
        points(
            (_mark(study, trial, _seconds(trial)) for trial in trials),
            marker={
                "color": GREY if place is None else SERIES[place],
                "symbol": [SYMBOLS[place or 0] + "-open" * (t.state == "pruned") for t in trials],
                "size": 6,
            },
            **legend,
        )
        for trials, place, legend in _series(searches)
    ]


def curves(study: Study, model: str) -> Exhibit | None:
    """The learning curves of the search trials, or else of the confirm trials."""
    searched = scored(study.of_stage("search", model))
    trials = [t for t in searched or scored(study.of_stage("confirm", model)) if t.curve]
    if not trials:
        return None
    metric, rungs = study.objective, study.rungs.get(model, []) if searched else []
    best = max(trials, key=lambda trial: merit(trial, metric))
    step = math.ceil(sum(len(t.curve) for t in study.trials) / MOST_CURVE_POINTS)
    groups = {
        "pruned": ([t for t in trials if t.state == "pruned" and t is not best], GREY, 1),
        "complete": ([t for t in trials if t.state == "complete" and t is not best], SKY, 1),
        f"best (trial {best.trial})": ([best], INK, 2.5),
    }
    traces = [
        strands(
            (_curve(trial, metric, 1 if trial is best else step) for trial in members),
            name=name,
            line={"color": colour, "width": width},
            hovertemplate="%{hovertext}, epoch %{x}: %{y:.4f}<extra></extra>",
        )
        # A line through one point can't be seen.
        | ({"mode": "lines+markers"} if any(len(t.curve) == 1 for t in members) else {})
        for name, (members, colour, width) in groups.items()
        if members
    ]
    shown = [getattr(point, metric) for trial in trials for point in trial.curve]
    last = max(trial.epochs for trial in trials)
    layout = {
        "xaxis": axis("epoch", **({"dtick": 1} if 2 <= last < 10 else {})),
        "yaxis": validation_axis(shown, metric) | axis(f"validation {wording.METRICS[metric]}"),
        "shapes": [upright(rung, " rung") for rung in rungs if rung <= last],
        "showlegend": True,
    }
    reading = "A line is one trial, and its score is its best point"
    return Exhibit(
        f"Learning curves of {model}",
        reading + ("; pruning starts at the first dotted rung." if rungs else "."),
        [Chart(f"curves/{model}", "", traces, layout, height=340)],
    )


def _curve(trial: Trial, metric: Objective, step: int) -> list[tuple[float, float, str]]:
    """Every `step`th point, with the best and the last."""
    return [
        (round(point.epoch, 3), round(getattr(point, metric), 5), f"trial {trial.trial}")
        for number, point in enumerate(trial.curve)
        if number % step == 0 or point is trial.curve[-1] or point == trial.best
    ]


def timeline(study: Study) -> Exhibit | None:
    trials = without_pauses(study.trials)
    if len(trials) < 2:
        return None
    workers = list(dict.fromkeys(trial.worker for trial in trials))
    unit, seconds = ("seconds", 1) if max(t.finished for t in trials) < 300 else ("minutes", 60)
    others = {kind: PURPLE for kind in map(_kind, trials) if kind not in TIMELINE_COLOURS}
    traces = [
        lying_bars(
            [round((trial.finished - trial.started) / seconds, 3) for trial in own],
            base=[round(trial.started / seconds, 3) for trial in own],
            y=[workers.index(trial.worker) for trial in own],
            name=plain(kind),
            width=0.7,
            hoverinfo="text",
            hovertext=[_when(trial) for trial in own],
            marker={"color": colour, "line": {"color": PAPER, "width": 0.5}},
        )
        for kind, colour in (TIMELINE_COLOURS | others).items()
        if (own := [trial for trial in trials if _kind(trial) == kind])
    ]
    names = [f"worker {number + 1}" for number in range(len(workers))]
    layout = by_row(names, axis(f"{unit} of running"), barmode="overlay", showlegend=True)
    return Exhibit(
        "Trials by worker",
        "Each bar is a trial and each gap is idle time; long pauses of the study are shortened.",
        [Chart("timeline", "", traces, layout, min(700, 40 + height_for(len(workers))))],
    )


def _kind(trial: Trial) -> str:
    return trial.stage if trial.state == "complete" else trial.state


def _when(trial: Trial) -> str:
    return lines(
        f"trial {trial.trial}: {trial.model}",
        f"{trial.stage}, {trial.state}, {wording.duration(trial.finished - trial.started)}",
        trial.worker,
    )


def about(study: Study, trial: Trial) -> str:
    """A trial's hover text."""
    metric = study.objective
    figure = f"{wording.METRICS[metric]} {validation(trial, metric):.4f}" if trial.best else ""
    return lines(
        f"trial {trial.trial}: {trial.model}, {trial.state}",
        figure,
        "from search.start" if trial.origin == "start" else "",
        *(wording.settings({name: value}) for name, value in study.varied(trial).items()),
    )


def marks(study: Study, trials: list[Trial], x: Callable[[Trial], float]) -> list[Spec]:
    """A marker per trial. Pruned trials are hollow, so that they differ by more than colour."""
    size = 7 if len(trials) <= CROWD else 4
    looks = {
        "pruned": {"color": GREY, "size": size, "symbol": "circle-open"},
        "complete": {"color": BLUE, "size": size, "opacity": 0.8},
    }
    return [
        points(
            ((x(t), round(validation(t, study.objective), 6), about(study, t)) for t in chosen),
            name=state,
            marker=look,
        )
        for state, look in looks.items()
        if (chosen := [trial for trial in trials if trial.state == state])
    ]


def without_pauses(trials: Iterable[Trial]) -> list[Trial]:
    """The trials with their times in seconds from the first start, and long pauses shortened."""
    timed = sorted((t for t in trials if t.finished > t.started > 0), key=lambda t: t.started)
    moved = []
    skipped = busy_until = timed[0].started if timed else 0.0
    for trial in timed:
        skipped += max(0.0, trial.started - busy_until - LONGEST_PAUSE)
        busy_until = max(busy_until, trial.finished)
        times = {"started": trial.started - skipped, "finished": trial.finished - skipped}
        moved.append(trial.model_copy(update=times))
    return moved
