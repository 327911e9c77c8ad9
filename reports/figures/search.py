"""Charts of the search: its progress and its cost."""

import itertools
from collections.abc import Iterator
from functools import partial

from reports.analysis.findings import Findings
from reports.analysis.ranking import merit, scored, validation
from reports.figures.chart import (
    Chart,
    Exhibit,
    Mark,
    Spec,
    axis,
    lines,
    points,
    tick,
)
from reports.figures.colours import BLUE, GREY, INK, SERIES
from reports.figures.scales import (
    logarithmic,
    off_scale,
    validation_axis,
)
from reports.inputs import Study
from reports.records import Objective, TrialRecord
from reports.wording import phrases

SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "cross")
DASHES = ("solid", "dash", "dot", "dashdot", "longdash", "longdashdot")
CROWD = 300  # more marks than this are drawn smaller


def _searches(found: Findings) -> dict[str, list[TrialRecord]]:
    trials = {model: scored(found.study.of_stage("search", model)) for model in found.models}
    return {model: own for model, own in trials.items() if own}


def _series(
    searches: dict[str, list[TrialRecord]],
) -> Iterator[tuple[list[TrialRecord], int | None, Spec]]:
    """The leading models get a colour each. The others are grey, and are drawn beneath them."""
    for place, (model, trials) in reversed(list(enumerate(searches.items()))):
        if place < len(SERIES):
            yield trials, place, {"name": tick(model), "legendrank": place}
        else:
            first = place == len(SERIES)
            yield trials, None, {"name": "others", "legendgroup": "others", "showlegend": first}


def trials_axis(study: Study, trials: list[TrialRecord]) -> Spec:
    return validation_axis([validation(t, study.objective) for t in trials], study.objective)


def _leaders(trials: list[TrialRecord], metric: Objective) -> list[TrialRecord]:
    """The best so far, after each trial."""
    better = partial(max, key=lambda trial: merit(trial, metric))
    return list(itertools.accumulate(trials, better))


def mark_of(study: Study, trial: TrialRecord, x: float) -> Mark:
    return Mark(x, round(validation(trial, study.objective), 6), about(study, trial), trial.trial)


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
    shown: list[Mark] = []
    for trials, place, legend in _series(searches):
        leaders = _leaders(trials, study.objective)
        look = {"color": GREY} if place is None else {"color": SERIES[place], "dash": DASHES[place]}
        marks = {trial.trial: mark_of(study, trial, count[trial.trial]) for trial in trials}
        if alone:
            traces += by_state(trials, list(marks.values()))
            look, legend = {"color": INK}, {"name": "best so far"}
        steps = [
            marks[best.trial]._replace(x=count[t.trial])
            for t, best in zip(trials, leaders, strict=True)
        ]
        shown += marks.values() if alone else steps
        line = look | {"shape": "hv", "width": 1.5 if alone or place is None else 2}
        mode = "lines" if steps[1:] else "markers"  # a line through one point can't be seen
        traces.append(points(steps, mode=mode, line=line, **legend))
    figures = validation_axis([mark.y or 0.0 for mark in shown], study.objective)
    traces += off_scale(shown, figures["range"])
    last = max(count.values())
    across = axis("trials" if alone else "trials of each model", range=[0.5, 1.03 * last])
    layout = {
        "xaxis": across | {"tickformat": "d"} | ({"dtick": 1} if last < 10 else {}),
        "yaxis": figures,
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
    marks = {trial.trial: mark_of(study, trial, _seconds(trial)) for trial in trials}
    traces = (
        by_state(trials, list(marks.values())) if len(searches) == 1 else _by_model(searches, marks)
    )
    cheapest_first = _leaders(sorted(trials, key=_seconds), study.objective)
    front = [marks[t.trial] for t, _ in itertools.groupby(cheapest_first)]
    front.append(front[-1]._replace(x=max(map(_seconds, trials))))
    line = {"color": INK, "width": 1.5, "shape": "hv"}
    frontier = points(front, mode="lines", name="best for its time", line=line)
    seconds, figures = [trial.seconds for trial in trials], trials_axis(study, trials)
    traces += [frontier, *off_scale(marks.values(), figures["range"])]
    wide = max(seconds) > 10 * min(seconds)
    layout = {
        "xaxis": axis("seconds of training", **(logarithmic(seconds) if wide else {})),
        "yaxis": figures,
        "showlegend": True,
    }
    return Exhibit(
        f"Validation {phrases.METRICS[study.objective]} against cost",
        "Each mark is a search trial, hollow if pruned; where the line flattens, more training "
        "time gains nothing.",
        [Chart("cost", "", traces, layout, height=340)],
    )


def _seconds(trial: TrialRecord) -> float:
    return round(trial.seconds, 3)


def _by_model(searches: dict[str, list[TrialRecord]], marks: dict[int, Mark]) -> list[Spec]:
    return [
        points(
            (marks[trial.trial] for trial in trials),
            marker={
                "color": GREY if place is None else SERIES[place],
                "symbol": [SYMBOLS[place or 0] + "-open" * (t.state == "pruned") for t in trials],
                "size": 6,
            },
            **legend,
        )
        for trials, place, legend in _series(searches)
    ]


def about(study: Study, trial: TrialRecord) -> str:
    """A trial's hover text."""
    metric = study.objective
    return lines(
        f"trial {trial.trial}: {trial.model}, {trial.state}",
        f"{phrases.METRICS[metric]} {phrases.score(validation(trial, metric))}"
        if trial.best
        else "",
        "from search.start" if trial.origin == "start" else "",
        *(phrases.settings({name: value}) for name, value in study.varied(trial).items()),
    )


def by_state(trials: list[TrialRecord], marks: list[Mark]) -> list[Spec]:
    """The trials' marks. Those of pruned trials are hollow, to differ by more than colour."""
    size = 7 if len(trials) <= CROWD else 4
    looks = {
        "pruned": {"color": GREY, "size": size, "symbol": "circle-open"},
        "complete": {"color": BLUE, "size": size, "opacity": 0.8},
    }
    return [
        points(own, name=state, marker=look)
        for state, look in looks.items()
        if (own := [m for t, m in zip(trials, marks, strict=True) if t.state == state])
    ]
