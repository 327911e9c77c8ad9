import numpy as np
import pytest
from scipy import special

from data import row_sample
from data.dataset import EncodedField, Split
from data.row_sample import RowSample

FIELDS = [EncodedField("a", 9), EncodedField("b", 9), EncodedField("past", 9, statistics=("rows",))]


def labelled(random, ids, shift=-1.0, signal=1.0):
    logits = signal * (np.sin(ids[:, 0]) + np.cos(ids[:, 1])) + shift
    return np.column_stack([ids, random.random(len(ids)) < special.expit(logits)])


def log(random, rows, values, **options):
    return labelled(random, (values * random.random((rows, 2)) ** 2).astype(int), **options)


def sample(rows):
    values = np.empty((len(rows), 0), np.float32)
    return RowSample.of(Split(rows, values, rows[:, 2].astype(np.uint8), None), FIELDS)


def repeated(rows, training):
    return sample(rows).share_repeated_from(sample(training))


@pytest.mark.parametrize("values", [20, 100, 10_000])
def test_the_training_rows_are_found_however_many_rows_are_alike(values):
    random = np.random.default_rng(0)
    whole = log(random, 5000, values)
    training = whole[:4000]
    for rows in (training, random.permutation(whole)):
        assert repeated(rows, training) > 0.05


def test_the_share_of_repeats_is_estimated_from_a_sample(monkeypatch):
    monkeypatch.setattr(row_sample, "KEPT", 4096)
    random = np.random.default_rng(0)
    training, later = log(random, 40_000, 10**6), log(random, 16_000, 10**6)
    assert len(sample(training).entries) == 4096
    assert repeated(np.r_[training[-4000:], later], training) == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize("items", [20, 3000])
def test_new_users_who_are_all_unknown_do_not_hide_the_repeats(items):
    random = np.random.default_rng(0)
    training, later = log(random, 4000, 1000), log(random, 8000, items)
    later[:, 0] = 0
    assert repeated(np.r_[training[:1000], later], training) > 0.05


@pytest.mark.parametrize("values", [3, 20, 100, 1000])
def test_later_rows_that_are_alike_by_chance_are_no_repeats(values):
    random = np.random.default_rng(0)
    for _ in range(10):
        training, later = log(random, 4000, values), log(random, 4000, values)
        one_segment = later[later[:, 0] < max(1, values // 10)]
        drifted = log(random, 4000, values, shift=1.0)
        for rows in (later, later[:200], one_segment, drifted, later.repeat(3, axis=0), later[:0]):
            assert repeated(rows, training) == 0


@pytest.mark.parametrize("days", [1, 2, 20])
@pytest.mark.parametrize(("shift", "signal"), [(-4, 1), (0, 0), (0, 2)])
def test_the_same_users_on_another_day_are_no_repeats(days, shift, signal):
    random = np.random.default_rng(0)
    users = np.arange(6000).reshape(-1, 2)
    training = labelled(random, np.tile(users, (days, 1)), shift, signal)
    assert repeated(labelled(random, users, shift, signal), training) == 0


def test_a_stored_sample_keeps_its_hashes_and_counts_only_rows_with_weight():
    ids, values = (
        np.array([[1, 2], [1, 2], [1, 2], [3, 4]], np.uint8),
        np.float32([[0], [-0.0]] * 2),
    )
    split = Split(ids, values, np.uint8([0, 1, 1, 1]), None, np.float32([1, 1, 5, 0]))
    [(stored, rows)] = RowSample.from_bytes(RowSample.of(split, FIELDS).to_bytes()).entries
    assert (stored, rows.tolist()) == (2666367202766571740, [1, 2])
