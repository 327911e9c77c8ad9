"""What the page says about a trial when the reader picks it."""

from typing import Any

from reports.analysis.ranking import validation
from reports.analysis.search import EPOCH_ROUNDING, merit_at
from reports.figures import curves
from reports.inputs import Study
from reports.records import TrialRecord, direction
from reports.wording import phrases


def trial_details(study: Study) -> dict[str, Any]:
    """The data of scripts/picking.js. What many trials share is stored once."""
    models = dict.fromkeys(trial.model for trial in study.trials)
    fixed = {model: _fixed(study, model) for model in models}
    tracebacks = list(dict.fromkeys(trial.traceback or "" for trial in study.trials))
    return {
        "look": curves.PICKED,
        "tracebacks": tracebacks,
        "models": {
            model: {
                "settings": _written(fixed[model]),
                "curves": {each.label: each.chart_name(model) for each in curves.plotted(study)},
            }
            for model in models
        },
        "trials": {
            trial.trial: {
                "model": trial.model,
                "configuration": trial.configuration,
                "kind": f"{trial.stage}, {trial.state}, seed {trial.seed}",
                "score": _score(study, trial),
                "ending": ending(study, trial),
                "best": _best(study, trial),
                "bestEpoch": curves.brief(trial.best.epoch) if trial.best else None,
                "settings": _written(
                    {k: v for k, v in trial.params.items() if k not in fixed[trial.model]}
                ),
                "traceback": tracebacks.index(trial.traceback or ""),
            }
            for trial in study.trials
        },
    }


def _fixed(study: Study, model: str) -> dict[str, Any]:
    first, *others = (trial.params for trial in study.trials if trial.model == model)
    return {
        name: value
        for name, value in first.items()
        if name not in study.open_parameters(model)
        and all(name in params and params[name] == value for params in others)
    }


def _written(params: dict[str, Any]) -> list[tuple[str, str]]:
    return [(name, phrases.short(value)) for name, value in params.items()]


def _score(study: Study, trial: TrialRecord) -> str:
    return phrases.score(validation(trial, study.objective)) if trial.best else trial.state


def _epoch(trial: TrialRecord, epoch: float) -> str:
    return f"{trial.unit} {curves.brief(epoch):,}"


def _best(study: Study, trial: TrialRecord) -> str:
    if trial.best is None:
        return ""
    figures = (f"{phrases.METRICS[m]} {phrases.score(validation(trial, m))}" for m in study.metrics)
    return f"Best at {_epoch(trial, trial.best.epoch)}, with validation {phrases.listed(figures)}."


def ending(study: Study, trial: TrialRecord) -> str:
    """Why the trial ended. Where its record doesn't say, as much as follows from the curves."""
    reason = trial.ended_by or _derived_ending(study, trial)
    if trial.error and trial.error not in reason:
        return f"{reason.removesuffix('.')}: {trial.error}"
    return reason


def _derived_ending(study: Study, trial: TrialRecord) -> str:
    last = _epoch(trial, trial.epochs)
    when = f"after {last}" if trial.curve else "before its first validation"
    if trial.state == "failed":
        return f"It failed {when}."
    if trial.state == "diverged":
        return f"It diverged {when}." + ("" if trial.error else " The loss was no longer finite.")
    if trial.state == "pruned":
        return _pruning(study, trial)
    most, patience = trial.params.get("max_epochs"), trial.params.get("patience")
    if most and trial.epochs >= most - EPOCH_ROUNDING:
        return f"It reached max_epochs, at {last}."
    if patience and trial.best and trial.epochs - trial.best.epoch >= patience - EPOCH_ROUNDING:
        waited = phrases.counted(patience, trial.unit)
        return f"Its patience of {waited} without a better score ran out at {last}."
    return f"It ended {when}."


def _pruning(study: Study, trial: TrialRecord) -> str:
    sentence = f"It was pruned at {_epoch(trial, trial.epochs)}"
    if (own := merit_at(trial, trial.epochs, study.objective)) is not None:
        score = phrases.score(direction(study.objective) * own)
        sentence += f", with {phrases.METRICS[study.objective]} {score} so far"
    return sentence + ". Its record does not hold the cut."
