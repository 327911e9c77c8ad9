"""Simulated studies with a known truth, for the tests and the benchmarks."""

import functools
import hashlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from reports.analysis.bootstrap import evaluate
from reports.inputs import GridLayout, Searched, Study
from reports.records import (
    BlendMember,
    BlendRecord,
    CrossWeight,
    Evaluation,
    TrialRecord,
    Validation,
)

FIELDS = {"user": 944, "movie": 1650, "gender": 3, "age": 8, "occupation": 22}
LAYERS, HEADS = [1, 2, 3, 4, 5], [1, 2, 4, 8, 16]
SPACE = {
    "layers": Searched(low=1, high=5, can_go_lower=False),
    "heads": Searched(choices=HEADS, can_go_lower=False),
    "product": Searched(choices=["inner", "outer", "kernel"]),
    "learning_rate": Searched(low=1e-4, high=1e-2, log=True),
}
RUNGS = [2.0, 6.0]  # at which the simulated search prunes
EVERY_MODEL = (
    *("dcap", "wide_deep", "fm", "lr", "afm", "hofm", "nfm", "ipnn", "opnn"),
    *("dcn", "deepfm", "xdeepfm", "autoint", "afn", "mlp", "dcnv2", "masknet", "finalmlp"),
)


def curve(aucs: Sequence[float]) -> list[Validation]:
    return [
        Validation(epoch=epoch, train_loss=0.6 - 0.01 * epoch, auc=auc, logloss=1.33 - auc)
        for epoch, auc in enumerate(aucs, start=1)
    ]


def trial(auc: float | Sequence[float] | None = 0.8, **fields: Any) -> TrialRecord:
    """A trial that peaks at `auc`, or follows it as a curve; with None it has no figures."""
    points = curve([auc - 0.01, auc, auc - 0.001] if isinstance(auc, float) else auc or [])
    fields = {"trial": 0, "stage": "search", "model": "dcap", "seed": 0, "params": {}} | fields
    digest = hashlib.sha256(repr((fields["model"], fields["params"])).encode()).hexdigest()[:12]
    defaults = {
        "configuration": digest,
        "architecture": fields["model"],
        "objective": "auc",
        "unit": "tree" if fields.get("architecture") in ("lightgbm", "catboost") else "epoch",
        "state": "complete",
        "curve": points,
        "best": max(points, key=lambda point: point.auc, default=None),
        "seconds": 10.0,
    }
    return TrialRecord(**defaults | fields)


def study(trials: Sequence[TrialRecord] = (), **fields: Any) -> Study:
    done = {s: sum(t.stage == s for t in trials) for s in ("search", "grid", "confirm")}
    empty = Study(
        name="movielens",
        objective="auc",
        margin=0.001,
        trials=[t.model_copy(update={"trial": number}) for number, t in enumerate(trials)],
        searched={"dcap": {}},
        first_rung={},
        reduction_factor=3,
        grid=None,
        finalists={},
        winner=None,
        planned=done,
        done=done,
        dataset={"rows": 100000, "positives": 55375, "fields": FIELDS, "fingerprint": "9f2c41d7"},
        environment={"versions": {"torch": "2.13.0"}, "hardware": {"cpu": "2 cores"}},
        study_yaml="name: movielens\ndata: {kind: movielens}\nmodels:\n  dcap: {}\n",
        command="dcap-study run --space movielens",
    )
    return replace(empty, **fields)


def grid_study(
    aucs: np.ndarray,
    fixed: dict[str, Any] | None = None,
    max_seeds: int | None = None,
    by_rows: np.ndarray | float | None = 0.0,
    shared_seeds: bool = False,
    **fields: Any,
) -> Study:
    """A controlled grid of rows × columns × seeds, sequential if it has `max_seeds`.

    A NaN is a trial that diverged. `by_rows` is what each resample of the validation rows adds,
    along a further axis; with None there are no replicates, as in formats 1 and 2.
    """
    rows, columns, seeds = aucs.shape
    resampled = aucs[..., None] + (np.zeros(0) if by_rows is None else by_rows + np.zeros(200))
    if fields.get("objective") == "logloss":
        resampled = 1.33 - resampled
    trials = {
        (s, i, j): trial(
            None if np.isnan(aucs[i, j, s]) else float(aucs[i, j, s]),
            state="diverged" if np.isnan(aucs[i, j, s]) else "complete",
            stage="grid",
            seed=100 + (s if shared_seeds else (s * rows + i) * columns + j),
            validation_replicates=[] if np.isnan(aucs[i, j, s]) else resampled[i, j, s].tolist(),
            params=(fixed or {}) | {"layers": LAYERS[i], "heads": HEADS[j]},
            parameters=40000 + 2000 * i,
            seconds=10.0 + 4 * i + j,
        )
        for s, i, j in itertools.product(range(seeds), range(rows), range(columns))
    }
    configurations = [[trials[0, i, j].configuration for j in range(columns)] for i in range(rows)]
    axes = GridLayout(
        "dcap", "layers", "heads", LAYERS[:rows], HEADS[:columns], seeds, configurations
    )
    if max_seeds:
        axes = replace(axes, seeds=max_seeds, sequential=True)
    return study(list(trials.values()), grid=axes, **fields)


