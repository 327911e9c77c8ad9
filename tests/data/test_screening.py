"""Warnings about scores that would be too good, and silence where they would not be."""

import numpy as np
import pandas as pd
import pytest

from data.options import TableOptions
from data.prepare import prepare
from data.shaping import screening
from tests.data.tables import prepared, write


def drawn(rows, *values, strength=0.0, rate=0.0):
    """Independent rows. `values` has the number of values of each column."""
    random = np.random.RandomState(0)
    table = pd.DataFrame(
        {f"c{n}": random.randint(size, size=rows) for n, size in enumerate(values)}
    )
    logit = rate + strength * sum(
        random.normal(size=size)[table[f"c{n}"]] for n, size in enumerate(values)
    )
    return table.assign(click=random.logistic(size=rows) < logit)


def warnings_of(frame, **options):
    return prepare(TableOptions(label="click", **options), frame=frame).warnings


def repeats(warnings):
    return [warning for warning in warnings if "repeat a training row" in warning]


ROWS = drawn(3000, 300, 300, 100, rate=-1)
COPIES = {
    "all twice": pd.concat([ROWS] * 2),
    "all twice, with row ids": pd.concat([ROWS] * 2).assign(id=range(6000)),
    "a tenth twice": pd.concat([ROWS, ROWS[:300]]),
    "five times": pd.concat([ROWS] * 5),
    "drawn with replacement": ROWS.sample(6000, replace=True, random_state=0),
    "positives oversampled": pd.concat(
        [ROWS, ROWS[ROWS.click].sample(1400, replace=True, random_state=0)]
    ),
    "twice, among chance twins": pd.concat([drawn(3000, 30, 30, 5)] * 2),
}


@pytest.mark.parametrize("case", COPIES)
def test_copied_rows_get_a_warning(case):
    assert repeats(warnings_of(COPIES[case]))


def test_copies_are_found_in_a_thinned_table(monkeypatch):
    monkeypatch.setattr(screening, "_MOST_ROWS_TO_COMPARE", 1000)
    assert repeats(warnings_of(COPIES["all twice"]))[0].startswith("About ")
    assert not repeats(warnings_of(ROWS))


@pytest.mark.parametrize("values", [(2, 3), (20, 15), (30, 30, 5), (100, 100), (300, 300, 100)])
@pytest.mark.parametrize(("strength", "rate"), [(0, 0), (1, -4), (1.5, 0)])
def test_rows_that_are_alike_by_chance_get_none(values, strength, rate):
    assert not repeats(warnings_of(drawn(5000, *values, strength=strength, rate=rate)))


@pytest.mark.parametrize("rows", [drawn(240, 20, 15), ROWS])
def test_a_test_file_that_is_part_of_the_training_file_gets_a_warning(tmp_path, rows):
    write(tmp_path / "train.csv", rows[80:])
    write(tmp_path / "valid.csv", rows[:40])
    write(tmp_path / "test.csv", rows[40:80])
    assert not repeats(prepared(tmp_path, split={"by": "files"}).warnings)
    write(tmp_path / "test.csv", rows[-40:])
    assert "100% of the test rows" in repeats(prepared(tmp_path, split={"by": "files"}).warnings)[0]


NOISE = ROWS.c2.astype(str)


@pytest.mark.parametrize(
    ("role", "leak"),
    [
        ("scaled", ROWS.click * 400 + ROWS.c0),
        ("scaled", ROWS.c0.where(ROWS.click)),
        ("numeric", ROWS.click * 400 + ROWS.c0),
        ("multi_valued", NOISE + np.where(ROWS.click, "|bought", "|x" + NOISE)),
        ("multi_valued", NOISE + np.where(ROWS.click, "|x" + NOISE, "|left")),
        ("multi_valued", NOISE + np.where(ROWS.click, "|" + NOISE, "")),
        ("dates", np.where(ROWS.click, "2024-01-01 10:30", "")),
    ],
)
def test_a_leak_gets_one_warning_in_any_role(role, leak):
    shuffled = np.random.RandomState(0).permutation(np.asarray(leak))
    warnings = warnings_of(
        ROWS.assign(leak=leak, harmless=shuffled), **{role: ["leak", "harmless"]}
    )
    assert [warning.split("'")[1] for warning in warnings if "alone predicts" in warning] == [
        "leak"
    ]
