import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from reports import tables
from reports.analysis.findings import findings
from reports.analysis.grid.cells import ranked_cells
from reports.analysis.ranking import rank_key
from reports.figures import figures
from reports.inputs import GridLayout
from reports.wording.grid import grid_sentence
from reports.wording.warnings import warnings
from tests.reports.studies import grid_study, study, trial


def noisy(noise, seeds=4):
    return np.random.default_rng(0).normal(0.81, noise, (3, 3, seeds))


def with_lost(whole, number, state):
    trials = list(whole.trials)
    trials[number] = trials[number].model_copy(update={"state": state, "best": None})
    return replace(whole, trials=trials)


@pytest.mark.parametrize("objective", ["auc", "logloss"])
def test_a_better_row_differs_and_its_cheapest_cell_is_recommended(objective):
    aucs = noisy(0.0002)
    aucs[1] += 0.004 + 0.81 - aucs[1].mean(axis=1, keepdims=True)
    aucs[1, 2] += 0.0001
    grid = findings(grid_study(aucs, objective=objective)).grid
    assert grid.verdict == "differs"
    assert grid.tied == [(1, 0), (1, 1), (1, 2)]
    assert (grid.best, grid.recommended) == ((1, 2), (1, 0))
    assert grid_sentence(study(), grid).endswith("differ, by the choice of layers.")


def test_alike_cells_with_little_noise_are_equivalent():
    grid = findings(grid_study(noisy(0.0001))).grid
    assert (grid.verdict, grid.recommended, len(grid.tied)) == ("equivalent", (0, 0), 9)


def test_two_values_get_the_p_value_of_the_paired_t_test():
    aucs = np.random.default_rng(0).normal(0.81, 0.001, (2, 5, 1))
    layers, _ = findings(grid_study(aucs)).axes
    assert layers.evidence.p_value == pytest.approx(stats.ttest_rel(*aucs[..., 0]).pvalue, 1e-4)


