"""The fields that a user's columns become. Of 100 rows in order, the first 80 are for training."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from data.encoding.encoder import UNKNOWN
from data.options import TableOptions
from tests.data.tables import clicks, of_columns, prepared, refusal, roles, sizes, stacked, tokens

ROWS = range(100)


def test_roles_are_guessed(csv):
    assert roles(prepared(csv, clicks())) == {
        "user": "categorical",
        "zip": "categorical",
        "city": "categorical",
        "price": "numeric",
        "views": "numeric",
        "tags": "multi_valued",
        "seen_at.weekday": "dates",
        "seen_at.hour": "dates",
    }


def test_whole_numbers_are_categories_if_few_or_named_like_an_id(csv):
    many = [row % 50 * 3 for row in ROWS]
    names = ["item_id", "userId", "zip", "price_paid", "bid", "clicks_per_user", "age"]
    dataset = of_columns(csv, {"stars": [row % 5 for row in ROWS]} | dict.fromkeys(names, many))
    categorical = [name for name, role in roles(dataset).items() if role == "categorical"]
    assert categorical == ["stars", "item_id", "userId", "zip"]


def test_given_roles_win_in_any_letter_case(csv):
    given = {"categorical": ["VIEWS"], "scaled": ["Price"], "ignore": ["tags", "seen_at", "zip"]}
    dataset = prepared(csv, clicks(), **given)
    assert roles(dataset) == {
        "user": "categorical",
        "city": "categorical",
        "price": "scaled",
        "views": "categorical",
    }
    assert set(dataset.profile.left_out) == {"tags", "seen_at", "zip"}


def test_a_column_has_one_role(csv):
    with pytest.raises(ValidationError, match="'price' is in `categorical` and again in `numeric`"):
        TableOptions(label="click", categorical=["price"], numeric=["price"])
    assert "another role already" in refusal(prepared, csv, clicks(), categorical=["CLICK"])
    assert "Is it 'price'?" in refusal(prepared, csv, numeric=["prise"])


def test_the_vocabulary_is_counted_on_training_rows(csv):
    values = ["a"] * 76 + ["b"] * 2 + ["rare", ""] + ["a"] * 6 + ["rare"] * 2 + ["new"] * 12
    dataset = of_columns(csv, {"kind": values}, min_count=2)
    assert tokens(dataset, "kind") == [v if v in ("a", "b") else UNKNOWN for v in values]
    assert sizes(dataset) == {"kind": 3}
    assert dataset.profile.fields[0].unknown_share == 0.4


def test_held_out_rows_change_nothing_that_is_learnt(csv):
    frame = clicks(100).drop(columns="click")
    options = {"scaled": ["views"], "hash_buckets": 20}
    before = of_columns(csv, frame, **options)
    frame.loc[80:, ["price", "views", "tags"]] = ["1e9", "99999", "v|w|x|y|z"]
    frame.loc[80:, "user"] = [f"new{row}" for row in range(20)]
    after = of_columns(csv, frame, **options)
    assert after.encoder == before.encoder
    assert np.array_equal(after.train.ids, before.train.ids)
    assert np.array_equal(after.train.values, before.train.values)


def test_numbers_are_bucketed_by_training_quantiles(csv):
    values = [*(row**3 for row in range(80)), -5, 10**9, "", "n/a", *[1] * 16]
    found = tokens(of_columns(csv, {"price": values}, buckets=4), "price")
    assert Counter(found[:80]) == dict.fromkeys(
        ["[-inf, 8000)", "[8000, 64000)", "[64000, 216000)", "[216000, inf)"], 20
    )
    assert found[80:84] == ["[-inf, 8000)", "[216000, inf)", UNKNOWN, UNKNOWN]


def test_a_common_number_does_not_swallow_the_rare_ones_above(csv):
    found = tokens(
        of_columns(csv, {"spend": [0] * 72 + [*range(1, 29)]}, numeric=["spend"], buckets=4),
        "spend",
    )
    assert found[0] != found[72]


def test_a_scaled_number_is_one_field_standardised_on_training_rows(csv):
    dataset = of_columns(csv, {"price": [1, 5] * 40 + [9, ""] * 10}, scaled=["price"])
    assert (dataset.fields[0].size, dataset.fields[0].scaled) == (2, True)
    assert stacked(dataset, "values")[78:82, 0].tolist() == [-1, 1, 3, 1]
    assert stacked(dataset, "ids")[78:82, 0].tolist() == [1, 1, 1, 0]


def test_a_multi_valued_cell_fills_slots(csv):
    values = ["a, b", "b", "", "c,,a,b"] * 20 + ["a,new"] * 20
    dataset = of_columns(csv, {"tags": values}, multi_valued=["tags"], value_separator=",")
    found = tokens(dataset, "tags")
    assert found[:4] == [["a", "b"], ["b"], [UNKNOWN], ["c", "a", "b"]]
    assert found[-1] == ["a", UNKNOWN]


def test_each_column_may_have_its_own_value_separator(csv):
    columns = {"tags": ["a^b c"] * 20, "seen": ["a^b c"] * 20}
    dataset = of_columns(csv, columns, value_separator={"Tags": "^", "seen": " "})
    assert (tokens(dataset, "tags")[0], tokens(dataset, "seen")[0]) == (["a", "b c"], ["a^b", "c"])
    assert "Is it 'tags'?" in refusal(of_columns, csv, columns, value_separator={"tag": "^"})


def test_a_list_of_numbers_is_no_decimal(csv):
    columns = {"items": ["1,234", "5,6"] * 10, "price": ["1,5", "2,25"] * 10}
    dataset = of_columns(csv, columns, multi_valued=["items"], value_separator=",")
    assert tokens(dataset, "items")[:2] == [["1", "234"], ["5", "6"]]


def test_values_beyond_max_values_are_reported(csv):
    dataset = of_columns(csv, {"tags": ["a|b|c", "a"] * 50}, max_values=2)
    assert tokens(dataset, "tags")[0] == ["a", "b"]
    assert sizes(dataset) == {"tags": 3}
    assert "50 rows have more" in dataset.warnings[0]


def test_hashing_bounds_only_the_columns_that_need_it(csv):
    users = [f"u{row % 40}" for row in ROWS]
    columns = {"user": users, "tags": [f"{user}|x" for user in users], "kind": ["a", "b"] * 50}
    dataset = of_columns(csv, columns, hash_buckets=8)
    assert sizes(dataset) == {"user": 9, "tags": 9, "kind": 3}
    assert tokens(dataset, "user")[:40] == tokens(dataset, "user")[40:80]
    assert tokens(dataset, "kind")[:2] == ["a", "b"]


def test_dates_give_the_weekday_and_any_hour(csv):
    columns = {"day": ["2024-02-29", ""] * 10, "at": ["2024-03-03T23:30:00-02:00"] * 20}
    dataset = of_columns(csv, columns)
    assert list(sizes(dataset)) == ["day.weekday", "at.weekday", "at.hour"]
    assert tokens(dataset, "day.weekday")[:2] == ["Thursday", UNKNOWN]
    assert (tokens(dataset, "at.weekday")[0], tokens(dataset, "at.hour")[0]) == ("Monday", "01")


def test_placeholder_dates_are_dates(csv):
    dataset = of_columns(csv, {"day": ["0001-01-01", "9999-12-31", ""] * 10})
    assert tokens(dataset, "day.weekday")[:3] == ["Monday", "Friday", UNKNOWN]


def test_an_impossible_date_is_named(csv):
    message = refusal(of_columns, csv, {"day": ["2023-02-28", "2023-02-29"] * 10})
    assert "line 3, column 'day': '2023-02-29' is no date" in message


@pytest.mark.parametrize("values", [[f"r{row}" for row in ROWS], list(ROWS)])
def test_a_column_that_is_unique_per_row_is_left_out_or_gets_a_warning(csv, values):
    columns = {"row": values, "kind": "a"}
    guessed, given = of_columns(csv, columns), of_columns(csv, columns, categorical=["row"])
    assert guessed.profile.left_out == {"row": "unique per row"}
    assert "row" in sizes(given) and "'row' is unique per row" in given.warnings[0]


def test_many_numbers_are_not_made_categories_by_a_stray_cell(csv):
    columns = {"amount": [*(row % 50 + 0.5 for row in range(99)), "#DIV/0!"]}
    assert "line 101, column 'amount': '#DIV/0!'" in refusal(of_columns, csv, columns)


@pytest.mark.parametrize(
    "values",
    [
        ["#DIV/0!", *["1.5", "2.5", "3.5"] * 33],
        ["$1,200.50", "$3"] * 50,
        ["12 %", "7%"] * 50,
        ["(1.5)", "2.5"] * 50,
        ["12.5 kg", "3 kg"] * 50,
    ],
)
def test_a_few_numbers_that_are_read_as_text_get_a_warning(csv, values):
    dataset = of_columns(csv, {"amount": values})
    assert f"look like numbers: line 2 has {values[0]!r}" in dataset.warnings[0]


def test_an_ordinary_table_gets_no_warning(csv):
    assert prepared(csv, clicks(400)).warnings == []


@pytest.mark.parametrize("options", [{}, {"categorical": ["stars"]}, {"hash_buckets": 3}])
def test_spellings_of_missing_among_whole_numbers_are_unknown(csv, options):
    dataset = of_columns(csv, {"stars": ["1", "NA", "2", "null", "\\N"] * 20}, **options)
    assert [token == UNKNOWN for token in tokens(dataset, "stars")[:5]] == [0, 1, 0, 1, 1]


def test_true_and_1_in_one_column_are_one_category(csv):
    dataset = of_columns(csv, {"mobile": ["True", "1", "False", "0"] * 5})
    assert tokens(dataset, "mobile")[:4] == ["1", "1", "0", "0"]


@pytest.mark.parametrize(("name", "options"), [("os_version", {}), ("x", {"categorical": ["x"]})])
def test_versions_stay_text(csv, name, options):
    versions = ["1.2.10", "1.02.10", "3.4.11"] * 10
    assert tokens(of_columns(csv, {name: versions}, **options), name) == versions


def test_a_history_keeps_its_last_values_in_training_and_in_scoring(csv):
    lists = ["a|b|c||d", "b", "", "d|c"] * 25
    dataset = of_columns(csv, {"Seen": lists, "tags": lists}, keep_last=["seen"], max_values=2)
    assert tokens(dataset, "Seen")[:4] == [["d", "c"], ["b"], [UNKNOWN], ["c", "d"]]
    assert tokens(dataset, "tags")[0] == ["a", "b"]
    ids, _ = dataset.encoder.encode(pd.DataFrame({"Seen": [["d", "d", "c", "b"]], "tags": "a"}))
    assert [dataset.encoder.decode("Seen", id) for id in ids[0, :2]] == ["b", "c"]


def test_only_a_multi_valued_column_can_keep_its_last_values():
    with pytest.raises(ValidationError, match="`numeric`, so it can't be in `keep_last`"):
        TableOptions(label="click", numeric=["price"], keep_last=["price"])
