import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from reports.analysis.findings import findings
from reports.inputs import Searched
from reports.outputs import render
from tests.reports.axes import axes, goes_on, led, noisy, summary, verdicts
from tests.reports.studies import SPACE, grid_study, running_study, trial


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
    assert layers["sentence"].startswith("The choice of layers matters: layers 4 beats layers 1")
    assert (heads["verdict"], heads["cheapest"]) == ("equivalent", 1)
    assert heads["sentence"].startswith("The choice of heads does not matter: ")


def test_two_rows_get_the_paired_t_bound_at_the_first_looks_level():
    aucs = noisy((2, 5, 1))
    better, worse = sorted(aucs[..., 0], key=np.mean, reverse=True)
    bound = stats.ttest_rel(better, worse, alternative="less").confidence_interval(0.98).high
    assert axes(aucs, max_seeds=4)["layers"]["high"] == pytest.approx(bound)


@pytest.mark.parametrize("shape", [(5, 5), (3, 3), (1, 4)])
def test_the_study_stops_once_the_report_has_its_verdicts(shape):
    random, stops = np.random.default_rng(0), set()
    for noise in np.geomspace(0.00005, 0.002, 4):
        aucs = random.normal(0.81, noise, (*shape, 4))
        for rounds in range(1, 5):
            so_far = aucs[..., :rounds]
            undecided = "inconclusive" in verdicts(so_far, max_seeds=4)
            assert goes_on(grid_study(so_far, max_seeds=1000)) == undecided
            assert not goes_on(grid_study(so_far, max_seeds=rounds))
            assert axes(so_far, max_seeds=4) == axes(so_far, max_seeds=9)
            stops.add(undecided)
    assert stops == {True, False}


@pytest.mark.parametrize(("gap", "another"), [(0.0, False), (0.007, True)])
def test_noisy_rows_end_the_rounds_unless_a_gap_is_about_to_be_shown(gap, another):
    by_rows = moves(3, 3, 1, sd=0.003)
    lack = 0.002 * np.array([[1, -2, 1], [-2, 4, -2], [1, -2, 1]]) / 2
    aucs = (0.8 + lack + gap * np.array([[0], [0], [1]]))[..., None]
    assert verdicts(aucs, max_seeds=4, by_rows=by_rows) == ["inconclusive"] * 2
    assert goes_on(grid_study(aucs, max_seeds=4, by_rows=by_rows)) == another
    assert goes_on(grid_study(aucs[:2, :2], max_seeds=4, by_rows=by_rows[:2, :2]))


def test_the_rows_that_are_said_to_be_needed_would_decide():
    def layers(times):
        by_rows = moves(5, 1, 1, sd=0.002) / np.sqrt(times)
        return axes(noisy(noise=0.00005), max_seeds=4, by_rows=by_rows)["layers"]

    needs = layers(1)["needs"]
    assert needs["seeds"] == 1
    assert layers(needs["times_the_rows"])["verdict"] == "equivalent"
    assert layers(needs["times_the_rows"] / 10)["verdict"] == "inconclusive"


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
    for count in (1, 8):
        assert goes_on(replace(study, trials=study.trials[:count]))


def test_a_number_of_seeds_is_judged_as_so_many_rounds():
    aucs = noisy((5, 5, 2), 0.0004)
    assert axes(aucs) == axes(aucs, max_seeds=2)


def test_noise_that_a_row_of_a_stored_grid_shares_is_not_taken_for_an_effect():
    aucs = noisy((5, 5, 3), 0.0001) + np.random.default_rng(1).normal(0, 0.001, (5, 1, 3))
    aucs += 0.01 * np.arange(5)[:, None]
    stored = {"by_rows": None, "shared_seeds": True}
    assert verdicts(aucs, **stored) == ["inconclusive", "differs"]
    assert verdicts(aucs[..., :1], **stored) == ["inconclusive", "inconclusive"]


def moves(*shape, sd):
    return np.random.default_rng(2).normal(0, sd, (*shape, 200))


def same_on_every_seed(gap, rounds=2):
    return 0.8 + np.array([[0, 0], [gap, gap]])[..., None] * np.ones(rounds)


