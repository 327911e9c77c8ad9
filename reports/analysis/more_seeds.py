"""Which finalists need another confirm seed. Only validation scores are used."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from reports.analysis import paired
from reports.analysis.intervals import ALPHA, t_quantile
from reports.analysis.ranking import merit, rank_key, scored
from reports.records import Objective, TrialRecord


def still_in_doubt(
    trials_by_configuration: Mapping[str, Sequence[TrialRecord]],
    objective: Objective,
    margin: float,
    max_seeds: int,
) -> set[str]:
    """The finalists that deserve another seed under `confirm.seeds: auto`; none once it is settled.

    A rival is settled when it is shown not to beat the leader by the margin, whether it is worse
    or about as good. The leader stays while any rival does. `max_seeds` only sets how many looks
    share the error rate, and the caller enforces it.
    """
    ranks = {name: rank_key(own, objective) for name, own in trials_by_configuration.items()}
    best = max(ranks.values(), default=None)
    # No number of seeds lifts a finalist that diverged above one that didn't.
    names = [name for name, rank in ranks.items() if best and rank[0] and rank[:2] == best[:2]]
    if len(names) < 2:
        return set()
    names.sort(key=ranks.__getitem__, reverse=True)
    merits = [
        {trial.seed: merit(trial, objective) for trial in scored(trials_by_configuration[name])}
        for name in names
    ]
    # The true best could be wrongly dropped against any other finalist, at any look.
    level = ALPHA / (len(names) - 1) / max(1, max_seeds - 1)
    noise = paired.SeedNoise(merits)

    def may_be_better(rival: int) -> bool:
        leads = [
            merits[rival][seed] - score
            for seed, score in merits[0].items()
            if seed in merits[rival]
        ]
        if len(leads) < 2:
            return True
        variance, degrees = noise.of_pair(0, rival)
        slack = t_quantile(1 - level, degrees) * (variance / len(leads)) ** 0.5
        return bool(fmean(leads) + slack >= margin)

    rivals = {names[rival] for rival in range(1, len(names)) if may_be_better(rival)}
    return rivals | {names[0]} if rivals else set()
