from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from data.dataset import SPLITS
from data.options import SplitOptions, TableOptions
from data.prepare import prepare
from tests.data.tables import clicks, of_columns, prepared, refusal, sizes, stacked, tokens, write

RANDOM = {"by": "random"}
START = pd.Timestamp("2023-12-20")


def lengths(dataset):
    return [len(getattr(dataset, split)) for split in SPLITS]


def numbers(dataset, split):
    """The rows' own numbers in a split, read back from the only scaled field."""
    rule = dataset.encoder.encoders[0].recipe.rule
    return np.rint(getattr(dataset, split).values[:, 0] * rule.deviation + rule.mean).tolist()


def numbered(path, rows=1000, columns=None, **options):
    return of_columns(path, {"n": range(rows)} | (columns or {}), scaled=["n"], **options)


def test_a_random_split_puts_each_row_with_its_label_in_one_place(csv):
    dataset = numbered(csv, split=RANDOM)
    assert lengths(dataset) == [800, 100, 100]
    assert sorted(n for split in SPLITS for n in numbers(dataset, split)) == list(range(1000))
    assert dataset.test.labels.tolist() == [n % 2 for n in numbers(dataset, "test")]
    assert 400 < np.mean(numbers(dataset, "test")) < 600


def test_the_seed_alone_chooses_the_split(csv):
    first = numbers(numbered(csv, split=RANDOM), "test")
    assert numbers(numbered(csv, columns={"other": "a"}, split=RANDOM), "test") == first
    assert numbers(numbered(csv, split=RANDOM, seed=1), "test") != first


def test_fractions(csv):
    assert lengths(numbered(csv, split={"fractions": [0.7, 0.2, 0.1]})) == [700, 200, 100]


def test_three_rows_are_the_fewest(csv):
    assert lengths(numbered(csv, rows=3, split=RANDOM)) == [1, 1, 1]
    assert "too few to split" in refusal(numbered, csv, rows=2)


@pytest.mark.parametrize(
    "spell",
    [
        lambda day: 995 + day,
        lambda day: (START + pd.Timedelta(days=day)).strftime("%d.%m.%Y"),
        *(
            lambda day, format=format: int((START + pd.Timedelta(days=day)).strftime(format))
            for format in ("%Y%m%d", "%y%m%d", "%d%m%Y", "%m%d%Y", "%d%m%y", "%m%d%y")
        ),
        lambda day: (1_700_000_000 + 86_400 * day) * (1000 if day % 2 else 1),
    ],
)
def test_a_split_by_time_holds_out_the_latest_moments_whole(csv, spell):
    days = np.random.RandomState(0).randint(30, size=1000).tolist()
    columns = {"time": [spell(day) for day in days]}
    dataset = numbered(csv, columns=columns, split={"by": "time", "column": "time"})
    train, validation, test = ([days[int(n)] for n in numbers(dataset, s)] for s in SPLITS)
    assert max(train) < min(validation) <= max(validation) < min(test)
    assert lengths(dataset) == pytest.approx([800, 100, 100], abs=35)
    assert "time" not in sizes(dataset)


def test_a_split_by_time_needs_every_time(csv):
    split = {"by": "time", "column": "time"}
    message = refusal(of_columns, csv, {"time": [1, 2, "", 4], "kind": "a"}, split=split)
    assert "line 4, column 'time': the time is missing" in message


def test_a_split_by_group_has_no_user_on_two_sides(csv):
    users = np.random.RandomState(0).randint(100, size=1000)
    dataset = numbered(csv, columns={"user": users}, split={"by": "group", "column": "user"})
    sides = [{users[int(n)] for n in numbers(dataset, split)} for split in SPLITS]
    assert sum(map(len, sides)) == len(set(users))
    assert lengths(dataset) == pytest.approx([800, 100, 100], abs=20)


@pytest.mark.parametrize("nobody", ["", "NULL", "-1", "Unknown", "0", "a99f214a"])
def test_each_row_without_a_real_id_is_a_user_of_its_own(csv, nobody):
    columns = {"user": [nobody if row % 2 else f"u{row % 200}" for row in range(1000)]}
    columns["user"][1::4], columns["user"][2::4] = columns["user"][2::4], columns["user"][1::4]
    by_group = numbered(csv, columns=columns, split={"by": "group", "column": "user"}, trusted=[])
    assert lengths(by_group) == pytest.approx([800, 100, 100], abs=5)
    for dataset in (by_group, numbered(csv, columns=columns, group="user", trusted=[])):
        assert np.bincount(stacked(dataset, "groups")).max() == 5
        assert "500 rows have no 'user'" in dataset.warnings[0]


def test_the_user_0_and_a_trusted_busy_user_are_real(csv):
    users = np.arange(1000) // 20
    dataset = numbered(csv, columns={"user": users}, group="user", trusted=[])
    assert stacked(dataset, "groups").tolist() == users.tolist()
    busy = numbered(csv, columns={"user": users.clip(20)}, group="user", trusted=["user"])
    assert np.bincount(stacked(busy, "groups")).max() == 420


