"""A saved model's counts of the past, and the events that keep them current."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from data.encoding.encoder import Encoder
from data.errors import DataError, DataWarning
from data.options import TableOptions
from data.past import state
from data.prepare import prepare
from tests.data.logs import LOG, all_ids, as_impressions, past_ids, shown_items
from tests.data.past_rows import (
    ROWS,
    buckets,
    events_of,
    observed,
    prepared,
    scored_past,
    training_past,
    with_log,
)

pytestmark = pytest.mark.filterwarnings("ignore:Field .* is unknown", "error:.* now count twice")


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
