"""A simulated study with everything that can spoil a chart."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from reports.analysis.bootstrap import evaluate
from reports.inputs import GridLayout, Searched, Study
from reports.records import BlendMember, BlendRecord, TrialRecord
from tests.reports.studies import study, trial

RUINED, PRUNED, DIVERGED, FAILED, TREES = 6, 7, 8, 9, 10  # the numbers of these trials
TRACEBACK = 'File "mine.py", line 3, in <module>\n  </script><img src=x>\nKeyError: "age"'
CUT = "It was pruned at the rung of epoch 2, as 0.8000 was below the cut of 0.8050."


@functools.cache
def _scores(blur: float, seed: int) -> Any:
    world = np.random.default_rng(0)
    truth = 1.5 * world.standard_normal(2000)
    labels = world.random(2000) < 1 / (1 + np.exp(-truth))
    own = 0.02 * np.random.default_rng(seed).standard_normal(2000)
    logits = truth + blur * world.standard_normal(2000) + own
    return evaluate(
        labels, logits, np.arange(2000) // 20, seed=0, replicates=250, resample_group_auc=True
    )


def _network(auc: Any, layers: int, heads: int, **fields: Any) -> TrialRecord:
    params = {"layers": layers, "heads": heads, "State": "on", "max_epochs": 3, "patience": 1}
    return trial(auc, params=params | {"decay": 1e-5 * (1.2 * layers + 1.5 * heads)}, **fields)


def _trees(seed: int, **fields: Any) -> TrialRecord:
    trees = np.arange(1, 1501)
    aucs = 0.82 - 0.1 / trees**0.5 - 0.0001 * np.maximum(trees - 1234, 0)
    params = {"num_leaves": 31, "max_epochs": 5000, "patience": 266}
    return trial(
        aucs.tolist(), model="trees", architecture="lightgbm", seed=seed, params=params, **fields
    )


def awkward_study() -> Study:
    """Per-user AUC is the objective, and trees win. `erratic` has a wide interval, and `poor` is
    far behind. Trial RUINED is alone in its cell, and PRUNED is the best in its own."""
    cells = [(1, 1), (1, 2), (1, 4), (2, 1), (2, 2)]
    searches = [
        *(_network(0.810 + 0.001 * place, *cell) for place, cell in enumerate(cells)),
        _network(0.795, 2, 4),
        _network([0.60, 0.55, 0.5], 3, 1),
        _network([0.79, 0.80], 2, 4, state="pruned", ended_by=CUT),
        _network([0.80, 0.6], 3, 2, state="diverged", best=None),
        _network(None, 3, 4, state="failed", error='KeyError: "age"', traceback=TRACEBACK),
        _trees(0),
    ]
    seeds, confirm = (1, 2, 3), {"stage": "confirm", "shuffle_loss": {"user": 0.1, "movie": 0.2}}
    attention = np.full((1, 2, 5, 5), 0.2).tolist()
    confirms = [_trees(s, test=_scores(0.10, s), **confirm) for s in seeds]
    confirms += [
        _network(0.813, 2, 2, seed=s, test=_scores(0.15, s), attention=attention, **confirm)
        for s in seeds
    ]
    blurs = {"steady": (0.2, 0.2, 0.2), "erratic": (0.1, 0.1, 0.55), "poor": (6, 6, 6)}
    confirms += [
        trial(0.81, model=model, seed=s, test=_scores(blur, s), **confirm)
        for model, own in blurs.items()
        for s, blur in zip(seeds, own, strict=True)
    ]
    # Each pair of trials runs at once, in processes that a resume has just started.
    trials = [
        _with_per_user_auc(each).model_copy(
            update={"worker": f"process {n}", "started": 1 + n // 2 * 9, "finished": 9 + n // 2 * 9}
        )
        for n, each in enumerate(searches + confirms)
    ]
    finalists = {each.model: [each.configuration] for each in confirms}
    space = {"layers": Searched(low=1, high=3), "heads": Searched(choices=[1, 2, 4])}
    space["decay"] = Searched(low=1e-5, high=1e-4, log=True)
    made = study(
        trials,
        objective="gauc",
        searched={model: {} for model in finalists} | {"dcap": space},
        first_rung={"dcap": 2.0},
        grid=GridLayout("dcap", "layers", "heads", [1, 2, 3], [1, 2, 4], seeds=0),
        finalists=finalists,
        winner=finalists["trees"][0],
    )
    members = [made.of_stage("confirm", model)[0] for model in ("trees", "dcap")]
    blend = BlendRecord(
        members=[
            BlendMember(trial=t.trial, model=t.model, configuration=t.configuration, weight=0.5)
            for t in members
        ],
        validation=members[0].best,
        candidates=[t.trial for t in members],
        correction=None,
        gain=0.002,
        overfit=0.0001,
        is_saved=True,
        test=_scores(0.05, 0),
        scored_rows_per_second=1e5,
    )
    return replace(made, blend=blend)


def _with_per_user_auc(made: TrialRecord) -> TrialRecord:
    """Equal to the AUC, so that the same point is the best."""
    curve = [point.model_copy(update={"gauc": point.auc}) for point in made.curve]
    best = made.best and made.best.model_copy(update={"gauc": made.best.auc})
    return made.model_copy(update={"curve": curve, "best": best})
