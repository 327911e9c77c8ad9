"""What `data.past` gives each row in training."""

import math

import numpy as np
import pandas as pd
import pytest

from data.errors import DataError
from data.options import MovieLensOptions, TableOptions
from data.past import whole_log
from data.prepare import prepare
from tests.data.logs import LOG, PAST, all_ids, past_ids, shown_items
from tests.data.past_rows import (
    ROWS,
    buckets,
    observed,
    prepared,
    scored_past,
    training_past,
    with_log,
)
from tests.data.tables import drawn

pytestmark = pytest.mark.filterwarnings("ignore:Field .* is unknown", "error:.* now count twice")
HOUR = pd.Timedelta("1h")


def by_definition(rows, weights, key, row):
    """The buckets as docs/logs.md defines them, from a plain look at the earlier rows."""
    rows = rows.assign(w=weights, positive=weights * rows.click)
    together = rows.groupby("request_id")
    rows["expected"] = rows.w * together.positive.transform("sum") / together.w.transform("sum")
    seen = rows[rows["at"] <= row["at"] - pd.Timedelta("10m")]
    rate = (seen.positive.sum() + 0.5) / (seen.w.sum() + 1)
    start = 1 / min(rate, 1 - rate)
    own = seen[(seen[key] == row[key]).all(axis=1)]
    hours, found = (row["at"] - own["at"]) / HOUR, {}
    for span, half_life in {"short-term": 1, "long-term": 24, "all-time": math.inf}.items():
        n, p, e = (own[["w", "positive", "expected"]].T @ 0.5 ** (hours / half_life)).tolist()
        gain = math.log1p(p / (start * rate))
        found[f"{span} rows"] = 2 * math.log2(1 + 8 * n)
        for kind, loss in {"rate": (n - p) / (1 - rate), "lift": e / rate}.items():
            found[f"{span} {kind}"] = 32 + 6 * math.asinh(5 * (gain - math.log1p(loss / start)))
    for name, elapsed in {"age": hours.max(), "idle": hours.min()}.items():
        found[name] = 1 + 2 * math.log2(1 + 3600 * elapsed) if len(own) else 0
    return found


@pytest.mark.parametrize("weighted", [False, True])
def test_the_buckets_are_those_of_the_definition(weighted, monkeypatch):
    monkeypatch.setattr(whole_log, "_SLICE_ROWS", 50)  # so that a user's rows span several
    rows, options, weights = ROWS, {}, np.ones(len(ROWS))
    if weighted:
        rows = ROWS.assign(w=np.random.default_rng(0).integers(1, 4, len(ROWS)))
        options, weights = {"weight": "w", "negative_rate": 0.5}, rows.w * (2 - rows.click)
    dataset = prepared(rows, **options)
    keys = (["item"], ["user"], ["user", "item"])
    for key, highest in zip(keys, dataset.encoder.past.recipe.highest, strict=True):
        ours = buckets(dataset, f"past({', '.join(key)})")
        for index in range(0, len(rows), 61):
            exact = pd.Series(by_definition(rows, weights, key, rows.iloc[index]))[ours.columns]
            assert np.abs(ours.iloc[index] - np.minimum(exact, highest)).max() <= 0.501


def test_a_history_has_the_last_clicks_that_are_old_enough():
    dataset = prepared(ROWS)
    encoder, histories = dataset.encoder, all_ids(dataset)[:, -4:]
    unused, lengths = dataset.fields[-1].size, set()
    for index in range(0, len(dataset.train), 13):
        row = ROWS.iloc[index]
        is_old = ROWS["at"] <= row["at"] - pd.Timedelta("10m")
        clicks = ROWS[is_old & (ROWS.user == row.user) & (ROWS.click == 1)]
        items = [encoder.decode("item", each) for each in histories[index] if 0 < each < unused]
        assert len(items) == min(4, len(clicks))
        lengths.add(len(items))
        times = clicks["at"].tolist()[::-1]
        for item, time in zip(items, times, strict=False):
            assert int(item) in clicks.item[clicks["at"] == time].tolist()
    assert lengths >= {0, 2, 4}


@pytest.mark.parametrize("seed", range(4))
def test_later_labels_change_no_earlier_row(seed):
    random = np.random.default_rng(seed)
    cut = ROWS["at"].iloc[random.integers(100, len(ROWS) - 100)]
    is_later = (ROWS["at"] >= cut).to_numpy()
    changed = ROWS.assign(click=np.where(is_later, random.integers(2, size=len(ROWS)), ROWS.click))
    fixed = {"split": {"by": "time", "at": ["2024-03-05", "2024-03-06"]}}
    before, after = (all_ids(prepared(each, **fixed)) for each in (ROWS, changed))
    is_blind = ROWS["at"] < cut + pd.Timedelta("10m")
    assert (before[is_blind] == after[is_blind]).all()
    assert (before[~is_blind] != after[~is_blind]).any()


def test_the_order_of_the_rows_tells_nothing():
    clicks_first = ROWS.sort_values(["click", "user"], ascending=False)
    dataset = prepared(clicks_first)
    is_train = clicks_first["at"] <= ROWS["at"].iloc[len(dataset.train) - 1]
    assert (dataset.train.ids == all_ids(prepared(ROWS))[clicks_first.index[is_train]]).all()