def test_the_seeds_needed_would_decide_a_grid_whose_gaps_hold():
    aucs = noisy(0.001)
    grid = findings(grid_study(aucs)).grid
    assert (grid.verdict, grid.largest_difference > 0.001) == ("inconclusive", True)
    assert f"about {grid.seeds_needed} seeds per cell" in grid_sentence(study(), grid)
    fewer, enough = (
        findings(grid_study(np.tile(aucs, times))).grid
        for times in (grid.seeds_needed // 12, math.ceil(grid.seeds_needed / 4))
    )
    assert (fewer.verdict, enough.verdict) == ("inconclusive", "differs")


def test_axes_that_cross_leave_the_cells_different_and_a_good_cell_recommended():
    aucs = noisy(0.0001) + 0.004 * np.outer([1, 0, -1], [-1, 0, 1])[..., None]
    grid = findings(grid_study(aucs)).grid
    assert [axis.verdict for axis in grid.axes] == ["equivalent", "equivalent"]
    assert (grid.verdict, grid.tied, grid.recommended) == ("differs", [(0, 2), (2, 0)], (0, 2))


def test_a_grid_with_no_measure_of_its_noise_recommends_nothing():
    grid = findings(grid_study(noisy(0.05, seeds=1)[:1])).grid
    assert (grid.verdict, grid.p_value, grid.tied, grid.recommended) == (
        "inconclusive",
        None,
        [],
        None,
    )


def test_the_table_holds_each_cells_mean():
    aucs = noisy(0.001)
    table = tables.grid(grid_study(aucs))
    assert table.to_numpy() == pytest.approx(aucs.mean(axis=2))
    assert (list(table.index), list(table.columns)) == ([1, 2, 3], [1, 2, 4])


def test_an_unfinished_round_is_set_aside():
    aucs = noisy(0.001)
    whole = grid_study(aucs)
    cut = replace(whole, trials=whole.trials[:-4])
    assert tables.grid(cut).to_numpy() == pytest.approx(aucs[..., :3].mean(axis=2))
    assert any("leaves out 5 trials" in warning for warning in warnings(findings(cut)))


def test_a_failure_costs_its_cell_that_trial_alone():
    aucs = noisy(0.001)
    table = tables.grid(with_lost(grid_study(aucs), 0, "failed"))
    aucs[0, 0, 0] = np.nan
    assert table.to_numpy() == pytest.approx(np.nanmean(aucs, axis=2))


@pytest.mark.parametrize(("by_rows", "best"), [(0.0, (1, 1)), (None, (2, 2))])
def test_a_stored_grid_with_a_failure_keeps_the_ranking_that_chose_its_finalists(by_rows, best):
    aucs = noisy(0.00001)
    aucs[1, 1, 0] += 0.01
    aucs[2, 2] += 0.001
    grid = with_lost(grid_study(aucs, by_rows=by_rows), 0, "failed")
    assert (
        ranked_cells(grid.trials, grid.grid, "auc")[0] == grid.grid.configurations[best[0]][best[1]]
    )


def test_a_cell_that_diverged_is_left_out_and_bars_equivalence():
    found = findings(with_lost(grid_study(noisy(0.0001)), 0, "diverged"))
    assert (0, 0) not in found.grid.cells.compared
    assert found.grid.cells.rounds == 4
    assert found.grid.verdict == "inconclusive"


def test_an_earlier_winners_grid_is_not_pooled():
    today, earlier = grid_study(noisy(0.001)), grid_study(noisy(0.001) - 0.1, {"dropout": 0.9})
    both = replace(today, trials=earlier.trials + today.trials)
    assert tables.grid(both).equals(tables.grid(today))


def test_a_search_grid_shows_each_cells_best_and_marks_the_pruned():
    trials = [
        trial(0.80, params={"layers": 1, "heads": 1}),
        trial(0.81, params={"layers": 1, "heads": 1}),
        trial(0.79, params={"layers": 1, "heads": 2}, state="pruned"),
    ]
    searched = study(trials, grid=GridLayout("dcap", "layers", "heads", [1], [1, 2, 4], seeds=0))
    assert findings(searched).grid.verdict == "uncontrolled"
    np.testing.assert_array_equal(tables.grid(searched), [[0.81, 0.79, np.nan]])
    heat, labels, _ = figures(searched)["grid_auc"].data
    assert list(heat.z[0]) == [0.81, None, None]
    assert (heat.zmin, heat.zmax) == pytest.approx((0.805, 0.815))
    best, pruned, empty = labels.text
    assert best.startswith("0.8100<") and "2 trials" in best
    assert pruned.startswith("0.7900†")
    assert "no trial" in empty


@pytest.mark.parametrize("noise", [0.00005, 0.0005, 0.005])
def test_noise_takes_a_small_part_of_the_colour_scale(noise):
    heat = figures(grid_study(noisy(noise)))["grid_auc"].data[0]
    assert np.ptp(heat.z) < (heat.zmax - heat.zmin) / 3


def test_better_has_the_same_colour_in_both_grids():
    drawn = figures(grid_study(noisy(0.0001)))
    auc, logloss = (drawn[f"grid_{metric}"].data[0].colorscale for metric in ("auc", "logloss"))
    assert auc[-1][1] == logloss[0][1] != auc[0][1]


def test_a_cell_that_diverged_ranks_below_every_cell_that_did_not():
    aucs = noisy(0.0001, seeds=3)
    aucs[0, 0] += 0.01
    aucs[2, 1] += 0.005
    grid = with_lost(with_lost(grid_study(aucs), 0, "diverged"), 9, "diverged")
    ranked = ranked_cells(grid.trials, grid.grid, "auc")
    assert (ranked[0], ranked[-1]) == (grid.grid.configurations[2][1], grid.trials[0].configuration)
    assert findings(grid).grid.best == (2, 1)


@pytest.mark.parametrize("objective", ["auc", "logloss"])
def test_configurations_rank_by_score_then_divergence_then_mean(objective):
    diverged, failed = trial(None, state="diverged"), trial(None, state="failed")
    worst_first = [[failed], [trial(0.9), diverged], [trial(0.9), trial(0.6)], [trial(0.8), failed]]
    keys = [rank_key(own, objective) for own in worst_first]
    assert keys == sorted(set(keys))


def test_a_hole_takes_no_value_out_of_the_lines_against_an_axis():
    aucs = 0.8 + np.add.outer([0, 0.002, 0.004], [0, 0.01, 0.03])[..., None] * np.ones(2)
    whole = aucs.mean(axis=(1, 2))
    aucs[1, 2] = np.nan
    assert figures(grid_study(aucs))["auc_against/layers"].data[1].y == pytest.approx(whole)
