"""What `data.past` gives each row, in training and from a saved state."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from data.encoding.encoder import Encoder
from data.errors import DataError, DataWarning
from data.options import EvaluationOptions, MovieLensOptions, TableOptions
from data.past import state, whole_log
from data.prepare import prepare
from data.scoring.labelled import events_in
from tests.data.logs import LOG, PAST, all_ids, as_impressions, past_ids, shown_items
from tests.data.tables import drawn

ROWS = shown_items()
pytestmark = pytest.mark.filterwarnings("ignore:Field .* is unknown", "error:.* now count twice")
HOUR = pd.Timedelta("1h")


def prepared(rows, **changes):
    return prepare(TableOptions(**LOG | changes), frame=rows)


def training_past(rows, **changes):
    dataset = prepared(rows, **changes)
    return past_ids(dataset.fields, all_ids(dataset))


def buckets(dataset, name):
    """A frame of the field's buckets, with a column for each statistic."""
    start = 0
    for field in dataset.fields:
        if field.name == name:
            ids = all_ids(dataset)[:, start : start + field.slots].astype(int)
            return pd.DataFrame((ids - 1) % 64, columns=field.statistics)
        start += field.slots
    raise KeyError(name)


def events_of(encoder, batches, **options):
    return events_in(encoder, batches, EvaluationOptions(**options), lambda *_: None)


def observed(encoder, *batches, **options):
    for rows in batches:
        encoder = replace(
            encoder, past=encoder.past.observed(events_of(encoder, [rows], **options))
        )
    return encoder


def with_log(encoder, rows):
    return replace(encoder, past=encoder.past.with_log(events_of(encoder, [rows])))


def scored_past(encoder, rows):
    return past_ids(encoder.fields, encoder.encode(rows)[0])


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


@pytest.fixture
def early(tmp_path):
    """An encoder as a saved model holds it, the later rows, and their past in a whole log."""
    is_early = ROWS.request_id < 200
    prepared(ROWS[is_early]).encoder.save(tmp_path)
    encoder, later = Encoder.load(tmp_path), ROWS[~is_early]
    later = later[later["at"] >= ROWS["at"][is_early].max()]
    blank = with_log(encoder, ROWS).past._of_log_alone
    return encoder, later, scored_past(replace(encoder, past=blank), later)


def test_a_log_alone_gives_what_training_had():
    dataset = prepared(ROWS)
    assert (with_log(dataset.encoder, ROWS).encode(ROWS)[0] == all_ids(dataset)).all()


def test_the_saved_state_goes_on_as_the_whole_log_would(early):
    encoder, later, expected = early
    assert (scored_past(observed(encoder, later), later) == expected).all()
    first = later[later.request_id == later.request_id.min()]
    assert (scored_past(encoder, first.drop(columns="click")) == expected[:4]).all()


def test_an_event_counts_once_and_may_come_late(early):
    encoder, later, expected = early
    is_late = np.random.default_rng(0).random(len(later)) < 0.3
    batches = [later[~is_late], pd.concat([later[::2], later[::2]]), ROWS[:900], later[is_late]]
    assert (scored_past(observed(encoder, *batches), later) == expected).all()


def test_an_event_from_before_the_end_of_the_study_still_counts():
    missed = ROWS.request_id.between(150, 160)
    encoder = prepared(ROWS[(ROWS.request_id < 250) & ~missed]).encoder
    rest, last = ROWS[ROWS.request_id >= 250], ROWS[-100:]
    expected = scored_past(observed(encoder, pd.concat([rest, ROWS[missed]])), last)
    alone = replace(encoder, past=with_log(encoder, ROWS).past._of_log_alone)
    assert (expected == scored_past(alone, last)).all()
    assert (expected != scored_past(observed(encoder, rest), last)).any()


