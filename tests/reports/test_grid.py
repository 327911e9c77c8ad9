from dataclasses import replace

import numpy as np
import pytest

from reports import tables
from reports.analysis.cells import ranked_cells
from reports.analysis.ranking import rank_key
from reports.figures import figures
from reports.findings.overview import findings
from reports.inputs import GridLayout
from reports.wording.phrases import METRICS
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
    layers, heads = grid.effects
    assert layers.best == 2
    assert layers.size.low < 0.004 < layers.size.high
    assert heads.size.low < 0
    assert grid.sentence.endswith(
        f"are {grid.judgement.difference:.4f} {METRICS[objective]} apart."
    )


def test_alike_cells_with_little_noise_are_equivalent():
    grid = findings(grid_study(noisy(0.0001))).grid
    assert (grid.verdict, grid.recommended) == ("equivalent", (0, 0))


def test_an_inconclusive_grid_gives_its_bound_and_the_seeds_needed():
    grid = findings(grid_study(noisy(0.001))).grid
    assert grid.verdict == "inconclusive"
    assert f"up to {grid.judgement.largest_difference:.4f}" in grid.sentence
    assert f"About {grid.seeds_needed} seeds per cell" in grid.sentence


def test_a_bound_on_cells_that_says_nothing_is_put_in_words():
    assert findings(grid_study(noisy(0.003, seeds=2), max_seeds=4)).grid.sentence == (
        "It is not known whether any two cells of the layers × heads grid differ by more than the "
        "margin of 0.001 AUC: with 2 seeds per cell, the means of single cells are too noisy to "
        "compare."
    )


def test_one_seed_is_never_a_verdict():
    grid = findings(grid_study(noisy(0.05, seeds=1))).grid
    assert (grid.verdict, grid.judgement, grid.tied) == ("inconclusive", None, [])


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
    assert any("leaves out 5 trials" in warning for warning in findings(cut).warnings)


def test_a_failure_takes_its_seed_out_of_every_cell():
    aucs = noisy(0.001)
    table = tables.grid(with_lost(grid_study(aucs), 0, "failed"))
    assert table.to_numpy() == pytest.approx(aucs[..., 1:].mean(axis=2))


def test_a_cell_that_diverged_is_left_out_and_bars_equivalence():
    found = findings(with_lost(grid_study(noisy(0.0001)), 0, "diverged"))
    assert (0, 0) not in found.cells.compared
    assert found.cells.seeds == 4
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
    assert best.startswith("<b>★0.8100<") and "2 trials" in best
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
