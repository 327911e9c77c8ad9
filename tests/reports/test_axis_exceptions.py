"""What an average over an axis would hide: lost trials, outlying cells and interactions."""

import re

import numpy as np
import pytest

from reports.analysis.grid.departures import ruined_trials
from tests.reports.axes import axes, goes_on, noisy, summary, verdicts
from tests.reports.studies import grid_study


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
    assert set(ruined_trials(aucs, 0.001)) == {(0, 1, 0), (3, 2, 0)}


def test_equivalent_names_an_interaction_and_an_outlying_cell():
    twist = np.outer(*[np.linspace(-1, 1, 5)] * 2)[..., None]
    crossed = axes(noisy((5, 5, 3)) + 0.002 * twist)["heads"]
    assert crossed["verdict"] == "equivalent"
    assert crossed["interaction"]
    assert re.search(
        r"on average.* depends on layers: the lead of heads 1 over 16 is "
        r"\+0\.00[34]\d at layers 1 but −0\.00[34]\d at layers 5",
        crossed["sentence"],
    )

    aucs = noisy((5, 5, 3), 0.0001)
    aucs[1, 4] += 0.002
    heads = axes(aucs)["heads"]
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
