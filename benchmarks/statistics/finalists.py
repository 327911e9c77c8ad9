"""Finalists: which of them get more seeds, and their intervals on the test split."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import special

from benchmarks.statistics import MARGIN, PAPER_NOISE, TUNED_NOISE, Check, Event, Random
from reports.analysis import paired
from reports.analysis.bootstrap import evaluate
from reports.analysis.finalists import still_in_doubt
from reports.analysis.intervals import Floats
from reports.analysis.metrics import auc, logloss
from reports.analysis.ranking import rank_key
from reports.records import Objective, TrialRecord, Validation

REPLICATES = 1000
MAX_SEEDS = 5


def confirm(
    random: Random, truth: Floats, noise: Floats, max_seeds: int, rows: float = 0.0
) -> tuple[bool, int]:
    """Runs `confirm.seeds: auto`. Returns whether it ever stopped the seeds of the true best while
    the leader was truly a margin worse, and how many trials it took. `rows` is how far other
    validation rows move a finalist, and again each of its seeds."""
    by_rows = random.normal(0, rows, (len(truth), 1 + REPLICATES // 5))
    trials: dict[str, list[TrialRecord]] = {str(k): [] for k in range(len(truth))}
    wanted, wrong = [*trials, *trials], False
    while wanted:
        for name in wanted:
            moves = by_rows[int(name)] + random.normal(0, rows, by_rows.shape[1])
            score = random.normal(0.81 + truth[int(name)], noise[int(name)]) + moves[0]
            best = Validation(epoch=1, train_loss=0.5, auc=score, logloss=0.5)
            known = {"stage": "confirm", "state": "complete", "model": name, "params": {}}
            known |= {"architecture": "dcap", "objective": "auc"}
            own = {"trial": 0, "seed": len(trials[name]), "configuration": name, "best": best}
            own["validation_replicates"] = (score + moves[1:]).tolist() if rows else []
            trials[name].append(TrialRecord.model_validate(known | own))
        in_doubt = still_in_doubt(trials, "auc", MARGIN, max_seeds)
        leader = max(trials, key=lambda name: rank_key(trials[name], "auc"))
        wrong |= str(truth.argmax()) not in in_doubt and truth[int(leader)] <= truth.max() - MARGIN
        wanted = sorted(name for name in in_doubt if len(trials[name]) < max_seeds)
    return bool(wrong), sum(map(len, trials.values()))


def drops_the_best(noise: Floats, max_seeds: int = MAX_SEEDS, rows: float = 0.0) -> Event:
    truth = MARGIN * (np.arange(len(noise)) == 0)
    return lambda random: confirm(random, truth, noise, max_seeds, rows)[0]


def stops_early(truth: Floats, most: int) -> Event:
    noise = np.full(len(truth), TUNED_NOISE)
    return lambda random: confirm(random, truth, noise, MAX_SEEDS)[1] <= most


def seed_checks() -> Iterator[Check]:
    for name, happens in {
        "2 finalists, noise 0.0012": drops_the_best(np.full(2, PAPER_NOISE)),
        "2 finalists, noise 0.01": drops_the_best(np.full(2, 0.01)),
        "2 finalists, noise 0.01, 10 seeds": drops_the_best(np.full(2, 0.01), max_seeds=10),
        "6 finalists, noise 0.01": drops_the_best(np.full(6, 0.01)),
        "6 finalists, the best 4 times as noisy": drops_the_best(PAPER_NOISE * np.r_[4, [1] * 5]),
        "3 finalists, noise 0.0003, rows 0.0002": drops_the_best(
            np.full(3, TUNED_NOISE), rows=2e-4
        ),
    }.items():
        yield Check(f"the best is dropped: {name}", happens, high=0.05, cost=2)
    name = "6 finalists 0.002 apart, noise 0.0003, take at most 18 of 30 trials"
    yield Check(name, stops_early(0.002 * np.arange(6), 18), 0.8, cost=2)
    name = "3 alike finalists, noise 0.0003, take at most 12 of 15 trials"
    yield Check(name, stops_early(np.zeros(3), 12), 0.5, cost=2)


def contender(
    random: Random, seed_noise: float, test_noise: float, both: float, seeds: int, truth: float = 0
) -> paired.Runs:
    """Test figures with normal noise by seed, by test set and by the two together."""
    draws = random.normal(0, test_noise, REPLICATES + 1)
    draws = draws + random.normal(0, both, (seeds, REPLICATES + 1))
    values = truth + draws[:, 0] + random.normal(0, seed_noise, seeds)
    runs = (paired.Bootstrapped(v, v + d[1:]) for v, d in zip(values, draws, strict=True))
    return dict(enumerate(runs))


def pairs_cover(seed_noise: Floats, test_noise: float, both: float, seeds: int) -> Event:
    def happens(random: Random) -> bool:
        alike = [contender(random, noise, test_noise, both, seeds) for noise in seed_noise]
        return all(gap.low <= 0 <= gap.high for gap in paired.differences(alike).values())

    return happens


def uneven_seeds_cover(random: Random) -> bool:
    alike = [contender(random, 1, 0.5, 0.5, seeds) for seeds in (5, 5, 3, 2, 2, 2)]
    return all(gap.low <= 0 <= gap.high for gap in paired.differences(alike, first=0).values())


def lead_shows_beside_erratic(random: Random) -> bool:
    leader = contender(random, 1, 0.5, 0.5, seeds=3, truth=8)
    others = [contender(random, noise, 0.5, 0.5, seeds=3) for noise in (1, 1, 1, 1, 30)]
    return paired.differences([leader, *others])[0, 1].low > 0


def blend_covers(seed_noise: float, test_noise: float, both: float, seeds: int) -> Event:
    """Half of the blend is the winner's own seeds, so it shares their luck, also on this test set.

    The truth is this very blend minus the winner's mean over all seeds.
    """

    def happens(random: Random) -> bool:
        luck = random.normal(0, seed_noise, seeds)
        winner = [contender(random, 0, 0, both, 1, truth)[0] for truth in luck]
        own = contender(random, 0, test_noise, both / 2, 1)[0]
        blend = paired.Bootstrapped(
            own.value + np.mean([run.value for run in winner]) / 2,
            own.replicates + np.mean([run.replicates for run in winner], axis=0) / 2,
        )
        gap = paired.estimate([blend - run for run in winner])
        return gap.low <= luck.mean() / 2 <= gap.high

    return happens


def winners_cover(seeds: tuple[int, ...], seed_noise: Sequence[float]) -> Event:
    """The winners of several runs, which have seeds and noises of their own."""

    def happens(random: Random) -> bool:
        alike = [contender(random, sd, 1, 1, n) for sd, n in zip(seed_noise, seeds, strict=True)]
        gaps = paired.unmatched_differences([list(runs.values()) for runs in alike])
        return all(gap.low <= 0 <= gap.high for gap in gaps.values())

    return happens


def saved_models_cover(random: Random) -> bool:
    """A saved model's seed is part of what it is, and so of the truth."""
    truths = random.normal(0, 4, 2)
    gap = paired.differences([contender(random, 0, 1, 1, 1, truth) for truth in truths])[0, 1]
    return gap.low <= truths[0] - truths[1] <= gap.high


