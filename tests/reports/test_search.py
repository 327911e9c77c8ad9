import pytest

from reports.analysis.findings import findings
from reports.analysis.search import importance
from reports.figures.timeline import LONGEST_PAUSE, without_pauses
from reports.inputs import Searched
from reports.wording.answer import answer, pruning_summary
from reports.wording.warnings import eagerness, warnings
from tests.reports.studies import (
    SPACE,
    evaluation,
    failed_study,
    running_study,
    search,
    study,
    trial,
    true_auc,
)


def pruned_at_two(trials):
    return findings(study(trials, first_rung={"dcap": 2.0}))


def led_by(winner, *others, **fields):
    top = {"dcap": [winner.configuration]}
    return findings(study([winner, *others], finalists=top, winner=winner.configuration, **fields))


def test_the_audit_counts_epochs_and_correlates_the_survivors():
    survivors = [trial([0.7, 0.75 + i / 100, 0.8, 0.81 + i / 100, 0.8]) for i in range(8)]
    stopped = [trial([0.6, 0.65], state="pruned", params={"max_epochs": 30})] * 3
    found = pruned_at_two(survivors + stopped)
    (audit,) = found.audits
    assert (audit.epochs_run, audit.epochs_saved, audit.epochs_saved_at_most) == (46, 9, 84)
    (rung,) = audit.rungs
    assert (rung.reached, audit.pruned, rung.survivors.trials, rung.audited.trials) == (11, 3, 8, 0)
    assert rung.survivors.correlation == pytest.approx(1)
    assert not warnings(found)
    assert "no sign" in pruning_summary(found)[-1]


def test_a_best_trial_that_started_last_shows_eager_pruning():
    others = [trial([0.79, 0.80 + i / 1000], state="pruned") for i in range(5)]
    found = pruned_at_two([trial([0.70, 0.75, 0.82, 0.81]), *others])
    assert "place 6 of 6 at epoch 2" in warnings(found)[0]


def test_a_search_that_pruned_nothing_was_not_too_eager():
    others = [trial([0.79, 0.80 + i / 1000, 0.8]) for i in range(5)]
    found = pruned_at_two([trial([0.70, 0.75, 0.82, 0.81]), *others])
    assert found.audits[0].rungs == []
    assert not warnings(found)


def test_audited_trials_reveal_what_the_survivors_hide():
    survivors = [trial([0.7, 0.78 + i / 1000, 0.82 + i / 1000, 0.8]) for i in range(20)]
    audited = [trial([0.6, 0.77 - i / 1000, 0.80 + i / 1000, 0.8], audited=True) for i in range(8)]
    (audit,) = pruned_at_two([*survivors, *audited, trial([0.6, 0.6], state="pruned")]).audits
    assert audit.rungs[0].survivors.correlation > 0.9
    assert "correlation -1.00 over 8 trials" in eagerness(audit)


def test_few_survivors_do_not_clear_the_pruning():
    found = pruned_at_two([trial([0.7, 0.8, 0.81, 0.8]), trial([0.6, 0.6], state="pruned")])
    assert pruning_summary(found)[-1].startswith("Too few trials")


def edge_warnings(searched, values, truth):
    """Of a search over `x`, in which an idle parameter also varies."""
    trials = [trial(truth(x, k), params={"x": x, "idle": k}) for k in range(6) for x in values]
    trials.sort(key=lambda each: -each.best.auc)
    space = {"x": searched, "idle": Searched(choices=list(range(6)), can_go_lower=False)}
    return warnings(led_by(*trials, searched={"dcap": space}))


RATES = Searched(low=1e-4, high=1e-1, log=True)


@pytest.mark.parametrize(
    ("searched", "values", "end"),
    [
        (Searched(choices=[16, 32, 64]), [64, 32, 16], "x 64 (high end)"),
        (Searched(choices=[16, 32, 64]), [32, 64, 16], None),
        (Searched(choices=[16, 32]), [32, 16], None),
        (Searched(low=1, high=2), [2, 1], None),
        (Searched(low=1, high=3, can_go_lower=False), [1, 2, 3], None),
        (RATES, [1.2e-4, 1e-3, 1e-2], "x 0.00012 (low end)"),
        (RATES, [1e-3, 1.2e-4, 1e-2], None),
        (Searched(choices=["inner", "outer", "kernel"]), ["outer", "inner", "kernel"], None),
        (Searched(choices=[False, True]), [True, False], None),
    ],
)
def test_an_edge_that_the_scores_improve_towards_is_warned_of(searched, values, end):
    """`values` are in order, the best first."""
    found = edge_warnings(searched, values, lambda x, k: 0.8 - values.index(x) / 100 - k / 1e5)
    assert [end in warning for warning in found] == ([True] if end else [])


