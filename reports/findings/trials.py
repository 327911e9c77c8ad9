"""Which trials count towards what, and which way is better."""

from collections.abc import Iterable

from reports.inputs import Objective, Stage, Study, Trial


def direction(metric: Objective) -> int:
    """Multiplied by this, a higher figure is always better."""
    return 1 if metric == "auc" else -1


def validation(trial: Trial, metric: Objective) -> float:
    """The figure at the trial's best epoch."""
    if trial.best is None:
        raise ValueError(f"trial {trial.trial} is {trial.state}, and has no validation figure")
    return trial.best.auc if metric == "auc" else trial.best.logloss


def merit(trial: Trial, metric: Objective) -> float:
    return direction(metric) * validation(trial, metric)


def of_stage(study: Study, stage: Stage, model: str | None = None) -> list[Trial]:
    chosen = (t for t in study.trials if t.stage == stage and model in (None, t.model))
    return sorted(chosen, key=lambda trial: trial.trial)


def scored(trials: Iterable[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.best is not None]


def by_seed(trials: Iterable[Trial], configuration: str) -> dict[int, Trial]:
    """One trial per seed. A repeat is no new evidence, but it does replace a failure."""
    chosen: dict[int, Trial] = {}
    for trial in trials:
        known = chosen.get(trial.seed)
        if trial.configuration == configuration and (known is None or known.state == "failed"):
            chosen[trial.seed] = trial
    return chosen


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
