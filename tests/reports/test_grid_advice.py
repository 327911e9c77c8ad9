"""What a report advises after a grid."""

from dataclasses import replace

import numpy as np
import pytest

from reports.analysis.findings import findings
from reports.wording.grid import next_step
from tests.reports.axes import goes_on, led, noisy, summary
from tests.reports.studies import SPACE, evaluation, grid_study, trial


@pytest.mark.parametrize(
    ("max_seeds", "key"), [(2, "grid.max_seeds above 2"), (None, "grid.seeds above 2")]
)
def test_the_advice_names_the_key_that_applies(max_seeds, key):
    study = led(grid_study(noisy((3, 3, 2), 0.002), max_seeds=max_seeds))
    advice = summary(study)["answer"][-1]
    assert "the data shows only that they lie within 0.00" in summary(study)["answer"][0]
    assert key in advice and "to decide on layers and heads" in advice


@pytest.mark.parametrize(
    ("noise", "advice"), [(0.0016, "raise grid.max_seeds to 8"), (0.01, "use more data")]
)
def test_a_grid_that_ended_early_is_told_what_would_decide_it(noise, advice):
    aucs = noisy((3, 3, 2), noise)
    study = led(grid_study(aucs - aucs.mean(axis=2, keepdims=True) + 0.8, max_seeds=3))
    assert not goes_on(study)
    assert next_step(findings(study)).startswith(advice)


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


def test_a_decided_grid_advises_no_other_settings_than_the_winners():
    answer = summary(led(grid_study(noisy(), max_seeds=4)))["answer"]
    assert "layers" not in answer[-1]
    assert "inconclusive" not in " ".join(answer)
