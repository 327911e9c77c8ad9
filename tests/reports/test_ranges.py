"""Trials that were lost, and the ranges to search next."""

from dataclasses import replace

import numpy as np
import pytest

from reports.analysis.culprits import culprit
from reports.analysis.findings import findings
from reports.analysis.ranges import widened
from reports.figures.scales import logarithmic
from reports.inputs import Searched
from reports.outputs import render
from reports.wording.advice import advice, next_flags
from tests.reports.browser import plot, table
from tests.reports.studies import SPACE, search, study


def searched_with(is_lost, count=24):
    lost = {"state": "diverged", "best": None}
    trials = [t.model_copy(update=lost) if is_lost(t.params) else t for t in search(count)]
    best = max(trials, key=lambda trial: trial.score).configuration
    space = SPACE | {"learning_rate": replace(SPACE["learning_rate"], is_training=True)}
    fields = {"finalists": {"dcap": [best]}, "winner": best, "first_rung": {"dcap": 1.0}}
    return study(trials, searched={"dcap": space}, **fields)


def test_the_parameter_that_broke_trials_gets_the_blame(show):
    made = searched_with(lambda params: params["heads"] == 4)
    found, shown = findings(made), show(render(made)["report.html"])
    page = shown.page
    assert found.importances["dcap"].matters("heads")
    assert "keep dcap away from heads 4" in advice(found)
    assert "learning rate" not in page.inner_text("header")
    assert "--set 'models.dcap.heads=[1, 2, 8, 16]'" in page.inner_text(".next pre")
    lost = [each for each in made.trials if each.best is None]
    assert plot(page, "slice/dcap/heads").locator(".xy2 .point").count() == len(lost) > 3
    assert plot(page, "slice/dcap/learning_rate").locator(".shapelayer path").count() == 2

    cut = {row["Pruned at"]: row["Pruned trials"] for row in table(page, "rungs")}
    assert list(cut) == ["epoch 2", "epoch 6"]
    page.locator("#table-rungs .pick").last.click()
    assert page.inner_text("#picked h3").startswith(
        f"Trial {page.inner_text('#table-rungs tr:last-child .pick:last-child')}:"
    )
    assert "pruned at epoch 6" in page.inner_text("#picked")
    page.close()


def test_a_range_is_cut_back_to_its_last_sound_trial():
    made = searched_with(lambda params: params["learning_rate"] > 4e-3)
    last = max(each.params["learning_rate"] for each in made.trials if each.best)
    flag = f"models.dcap.training.learning_rate={{min: 0.0001, max: {last:.4g}, log: true}}"
    assert flag in next_flags(findings(made))


def test_trials_lost_at_random_seldom_have_a_culprit():
    random = np.random.default_rng(0)
    blamed = [culprit(searched_with(lambda _: random.random() < 0.25), "dcap") for _ in range(60)]
    assert sum(map(bool, blamed)) <= 6


@pytest.mark.parametrize(
    ("searched", "end", "wider"),
    [
        (Searched(choices=[16, 32, 64]), "high", Searched(choices=[16, 32, 64, 128])),
        (Searched(choices=[16, 32, "auto"]), "low", Searched(choices=[8, 16, 32, "auto"])),
        (Searched(low=1, high=5), "high", Searched(low=1, high=7)),
        (Searched(low=1e-4, high=1e-2, log=True), "low", Searched(low=1e-5, high=1e-2, log=True)),
        (Searched(low=0.0, high=0.8, allows=lambda v: v < 1), "high", Searched(low=0.0, high=0.9)),
        (Searched(choices=[1, 2, 4]), "low", None),
    ],
)
def test_a_range_widens_as_far_as_its_option_allows(searched, end, wider):
    assert widened(searched, end) == wider


def test_a_log_axis_has_enough_ticks_and_no_crowd():
    for low, ratio in zip(
        np.geomspace(1e-6, 50, 300), np.tile(np.geomspace(8, 1e8, 30), 10), strict=True
    ):
        ticks = logarithmic([low, low * ratio])["tickvals"]
        assert 3 <= len(ticks) <= 5 and low <= ticks[0] and ticks[-1] <= low * ratio
