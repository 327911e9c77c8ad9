import json
import re
from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy import stats

from reports.analysis import factorial
from reports.analysis.axes import axis_verdicts, needs_another_round, value_means
from reports.analysis.cells import cells
from reports.exports.summary import summary_json
from reports.findings.overview import findings
from reports.outputs import render
from tests.reports.studies import SPACE, evaluation, grid_study, running_study, trial


def noisy(shape=(5, 5, 1), noise=0.0002):
    return np.random.default_rng(0).normal(0.81, noise, shape)


def summary(study):
    return json.loads(summary_json(findings(study)))


def axes(aucs, **fields):
    study = grid_study(aucs, **fields)
    found = axis_verdicts(cells(study), study.objective, study.margin)
    return {axis.name: asdict(axis) for axis in found}


def verdicts(aucs, **fields):
    return [axis["verdict"] for axis in axes(aucs, **fields).values()]


def goes_on(study):
    return needs_another_round(study.trials, study.grid, study.objective, study.margin)


def led(study):
    winner = study.trials[-1].configuration
    return replace(study, finalists={"dcap": [winner]}, winner=winner)


@pytest.mark.parametrize("objective", ["auc", "logloss"])
def test_one_round_decides_both_axes(objective):
    aucs = noisy() + np.array([0, 0.0029, 0.003, 0.0032, 0.001])[:, None, None]
    study = grid_study(aucs, max_seeds=4, objective=objective)
    layers, heads = summary(study)["grid"]["axes"].values()
    assert not goes_on(study)
    assert (layers["verdict"], layers["best"], layers["worst"]) == ("differs", 4, 1)
    assert (layers["as_good"], layers["cheapest"]) == ([2, 3, 4], 2)
    assert layers["effect"] == pytest.approx(np.ptp(aucs.mean(axis=(1, 2))))
    assert layers["low"] < 0.0032 < layers["high"]
    assert layers["sentence"].endswith("the cheapest value that is as good as the best is 2.")
    assert (heads["verdict"], heads["cheapest"]) == ("equivalent", 1)
    assert heads["sentence"].startswith("The choice of heads does not matter: ")


def test_two_rows_get_the_paired_t_bound_at_the_first_looks_level():
    aucs = noisy((2, 5, 1))
    better, worse = sorted(aucs[..., 0], key=np.mean, reverse=True)
    bound = stats.ttest_rel(better, worse, alternative="less").confidence_interval(0.98).high
    assert axes(aucs, max_seeds=4)["layers"]["high"] == pytest.approx(bound)


@pytest.mark.parametrize("shape", [(5, 5), (3, 3), (1, 4)])
def test_the_study_stops_exactly_when_the_report_has_its_verdicts(shape):
    random, stops = np.random.default_rng(0), set()
    for noise in np.geomspace(0.00005, 0.002, 8):
        aucs = random.normal(0.81, noise, (*shape, 4))
        for rounds in range(1, 5):
            so_far = aucs[..., :rounds]
            undecided = "inconclusive" in verdicts(so_far, max_seeds=4)
            assert goes_on(grid_study(so_far, max_seeds=4)) == (undecided and rounds < 4)
            assert axes(so_far, max_seeds=4) == axes(so_far, max_seeds=9)
            stops.add(undecided)
    assert stops == {True, False}


def test_a_single_axis_needs_two_rounds():
    aucs = noisy((1, 5, 2), 0.00005)
    assert list(axes(aucs, max_seeds=4)) == ["heads"]
    assert verdicts(aucs[..., :1], max_seeds=4) == ["inconclusive"]
    assert verdicts(aucs, max_seeds=4) == ["equivalent"]


def test_an_unfinished_round_is_no_look():
    aucs = noisy((3, 3, 2))
    study = grid_study(aucs, max_seeds=4)
    cut = replace(study, trials=study.trials[:-1])
    assert summary(cut)["grid"]["axes"] == axes(aucs[..., :1], max_seeds=4)
    for count in (0, 8):
        assert goes_on(replace(study, trials=study.trials[:count]))


def test_noise_that_a_row_shares_is_not_taken_for_an_effect():
    aucs = noisy((5, 5, 3), 0.0001) + np.random.default_rng(1).normal(0, 0.003, (5, 1, 3))
    assert verdicts(aucs) == ["inconclusive", "equivalent"]
    assert verdicts(aucs[..., :1]) == ["inconclusive", "inconclusive"]