def test_folding_keeps_the_numbers_and_bounds_the_events(early, monkeypatch):
    monkeypatch.setattr(state, "MOST_RECENT_EVENTS", 20)
    encoder, later, expected = early
    for start in range(0, len(later), 40):
        batch = slice(start, start + 40)
        encoder = observed(encoder, later[batch], later[: start // 2])
        assert (scored_past(encoder, later[batch]) == expected[batch]).all()
    assert len(encoder.past.recent) < 120


def test_one_wrong_date_does_not_make_all_rows_too_old(early, monkeypatch):
    monkeypatch.setattr(state, "MOST_RECENT_EVENTS", 20)
    encoder, later, expected = early
    stray = later[:1].assign(at=pd.Timestamp("2099-01-01"), request_id=-5)
    with pytest.warns(DataWarning, match="no events from"):
        encoder = observed(encoder, later[:-40], stray, stray, later[-40:])
    assert (scored_past(encoder, later[-40:]) == expected[-40:]).all()


def test_twins_count_as_they_did_in_training():
    daily = ROWS.assign(at=ROWS["at"].dt.floor("D")).drop(columns=["request_id", "user"])
    options = {"request": None, "past": {"keys": ["item"], "delay": "1d"}}
    dataset = prepared(daily, **options)
    seen = buckets(dataset, "past(item)")["all-time rows"]
    earlier = [((daily.item == i) & (daily["at"] < t)).sum() for t, i, _ in daily[:600].values]
    highest = dataset.encoder.past.recipe.highest[0][2]
    assert (seen[:600] == np.rint(2 * np.log2(1 + 8 * np.array(earlier))).clip(0, highest)).all()
    again = observed(dataset.encoder, daily, daily)
    assert len(again.past.recent) == len(dataset.encoder.past.recent)


DAILY = shown_items(900).assign(at=lambda x: x["at"].dt.floor("D"))[["at", "item", "click"]]
LAST_DAY = DAILY[DAILY["at"] == DAILY["at"].max()]
SHARDS = [LAST_DAY[start : start + 60] for start in range(0, len(LAST_DAY), 60)]


@pytest.mark.parametrize(
    "batches",
    [
        SHARDS,
        SHARDS + SHARDS[::-1],
        [*SHARDS[:4], LAST_DAY[::-1], DAILY],
        [SHARDS[0], LAST_DAY[60:100], LAST_DAY[60:300], LAST_DAY[60:]],
    ],
    ids=["shards", "shards twice", "shards and their whole", "a growing file"],
)
def test_twins_of_one_moment_may_come_in_several_calls(batches):
    past = {"keys": ["item"], "delay": "1d"}
    encoder = prepared(DAILY.drop(LAST_DAY.index), request=None, past=past).encoder
    at_once = encoder.past.observed(events_of(encoder, batches[::-1]))
    for found in (observed(encoder, *batches).past, at_once):
        labels = found.recent.labels[found.recent.moments == found.end]
        assert (len(labels), labels.sum()) == (len(LAST_DAY), LAST_DAY.click.sum())


def test_a_log_in_shards_gives_twins_what_training_had():
    dataset = prepared(DAILY, request=None, past={"keys": ["item"], "delay": "1d"})
    shards = events_of(dataset.encoder, [DAILY[start::5] for start in range(5)])
    encoder = replace(dataset.encoder, past=dataset.encoder.past.with_log(shards))
    assert len(encoder.past.recent) == len(dataset.encoder.past.recent)
    assert (encoder.encode(DAILY)[0] == all_ids(dataset)).all()


def test_a_sample_of_known_twins_is_known():
    rows = ROWS.assign(at=ROWS["at"].dt.floor("D")).drop(columns="request_id")
    later = rows[rows["at"] == rows["at"].max()]
    encoder = prepared(rows.drop(later.index), request=None).encoder
    assert encoder.past.recipe.has_twins
    again = observed(encoder, later, later.sample(frac=0.5, random_state=0))
    assert len(again.past.recent) == len(encoder.past.recent) + len(later)


def test_a_request_may_go_on_after_the_end_of_the_study():
    slow = ROWS.assign(at=ROWS["at"] + pd.to_timedelta(ROWS.index % 4, "s"))
    encoder, rest = prepared(slow[:-2]).encoder, slow[-2:]
    assert (scored_past(encoder, rest) == training_past(slow)[-2:]).all()


def test_one_wrong_date_in_the_study_does_not_make_all_rows_too_old(early):
    encoder, later, _ = early
    stray = later[:1].assign(at=pd.Timestamp("2099-01-01"), request_id=-5)
    dataset = prepared(pd.concat([ROWS[ROWS.request_id < 200], stray]))
    assert any("2099-01-01" in each for each in dataset.warnings)
    assert dataset.encoder.past.end == encoder.past.end
    assert (scored_past(dataset.encoder, later[:4]) == scored_past(encoder, later[:4])).all()


def test_rows_older_or_far_newer_than_the_state_are_refused(early):
    encoder, later, _ = early
    with pytest.raises(DataError, match=r"position 0, column 'at'.*older than.*--log"):
        encoder.encode(ROWS[:4])
    with pytest.raises(DataError, match="older than"):
        with_log(encoder, later).encode(ROWS[:4])
    with pytest.raises(DataError, match=r"hours after the last event.*--log.*refit"):
        encoder.encode(later[-4:])
    with pytest.warns(DataWarning, match="from the log alone"):
        with_log(encoder, ROWS[400:]).encode(ROWS[600:604])


def test_a_key_is_known_in_another_spelling(early):
    encoder, later, expected = early
    respelt = later.assign(item=later.item.map("{:04}".format), user=later.user.str.upper())
    respelt["at"] = later["at"].dt.strftime("%d.%m.%Y %H:%M:%S")
    assert (scored_past(observed(encoder, respelt, later), respelt) == expected).all()


def test_downsampled_events_must_state_their_rate():
    encoder = prepared(ROWS[:800], negative_rate=0.5).encoder
    with pytest.raises(DataError, match="--negative-rate"):
        observed(encoder, ROWS[800:])
    assert set(events_of(encoder, [ROWS[800:]], negative_rate=0.25)[0].weights) == {1, 4}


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


def test_the_rows_of_a_request_all_count_though_no_category_tells_them_apart():
    past = prepared(ROWS, ignore=["item"], past={"keys": ["user"], "delay": "10m"}).encoder.past
    assert past.folded_weights[0] + len(past.recent) == len(ROWS)


def test_a_log_in_another_format_has_the_same_keys_and_events(csv):
    rows = ROWS.assign(
        day=ROWS["at"].dt.floor("D"), is_new=ROWS.item % 2 == 0, size=ROWS.item % 3 + 0.5
    )
    written = rows.assign(
        day=rows.day.dt.strftime("%d %b %Y"),
        is_new=np.where(rows.is_new, "yes", "no"),
        request_id=rows.request_id.map("{:06}".format),
    )
    written.to_csv(csv, sep=";", decimal=",", index=False)
    past = {"keys": [["item", "day"], ["user", "is_new"], "size"], "delay": "10m"}
    options = {"path": str(csv), "past": past, "categorical": ["day", "size"]}
    dataset = prepare(TableOptions(**LOG | options))
    encoder = dataset.encoder
    assert len(observed(encoder, rows, csv).past.recent) == len(encoder.past.recent)
    expected = past_ids(dataset.fields, all_ids(dataset))
    assert (scored_past(with_log(encoder, csv), rows) == expected).all()
    with pytest.warns(DataWarning, match="count twice"):
        observed(encoder, rows.assign(user="x" + rows.user))


def test_one_wrong_date_does_not_let_stale_rows_pass(early):
    encoder, later, _ = early
    with pytest.warns(DataWarning, match="no events from"):
        encoder = observed(encoder, later[:1].assign(at=pd.Timestamp("2099-01-01")))
    with pytest.raises(DataError, match="days after the last event"):
        encoder.encode(later[:4].assign(at=pd.Timestamp("2024-03-14"), request_id=-5))


def test_impressions_of_one_moment_may_come_one_by_one():
    lists = as_impressions(ROWS).drop(columns="request_id")
    options = LOG | {"label": "clicked", "request": None}
    options["impressions"] = {"shown": "shown", "clicked": "clicked"}
    encoder = prepare(TableOptions(**options), frame=lists[:280]).encoder
    later = lists[280:290].assign(at=lists["at"][280])
    asked = later.assign(at=later["at"] + pd.Timedelta("20m"))
    singly = observed(encoder, *(later[n : n + 1] for n in range(len(later))))
    assert (scored_past(singly, asked) == scored_past(observed(encoder, later), asked)).all()
    with pytest.raises(DataError, match="one item in each row"):
        observed(encoder, ROWS.rename(columns={"click": "clicked"}))
