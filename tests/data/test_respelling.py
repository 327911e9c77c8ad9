"""Rows to score that differ from training's only in spelling are read rightly or refused."""

import json

import numpy as np
import pandas as pd
import pytest

from data.encoding.encoder import Encoder
from data.options import ScoringOptions
from data.reading import columnar
from data.scoring.files import score_file
from tests.data.tables import of_columns, refusal, write

pytestmark = pytest.mark.filterwarnings("ignore::data.errors.DataWarning")


def trained(csv, values, role="categorical", **options):
    """Returns a function that encodes a column, and the ids that training gave `values`."""
    dataset = of_columns(csv, {"x": list(values) * 10}, **{role: ["x"]}, **options)

    def encode(cells, **notation):
        return dataset.encoder.encode(pd.DataFrame({"x": cells}), ScoringOptions(**notation))[0]

    return encode, dataset.train.ids[: len(values)]


@pytest.mark.parametrize(
    ("training", "scored"),
    [
        (["7", "12", "-3"], ["7.0", "+12", "-3.00"]),
        (["7", "12", "0"], ["007", "012", "000"]),
        (["00501", "10001", "00000"], ["501", "10001.0", "0"]),
        (["1.50", "2.25", "0.10"], ["1.5", "2.250", ".1"]),
        (["0.99", "9.99", "2.5"], np.float32([0.99, 9.99, 2.5]).astype(float)),
        (["100000", "20", "0E-9"], ["1e+05", "2.0E+1", "0"]),
        (["Paris", "São Paulo", "us"], ["PARIS", "SÃO PAULO", "US"]),
        (["New York", "en-US", "a_b"], ["new_york", "en_us", "A B"]),
        (["yes", "no", "unknown"], [True, False, "UNKNOWN"]),
        (["1", "0", "-1"], ["Yes", "No", "-1"]),
        (["NULL", "a", "b"], [None, "a", "b"]),
        (["NULL", "a", "b"], ["\\N", "a", "b"]),
    ],
)
def test_a_respelt_category_gets_its_id_also_in_a_single_row(csv, training, scored):
    encode, ids = trained(csv, training)
    assert ids.all()
    assert np.array_equal(encode(scored), ids)
    assert np.array_equal(encode(scored[:1]), ids[:1])


def test_a_hashed_column_gets_its_letter_case_back(csv):
    values = [f"ab{number}" for number in range(21)]
    encode, ids = trained(csv, values, hash_buckets=16)
    assert np.array_equal(encode([value.upper() for value in values]), ids)


@pytest.mark.parametrize("separator", [",", ", ", ";", " ", "^"])
def test_lists_may_have_another_separator(csv, separator):
    values = ["a|b", "c", "b|c|d"]
    encode, ids = trained(csv, values, "multi_valued")
    assert np.array_equal(encode([v.replace("|", separator).upper() for v in values]), ids)


def test_spellings_that_the_studys_rows_told_apart_stay_apart(csv):
    dataset = of_columns(csv, {"x": ["aB", "cD", "eF"] * 13 + ["Ab"]})
    assert dataset.test.ids[-1] == 0
    assert dataset.encoder.encode(pd.DataFrame({"x": ["Ab"]}))[0] == 0
    rows = pd.DataFrame({"x": ["AB", "CD", "EF"]})
    assert "seem spelt differently: 'AB'" in refusal(dataset.encoder.encode, rows)


@pytest.mark.parametrize(
    ("training", "scored"),
    [
        (["u1", "u2", "u3"], [1, 2, 3]),
        (["1234", "5678", "9012"], ["'1234", "'5678", "'9012"]),
        (["0a-1b", "2c-3d", "4e-5f"], ["0a1b", "2c3d", "4e5f"]),
        (["Mon", "Tue", "Wed"], ["Monday", "Tuesday", "Wednesday"]),
        (["Mon", "Tue", "Wed"], [0, 1, 2]),
        (["0", "1", "2"], ["low", "middle", "high"]),
    ],
)
def test_a_looser_likeness_is_refused(csv, training, scored):
    encode, _ = trained(csv, training)
    assert "column 'x': 100% of the values are unknown" in refusal(encode, scored * 5)