def test_two_cells_that_draw_one_seed_leave_the_seeds_independent():
    study = grid_study(noisy(), max_seeds=4)
    first, second, *rest = study.trials
    collided = replace(study, trials=[first, second.model_copy(update={"seed": first.seed}), *rest])
    assert summary(collided)["grid"]["axes"] == summary(study)["grid"]["axes"]
    assert not goes_on(collided)


@pytest.mark.parametrize("metric", ["auc", "logloss"])
def test_a_values_interval_has_the_noise_of_the_whole_grid(metric):
    aucs = noisy((5, 5, 1))
    scores = aucs[..., 0] if metric == "auc" else 1.33 - aucs[..., 0]
    residuals = scores - scores.mean(axis=0) - scores.mean(axis=1, keepdims=True) + scores.mean()
    half_width = stats.t.ppf(0.975, 16) * np.sqrt((residuals**2).sum() / 16 / 5)
    found = value_means(cells(grid_study(aucs, max_seeds=4)), 0, metric, 0.001)
    assert [each.estimate for each in found.values()] == pytest.approx(scores.mean(axis=1))
    assert [each.half_width for each in found.values()] == pytest.approx([half_width] * 5)
    assert value_means(cells(grid_study(aucs)), 0, metric, 0.001) == {}


@pytest.mark.parametrize(("rounds", "max_seeds"), [(1, 1), (2, 4), (3, 4), (3, None)])
@pytest.mark.parametrize(("score", "words"), [(0.5, "that scored 0.3"), (np.nan, "that diverged")])
def test_one_lost_trial_is_named_and_voids_nothing(rounds, max_seeds, score, words):
    aucs = noisy((5, 5, rounds))
    aucs[4] += 0.003
    aucs[4, 0, 0] = score
    layers, heads = axes(aucs, max_seeds=max_seeds).values()
    assert (layers["verdict"], heads["verdict"]) == ("differs", "equivalent")
    assert layers["effect"] == pytest.approx(0.003, abs=0.0004)
    assert heads["unstable_cells"] == [{"layers": 5, "heads": 1}]
    assert words in heads["sentence"] and "(layers 5, heads 1)" in heads["sentence"]


def test_a_second_round_tells_a_bad_cell_from_a_ruined_trial():
    aucs = noisy((5, 5, 2))
    aucs[2, 2] -= 0.05
    assert goes_on(grid_study(aucs[..., :1], max_seeds=4))
    assert "only a second round" in axes(aucs[..., :1], max_seeds=4)["heads"]["sentence"]
    for axis in axes(aucs, max_seeds=4).values():
        (outlying,) = axis["outlying_cells"]
        assert axis["verdict"] == "differs"
        assert outlying["cell"] == {"layers": 3, "heads": 4}
        assert outlying["difference"] == pytest.approx(-0.05, abs=0.0005)


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_a_cell_with_a_ruined_trial_is_not_tied_or_recommended(seeds):
    aucs = noisy((3, 3, seeds))
    aucs[2] += 0.004
    aucs[0, 0, 1] -= 0.005 * seeds
    grid = summary(grid_study(aucs))["grid"]
    assert grid["verdict"] == "differs"
    assert {cell["layers"] for cell in grid["tied_with_best"]} == {3}
    assert grid["recommended"] == {"layers": 3, "heads": 1}


def test_two_ruined_trials_do_not_hide_each_other():
    aucs = noisy()
    aucs[0, 1] = aucs[3, 2] = 0.5
    assert set(factorial.ruined_trials(aucs, 0.001, independent=True)) == {(0, 1, 0), (3, 2, 0)}


@pytest.mark.parametrize("max_seeds", [4, None])
def test_equivalent_names_an_interaction_and_an_outlying_cell(max_seeds):
    twist = np.outer(*[np.linspace(-1, 1, 5)] * 2)[..., None]
    crossed = axes(noisy((5, 5, 3)) + 0.002 * twist, max_seeds=max_seeds)["heads"]
    if max_seeds:
        assert crossed["verdict"] == "equivalent"
    assert crossed["interaction"]
    assert re.search(
        r"on average.* depends on layers: the lead of heads 1 over 16 is "
        r"\+0\.00[34]\d at layers 1 but −0\.00[34]\d at layers 5",
        crossed["sentence"],
    )

    aucs = noisy((5, 5, 3), 0.0001)
    aucs[1, 4] += 0.002
    heads = axes(aucs, max_seeds=max_seeds)["heads"]
    assert (heads["verdict"], heads["interaction"]) == ("equivalent", False)
    assert re.search(r"layers 2, heads 16 is 0\.00[12]\d better", heads["sentence"])


