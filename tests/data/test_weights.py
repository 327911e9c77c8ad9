"""Row weights, and logs that hold only some of their negatives."""

import re

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from data.dataset import load_split
from data.options import CriteoOptions, TableOptions
from data.prepare import prepare
from data.scoring.files import score_file
from tests.data.tables import IN_ORDER, clicks, prepared, refusal, stacked, write

WEIGHTS = np.arange(120) % 5 / 2


def weighted(path, weights=WEIGHTS, **options):
    return prepared(path, clicks().assign(w=weights), weight="w", split=IN_ORDER, **options)


def test_each_row_keeps_its_weight_and_the_column_is_no_field(csv):
    dataset = weighted(csv)
    assert stacked(dataset, "weights").tolist() == WEIGHTS.tolist()
    assert dataset.fields == prepared(csv, clicks(), split=IN_ORDER).fields
    assert "w" not in dataset.encoder.columns


def test_weights_follow_their_rows_through_a_sample_and_a_random_split(csv):
    frame = clicks().assign(w=lambda rows: 2 + rows.click.astype(int))
    dataset = prepared(csv, frame, weight="w", sample=0.5)
    assert (stacked(dataset, "weights") == 2 + stacked(dataset, "labels")).all()


def test_figures_count_a_kept_negative_for_those_that_were_dropped(csv):
    dataset = weighted(csv, negative_rate=0.25)
    test = load_split(dataset.folder, "test")
    expected = np.where(test.labels, WEIGHTS[-12:], 4 * WEIGHTS[-12:])
    assert test.figure_weights.tolist() == expected.tolist()
    rate = dataset.profile.splits[2].weighted_positive_rate
    assert rate == pytest.approx(np.average(test.labels, weights=expected))
    assert prepared(csv, clicks()).test.figure_weights is None


def test_criteo_takes_a_negative_rate(csv):
    write(csv, "".join("\t".join([str(n % 2), *["1"] * 39]) + "\n" for n in range(40)))
    test = prepare(CriteoOptions(path=str(csv), negative_rate=0.5, split=IN_ORDER)).test
    assert test.figure_weights.tolist() == [2, 1, 2, 1]


def test_the_fingerprint_covers_weights_and_rate_only_where_they_are_set(csv):
    plain = prepared(csv, clicks(), split=IN_ORDER).fingerprint
    assert prepared(csv, split=IN_ORDER, negative_rate=1).fingerprint == plain
    others = [prepared(csv, split=IN_ORDER, negative_rate=rate) for rate in (0.1, 0.2)]
    others += [weighted(csv), weighted(csv, WEIGHTS + 1)]
    assert len({plain, *(each.fingerprint for each in others)}) == 5


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        ("-0.5", "is negative"),
        ("", "is missing"),
        ("NaN", "is missing"),
        ("heavy", "is no finite number"),
        ("inf", "is no finite number"),
        ("1e39", "is above the limit"),
        ("1,234", "two ways"),
    ],
)
def test_a_bad_weight_is_refused_with_its_line(csv, cell, problem):
    frame = {"user": "u", "w": ["1"] * 7 + [cell] + ["2"] * 12, "click": [0, 1] * 10}
    message = refusal(prepared, csv, frame, weight="w")
    assert "line 9, column 'w'" in message and problem in message


def test_a_class_without_weight_in_a_split_is_refused(csv):
    weights = np.where((np.arange(120) >= 108) & (clicks().click == "1"), 0, 1)
    message = refusal(weighted(csv, weights).require_both_classes)
    assert "Every positive row of the test split has the weight 0" in message
    assert "has the weight 0" in refusal(weighted(csv, 0).require_both_classes)


def test_weights_that_undo_the_downsampling_a_second_time_are_refused(csv):
    weights = np.where(clicks().click == "1", 1, 10)
    assert "10 times as much" in refusal(weighted, csv, weights, negative_rate=0.1)
    assert weighted(csv, weights).warnings == []
    assert weighted(csv, weights, negative_rate=0.1, trusted=["w"]).warnings == []


@pytest.mark.parametrize(
    ("heavy", "split"), [([5], "train"), (range(5, 25), "train"), ([3900], "test")]
)
def test_a_few_rows_that_outweigh_the_rest_are_refused_with_a_line(csv, heavy, split):
    rows = np.arange(4000)
    table = pd.DataFrame({"kind": rows % 3, "w": 1.0, "click": rows % 2})
    table.loc[heavy, "w"] = 1e6
    message = refusal(prepared, csv, table, weight="w", split=IN_ORDER)
    assert "column 'w': the weight 1e+06 is so large" in message and f"{split} split" in message
    assert int(re.search(r"line ([\d,]+)", message)[1].replace(",", "")) - 2 in heavy
    assert prepared(csv, weight="w", split=IN_ORDER, trusted=["w"]).warnings == []


def test_weights_with_a_long_tail_are_kept(csv):
    weights = np.random.RandomState(0).lognormal(0, 1.5, 4000)
    table = {"kind": "a", "w": weights, "click": [0, 1] * 2000}
    assert prepared(csv, table, weight="w").warnings == []


def test_the_column_of_weights_can_have_no_other_role(csv):
    with pytest.raises(ValidationError, match="`numeric`, so it can't be in `weight`"):
        TableOptions(label="click", weight="w", numeric=["w"])
    assert "another role" in refusal(weighted, csv, numeric=["W"])
    assert weighted(csv, ignore=["w"]).fingerprint == weighted(csv).fingerprint


def test_rows_without_a_header_are_scored_without_their_label_and_weight(csv, tmp_path):
    write(csv, "".join(f"{n % 2},{n}.5,u{n % 3},i{n % 4}\n" for n in range(40)))
    dataset = prepared(csv, label=0, weight=1, split=IN_ORDER)
    seen = []
    new = write(tmp_path / "new.csv", "u0,i0\nu1,i1\n")
    score_file(dataset.encoder, new, csv, lambda ids, _: seen.append(ids) or np.zeros(len(ids)))
    assert seen[0].tolist() == dataset.train.ids[:2].tolist()
