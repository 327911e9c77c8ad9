import json
from dataclasses import replace

import numpy as np
import pytest

from reports import tables
from reports.analysis.finalists import still_in_doubt
from reports.analysis.findings import findings
from reports.exports.summary import summary_json
from reports.outputs import render
from reports.records import CalibrationBin, Evaluation
from reports.wording.answer import answer, winners_curse
from reports.wording.warnings import warnings
from tests.reports.studies import SPACE, evaluation, running_study, study, trial


def confirmed(model, test_aucs, validation=0.81, resamples=0, **fields):
    """Trials whose test set moves all of them alike."""
    shared = np.random.default_rng(resamples).normal(0, 0.003, 200)
    tests = (
        Evaluation(
            auc=auc,
            logloss=1.33 - auc,
            normalised_entropy=0.8,
            calibration=[
                CalibrationBin(rows=300, predicted=0.2, observed=0.1),
                CalibrationBin(rows=100, predicted=0.5, observed=0.7),
            ],
            resampled="rows",
            auc_replicates=(auc + shared).tolist(),
            logloss_replicates=(1.33 - auc - shared).tolist(),
        )
        for auc in test_aucs
    )
    return [
        trial(validation, stage="confirm", model=model, seed=seed, test=test, **fields)
        for seed, test in enumerate(tests)
    ]


def finalists_study(*entrants, **fields):
    """The first entrant is the winner."""
    return study(
        [each for trials in entrants for each in trials],
        searched={trials[0].model: {} for trials in entrants},
        finalists={trials[0].model: [trials[0].configuration] for trials in entrants},
        winner=entrants[0][0].configuration,
        **fields,
    )


@pytest.mark.parametrize("objective", ["auc", "logloss"])
@pytest.mark.parametrize(
    ("rival", "outcome", "phrase"),
    [
        ([0.7950, 0.7951, 0.7949], "better", "a real difference"),
        ([0.8050, 0.8051, 0.8049], "worse", "trails ("),
        ([0.8002, 0.8001, 0.8003], "equivalent", "within the margin of 0.001"),
        ([0.7950, 0.8040, 0.7990], "inconclusive", "may be noise"),
    ],
)
def test_a_rival_is_judged_by_the_paired_interval(objective, rival, outcome, phrase):
    entrants = confirmed("dcap", [0.8] * 3), confirmed("fm", rival)
    found = findings(finalists_study(*entrants, objective=objective))
    (comparison,) = found.comparisons
    assert comparison.outcome == outcome
    assert comparison.differences["auc"].estimate == pytest.approx(0.8 - np.mean(rival))
    assert "The runner-up is fm. On test, the winner " in answer(found)[1]
    assert phrase in answer(found)[1]


def test_the_advice_names_the_finalists_that_more_seeds_may_separate():
    found = findings(
        finalists_study(confirmed("dcap", [0.8] * 3), confirmed("fm", [0.795, 0.804, 0.799]))
    )
    assert answer(found)[-1].endswith("a number above 3, which may tell dcap from fm.")


@pytest.mark.parametrize("objective", ["auc", "logloss"])
def test_the_lead_has_its_size_and_the_interval_of_the_table(objective):
    entrants = confirmed("dcap", [0.8] * 3), confirmed("fm", [0.7950, 0.7951, 0.7949])
    found = findings(finalists_study(*entrants, objective=objective))
    reach = found.against_reference[0].differences[objective].half_width
    gap, label = (0.005, "AUC") if objective == "auc" else (-0.005, "Logloss")
    figures = f"{gap:+.4f} {label}, 95% interval {gap - reach:+.4f} to {gap + reach:+.4f}"
    assert f"leads ({figures.replace('-', '−')})" in answer(found)[1]