def test_the_edge_of_a_parameter_without_importance_is_no_reason_to_widen():
    sizes = Searched(choices=[16, 32, 64])
    assert not edge_warnings(sizes, sizes.choices, lambda x, k: 0.8 - k / 100 + x / 1e7)


def test_one_lucky_trial_at_a_poor_edge_is_no_reason_to_widen():
    sizes = Searched(choices=[16, 32, 64])

    def lucky(x, k):
        return 0.81 if (x, k) == (64, 0) else 0.8 - x / 1000 - k / 1e5

    assert not edge_warnings(sizes, sizes.choices, lucky)


@pytest.mark.parametrize("effect", [0.0, 0.005])
def test_a_controlled_grid_is_advised_only_if_an_axis_seems_to_matter(effect):
    trials = search(60, truth=lambda params: true_auc(params) - effect * params["layers"])
    trials.sort(key=lambda each: -each.best.auc)
    top = {"stage": "confirm", "params": trials[0].params, "test": evaluation(0.1, 0)}
    confirms = [trial(seed=seed, **top) for seed in (1, 2)]
    found = led_by(*trials, *confirms, searched={"dcap": SPACE}, grid=running_study().grid)
    assert ("controlled grid" in answer(found)[-1]) == bool(effect)


def test_a_winner_that_was_still_improving_is_warned_of():
    found = led_by(trial([0.78, 0.79, 0.80]))
    assert "still improving at its last epoch (3)" in warnings(found)[0]
    assert "train for longer" in answer(found)[-1]
    assert not warnings(led_by(trial([0.78, 0.80, 0.79])))


@pytest.mark.parametrize(("lost", "expected"), [(1, []), (4, ["4 of 14 trials of dcap diverged."])])
def test_many_diverged_trials_are_warned_of(lost, expected):
    found = led_by(*[trial()] * 10, *[trial(None, state="diverged")] * lost)
    assert warnings(found) == expected


def test_with_failures_only_the_next_step_is_the_error():
    assert answer(findings(failed_study()))[-1] == "Next, fix the error that stopped dcap."


def test_importance_finds_the_planted_parameters_and_spares_the_idle():
    found = importance(study(search(80), searched={"dcap": SPACE}), "dcap")
    assert list(found.shares)[:2] == ["learning_rate", "product"]
    assert max(found.shares["heads"], found.shares["layers"]) < 0.03


def test_importance_finds_nothing_in_noise():
    trials = search(80, truth=lambda _: 0.8)
    assert importance(study(trials, searched={"dcap": SPACE}), "dcap").explained < 0.1


def test_the_timeline_cuts_a_pause_short():
    night = [trial(started=100, finished=110), trial(started=50_000, finished=50_020)]
    spans = [(each.started, each.finished) for each in without_pauses(night)]
    assert spans == [(0, 10), (10 + LONGEST_PAUSE, 30 + LONGEST_PAUSE)]


def test_a_trial_may_be_pruned_at_any_validation():
    stopped = [trial([0.7] * epochs, state="pruned") for epochs in (1, 2, 3, 4, 5, 7)]
    (audit,) = findings(study([trial([0.8] * 9), *stopped], first_rung={"dcap": 2.0})).audits
    assert [(rung.epochs, rung.reached, rung.pruned) for rung in audit.rungs[-2:]] == [
        (5, 3, [5]),
        (7, 2, [6]),
    ]
    assert audit.epochs_saved == 6 * 9 - 22


def test_the_savings_count_trees_and_epochs_apart():
    trials = [
        trial(aucs, state=state, model=model, architecture=model)
        for model, length in (("dcap", 4), ("lightgbm", 12))
        for aucs, state in (([0.8] * length, "complete"), ([0.7] * 2, "pruned"))
    ]
    found = findings(study(trials, first_rung={"dcap": 2.0, "lightgbm": 2.0}))
    assert "2 epochs (25% of what would have run) and 10 trees (42% " in pruning_summary(found)[0]