def predictions_cover(seed_noise: float, rows_per_user: int, population: int = 2_000_000) -> Event:
    """The whole path from logits to an interval, for AUC and for Logloss.

    Two models see the true log odds through noise of their own, part of it the same for all of a
    user's rows. A seed changes how much noise there is, and adds its own to every row.
    """

    def sample(
        random: Random, rows: int, seeds: int
    ) -> tuple[NDArray[np.bool_], NDArray[np.int64], list[Floats]]:
        user = np.arange(rows) // rows_per_user
        taste = random.standard_normal(rows)[user]
        truth = taste + random.standard_normal(rows)
        labels = random.random(rows) < special.expit(truth)
        models = []
        for blur, blindness in ((0.5, 0.0), (0.4, 0.6)):
            error = 0.7 * (random.standard_normal(rows)[user] + random.standard_normal(rows))
            sizes = blur + seed_noise * random.standard_normal((seeds, rows if seeds == 1 else 1))
            jitter = random.normal(0, 0.2, (seeds, rows))
            models.append(truth - blindness * taste + sizes * error + jitter)
        return labels, user, models

    @cache
    def true_gaps() -> dict[Objective, float]:
        # With a seed of its own for each row, one large sample averages over the seeds.
        labels, _, (first, second) = sample(np.random.default_rng(0), population, seeds=1)
        return {
            "auc": auc(labels, first[0]) - auc(labels, second[0]),
            "logloss": logloss(labels, first[0]) - logloss(labels, second[0]),
        }

    def happens(random: Random) -> tuple[bool, ...]:
        labels, user, models = sample(random, 1000, seeds=3)
        groups, resamples = user if rows_per_user > 1 else None, int(random.integers(2**31))
        tests = [
            [evaluate(labels, logits, groups, seed=resamples, replicates=200) for logits in model]
            for model in models
        ]
        covered = []
        for metric, truth in true_gaps().items():
            contenders = [
                {s: paired.bootstrapped(t, metric) for s, t in enumerate(m)} for m in tests
            ]
            gap = paired.differences(contenders, tests[0][0].resampled_units)[0, 1]
            covered.append(gap.low <= truth <= gap.high)
        return tuple(covered)

    return happens