def test_an_unconfirmed_runner_up_is_named_by_what_sets_it_apart():
    settings = [{"heads": heads, "layers": 1} for heads in (1, 2, 4)]
    searches = [trial(auc, params=p) for auc, p in zip((0.81, 0.8, 0.808), settings, strict=True)]
    alone = finalists_study([*searches, *confirmed("dcap", [0.8, 0.8], params=settings[0])])
    found = findings(replace(alone, searched={"dcap": SPACE}))
    assert "The runner-up is dcap (heads 4), which was 0.0020 AUC behind" in answer(found)[1]


def on_a_small_test_split(rival):
    """Each model meets the test set in its own way, so their difference is unsure by 0.008."""
    entrants = confirmed("dcap", [0.8] * len(rival)), confirmed("fm", rival, resamples=1)
    return answer(findings(finalists_study(*entrants, margin=0.005)))[-1]


def test_more_seeds_are_advised_where_they_could_move_the_estimate():
    assert "set confirm.seeds to a number above 2" in on_a_small_test_split([0.792, 0.804])
    assert "test on more rows" in on_a_small_test_split([0.7979, 0.798, 0.7981])


def test_times_from_two_devices_are_not_averaged():
    runs = confirmed("dcap", [0.8] * 3, device="H100", seconds=2.0, scored_rows_per_second=1e6)
    slow = {"device": "CPU", "seconds": 80.0, "scored_rows_per_second": 1e4}
    mixed = finalists_study(
        [runs[0].model_copy(update=slow), *runs[1:]], confirmed("fm", [0.7], **slow)
    )
    board = tables.leaderboard(mixed)[["device", "seconds", "rows_per_second"]]
    assert board.to_numpy().tolist() == [["H100", 2.0, 1e6], ["CPU", 80.0, 1e4]]
    assert "| 2.0 s | 1,000,000 | H100 |" in render(mixed)["tables.md"]


def test_a_models_trees_are_sized_in_leaves():
    trees = confirmed("trees", [0.8], architecture="lightgbm", parameters=3100)
    assert "| 3,100 leaves |" in render(finalists_study(trees))["tables.md"]


def test_one_seed_makes_no_difference_real():
    found = findings(finalists_study(confirmed("dcap", [0.9]), confirmed("fm", [0.7])))
    assert found.comparisons[0].outcome == "inconclusive"
    assert "from the test rows alone), which may be noise. One seed can't" in answer(found)[1]
    assert "confirm.seeds" in answer(found)[-1]


def test_the_test_split_has_no_say_in_the_order():
    entrants = (
        confirmed("dcap", [0.70, 0.70], validation=0.82),
        confirmed("lr", [0.90, 0.90], validation=0.80),
        confirmed("fm", [0.80, 0.80], validation=0.81),
    )
    assert list(tables.leaderboard(finalists_study(*entrants))["name"]) == ["dcap", "fm", "lr"]


def test_an_earlier_winner_is_counted_but_not_pooled():
    today = finalists_study(confirmed("dcap", [0.80, 0.82]))
    earlier = confirmed("dcap", [0.5, 0.5], params={"heads": 2})
    found = findings(replace(today, trials=[*earlier, *today.trials]))
    assert vars(found.winner.test("auc")) == pytest.approx({"mean": 0.81, "sd": 2e-4**0.5, "n": 2})
    assert "has scored 2 configurations" in warnings(found)[-1]


def test_a_finalist_that_diverged_on_a_seed_wins_no_comparison():
    lost = trial(None, stage="confirm", seed=9, state="diverged")
    found = findings(
        finalists_study([*confirmed("dcap", [0.9] * 3), lost], confirmed("fm", [0.7] * 3))
    )
    assert found.comparisons[0].outcome == "inconclusive"
    assert "1 of its 4 confirm seeds" in warnings(found)[0]


def test_an_erratic_finalist_is_warned_of_and_spoils_no_other_pair():
    erratic = confirmed("mlp", [0.80, 0.70, 0.79], validation=0.8)
    erratic[1] = erratic[1].model_copy(update={"best": trial(0.7).best})
    steady = confirmed("dcap", [0.8050, 0.8053, 0.8048]), confirmed("fm", [0.8001, 0.7997, 0.8002])
    found = findings(finalists_study(*steady, erratic))
    assert [pair.outcome for pair in found.against_reference] == ["better", "inconclusive"]
    assert warnings(found)[0].startswith("mlp is erratic: its validation AUC runs from 0.7000 to")


