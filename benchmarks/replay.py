"""Seeded searches, replayed on recorded learning curves.

    python -m benchmarks.replay

Each search runs its real searcher and pruner, on two simulated workers. Only the training is
replaced: a validation's AUC and time come from the files of `benchmarks.record_curves`.
`benchmarks.whole_study` checks this against live runs.
"""

import argparse
import heapq
import itertools
import logging
import math
import random
import warnings
from statistics import fmean
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from ray.tune.search.optuna import OptunaSearch
from scipy import stats

from benchmarks import textbook_study
from benchmarks.record_curves import ARCHITECTURE, SPACES, Space
from benchmarks.timing import MarkdownTable
from reports.records import TrialRecord, Validation, best_point
from study.spec.load import load_spec
from study.stages.plan import Plan
from study.stages.search import SearchStage

logging.disable(logging.WARNING)
warnings.simplefilter("ignore")

WORKERS = 2
# The seconds until the first trial trains, and from one trial's end to the next one's start.
# They are round assumptions, beside which `benchmarks.whole_study` prints a live run's.
OVERHEADS = {"ours": (11.0, 0.1), "textbook": (11.0, 3.0)}


class Ending(NamedTuple):
    seconds: float  # since the command started
    params: dict
    auc: float
    cost: float  # in seconds of training


class Recording:
    """A space's curves on the one seed that a search sees, and its mean scores on the others."""

    def __init__(self, lines: list[dict], seed: int) -> None:
        self._names = list(lines[0]["params"])
        self.lines = {self.key(line["params"]): line for line in lines}
        self.curves, self.unseen = {}, {}
        for key, line in self.lines.items():
            others = list(line["auc"])
            self.curves[key] = others.pop(seed % len(others))
            self.unseen[key] = list(map(max, others))

    def key(self, params: dict) -> tuple:
        return tuple(params[name] for name in self._names)

    def regret(self, params: dict) -> float:
        return max(map(fmean, self.unseen.values())) - fmean(self.unseen[self.key(params)])


def settings(seed: int, trials: int) -> dict:
    return {"search.seed": seed, "search.trials": trials}


class OurSearch:
    side = "ours"

    def __init__(self, space: Space, seed: int, trials: int) -> None:
        self._plan = Plan(load_spec(space.study, "unread", overrides=settings(seed, trials)))

    def start(self):
        trial = self._plan.start_next()
        return trial and (trial, trial.params)

    def goes_on(self, trial, aucs: list[float], ended: bool, now: float, cost: float) -> bool:
        curve = [
            Validation(epoch=n, train_loss=0, auc=auc, logloss=0) for n, auc in enumerate(aucs, 1)
        ]
        record = TrialRecord.model_construct(
            **dict(trial),
            state="complete" if ended else "pruned",
            curve=curve,
            best=best_point(curve, "auc"),
            seconds=cost,
            finished=now,
        )
        if self._plan.stage_of(trial).reason_to_prune(record) or ended:
            self._plan.finish(record)
            return False
        return True

    def choice(self, endings: list[Ending]) -> dict:
        return self._plan[SearchStage].leaders(self._plan.spec.spaces["dcap"])[0].params


class TextbookSearch:
    side = "textbook"

    def __init__(self, space: Space, seed: int, trials: int) -> None:
        self._searcher = OptunaSearch(textbook_study.SPACE, "auc", "max", seed=seed)
        self._asha, self._numbers = textbook_study.scheduler(), iter(range(trials))
        self._asha.set_search_properties("auc", "max")

    def start(self):
        if (number := next(self._numbers, None)) is None:
            return None
        self._asha.on_trial_add(None, trial := SimpleNamespace(trial_id=str(number)))
        return trial, self._searcher.suggest(trial.trial_id)

    def goes_on(self, trial, aucs: list[float], ended: bool, now: float, cost: float) -> bool:
        result = {"auc": max(aucs), "training_iteration": len(aucs)}
        if self._asha.on_trial_result(None, trial, result) == self._asha.STOP or ended:
            self._searcher.on_trial_complete(trial.trial_id, result)
            return False
        self._searcher.on_trial_result(trial.trial_id, result)
        return True


class RandomSearch:
    """Distinct recorded configurations, each trained to its end at our speed. The best one wins."""

    side = "ours"

    def __init__(self, lines: list[dict], seed: int, trials: int) -> None:
        self._drawn = iter(random.Random(seed).sample(lines, trials))

    def start(self):
        line = next(self._drawn, None)
        return line and (None, line["params"])

    def goes_on(self, trial, aucs: list[float], ended: bool, now: float, cost: float) -> bool:
        return not ended

    def choice(self, endings: list[Ending]) -> dict:
        return max(endings, key=lambda each: each.auc).params