UUIDS = [f"{n}23e4567-e89b-12d3-a456-426614174000" for n in range(3)]
USERS = [f"u{n}" for n in range(10, 31)]


@pytest.mark.parametrize(
    ("training", "value"),
    [
        (["Mon", "Tue", "Wed"], "Monday"),
        (["Monday", "Tuesday", "Thursday"], "Thurs"),
        (["Mon", "Tue", "Wed"], 0),
        (["0", "1", "2"], "Mon"),
        (["M", "F", "X"], "Female"),
        (USERS, 12),
        (USERS, "12.0"),
        (USERS, "user_12"),
        (USERS, "u012"),
        (["u012", "u013", "u014"], 12),
        (["12", "13", "14"], "s12"),
        (UUIDS, UUIDS[1].replace("-", "")),
    ],
)
def test_one_respelt_value_is_refused(csv, training, value):
    encode, _ = trained(csv, training)
    for rows in (1, 500):
        assert "seem spelt differently" in refusal(encode, [value] * rows)


def test_an_unrelated_prefix_is_refused_only_before_many_known_numbers(csv):
    encode, _ = trained(csv, USERS)
    assert "spelt differently" in refusal(encode, [user.replace("u", "c") for user in USERS])
    assert not encode(["c12"] * 50).any()
    assert not encode([user.replace("u", "guest_") for user in USERS]).any()
    assert not encode([user.replace("u", "c9") for user in USERS]).any()


def test_ids_that_a_spreadsheet_rounded_are_refused(csv):
    encode, _ = trained(csv, ["123456789012345678", "12", "13"])
    assert "position 1, column 'x': as a float" in refusal(encode, ["12", "1.23457E+17"])


@pytest.mark.parametrize(
    ("training", "scored"),
    [
        (["u1", "u2", "u3"], ["u4", "u5", "u6"]),
        (["u1", "u2", "u3"], ["new1", "new2", "new3"]),
        (["1", "2", "3"], [4, 5, -1]),
        (["1_23", "4_56", "7_89"], ["12_3", "45_6", "78_9"]),
        (["2.1", "2.8", "2.9"], ["2.10"]),
        (["00000000", "0a000000", "0b000000"], ["0e123456"]),
        (["Oslo", "Rome", "Bern"], ["Lima", "Quito"]),
        (["jan", "feb", "mar"], ["apr", "may"]),
        (["M", "F", "X"], [0]),
        (["M", "F", "X"], ["missing"]),
        (["Mon", "Tue", "Wed"], ["Thu"]),
        (["Java", "Rust", "Ruby"], ["JavaScript"]),
        (USERS, ["u9999"]),
        (USERS, [1234]),
        (["123", "12", "34"], [1234]),
        (["123", "12", "1"], [-1]),
        (["u12", "u13", "14", "15", "16"], [12]),
        (["a1", "b1", "a2"], ["ab1"]),
    ],
)
def test_new_values_are_scored_as_unknown(csv, training, scored):
    encode, _ = trained(csv, training)
    assert not encode(scored * 5).any()


@pytest.fixture
def log(csv):
    numbers = np.arange(210)
    rows = pd.DataFrame(
        {
            "site": [f"s{n % 7}" for n in numbers],
            "ad": [f"a{n % 15}" for n in numbers],
            "user": numbers % 21,
            "item": numbers // 2 % 45,
        }
    )
    return rows, of_columns(csv, rows, categorical=list(rows)).encoder


def test_shifted_and_swapped_columns_are_refused(log):
    rows, encoder = log
    swapped = rows.assign(site=rows.ad, ad=rows.site)
    assert "'a0' is a value of 'ad'" in refusal(encoder.encode, swapped)
    assert "shifted or swapped" in refusal(encoder.encode, swapped[:1])
    assert "'s0' is a value of 'site'" in refusal(encoder.encode, rows.assign(ad=rows.site))


def test_new_users_whose_numbers_are_also_items_are_scored(log):
    rows, encoder = log
    ids, _ = encoder.encode(rows.assign(user=rows.user + 21, item=rows.item + 45))
    assert ids[:, :2].all()
    assert not ids[:, 2:].any()


