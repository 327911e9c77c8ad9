"""What the charts hold, without a browser."""

import numpy as np
import pytest

from reports.analysis.intervals import Interval
from reports.figures import curves, figures
from reports.figures.chart import Mark
from reports.figures.scales import OFF_SCALE, usual, with_intervals
from reports.figures.timeline import lanes
from reports.page.picked_trial import ending
from tests.reports import awkward
from tests.reports.studies import grid_study, study, trial


@pytest.fixture(scope="module")
def drawn():
    return figures(awkward.awkward_study())


def traces(figure):
    return {trace.name: trace for trace in figure.data}


def rows(figure, trace):
    return [figure.layout.yaxis.ticktext[row] for row in trace.y]


@pytest.mark.parametrize(
    ("values", "better", "kept"),
    [
        ([0.82, 0.5], 1, [0.82, 0.5]),
        ([0.82, 0.819, 0.5], 1, [0.82, 0.819]),
        ([0.50, 0.501, 9.0], -1, [0.50, 0.501]),
        ([0.5, 0.5, 0.5, 0.82], 1, [0.5, 0.5, 0.5, 0.82]),
        ([0.82, 0.82, 0.82, 0.805], 1, [0.82, 0.82, 0.82, 0.805]),
    ],
)
def test_only_a_far_worse_value_is_left_off_a_scale(values, better, kept):
    assert usual(values, better) == kept


@pytest.mark.parametrize("number", [float, np.float64, np.float32])
@pytest.mark.parametrize("along", ["x", "y"])
def test_a_mark_off_the_scale_may_be_any_kind_of_number(number, along):
    marks = [Mark(number(value), number(value)) for value in (0.25, 0.5, 0.75)]
    intervals = [None, Interval(number(0.5), number(0.3)), None]
    _, arrows, strays = with_intervals(marks, intervals, [number(0.4), number(0.6)], along)
    assert strays[along] == arrows[along] == pytest.approx([0.403, 0.597])
    assert strays["text"] == ["0.2500", "0.7500"]


def test_a_cell_off_the_scale_is_marked_in_the_lines_against_an_axis():
    aucs = np.random.default_rng(0).normal(0.81, 0.0001, (3, 3, 2))
    aucs[1, 1] -= 0.2
    strays = figures(grid_study(aucs))["auc_against/layers"].data[-1]
    assert (strays.name, strays.meta) == (OFF_SCALE, pytest.approx([aucs[1, 1].mean()]))


def test_a_wide_interval_and_a_poor_rival_leave_the_differences_readable(drawn):
    figure = drawn["difference_auc"]
    assert np.ptp(figure.layout.xaxis.range) < 0.03
    assert set(rows(figure, traces(figure)["goes on"])) == {"erratic"}
    stray = traces(figure)[OFF_SCALE]
    assert rows(figure, stray) == ["poor"]
    assert float(stray.text[0]) == pytest.approx(stray.meta[0], abs=5e-5)
    assert stray.meta[0] > 0.1


def test_a_ruined_cell_leaves_the_heat_map_its_colours(drawn):
    heat, labels, _ = drawn["grid_gauc"].data
    assert (heat.zmin, heat.zmax) == pytest.approx((0.807, 0.817))
    assert [text.split("<br>")[0] for text in labels.text[3:7]] == [
        "0.8130",
        "0.8140",
        "0.8000†",  # the cell also has a complete trial, which is worse
        "▼0.6000",
    ]


def test_every_validated_trial_has_a_curve_and_those_off_the_scale_are_marked(drawn):
    own = traces(drawn["curves/dcap"])
    assert {"search", "pruned", "diverged", "confirm"} < set(own)
    assert set(own["diverged"].customdata) == {awkward.DIVERGED}
    assert own[OFF_SCALE].meta == (0.6, 0.55, 0.5)
    assert set(own[OFF_SCALE].customdata) == {awkward.RUINED}
    assert awkward.RUINED in traces(drawn["slice/dcap/layers"])[OFF_SCALE].customdata


def test_trees_have_their_own_axis_and_keep_their_best_and_last_point(drawn):
    figure = drawn["curves/trees"]
    best = traces(figure)[f"best search trial ({awkward.TREES})"]
    assert figure.layout.xaxis.title.text == "tree"
    assert len(best.x) < 210
    assert {1234, 1500} < set(best.x)


def test_long_curves_are_thinned_before_short_ones():
    short, long = trial([0.8] * 20), trial([0.8] * 1000)
    most = curves.points_per_curve(study([short] * 500 + [long] * 200))
    assert 500 * 20 + 200 * most == curves.MOST_POINTS


def test_calibration_bars_stand_clear_of_their_dots(drawn):
    (dots,) = drawn["reliability"].data
    assert min(dots.error_y.array) > 0.05 * (np.ptp(dots.y) + 2 * max(dots.error_y.array))


def test_the_timeline_has_a_row_for_each_trial_that_ran_at_once(drawn):
    assert drawn["timeline"].layout.yaxis.ticktext == ("1", "2")
    spans = [("a", 0, 4), ("b", 1, 3), ("b", 5, 9), ("c", 6, 7), ("d", 6.5, 8)]
    timed = [trial(trial=n, worker=w, started=a, finished=b) for n, (w, a, b) in enumerate(spans)]
    assert list(lanes(timed).values()) == [0, 1, 1, 0, 2]


@pytest.mark.parametrize(
    ("fields", "sentence"),
    [
        ({"params": {"max_epochs": 3}}, "It reached max_epochs, at epoch 3."),
        (
            {"params": {"max_epochs": 9, "patience": 1}},
            "Its patience of 1 epoch without a better score ran out at epoch 3.",
        ),
        ({"params": {"max_epochs": 9, "patience": 2}}, "It ended after epoch 3."),
        (
            {"state": "pruned"},
            "It was pruned at epoch 3, with AUC 0.8000 so far. Its record does not hold the cut.",
        ),
        (
            {"state": "diverged", "error": "no finite loss"},
            "It diverged after epoch 3: no finite loss",
        ),
        (
            {"state": "failed", "curve": [], "error": "E"},
            "It failed before its first validation: E",
        ),
        ({"state": "failed", "ended_by": "It raised E.", "error": "E"}, "It raised E."),
    ],
)
def test_a_trial_says_why_it_ended_even_if_its_record_does_not(fields, sentence):
    assert ending(study(), trial(**fields)) == sentence