@functools.cache
def evaluation(
    blur: float, seed: int, rows: int = 600, shift: float = 0.0, gauc: bool = False
) -> Evaluation:
    """The figures of a model that sees the true log odds through noise of size `blur`."""
    world = np.random.default_rng(0)
    truth = 1.5 * world.standard_normal(rows)
    labels = world.random(rows) < 1 / (1 + np.exp(-truth))
    own = 0.05 * np.random.default_rng([seed, round(1000 * blur)]).standard_normal(rows)
    logits = truth + blur * world.standard_normal(rows) + own
    return evaluate(labels, logits + shift, np.arange(rows) // 10, seed=0, resample_group_auc=gauc)


def true_auc(params: dict[str, Any]) -> float:
    """The learning rate matters most, then the product; heads don't."""
    distance = np.log10(params["learning_rate"] / 2e-3)
    return 0.812 - 0.008 * distance**2 - 0.003 * (params["product"] == "outer")


def search(
    count: int,
    model: str = "dcap",
    truth: Callable[[dict[str, Any]], float] = true_auc,
    epochs: int = 10,
) -> list[TrialRecord]:
    """Random proposals, of which successive halving keeps the best third at each rung."""
    random = np.random.default_rng(list(model.encode()))
    seen: dict[float, list[float]] = {rung: [] for rung in RUNGS}
    trials = []
    for number in range(count):
        params = {
            "layers": LAYERS[number % 5],
            "heads": HEADS[(number + number // 5) % 5],
            "product": str(random.choice(["inner", "outer", "kernel"])),
            "learning_rate": float(10 ** random.uniform(-4, -2)),
            "hidden": [100, 100],
        }
        steps = np.arange(1, epochs + 1)
        aucs = truth(params) - 0.05 * np.exp(-steps / 1.5) - 0.0006 * np.maximum(steps - 7, 0)
        aucs, state = aucs + random.normal(0, 0.0004, epochs), "complete"
        for rung, earlier in seen.items():
            earlier.append(aucs[: int(rung)].max())
            if earlier[-1] < np.quantile(earlier, 2 / 3) and number % 5:
                aucs, state = aucs[: int(rung)], "pruned"
                break
        trials.append(
            trial(
                aucs.tolist(),
                model=model,
                params=params,
                state=state,
                audited=number % 5 == 0,
                seconds=len(aucs) * (1 + 0.6 * params["layers"]) * random.uniform(0.9, 1.1),
                parameters=40000 + 2000 * params["layers"],
            )
        )
    return trials


def full_study(
    trials_per_model: int = 30,
    models: Sequence[str] = ("dcap", "wide_deep", "fm"),
    epochs: int = 10,
) -> Study:
    """Every stage and every kind of evidence. The first model wins, and has the grid."""
    random = np.random.default_rng(1)
    searches, confirms, top = [], [], {}
    for place, model in enumerate(models):
        found = search(
            trials_per_model, model, lambda p, place=place: true_auc(p) - 0.004 * place, epochs
        )
        best = max(found, key=lambda t: t.best.auc)
        searches += found
        top[model] = best
        for seed in (200, 201, 202):
            attention = random.dirichlet(np.ones(5), size=(2, 4, 5)).tolist()
            cross = CrossWeight(
                values={"age": "25", "movie": "Fargo (1996)"}, weight=0.61, rows=140
            )
            confirms.append(
                trial(
                    best.best.auc - 0.001 + random.normal(0, 0.0005),
                    **best.model_dump(include={"model", "params", "parameters", "seconds"}),
                    stage="confirm",
                    seed=seed,
                    test=evaluation(0.2 + 0.6 * place**0.5, seed),
                    scored_rows_per_second=400000.0 * (1 + place),
                    shuffle_loss={
                        name: 0.15 / 3**i + random.normal(0, 0.001) for i, name in enumerate(FIELDS)
                    },
                    attention=attention if place == 0 else None,
                    crosses=[cross] if place == 1 else [],
                )
            )
    first = models[0]
    aucs = 0.811 + random.normal(0, 0.0006, (5, 5, 4)) - 0.0009 * np.arange(5)[:, None, None]
    controlled = grid_study(aucs, top[first].params)
    failure = trial(None, model=first, params=searches[0].params | {"heads": 16}, state="failed")
    trials = [
        *searches,
        failure.model_copy(update={"error": "RuntimeError: out of memory"}),
        *(t.model_copy(update={"model": first}) for t in controlled.trials),
        *confirms,
    ]
    return study(
        _scheduled(trials),
        searched=dict.fromkeys(models, SPACE),
        first_rung=dict.fromkeys(models, RUNGS[0]),
        grid=replace(controlled.grid, model=first),
        finalists={model: [best.configuration] for model, best in top.items()},
        winner=top[first].configuration,
    )


def blended(plain: Study, test: Evaluation | None = None, **fields: Any) -> Study:
    """The study with a saved blend of its first four confirm trials, in equal parts."""
    members = [
        BlendMember(trial=t.trial, model=t.model, configuration=t.configuration, weight=0.25)
        for t in plain.of_stage("confirm")[:4]
    ]
    usual = {"gain": 0.004, "overfit": 0.0005, "is_saved": True, "scored_rows_per_second": 9e4}
    validation = Validation(epoch=0, train_loss=0, auc=0.816, logloss=0.514, gauc=0.75)
    usual |= {"candidates": [each.trial for each in members], "correction": None}
    test = test or evaluation(0.0, 0)
    blend = BlendRecord(members=members, validation=validation, test=test, **usual | fields)
    return replace(plain, blend=blend)


def running_study() -> Study:
    """Part of the way through the search, so that the grid has holes."""
    trials = search(12)
    leader = max(trials, key=lambda t: t.best.auc).configuration
    return study(
        _scheduled(trials),
        searched={"dcap": SPACE},
        first_rung={"dcap": RUNGS[0]},
        grid=GridLayout("dcap", "layers", "heads", LAYERS, HEADS, seeds=0),
        finalists={"dcap": [leader]},
        winner=leader,
        planned={"search": 50, "grid": 0, "confirm": 3},
    )


def lone_study() -> Study:
    """One fixed configuration on one seed."""
    only = trial(stage="confirm", test=evaluation(0.3, 0), parameters=41000)
    return study([only], finalists={"dcap": [only.configuration]}, winner=only.configuration)


def failed_study() -> Study:
    error = "Traceback (most recent call last):\n  ...\nRuntimeError: out of memory"
    trials = [trial(None, state="failed", error=error, params={"heads": n}) for n in HEADS]
    trials.append(trial(None, state="diverged", params={"heads": 1}))
    return study(_scheduled(trials), searched={"dcap": {"heads": SPACE["heads"]}})


SPARSE = (study, failed_study, lone_study, running_study)


def named_study(name: str) -> Study:
    """`name` in every place where a user's own text can be."""
    random = np.random.default_rng(0)
    options = [name, "plain"]
    rates = np.geomspace(1e-3, 1e-2, 10).tolist()
    searches = [
        trial(0.8 + rate, model=name, params={name: options[i % 2], "rate": rate, "heads": 1})
        for i, rate in enumerate(rates)
    ]
    cells = {
        (seed, option, heads): trial(
            random.normal(0.81, 0.001),
            stage="grid",
            model=name,
            seed=10 * seed + 3 * options.index(option) + heads,
            params={name: option, "rate": rates[-1], "heads": heads},
        )
        for seed, option, heads in itertools.product(range(3), options, (1, 2))
    }
    top = searches[-2:]
    confirms = [
        trial(
            0.81,
            stage="confirm",
            model=name,
            seed=seed,
            params=finalist.params,
            test=evaluation(0.3 + place, seed),
            shuffle_loss={name: 0.1, "age": 0.01},
            attention=[[[[0.7, 0.3], [0.4, 0.6]]]],
            crosses=[CrossWeight(values={name: name}, weight=0.5, rows=9)],
        )
        for place, finalist in enumerate(top)
        for seed in (7, 8)
    ]
    failure = trial(None, model=name, state="failed", error=name)
    trials = _scheduled([*searches, failure, *cells.values(), *confirms])
    configurations = [[cells[0, option, h].configuration for h in (1, 2)] for option in options]
    return study(
        [each.model_copy(update={"worker": name}) for each in trials],
        name=name,
        searched={name: {name: Searched(choices=options), "rate": Searched(low=1e-3, high=1e-2)}},
        grid=GridLayout(name, name, "heads", options, [1, 2], 3, configurations),
        finalists={name: [finalist.configuration for finalist in top]},
        winner=top[0].configuration,
        dataset={"rows": 600, "positives": 300, "fields": {name: 5, "age": 8}, "fingerprint": name},
        environment={"versions": {name: name}, "hardware": {name: name}},
        study_yaml=name,
        notes=[name],
        decisions=[name],
        reference=name,
    )


def _scheduled(trials: list[TrialRecord]) -> list[TrialRecord]:
    free_at = {"worker 1": 1.8e9, "worker 2": 1.8e9}
    placed = []
    for each in trials:
        worker = min(free_at, key=free_at.get)
        started, free_at[worker] = free_at[worker], free_at[worker] + each.seconds + 0.5
        times = {"worker": worker, "started": started, "finished": started + each.seconds}
        placed.append(each.model_copy(update=times))
    return placed