def replay(search, recording: Recording) -> list[Ending]:
    start_up, between = OVERHEADS[search.side]
    validations, order, endings = [], itertools.count(), []  # a heap, by time

    def train(now: float, trial, params: dict, epoch: int) -> None:
        seconds = recording.lines[recording.key(params)]["epoch_seconds"][search.side]
        heapq.heappush(validations, (now + seconds, next(order), trial, params, epoch, seconds))

    def start(now: float) -> None:
        if started := search.start():
            train(now, *started, 1)

    for _ in range(WORKERS):
        start(start_up)
    while validations:
        now, _, trial, params, epoch, seconds = heapq.heappop(validations)
        curve, cost = recording.curves[recording.key(params)], epoch * seconds
        if search.goes_on(trial, curve[:epoch], epoch == len(curve), now, cost):
            train(now, trial, params, epoch + 1)
        else:
            endings.append(Ending(now, params, max(curve[:epoch]), cost))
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


def outcome(search, lines: list[dict], seed: int) -> tuple[int, float, float]:
    """The trials, the seconds of training and the regret of one search."""
    recording = Recording(lines, seed)
    endings = replay(search, recording)
    cost = sum(each.cost for each in endings)
    return len(endings), cost, recording.regret(search.choice(endings))


def in_turn(lines: list[dict], searches: int) -> np.ndarray:
    """The searches' seeds, as turns × recorded seeds, so that each is seen equally often."""
    recorded = len(lines[0]["auc"])
    return np.arange(recorded * math.ceil(searches / recorded)).reshape(-1, recorded)


def print_regrets(spaces: list[Space], trials: int, seeds: int) -> None:
    """Searches that see the same recorded seed share its luck, so the standard error of the
    difference is taken over the recorded seeds, and not over the searches."""
    table = MarkdownTable(
        "space".ljust(12),
        "seeds",
        "random's, on half the trials",
        "random's regret",
        "our regret",
        "difference ± standard error",
        "our trials",
        "our cost",
    )
    for space in spaces:
        lines, means = space.lines(), []  # for each side, figures × recorded seeds
        for kind, source, most, count in (
            (RandomSearch, lines, trials // 2, 10 * seeds),
            (RandomSearch, lines, trials, 10 * seeds),
            (OurSearch, space, trials, seeds),
        ):
            runs = [
                [outcome(kind(source, n, most), lines, n) for n in turn]
                for turn in in_turn(lines, count).tolist()
            ]
            means.append(np.mean(runs, axis=0).T)
        (*_, halved), (_, full_costs, theirs), (counts, costs, ours) = means
        table.row(
            space.name,
            str(len(ours)),
            f"{halved.mean():.5f}",
            f"{theirs.mean():.5f}",
            f"{ours.mean():.5f}",
            f"{(ours - theirs).mean():+.5f} ± {stats.sem(ours - theirs):.5f}",
            f"{counts.mean():.0f}",
            f"{costs.mean() / full_costs.mean():.0%}",
        )


def print_speed_ups(trials: int, seeds: int) -> None:
    lines, textbook = ARCHITECTURE.lines(), []
    recordings = {n: Recording(lines, n) for n in range(in_turn(lines, seeds).size)}
    table = MarkdownTable(
        "search".ljust(8), "seconds to its end", "sooner to the same AUC", "best AUC"
    )
    for name, kind, source in (
        ("textbook", TextbookSearch, ARCHITECTURE),
        ("random", RandomSearch, lines),
        ("ours", OurSearch, ARCHITECTURE),
    ):
        runs = [replay(kind(source, n, trials), each) for n, each in recordings.items()]
        textbook = textbook or runs
        seconds = fmean(run[-1].seconds for run in runs)
        table.row(
            name,
            f"{seconds:.0f}",
            f"{speed_up(textbook, runs):.1f}×",
            f"{fmean(map(best, runs)):.4f}",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--only", choices=[*SPACES, "textbook"])
    options = parser.parse_args()
    if chosen := [each for name, each in SPACES.items() if options.only in (None, name)]:
        print_regrets(chosen, options.trials, options.seeds)
    if options.only in (None, "textbook"):
        print_speed_ups(options.trials, options.seeds)
