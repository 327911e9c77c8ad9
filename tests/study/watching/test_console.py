"""What the console says of each trial."""

import io

import pytest
import rich.console

from reports.records import Validation
from study.training.messages import Update
from study.watching import console
from tests.study.studies import driver_for, made_up, tiny

POINT = Validation(epoch=3, train_loss=0.5, auc=0.7, logloss=0.4)


@pytest.mark.parametrize(
    ("model", "objective", "unit", "figures"),
    [
        ("lr", "auc", "epoch", "AUC 0.7000, Logloss 0.4000"),
        ("lightgbm", "gauc", "tree", "per-user AUC 0.6000, AUC 0.7000, Logloss 0.4000"),
    ],
)
def test_a_trial_is_given_in_its_own_unit_and_by_the_objective(
    tmp_path, monkeypatch, capsys, model, objective, unit, figures
):
    monkeypatch.setattr(console, "QUIET_SECONDS", -1)
    driver = driver_for(tiny({model: {}}, objective=objective), tmp_path / "run")
    point = POINT.model_copy(update={"gauc": 0.6 if objective == "gauc" else None})
    record = made_up(driver.next_job().spec, []).model_copy(
        update={"curve": [point], "best": point}
    )
    driver.receive(Update(record, ended=False))

    lines = console.Console()
    lines.validated(record)
    lines.finished(record, driver.plan, driver.clock)
    running, ended = capsys.readouterr().err.splitlines()
    assert running == f"Trial 1 is at {unit} 3, {figures}"
    assert f"complete, validation {figures} (3 {unit}s, 1 s)." in ended

    rich.console.Console(file=(table := io.StringIO()), width=99).print(console._table(driver.plan))
    cells = [word for word in figures.replace(",", "").split() if word[0] == "0"]
    assert " ".join([unit, "3", *cells]) in " ".join(table.getvalue().split())
