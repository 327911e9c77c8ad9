"""How a trial looks and reads, in every chart that has a mark for each."""

from collections.abc import Callable

from reports import wording
from reports.figures.chart import BLUE, GREY, Spec, lines, points
from reports.inputs import Study, Trial
from reports.ranking import validation

CROWD = 300  # more marks than this are drawn smaller


def about(study: Study, trial: Trial) -> str:
    """A trial's hover text."""
    metric = study.objective
    figure = f"{wording.METRICS[metric]} {validation(trial, metric):.4f}" if trial.best else ""
    return lines(
        f"trial {trial.trial}: {trial.model}, {trial.state}",
        figure,
        *(
            wording.settings({name: trial.params[name]})
            for name in study.open_parameters(trial.model)
            if name in trial.params
        ),
    )


def marks(study: Study, trials: list[Trial], x: Callable[[Trial], float]) -> list[Spec]:
    """Complete trials filled and pruned ones hollow, so that colour isn't all that parts them."""
    size = 7 if len(trials) <= CROWD else 4
    looks = {
        "pruned": {"color": GREY, "size": size, "symbol": "circle-open"},
        "complete": {"color": BLUE, "size": size, "opacity": 0.8},
    }
    return [
        points(
            map(x, chosen),
            (round(validation(trial, study.objective), 6) for trial in chosen),
            (about(study, trial) for trial in chosen),
            name=state,
            marker=look,
        )
        for state, look in looks.items()
        if (chosen := [trial for trial in trials if trial.state == state])
    ]