def test_the_winners_curse_sets_the_search_figure_beside_fresh_seeds():
    found = findings(
        finalists_study([trial(0.815), *confirmed("dcap", [0.8, 0.8], validation=0.812)])
    )
    assert winners_curse(found) == (
        "dcap had a validation AUC of 0.8150 when it was chosen, partly by luck, and has 0.8120 on "
        "2 fresh seeds."
    )


def test_calibration_weights_each_bin_by_its_rows():
    figures = findings(finalists_study(confirmed("dcap", [0.8]))).winner.calibration
    assert figures.predicted_over_observed == pytest.approx((60 + 50) / (30 + 70))
    assert figures.error == pytest.approx(0.75 * 0.1 + 0.25 * 0.2)


def ladder(seeds):
    """Finalists 0.002 apart on test, the best first, each with so many seeds."""
    random = np.random.default_rng(0)
    return [
        confirmed(f"m{k}", random.normal(0.81 - 0.002 * k, 0.0003, n), validation=0.81 - k / 100)
        for k, n in enumerate(seeds)
    ]


@pytest.mark.parametrize(("label", "first"), [(None, "m0"), ("m2", "m2"), ("unconfirmed", "m0")])
def test_the_reference_is_compared_with_each_other_finalist(label, first):
    summary = json.loads(summary_json(findings(finalists_study(*ladder([3] * 6), reference=label))))
    rivals = {pair["second"]: pair for pair in summary["against_reference"]}
    assert summary["reference"] == first
    assert {name: pair["outcome"] for name, pair in rivals.items()} == {
        f"m{k}": "worse" if f"m{k}" < first else "better" for k in range(6) if f"m{k}" != first
    }
    assert ("the reference, m2," in summary["answer"][2]) == (label == "m2")
    among_all = {(p["first"], p["second"]): p["test_auc"] for p in summary["comparisons"]}
    assert len(among_all) == 15
    assert (summary["lead"]["first"], summary["lead"]["second"]) == ("m0", "m1")
    for name, pair in rivals.items():  # one pair has one interval, whichever comes first
        if name > first:
            assert among_all[first, name] == pair["test_auc"]
        else:
            assert among_all[name, first]["low"] == pytest.approx(-pair["test_auc"]["high"])


def test_finalists_that_stopped_early_still_pool_their_noise():
    rivals = findings(finalists_study(*ladder([5, 5, 2, 2, 2, 2]))).against_reference
    assert [pair.differences["auc"].seeds for pair in rivals] == [5, 2, 2, 2, 2]
    assert {pair.outcome for pair in rivals} == {"better"}


def test_an_interval_that_says_nothing_stays_in_range_and_is_put_in_words():
    wild = finalists_study(confirmed("dcap", [0.81, 0.811]), confirmed("nfm", [0.8, 0.5]))
    files = render(wild)
    summary = json.loads(files["summary.json"])
    for pair in (*summary["comparisons"], *summary["against_reference"]):
        for gap in (pair["test_auc"], pair["test_logloss"]):
            assert gap["too_wide"]
            assert -1 <= gap["low"] < gap["difference"] < gap["high"] <= 1
    assert summary["answer"][1].endswith("(+0.1605 AUC, too noisy to bound), which may be noise.")
    assert "+0.1605 (too noisy to bound)" in files["tables.md"]


def test_a_small_test_split_still_gives_the_lead_its_interval():
    entrants = [
        [
            trial(stage="confirm", model=model, seed=seed, test=evaluation(blur, seed, rows=150))
            for seed in (1, 2, 3)
        ]
        for model, blur in (("dcap", 0.1), ("fm", 0.8))
    ]
    found = findings(finalists_study(*entrants))
    gap = found.lead.differences["auc"]
    assert gap.low < 0 and gap.half_width > 0.025
    assert f"to +{gap.high:.4f}), which may be noise" in answer(found)[1]