@pytest.mark.parametrize("objective", ["auc", "logloss"])
def test_trees_that_are_the_same_on_every_seed_are_judged_by_the_rows(objective):
    by_rows = moves(2, 1, 1, sd=0.003)
    study = led(grid_study(same_on_every_seed(0.0032), None, 4, by_rows, objective=objective))
    found = summary(study)
    layers, heads = found["grid"]["axes"].values()
    error = np.std(by_rows[0] - by_rows[1])
    assert (layers["verdict"], heads["verdict"]) == ("inconclusive", "equivalent")
    assert layers["high"] == pytest.approx(0.0032 + stats.t.isf(0.01, 199) * error)
    assert not goes_on(study) and not layers["needs_seeds"]
    assert layers["sentence"].endswith(" times the validation rows.")
    assert "validate on more rows" in found["answer"][-1]
    assert verdicts(same_on_every_seed(0.03), by_rows=by_rows)[0] == "differs"


@pytest.mark.parametrize("rounds", [1, 3])
def test_what_the_rows_do_to_each_seed_in_its_own_way_is_not_counted_twice(rounds):
    aucs = noisy((5, 5, rounds), 0.001)
    alone, own, shared = (
        axes(aucs, by_rows=by_rows)["layers"]["high"]
        for by_rows in (0.0, moves(5, 5, rounds, sd=0.001), moves(5, 1, 1, sd=0.001))
    )
    assert own == pytest.approx(alone, rel=0.06)
    assert shared > 1.5 * alone


def test_what_the_rows_do_to_single_cells_is_no_interaction():
    by_rows = moves(5, 5, 1, sd=0.002)
    aucs = 0.8 + by_rows[..., 0] * np.ones(2)
    assert axes(aucs)["layers"]["interaction"]
    assert not axes(aucs, by_rows=by_rows)["layers"]["interaction"]


def test_records_without_replicates_are_judged_on_seeds_alone_and_say_so():
    stored, fresh = (summary(grid_study(noisy(), by_rows=each)) for each in (None, 0.0))
    assert stored["grid"]["axes"] == fresh["grid"]["axes"]
    assert ("judged on seeds alone" in stored["warnings"][0], fresh["warnings"]) == (True, [])

    trees = grid_study(same_on_every_seed(0.0032), max_seeds=4, by_rows=None)
    layers = summary(trees)["grid"]["axes"]["layers"]
    assert (layers["verdict"], layers["high"], goes_on(trees)) == ("inconclusive", None, False)


def test_one_cells_gap_must_hold_on_its_own_noise_but_a_stored_grid_stays_finished():
    aucs = 0.8 + np.array([[0.0032, 0.0028], *[[0.0002, -0.0002]] * 4])[:, None]
    assert goes_on(grid_study(aucs, max_seeds=4))
    assert not goes_on(grid_study(aucs, max_seeds=4, by_rows=None))


def test_a_verdict_on_a_spread_of_a_range_names_its_values():
    space = {"dcap": SPACE | {"heads": Searched(low=1, high=16)}}
    between = trial(0.82, trial=99, params={"layers": 1, "heads": 7})
    grid = grid_study(noisy(), max_seeds=4, searched=space)
    found = summary(led(replace(grid, trials=[*grid.trials, between])))
    assert found["answer"][0].startswith("The choice of layers does not")
    assert found["answer"][1].startswith("The choice of heads among 1, 2, 4, 8 and 16 does not")

    searching = replace(grid, trials=[between, trial(0.8, params={"layers": 1, "heads": 1})])
    assert "leaves out 1 trial at other values" in render(led(searching))["report.html"]
    assert 'id="grid"' not in render(led(replace(grid, trials=[between])))["report.html"]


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
    found = findings(grid_study(aucs, max_seeds=4, objective=metric)).axes[0].means
    assert [each.estimate for each in found.values()] == pytest.approx(scores.mean(axis=1))
    assert [each.half_width for each in found.values()] == pytest.approx([half_width] * 5)


def test_a_real_gap_just_below_the_margin_is_called_real_but_left_open():
    aucs = noisy((5, 5, 2), 0.0002)
    aucs += 0.8 - aucs.mean(axis=(1, 2), keepdims=True)
    aucs[0] += 0.00095
    layers = axes(aucs, max_seeds=2)["layers"]
    assert layers["verdict"] == "inconclusive" and layers["low"] > 0
    assert "that gap is real (95% interval" in layers["sentence"]