def pair_checks() -> Iterator[Check]:
    for seeds in (2, 3, 5):
        for name, (seed, test, both) in {
            "seed noise only": (1, 0, 0),
            "mostly seed noise": (4, 1, 1),
            "equal noises": (1, 1, 1),
            "mostly test-set noise": (0.2, 1, 0.2),
        }.items():
            happens = pairs_cover(np.full(2, seed), test, both, seeds)
            most = 0.97 if seeds > 2 else 0.99
            yield Check(f"a pair's interval covers: {seeds} seeds, {name}", happens, 0.93, most)
    for name, noises in {
        "equally noisy": np.ones(6),
        "one 5 times as noisy": np.array([5, 1, 1, 1, 1, 1]),
        "one 30 times as noisy": np.array([30, 1, 1, 1, 1, 1]),
        "noise from 1 to 10": np.geomspace(1, 10, 6),
    }.items():
        happens = pairs_cover(noises, 0.5, 0.5, seeds=3)
        yield Check(f"15 pairs' intervals all cover: {name}", happens, 0.93)
    yield Check("5 intervals against a reference all cover: 2 to 5 seeds", uneven_seeds_cover, 0.93)
    yield Check(
        "a lead of 8 sd is found: a third 30 times as noisy", lead_shows_beside_erratic, 0.8
    )


def blend_and_run_checks() -> Iterator[Check]:
    for name, happens in {
        "2 seeds, equal noises": blend_covers(1, 1, 1, seeds=2),
        "3 seeds, mostly seed noise": blend_covers(4, 1, 1, seeds=3),
        "3 seeds, equal noises": blend_covers(1, 1, 1, seeds=3),
        "3 seeds, mostly test-set noise": blend_covers(0.2, 1, 0.2, seeds=3),
    }.items():
        yield Check(f"the blend's interval covers: {name}", happens, 0.93, 0.99)
    for name, happens in {
        "3 and 5 seeds": winners_cover((3, 5), (1, 2)),
        "2 noisy seeds and 5 quiet ones": winners_cover((2, 5), (8, 1)),
    }.items():
        yield Check(f"two runs' winners' interval covers: {name}", happens, 0.93)
    name = "three runs' winners' intervals all cover: 2, 3 and 5 seeds"
    yield Check(name, winners_cover((2, 3, 5), (1, 2, 3)), 0.93)
    yield Check("two saved models' interval covers", saved_models_cover, 0.93, 0.97)


def prediction_checks() -> Iterator[Check]:
    for name, happens in {
        "independent rows": predictions_cover(0.02, 1),
        "10 rows a user": predictions_cover(0.02, 10),
        "10 rows a user, noisy seeds": predictions_cover(0.1, 10),
    }.items():
        yield Check(f"AUC and Logloss intervals cover: {name}", happens, 0.93, 0.97, cost=2)


def checks() -> list[Check]:
    return [*seed_checks(), *pair_checks(), *blend_and_run_checks(), *prediction_checks()]
