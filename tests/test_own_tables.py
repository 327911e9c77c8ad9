"""The comparison with tuned peers is fair, and the manual gives its figures."""

import json
import sys

import numpy as np
import pandas as pd
import pytest

from benchmarks.own_tables import peers
from benchmarks.own_tables.__main__ import output_of
from benchmarks.own_tables.figures import FIGURES, as_table, figures_of
from benchmarks.own_tables.peer_rows import write_peer_rows
from benchmarks.own_tables.tables import LABEL
from data.options import TableOptions
from data.prepare import prepare
from tests.study.studies import CHECKOUT


@pytest.fixture(scope="module")
def log():
    """Rows that are not in the order of their times, and their dataset."""
    random = np.random.default_rng(0)
    item, times = random.integers(20, size=3000), random.permutation(3000)
    labels = (random.random(3000) < item / 20).astype(int)
    rows = pd.DataFrame({"item": item.astype(str), "second": times, LABEL: labels})
    past = {"keys": ["item"], "delay": "1m"}
    options = TableOptions(
        kind="table", label=LABEL, time="second", categorical=["item"], past=past
    )
    return rows, prepare(options, frame=rows)


def test_the_peers_get_the_studys_splits_and_its_past(log, tmp_path):
    rows, dataset = log
    write_peer_rows(rows, dataset, tmp_path / "raw", past=False)
    write_peer_rows(rows, dataset, tmp_path / "past", past=True)
    raw, with_past = (pd.read_parquet(tmp_path / each / "test.parquet") for each in ("raw", "past"))
    assert sorted(raw.second) == list(range(2700, 3000))
    assert with_past.iloc[:, :3].equals(raw)
    assert np.array_equal(with_past.iloc[:, 3:], dataset.test.ids[:, -dataset.fields[-1].slots :])
    with pytest.raises(ValueError, match="not the rows of the study's train split"):
        write_peer_rows(rows[::-1], dataset, tmp_path, past=False)


def test_catboost_whose_time_is_up_stops_after_one_fit_and_still_scores(log, tmp_path):
    write_peer_rows(*log, tmp_path, past=False)
    command = [sys.executable, peers.__file__, "catboost", tmp_path, 0, tmp_path / "scores.npy"]
    assert json.loads(output_of(command, tmp_path / "log"))["fits"] == 1
    labels = pd.read_parquet(tmp_path / "test.parquet")[LABEL]
    assert np.corrcoef(np.load(tmp_path / "scores.npy"), labels)[0, 1] > 0.3


def test_the_lead_is_paired_and_over_the_better_peer(tmp_path):
    pd.DataFrame({LABEL: [0, 0, 1, 1] * 50}).to_parquet(tmp_path / "test.parquet")
    ours = np.tile([0.1, 0.6, 0.4, 0.9], 50)
    for side, scores in {"study": ours, "catboost": 1 - ours, "autogluon": ours / 2}.items():
        np.save(tmp_path / f"{side}.npy", scores)
        (tmp_path / f"{side}.json").write_text('{"cpu_seconds": 90}')
    figures = figures_of(tmp_path)
    assert figures["catboost"]["error_of_lead"] > 0.01
    row = "| bank | 1.5 | 0.7500 | 0.2500 | 0.7500 | +0.0000 ± 0.0000 |"
    assert as_table({"bank": figures}).splitlines()[2:] == [row]


def test_the_results_page_gives_the_stored_figures():
    figures = json.loads(FIGURES.read_text())
    assert as_table(figures) in (CHECKOUT / "docs/results.md").read_text()