@pytest.mark.parametrize(("dcap", "is_mentioned"), [(0.8099, True), (0.7, False)])
def test_no_controlled_grid_is_advised_for_a_beaten_model(dcap, is_mentioned):
    made = finalists_study(confirmed("fm", [0.81, 0.811]), confirmed("dcap", [dcap, dcap + 0.001]))
    searching = running_study()
    made = replace(made, trials=[*searching.trials, *made.trials], grid=searching.grid)
    opening = " ".join(answer(findings(made)))
    assert ("uncontrolled" in opening, "grid.seeds" in opening) == (False, is_mentioned)


def seeded(**scores):
    return {
        name: [
            trial(auc, seed=seed, state="complete" if auc else "diverged")
            for seed, auc in enumerate(aucs, start=1)
        ]
        for name, aucs in scores.items()
    }


@pytest.mark.parametrize("objective", ["auc", "logloss"])
@pytest.mark.parametrize(
    ("rival", "in_doubt"),
    [
        ([0.8000, 0.8002, 0.8001], set()),  # worse
        ([0.8099, 0.8101, 0.8098], set()),  # within the margin
        ([0.8120, 0.8070, 0.8095], {"leader", "rival"}),
        ([0.9000, None], set()),  # diverged
        ([0.7000], {"leader", "rival"}),
    ],
)
def test_only_a_rival_that_may_be_better_keeps_its_seeds(objective, rival, in_doubt):
    trials = seeded(poor=[0.7001, 0.7], leader=[0.8101, 0.8102, 0.81], rival=rival)
    assert still_in_doubt(trials, objective, 0.001, max_seeds=5) == in_doubt


@pytest.mark.parametrize("scores", [{}, {"only": [0.8, 0.7]}, {"a": [None] * 2, "b": [None] * 2}])
def test_finalists_without_two_results_are_settled(scores):
    assert still_in_doubt(seeded(**scores), "auc", 0.001, max_seeds=5) == set()


@pytest.mark.parametrize(
    ("gaps", "by_rows", "is_open"),
    [
        ([0.0, -0.0001, 0.0], 0.0, False),
        ([0.0, -0.0003, 0.0], 0.00035, True),  # more seeds may settle it
        ([0.0, -0.0003, 0.0], 0.0, False),
        ([0.0, -0.0003, 0.0], 0.01, False),  # only more rows could
        ([0.002, -0.003, 0.0], 0.01, True),  # more seeds may still change the winner
    ],
)
def test_a_rivals_seeds_allow_for_the_validation_rows(gaps, by_rows, is_open):
    moves = np.resize([-by_rows, by_rows], 200)
    trials = seeded(leader=[0.81] * 3, rival=[0.81 + gap for gap in gaps], poor=[0.7] * 3)
    for name, own in trials.items():
        replicates = [(t.best.auc + moves * (name == "rival")).tolist() for t in own]
        own[:] = [
            t.model_copy(update={"validation_replicates": each})
            for t, each in zip(own, replicates, strict=True)
        ]
    assert ("rival" in still_in_doubt(trials, "auc", 0.001, max_seeds=5)) == is_open


def test_each_parts_positives_stand_beside_the_figures():
    sizes = {"train": (8000, 240), "validation": (1000, 31), "test": (1200, 29)}
    splits = {name: {"rows": rows, "positives": ones} for name, (rows, ones) in sizes.items()}
    dataset = {"splits": splits, "copies": 1500}
    files = render(finalists_study(confirmed("dcap", [0.8, 0.8]), dataset=dataset))
    opening = json.loads(files["summary.json"])["answer"][0]
    assert opening.endswith("from 1,200 rows with 29 positives.")
    assert "Validation has 1,000 rows with 31 positives, and test 1,200" in files["tables.md"]
    assert "8,000 rows with 240 positives" in files["report.html"]
    assert "1,500 held-out copies of training rows left out" in files["report.html"]