def test_a_value_that_always_diverges_bars_equivalence_and_ends_the_grid():
    aucs = noisy()
    aucs[:, 4] = np.nan
    assert verdicts(aucs, max_seeds=4) == ["equivalent", "inconclusive"]
    assert "heads 16 gave no result" in axes(aucs, max_seeds=4)["heads"]["sentence"]
    assert not goes_on(grid_study(aucs, max_seeds=4))
    assert not goes_on(grid_study(aucs * np.nan, max_seeds=4))


def test_a_value_that_often_diverges_is_not_the_cheapest():
    aucs = noisy((5, 5, 2))
    aucs[0, :3, 0] = np.nan
    assert axes(aucs, max_seeds=4)["layers"]["cheapest"] == 2


@pytest.mark.parametrize(
    ("max_seeds", "key"), [(2, "grid.max_seeds above 2"), (None, "auto in a new run folder")]
)
def test_the_advice_names_the_key_that_applies(max_seeds, key):
    study = led(grid_study(noisy((3, 3, 2), 0.002), max_seeds=max_seeds))
    advice = summary(study)["answer"][-1]
    assert "may lie on either side of the margin of 0.001 (95%" in summary(study)["answer"][0]
    assert key in advice and "to decide on layers and heads" in advice


@pytest.mark.parametrize(("slope", "warned"), [(0, False), (-0.001, False), (0.001, True)])
def test_an_edge_is_warned_of_only_if_the_grid_improves_towards_it(slope, warned):
    aucs = noisy() + slope * np.arange(5)[:, None]
    space = {"dcap": {"heads": SPACE["heads"]}}
    found = summary(led(grid_study(aucs, max_seeds=4, searched=space)))
    assert any("heads 16 (high end)" in warning for warning in found["warnings"]) == warned
    assert ("widen the search in heads" in found["answer"][-1]) == warned


def test_other_advice_does_not_crowd_out_the_grid():
    grid = led(grid_study(noisy((3, 3, 2), 0.002), max_seeds=2))
    failures = [trial(None, model=model, state="failed") for model in ("fm", "lr")]
    confirmed = [
        grid.trials[-1].model_copy(update={"stage": "confirm", "seed": s, "test": evaluation(1, s)})
        for s in (1, 2)
    ]
    assert summary(replace(grid, trials=grid.trials + failures + confirmed))["answer"][-1] == (
        "Next, fix the error that stopped fm; then raise grid.max_seeds above 2 to decide on "
        "layers and heads."
    )


def test_a_decided_grid_advises_its_cheapest_cell():
    answer = summary(led(grid_study(noisy(), max_seeds=4)))["answer"]
    assert "try layers 1, heads 1" in answer[-1]
    assert "inconclusive" not in " ".join(answer)


def test_an_uncontrolled_grid_has_no_axes():
    assert summary(running_study())["grid"]["axes"] == {}


def test_a_grid_in_its_first_round_is_not_said_to_be_uncontrolled():
    grid, searching = grid_study(noisy(), max_seeds=4), running_study()
    under_way = replace(searching, trials=searching.trials + grid.trials[:5], grid=grid.grid)
    answer = " ".join(summary(under_way)["answer"])
    assert "first round of seeds has not finished" in answer
    assert "uncontrolled" not in answer


def test_the_verdicts_name_the_model_when_there_are_several():
    grid = grid_study(noisy(), max_seeds=4, searched={"dcap": {}, "fm": {}})
    assert summary(grid)["answer"][0].startswith("For dcap, the choice of layers does not matter")


def test_any_grid_gives_a_summary_whose_intervals_stay_in_range():
    random = np.random.default_rng(0)
    for number in range(80):
        shape = (*random.integers(1, 5, 2), random.integers(1, 4))
        aucs = random.normal(0.8, random.choice([0, 1e-5, 0.05]), shape)
        aucs[random.random(shape) < random.choice([0, 0.1, 0.5])] = random.choice([0.5, np.nan])
        study = led(grid_study(aucs, max_seeds=int(random.choice([0, 3])) or None))
        if number % 3 == 0:
            failed = [t.model_copy(update={"state": "failed"}) for t in study.trials if not t.best]
            study = replace(study, trials=[t for t in study.trials if t.best] + failed)
        grid = summary(study)["grid"]
        assert (grid["largest_difference"] or 0) <= 1
        for axis in grid["axes"].values():
            assert "nan" not in axis["sentence"]
            if axis["effect"] is not None:
                assert 0 <= axis["low"] <= axis["effect"] <= axis["high"] <= 1
        if number % 10 == 0:
            assert not re.search(r"± [1-9]\d*\.", render(study)["tables.md"])