def test_a_row_sees_nothing_of_its_own_request_or_moment():
    slow = ROWS.assign(at=ROWS["at"] + pd.to_timedelta(ROWS.index % 4 * 30, "min"))
    past = {"keys": ["request_id", "at"], "delay": 0}
    dataset = prepared(slow, past=past)
    for name in ("past(request_id)", "past(at)"):
        assert not buckets(dataset, name)["all-time rows"].any()
    alone = prepared(slow, past=past | {"keys": ["request_id"]}, request=None)
    assert buckets(alone, "past(request_id)")["all-time rows"].any()
    served = scored_past(with_log(dataset.encoder, slow), slow)
    assert not ((served[:, 2] - 1) % 64).any()


def test_a_sample_keeps_whole_requests_and_the_whole_past():
    whole, sampled = training_past(ROWS), prepared(ROWS, sample=0.5)
    assert 0.4 < len(all_ids(sampled)) / len(ROWS) < 0.6
    assert set(np.bincount(sampled.train.requests)) == {0, 4}
    rates = slice(3, 9)
    kept = past_ids(sampled.fields, sampled.train.ids)[:, rates]
    assert (kept == whole[np.isin(ROWS.request_id, sampled.train.requests)][:, rates]).all()


@pytest.mark.parametrize("unit", ["unix", "hours"])
def test_times_may_be_numbers(unit):
    seconds = (ROWS["at"] - pd.Timestamp(0)) // pd.Timedelta("1s")
    hours = (seconds - seconds.min()) / 3600
    name, numbers = {"unix": ("ts", seconds), "hours": ("hour", hours)}[unit]
    rows = ROWS.drop(columns="at").assign(**{name: numbers})
    assert (training_past(rows, time=name) == training_past(ROWS)).all()


def test_movielens_has_a_past_too(tmp_path):
    seconds = (ROWS["at"] - pd.Timestamp(0)) // pd.Timedelta("1s")
    ratings = {
        "userId": ROWS.user,
        "movieId": ROWS.item,
        "rating": 3 + ROWS.click,
        "timestamp": seconds,
    }
    pd.DataFrame(ratings).to_csv(path := tmp_path / "ratings.csv", index=False)
    past = {"keys": ["movie"], "delay": "10m"}
    dataset = prepare(MovieLensOptions(path=str(path), split={"by": "time"}, past=past))
    expected = training_past(ROWS, request=None, past=past | {"keys": ["item"]})
    assert (past_ids(dataset.fields, all_ids(dataset)) == expected).all()


UNTIMED = {"time": None, "request": None, "past": {"keys": ["c0", ["c0", "c1"]]}}


def test_without_times_only_earlier_training_labels_count():
    rows = drawn(1500, 30, 20, 50, strength=1)
    options = UNTIMED | {"split": {"by": "order"}}
    dataset = prepared(rows, **options)
    flipped = rows.assign(click=rows.click ^ (rows.index >= 1200) ^ (rows.index == 7))
    before, after = (
        past_ids(dataset.fields, all_ids(d)) for d in (dataset, prepared(flipped, **options))
    )
    assert (before[7] == after[7]).all()
    held_out_only = rows.assign(click=rows.click ^ (rows.index >= 1200))
    assert (before == training_past(held_out_only, **options)).all()
    assert (dataset.encoder.encode(rows[1200:])[0] == all_ids(dataset)[1200:]).all()
    with pytest.raises(DataError, match="had no times"):
        observed(dataset.encoder, rows)


def test_without_times_a_row_does_not_see_its_copy():
    rows = pd.concat([drawn(600, 3000, 3000, 50)] * 2)
    dataset = prepared(rows, categorical=["c0", "c1", "c2"], **UNTIMED)
    assert dataset.profile.copies
    assert not buckets(dataset, "past(c0, c1)")["all-time rows"][: len(dataset.train)].any()


def test_keys_are_chosen_on_the_training_rows():
    rows = shown_items(1500)
    chosen = prepared(rows, past={"delay": "10m"}).options.past.keys
    assert chosen == ["item"]
    noise = shown_items(1500, signal=0)
    held_out = rows.assign(click=rows.click.where(rows.index >= 4900, noise.click))
    assert prepared(held_out, past={"delay": "10m"}).options.past.keys == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"past": {"keys": ["click"]}}, "is the label"),
        ({"past": {"keys": ["iten"]}}, "Is it 'item'"),
        ({"ignore": ["item"]}, "must be under `data.categorical`"),
        ({"time": None, "split": {"by": "random"}}, "history` needs a split by time"),
        ({"time": None, "split": {"by": "random"}, "past": {"delay": "2d"}}, "delay` needs"),
        ({"request": "user"}, "come again"),
    ],
)
def test_a_past_that_cannot_be_counted_is_refused(changes, message):
    with pytest.raises(DataError, match=message):
        prepared(ROWS, **changes)


@pytest.mark.parametrize(
    "past", [{"delay": "soon"}, {"delay": 10}, {"keys": [["a", "b"], ["b", "a"]]}]
)
def test_mistakes_in_the_block_are_named(past):
    with pytest.raises(ValueError, match=r"such as 90s|given twice"):
        TableOptions(**LOG | {"past": PAST | past})