def test_one_shifted_part_stops_a_file_and_nothing_is_written(log, tmp_path, monkeypatch):
    rows, encoder = log
    monkeypatch.setattr(columnar, "_BLOCK_ROWS", 10)
    rows.loc[200:, ["site", "ad"]] = rows.loc[200:, ["ad", "site"]].to_numpy()
    source, output = write(tmp_path / "in.parquet", rows.to_parquet()), tmp_path / "out.csv"
    message = refusal(score_file, encoder, source, output, lambda ids, _: ids.mean(axis=1))
    assert "shifted or swapped" in message
    assert not output.exists()


PRICES = (np.arange(1, 22) * 37 - 0.01).round(2) * np.resize([1, -1, 1], 21)
WIDENED = PRICES.astype(np.float32).astype(float)


@pytest.mark.parametrize("training", [PRICES, WIDENED])
def test_a_float32_falls_into_the_bucket_of_its_number_however_it_was_widened(csv, training):
    encode, ids = trained(csv, training, "numeric")
    assert len(np.unique(ids)) == len(PRICES)
    for scored in (PRICES, PRICES.astype(np.float32), WIDENED, [f"{x:.15g}" for x in WIDENED]):
        assert np.array_equal(encode(scored), ids)


def test_numbers_that_one_float32_would_merge_keep_their_buckets(csv):
    values = [1700000000, 1700000001, 1048576.25, 1048576.3, 59.912344, 59.912345, 0.5]
    assert len(np.unique(trained(csv, values, "numeric")[1])) == len(values)


LOCAL = pd.Series(pd.date_range("2024-03-08 01:30", periods=7, freq="23h") + pd.Timedelta("9h"))
ZONED = LOCAL.dt.tz_localize("America/Denver")
WITH_ZONES = {
    "offsets": ZONED.astype(str),
    "typed": ZONED,
    "UTC": ZONED.dt.tz_convert("UTC").dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
    "Unix": ZONED.map(lambda moment: int(moment.timestamp())),
}


@pytest.mark.parametrize("role", ["dates", "categorical"])
def test_times_with_a_zone_need_the_zone_of_local_training_times(csv, role):
    encode, ids = trained(csv, LOCAL, role)
    for name, times in WITH_ZONES.items():
        assert "has a zone, and training's times had none" in refusal(encode, times), name
        assert np.array_equal(encode(times, time_zone="America/Denver"), ids), name
    assert np.array_equal(encode(LOCAL, time_zone="America/Denver"), ids)
    assert "no such zone" in refusal(encode, ZONED, time_zone="Denver")


@pytest.mark.parametrize("training", ["offsets", "UTC", "Unix"])
def test_local_times_need_their_zone_if_trainings_had_one(csv, training):
    encode, ids = trained(csv, WITH_ZONES[training], "dates")
    assert "has no zone, and training's times had one" in refusal(encode, LOCAL)
    assert np.array_equal(encode(LOCAL, time_zone="America/Denver"), ids)
    for name, times in WITH_ZONES.items():
        assert np.array_equal(encode(times), ids), name


def test_a_bare_day_is_the_same_as_midnight_in_utc_but_not_elsewhere(csv):
    days = ["2024-01-29", "2024-01-30", "2024-01-31"]
    encode, ids = trained(csv, days, "dates")
    assert np.array_equal(encode([f"{day}T00:00:00Z" for day in days]), ids)
    assert "has a zone" in refusal(encode, [f"{day}T00:00:00+01:00" for day in days])


def test_an_encoder_of_format_2_counts_times_as_it_did_unless_told_their_zone(csv, tmp_path):
    dataset = of_columns(csv, {"x": list(LOCAL) * 10}, dates=["x"])
    saved = json.loads((dataset.folder / "encoder.json").read_bytes()) | {"format": 2}
    for field in saved["fields"]:
        del field["exact_spelling"], field["rule"]["zones"]
    encoder = Encoder.load(write(tmp_path / "old/encoder.json", json.dumps(saved)).parent)
    zoned, in_utc = (pd.DataFrame({"x": each}) for each in (ZONED, ZONED.dt.tz_convert(None)))
    assert np.array_equal(encoder.encode(zoned)[0], encoder.encode(in_utc)[0])
    ids, _ = encoder.encode(zoned, ScoringOptions(time_zone="America/Denver"))
    assert np.array_equal(ids, dataset.train.ids[:7])
