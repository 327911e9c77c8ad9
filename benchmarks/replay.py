"""Hundreds of seeded searches, replayed on recorded learning curves.

    python -m benchmarks.replay

Each search runs its real searcher and pruner, on two simulated workers. Only the training is
replaced: a validation's AUC and time come from the file of `benchmarks.record_curves`.
`benchmarks.whole_study` checks this against live runs.
"""

import argparse
import heapq
import itertools
import logging
import random
import warnings
from statistics import fmean, median
from types import SimpleNamespace
from typing import NamedTuple

from ray.tune.search.optuna import OptunaSearch

from benchmarks import textbook_study
from benchmarks.record_curves import SPACE, STUDY, read_curves
from benchmarks.timing import MarkdownTable
from reports.records import TrialRecord, Validation, best_point
from study.spec.load import load_spec
from study.stages.plan import Plan

logging.disable(logging.WARNING)
warnings.simplefilter("ignore")

WORKERS = 2
MARGIN = 0.001
# The seconds until the first trial trains, and from one trial's end to the next one's start.
# They are round assumptions, beside which `benchmarks.whole_study` prints a live run's.
OVERHEADS = {"ours": (11.0, 0.1), "textbook": (11.0, 3.0)}


class Ending(NamedTuple):
    seconds: float  # since the command started
    params: dict
    epochs: int
    auc: float


def settings(seed: int, trials: int) -> dict:
    return {"search.seed": seed, "search.trials": trials}


class OurSearch:
    side = "ours"

    def __init__(self, seed: int, trials: int) -> None:
        self._plan = Plan(load_spec(STUDY, overrides=settings(seed, trials)))

    def start(self):
        trial = self._plan.start_next()
        return trial and (trial, trial.params)

    def goes_on(self, trial, aucs: list[float], ended: bool, seconds: float) -> bool:
        curve = [
            Validation(epoch=n, train_loss=0, auc=auc, logloss=0) for n, auc in enumerate(aucs, 1)
        ]
        record = TrialRecord.model_construct(
            **dict(trial),
            state="complete" if ended else "pruned",
            curve=curve,
            best=best_point(curve, "auc"),
            finished=seconds,
        )
        if self._plan.stage_of(trial).reason_to_prune(record) or ended:
            self._plan.finish(record)
            return False
        return True


class TextbookSearch:
    side = "textbook"

    def __init__(self, seed: int, trials: int) -> None:
        self._searcher = OptunaSearch(textbook_study.SPACE, "auc", "max", seed=seed)
        self._asha, self._numbers = textbook_study.scheduler(), iter(range(trials))
        self._asha.set_search_properties("auc", "max")

    def start(self):
        if (number := next(self._numbers, None)) is None:
            return None
        self._asha.on_trial_add(None, trial := SimpleNamespace(trial_id=str(number)))
        return trial, self._searcher.suggest(trial.trial_id)

    def goes_on(self, trial, aucs: list[float], ended: bool, seconds: float) -> bool:
        result = {"auc": max(aucs), "training_iteration": len(aucs)}
        if self._asha.on_trial_result(None, trial, result) == self._asha.STOP or ended:
            self._searcher.on_trial_complete(trial.trial_id, result)
            return False
        self._searcher.on_trial_result(trial.trial_id, result)
        return True


class RandomSearch:
    """Distinct random configurations, each trained to its end at our speed."""

    side = "ours"

    def __init__(self, seed: int, trials: int, lines: list[dict]) -> None:
        self._drawn = iter(random.Random(seed).sample(lines, trials))

    def start(self):
        line = next(self._drawn, None)
        return line and (None, line["params"])

    def goes_on(self, trial, aucs: list[float], ended: bool, seconds: float) -> bool:
        return not ended


def key(params: dict) -> tuple:
    return tuple(params[name] for name in SPACE)


def replay(search, lines: list[dict]) -> list[Ending]:
    recorded, (start_up, between) = {key(x["params"]): x for x in lines}, OVERHEADS[search.side]
    validations, order, endings = [], itertools.count(), []  # a heap, by time

    def train(now: float, trial, line: dict, epoch: int) -> None:
        done = now + line["epoch_seconds"][search.side]
        heapq.heappush(validations, (done, next(order), trial, line, epoch))

    def start(now: float) -> None:
        if started := search.start():
            train(now, started[0], recorded[key(started[1])], 1)

    for _ in range(WORKERS):
        start(start_up)
    while validations:
        now, _, trial, line, epoch = heapq.heappop(validations)
        aucs = line["auc"][:epoch]
        if search.goes_on(trial, aucs, epoch == len(line["auc"]), now):
            train(now, trial, line, epoch + 1)
        else:
            endings.append(Ending(now, line["params"], epoch, max(aucs)))
            start(now + between)
    return endings


def best(endings: list[Ending]) -> float:
    return max(each.auc for each in endings)


def seconds_to(goal: float, endings: list[Ending]) -> float:
    return min(each.seconds for each in endings if each.auc >= goal)


def speed_up(textbook: list[list[Ending]], rival: list[list[Ending]]) -> float:
    """The textbook's time to the same AUC over the rival's. A seed's goal is the lower best AUC."""
    goals = [min(best(one), best(other)) for one, other in zip(textbook, rival, strict=True)]
    return sum(map(seconds_to, goals, textbook)) / sum(map(seconds_to, goals, rival))


def main(trials: int, seeds: int) -> None:
    lines = read_curves()
    ceiling = max(max(line["auc"]) for line in lines)
    searches = {
        "textbook": lambda seed: TextbookSearch(seed, trials),
        "random search": lambda seed: RandomSearch(seed, trials, lines),
        "ours": lambda seed: OurSearch(seed, trials),
    }
    table = MarkdownTable(
        "search".ljust(13),
        *("trials", "seconds to its end", "sooner to the same AUC", "mean regret"),
        *("median regret", "within the margin of the textbook"),
    )
    textbook = []
    for name, search in searches.items():
        runs = [replay(search(seed), lines) for seed in range(seeds)]
        textbook = textbook or runs
        regrets = [ceiling - best(run) for run in runs]
        close = (
            best(run) >= best(other) - MARGIN for run, other in zip(runs, textbook, strict=True)
        )
        table.row(
            name,
            f"{fmean(map(len, runs)):.0f}",
            f"{fmean(run[-1].seconds for run in runs):.0f}",
            f"{speed_up(textbook, runs):.1f}×",
            f"{fmean(regrets):.4f}",
            f"{median(regrets):.4f}",
            f"{fmean(close):.0%}",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--seeds", type=int, default=200)
    main(**vars(parser.parse_args()))
