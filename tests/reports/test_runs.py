import itertools
from dataclasses import replace

import numpy as np
import pytest

from reports import tables
from reports.analysis.bootstrap import evaluate
from reports.analysis.findings import findings
from reports.analysis.runs import Run, compare, differing_settings
from reports.wording.runs import answer, pair_sentence
from tests.reports import studies
from tests.reports.test_finalists import confirmed, finalists_study


def run(name, blur=0.3, rows=0, seeds=(1, 2, 3), fingerprint=None, length=1000, **scoring):
    """A winner on the test split numbered `rows`. Every split has the same labels."""
    labels = np.arange(length) % 2 > 0
    signal = np.random.default_rng(rows).normal(labels, 1)
    trials = []
    for seed in seeds:
        noise = np.random.default_rng([seed, round(100 * blur)]).normal(0, blur, length)
        options = {"groups": None, "seed": 0, "replicates": 250} | scoring
        test = evaluate(labels, signal + noise, **options)
        trials.append(studies.trial(stage="confirm", seed=seed, test=test, params={"blur": blur}))
    study = finalists_study(trials, dataset={"fingerprint": fingerprint or name})
    return Run(name, findings(study), {"data.min_count": 1, "search.seed": seeds[0] - 1})


def test_another_encoding_of_the_same_rows_is_paired_whatever_its_seeds():
    first, second = run("a"), run("b", blur=1.5, seeds=(8, 9, 10, 11, 12))
    winners, saved = compare([first, second]).pairs
    means = [each.winner.test("auc").mean for each in (first, second)]
    assert (winners.outcome, saved.outcome) == ("better", "better")
    assert winners.differences["auc"].estimate == pytest.approx(means[0] - means[1])
    kept = first.found.saved.test, second.found.saved.test
    spread = np.std(np.subtract(kept[0].auc_replicates, kept[1].auc_replicates), ddof=1)
    assert saved.differences["auc"].half_width == pytest.approx(1.97 * spread, rel=0.01)
    assert differing_settings([first, second]) == {
        "search.seed": {"a": 0, "b": 7},
        "winner's blur": {"a": 0.3, "b": 1.5},
    }


@pytest.mark.parametrize(
    ("other", "why"),
    [
        ({"rows": 1}, "nothing shows that their test rows are the same"),
        ({"seed": 1}, "nothing shows that their test rows are the same"),
        ({"length": 800}, "with 1,000 and 800 rows"),
        ({"weights": np.arange(1, 1001)}, "differ in their labels or weights"),
        ({"groups": np.arange(1000) // 4}, "resampled in different ways"),
    ],
)
def test_runs_on_other_rows_or_resamples_get_no_interval(other, why):
    compared = compare([run("a", seeds=(1,)), run("b", seeds=(1,), **other)])
    (pair,) = compared.pairs
    assert why in pair_sentence(compared, pair)
    row = tables.run_pairs(compared).iloc[0]
    assert row.outcome == "unpaired" and np.isnan(row.auc_difference)


def winners_gap(first, second):
    sides = {"a": first, "b": second}
    runs = [Run(n, findings(finalists_study(confirmed("dcap", s))), {}) for n, s in sides.items()]
    return compare(runs).pairs[0].differences["auc"]


def test_the_winners_interval_takes_every_seed_in_any_order():
    first, second = [0.810, 0.812, 0.815], [0.800, 0.802, 0.805]
    error = np.sqrt(np.var(first, ddof=1) / 3 + np.var(second, ddof=1) / 3)
    for order in itertools.permutations(second):
        assert winners_gap(first, order).half_width == pytest.approx(4.3027 * error, rel=1e-4)
    odd = [*second, 0.79]
    error = np.sqrt(np.var(first, ddof=1) / 3 + np.var(odd, ddof=1) / 4)
    assert winners_gap(first, odd).seed_error == pytest.approx(error)


def test_equal_fingerprints_pair_even_a_model_that_has_learnt_nothing():
    useless = run("b", blur=1000, fingerprint="a")
    assert compare([run("a"), useless]).pairs[0].outcome == "better"


def test_only_the_runs_that_share_rows_are_paired():
    unfinished = Run("d", findings(studies.running_study()), {})
    compared = compare([run("a"), run("b", rows=1), run("c", blur=1.5), unfinished])
    winners = [pair for pair in compared.pairs if pair.family == "winners"]
    assert [p.first.name + p.second.name for p in winners if p.differences] == ["ac"]
    assert len(winners) == 6
    assert pair_sentence(compared, winners[-1]).endswith("d has no winner with test figures yet.")


def test_one_seed_decides_the_saved_models_but_not_the_winners():
    compared = compare([run("a", seeds=(1,)), run("b", blur=1.5)])
    assert [pair.outcome for pair in compared.pairs] == ["inconclusive", "better"]
    assert "confirm.seeds" in pair_sentence(compared, compared.pairs[0])


def test_what_differs_has_the_settings_that_only_one_run_has():
    first, second = run("a"), run("b")
    first.settings["data.ignore"] = ["item"]
    assert differing_settings([first, second]) == {"data.ignore": {"a": ["item"]}}


@pytest.mark.parametrize("objective", ["auc", "logloss"])
def test_the_best_run_is_chosen_by_validation_and_each_pair_gets_one_verdict(objective):
    def validated(name, test, validation):
        trials = confirmed("dcap", [test, test + 0.0001], validation=validation)
        return Run(name, findings(finalists_study(trials, objective=objective)), {})

    runs = [validated("a", 0.83, 0.80), validated("b", 0.81, 0.82), validated("c", 0.8, 0.81)]
    best, *pairs = answer(compare(runs))
    assert best.startswith("b is the best run, by its validation")
    assert [sentence.split(" (")[0] for sentence in pairs] == [
        "On test, a leads b",
        "On test, b leads c",
    ]


def test_a_saved_blend_stands_for_its_run():
    first, second = run("a", blur=1.5), run("b", blur=1.5)
    better = run("blend").found.saved.test
    first = replace(first, found=findings(studies.blended(first.found.study, better)))
    assert [pair.outcome for pair in compare([first, second]).pairs] == ["inconclusive", "better"]