def test_an_uncontrolled_grid_has_no_axes():
    assert summary(running_study())["grid"]["axes"] == {}


def test_a_grid_in_its_first_round_is_not_said_to_be_uncontrolled():
    grid, searching = grid_study(noisy(), max_seeds=4), running_study()
    under_way = replace(searching, trials=searching.trials + grid.trials[:5], grid=grid.grid)
    answer = summary(under_way)["grid"]["sentence"]
    assert "first round of seeds has not finished" in answer
    assert "uncontrolled" not in answer


def test_the_verdicts_name_the_model_when_there_are_several():
    grid = grid_study(noisy(), max_seeds=4, searched={"dcap": {}, "fm": {}})
    assert summary(grid)["answer"][0].startswith("For dcap, the choice of layers does not matter")


def test_any_grid_gives_a_summary_in_range_that_agrees_with_its_axes():
    random = np.random.default_rng(0)
    for number in range(60):
        shape = (*random.integers(1, 5, 2), random.integers(1, 4))
        aucs = random.normal(0.8, random.choice([0, 1e-5, 3e-4, 0.05]), shape)
        aucs += random.normal(0, random.choice([0, 0.002]), (shape[0], 1, 1))
        by_rows = [None, 0.0, moves(*shape[:2], 1, sd=0.0003)][random.integers(3)]
        design = {"by_rows": by_rows, "shared_seeds": by_rows is None and number % 2}
        aucs[random.random(shape) < random.choice([0, 0.1, 0.5])] = random.choice([0.5, np.nan])
        study = led(grid_study(aucs, max_seeds=int(random.choice([0, 3])) or None, **design))
        if number % 3 == 0:
            failed = [t.model_copy(update={"state": "failed"}) for t in study.trials if not t.best]
            study = replace(study, trials=[t for t in study.trials if t.best] + failed)
        grid = summary(study)["grid"]
        assert (grid["largest_difference"] or 0) <= 1
        for axis in grid["axes"].values():
            assert "nan" not in axis["sentence"]
            if axis["effect"] is not None:
                assert 0 <= axis["low"] <= axis["effect"] <= axis["high"] <= 1
                effect = grid["effects"][axis["name"]]
                assert (effect["low"], effect["high"]) == (axis["low"], axis["high"])
                assert axis["high"] <= grid["largest_difference"]
            if axis["verdict"] == "differs":
                assert (grid["verdict"], grid["p_value"] < 0.05) == ("differs", True)
            assert axis["verdict"] == "equivalent" or grid["verdict"] != "equivalent"
            if grid["recommended"] and not (axis["interaction"] or axis["outlying_cells"]):
                assert grid["recommended"] in grid["tied_with_best"]
                if all(trial.best for trial in study.trials) and not axis["unstable_cells"]:
                    assert grid["recommended"][axis["name"]] == axis["cheapest"]
        if number % 20 == 0:
            assert not re.search(r"± [1-9]\d*\.", render(study)["tables.md"])


def test_a_gap_far_below_the_margin_is_not_said_to_be_close_to_it():
    steps = [
        [1, 1, 4, 16, 9],
        [1, -2, 3, 7, 4],
        [-1, 3, 9, 7, 2],
        [2, 2, 11, 9, 0],
        [6, -7, 1, 8, 4],
    ]
    layers = axes(0.824 + 1e-4 * np.array(steps)[..., None], max_seeds=4)["layers"]
    assert (layers["verdict"], round(layers["effect"], 4)) == ("inconclusive", 0.0004)
    assert "If the values stay that far apart, 2 seeds per cell would" in layers["sentence"]


@pytest.mark.parametrize(("device", "cheapest"), [("CPU", 16), ("NVIDIA H100", 1)])
def test_times_on_a_shared_gpu_do_not_choose_the_cheapest(device, cheapest):
    study = grid_study(noisy((5, 5, 2)), max_seeds=4)
    timed = [
        each.model_copy(update={"device": device, "seconds": 100 / each.params["heads"]})
        for each in study.trials
    ]
    assert summary(replace(study, trials=timed))["grid"]["axes"]["heads"]["cheapest"] == cheapest
