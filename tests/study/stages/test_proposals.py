"""Which configurations a search proposes, on made-up scores."""

import math

from study.spec.load import load_spec
from study.stages import proposals
from study.stages.plan import Plan
from tests.study.studies import made_up, tiny

RATES = {"learning_rate": {"min": 1e-4, "max": 1.0, "log": True}}
DCAP = {
    "layers": [1, 2, 4],
    "embedding_size": [4, 16, 64],
    "dense_layers": {"choice": [[8], [8, 8]]},
}


def searched(score, trials=24, seconds=lambda trial: 1.0, objective="auc"):
    """`score` gives None for a trial that diverges."""
    search = {"trials": trials, "stop_early": False}
    document = tiny({"dcap": DCAP}, training=RATES, search=search, objective=objective)
    plan = Plan(load_spec(document))
    for _ in range(trials):
        trial = plan.start_next()
        auc, took = score(trial.params), seconds(trial)
        plan.finish(made_up(trial, [auc], seconds=took) if auc else made_up(trial, [], "diverged"))
    return [each.params for each in plan.ledger.records]


def size(params):
    return params["layers"] * params["embedding_size"]


def distance(params):
    return abs(math.log10(params["learning_rate"] / 0.004))


def peaked(params):
    return None if params["learning_rate"] > 0.1 else 0.8 - 0.01 * distance(params)


def test_it_closes_in_on_a_peak_and_keeps_away_from_what_diverged():
    for objective in ("auc", "logloss"):
        guided = searched(peaked, objective=objective)[10:]
        assert min(map(distance, guided)) < 0.05
        assert sum(distance(each) < 0.4 for each in guided) >= 8  # 3 by chance
        assert sum(peaked(each) is None for each in guided) <= 1  # 3.5 by chance


def test_a_long_search_closes_in_on_a_peak_by_only_its_best_and_latest_trials(monkeypatch):
    monkeypatch.setattr(proposals, "FITTED_TRIALS", 8)
    distances = list(map(distance, searched(peaked)))
    assert min(distances[10:]) < 0.05 < min(distances[:10])


def test_cheap_settings_come_first_and_costly_ones_where_they_gain():
    alike = list(map(size, searched(peaked)))
    assert alike[:10] == sorted(alike[:10])
    assert sum(each <= 16 for each in alike[10:]) >= 10  # 6 by chance
    wide = searched(lambda params: 0.8 + 0.0002 * params["embedding_size"])
    assert sum(each["embedding_size"] == 64 for each in wide[10:]) >= 10


def test_the_machines_speed_changes_no_proposal():
    assert searched(peaked, 13) == searched(peaked, 13, seconds=lambda trial: trial.trial**2)


def test_a_search_in_which_all_scores_are_equal_goes_on():
    assert len({str(each) for each in searched(lambda params: 0.5, 14)}) == 14