def daily(path, positives, **options):
    """A day of 200 rows for each number of positives."""
    rows = np.arange(200 * len(positives))
    click = rows % 200 < np.repeat(positives, 200)
    table = {"day": rows // 200, "kind": rows % 3, "click": click * 1}
    return prepared(path, table, **{"split": {"by": "time", "column": "day"}} | options)


def counts(dataset):
    return [tuple(each.values()) for each in dataset.summary()["splits"].values()]


@pytest.mark.parametrize(
    ("positives", "expected"),
    [
        ([40] * 10, [(1600, 320), (200, 40), (200, 40)]),
        ([40] * 7 + [12, 5, 40], [(1400, 280), (400, 17), (200, 40)]),
        ([40] * 8 + [20, 2], [(1400, 280), (200, 40), (400, 22)]),
        ([2] * 4 + [3] * 4 + [30, 12], [(1600, 20), (200, 30), (200, 12)]),
    ],
)
def test_cuts_by_time_move_until_each_split_has_enough_positives(csv, positives, expected):
    dataset = daily(csv, positives)
    assert counts(dataset) == expected
    assert any("were moved" in each for each in dataset.warnings) == (expected[0][0] < 1600)
    dataset.require_both_classes()


def test_cuts_stay_at_the_fractions_without_min_positives(csv):
    split = {"by": "time", "column": "day", "min_positives": 0}
    assert counts(daily(csv, [40] * 8 + [20, 2], split=split))[2] == (200, 2)


def test_positives_that_end_early_are_refused(csv):
    positives = [40] * 3 + [1] * 7
    assert "too few positives" in refusal(daily(csv, positives).require_both_classes)
    assert "too few positives" in refusal(daily, csv, positives, split={})


@pytest.mark.parametrize("by", ["time", "group"])
def test_a_split_far_from_its_fractions_gets_a_warning(csv, by):
    split = {"by": by, "column": "day"}
    lopsided = numbered(csv, columns={"day": [1, 2] * 25 + [3] * 950}, split=split)
    assert "far from the fractions [0.8, 0.1, 0.1]" in lopsided.warnings[0]
    even = numbered(csv, columns={"day": np.arange(1000) // 143}, split=split)
    assert not any("fractions" in warning for warning in even.warnings)


def test_digits_that_are_dates_in_two_orders_need_their_format(csv):
    columns = {"time": ["01022024", "02012024", "03032024"] * 10, "kind": ["b", "a", "c"] * 10}
    split = {"by": "time", "column": "time"}
    assert "can be read in two ways" in refusal(of_columns, csv, columns, split=split)
    dataset = of_columns(csv, columns, split=split, date_format="%d%m%Y")
    assert set(tokens(dataset, "kind", "train")) == {"a"}


def test_a_split_by_group_needs_three_groups(csv):
    message = refusal(
        of_columns, csv, {"user": ["a", "b"] * 9}, group="user", split={"by": "group"}
    )
    assert "'user' has 2 distinct values" in message


def test_a_user_has_one_group_code_in_every_split_even_when_unknown(csv):
    dataset = of_columns(csv, {"user": [*"ab" * 8, *"acda"]}, group="user")
    a, b = dataset.train.groups[:2]
    assert dataset.validation.groups[0] == dataset.test.groups[1] == a
    assert len({a, b, dataset.validation.groups[1], dataset.test.groups[0]}) == 4


def test_three_files_as_bars_ships_them(tmp_path):
    for name, kinds in {"train": "aabb", "valid": "abc", "test": "cb"}.items():
        write(tmp_path / f"{name}.csv", {"kind": list(kinds), "click": [0, 1, 0, 1][: len(kinds)]})
    dataset = prepared(tmp_path, split={"by": "files"})
    assert lengths(dataset) == [4, 3, 2]
    assert tokens(dataset, "kind", "test") == ["(unknown)", "b"]
    swapped = {"by": "files", "validation": "test.csv", "test": "valid.csv"}
    assert lengths(prepared(tmp_path, split=swapped)) == [4, 2, 3]


def test_two_files_are_never_pooled_and_validation_comes_from_training(tmp_path):
    rows = clicks(240).sort_values("seen_at").assign(n=range(240))
    write(tmp_path / "train.csv", rows[:200][::-1])
    write(tmp_path / "test.csv", rows[200:])
    write(tmp_path / "sample_submission.csv", {"id": [1]})
    options = {"scaled": ["n"], "ignore": ["user", "zip", "city", "price", "views", "tags"]}
    options["ignore"].append("seen_at")
    dataset = prepared(tmp_path, **options)
    assert sorted(numbers(dataset, "validation")) == list(range(180, 200))
    assert numbers(dataset, "test") == list(range(200, 240))
    assert "sample_submission.csv belongs to no split" in dataset.warnings[1]
    assert (dataset.options.split.by, dataset.options.split.column) == ("files", "seen_at")
    at_random = prepared(tmp_path, split={"by": "files"}, **options)
    assert lengths(at_random) == [180, 20, 40] and min(numbers(at_random, "validation")) < 180
    twice = {"by": "files", "validation": "test.csv"}
    assert "test.csv is in two splits" in refusal(prepared, tmp_path, split=twice)


def test_a_refits_rows_are_ranked_by_the_studys_times(csv):
    days = np.random.RandomState(0).permutation(100)
    study = numbered(csv, 100, {"day": days}, split={"by": "time", "column": "day"})
    assert prepare(study.options, like=study.encoder).train.moments.tolist() == list(days + 1)


def test_a_sample_is_a_seeded_fraction_from_all_over_the_file(csv):
    def sampled(**options):
        dataset = numbered(csv, sample=0.2, **options)
        return [n for split in SPLITS for n in numbers(dataset, split)]

    kept = sampled()
    assert len(kept) == pytest.approx(200, abs=40)
    assert np.mean(kept) == pytest.approx(500, abs=60)
    assert sampled(columns={"other": "a"}) == kept != sampled(seed=1)


@pytest.mark.parametrize(
    ("split", "rule"),
    [
        ({"fractions": [0.8, 0.2, 0.2]}, "add up to 1"),
        ({"by": "time"}, "needs `split.column`"),
        ({"by": "group"}, "needs `split.column`"),
        ({"column": "day"}, "needs `by: time`"),
        ({"train": "a.csv"}, "need `by: files`"),
    ],
)
def test_a_split_that_contradicts_itself(split, rule):
    with pytest.raises(ValidationError, match=rule):
        TableOptions(label="click", split=split)


def cut(path, times, at, **options):
    columns = {"user": ["a", "b"] * (len(times) // 2), "day": times}
    return of_columns(path, columns, split={"by": "time", "column": "day", "at": at}, **options)


TEN_DAYS = pd.date_range("2024-01-11", periods=20, freq="12h")[::-1]


@pytest.mark.parametrize(
    "times",
    [
        TEN_DAYS,
        TEN_DAYS.strftime("%d/%m/%Y %H:%M"),
        TEN_DAYS.strftime("%Y%m%d"),
        TEN_DAYS.strftime("%d%m%Y"),
        TEN_DAYS.as_unit("s").astype(int),
        TEN_DAYS.as_unit("ms").astype(int),
        TEN_DAYS.tz_localize("UTC").tz_convert("America/Lima"),
    ],
    ids=["ISO", "day first", "digits", "digits, day first", "Unix", "milliseconds", "zoned"],
)
def test_validation_and_test_begin_at_the_given_dates(csv, times):
    # YAML reads a bare date as one, and the second cut is midnight in UTC.
    at = [date(2024, 1, 17), datetime(2024, 1, 20, 2, tzinfo=timezone(timedelta(hours=2)))]
    dataset = cut(csv, times, at)
    assert lengths(dataset) == [12, 6, 2]
    assert not any("fractions" in warning for warning in dataset.warnings)


@pytest.mark.parametrize(
    ("times", "at"),
    [
        (range(20), [12, 17.5]),
        (TEN_DAYS.strftime("%d/%m/%Y"), ["17/01/2024", "20/01/2024"]),
        (TEN_DAYS.strftime("%Y%m%d"), [20240117, 20240120]),
        (TEN_DAYS, [20240117, 20240120]),
    ],
)
def test_cuts_may_be_written_as_the_column_is(csv, times, at):
    assert lengths(cut(csv, times, at)) == [12, 6, 2]


@pytest.mark.parametrize(
    ("times", "at", "problem"),
    [
        (TEN_DAYS, ["2024-01-17", "2024-02-01"], "no rows for the test split: 'day' runs from"),
        (TEN_DAYS, ["2024-01-11", "2024-01-17"], "no rows for the train split"),
        (TEN_DAYS, ["2024-01-20", "2024-01-17"], "the start of validation first"),
        (TEN_DAYS, ["2024-01-17", "Friday"], "'Friday' in `data.split.at` is no date"),
        (TEN_DAYS, [0.8, 0.9], "0.8 in `data.split.at` is no date"),
        (range(20), ["2024-01-17", "2024-01-20"], "needs two numbers"),
    ],
)
def test_cuts_that_give_no_split_are_refused(csv, times, at, problem):
    assert problem in refusal(cut, csv, times, at)


@pytest.mark.parametrize("others", [{"by": "random"}, {"by": "time", "fractions": [0.6, 0.2, 0.2]}])
def test_cuts_need_a_split_by_time_without_fractions(others):
    with pytest.raises(ValidationError, match="`at`"):
        SplitOptions(at=[1, 2], **others)
