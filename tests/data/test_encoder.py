"""The saved encoder gives raw rows the ids that training gave them."""

import json

import numpy as np
import pandas as pd
import pytest

from data.encoder import Encoder
from tests.data.tables import IN_ORDER, clicks, of_columns, prepared, refusal, stacked, write

CLICKS = clicks()


@pytest.fixture
def dataset(csv):
    return prepared(csv, CLICKS, split=IN_ORDER, scaled=["views"], hash_buckets=8)


def test_rows_get_their_training_ids_whatever_their_types(dataset, csv, tmp_path):
    dataset.encoder.save(tmp_path / "model")
    encoder = Encoder.load(tmp_path / "model")
    parsed = pd.read_csv(csv, dtype={"zip": str}, keep_default_na=False, parse_dates=["seen_at"])
    frames = {
        "text": CLICKS,
        "objects": CLICKS.astype(object),
        "categories": CLICKS.astype("category"),
        "parsed": parsed,
        "nullable": parsed.convert_dtypes(),
        "arrow": parsed.convert_dtypes(dtype_backend="pyarrow"),
        "float32": parsed.astype({"price": "float32", "views": "float32"}),
        "lists": CLICKS.assign(tags=CLICKS.tags.str.split("|")),
        "joined": pd.concat([CLICKS[:50], CLICKS[50:]]),
        "other names and order": CLICKS.iloc[:, ::-1].rename(columns=str.upper).assign(extra=1),
    }
    for name, frame in frames.items():
        ids, values = encoder.encode(frame)
        assert np.array_equal(ids, stacked(dataset, "ids")), name
        assert np.array_equal(values, stacked(dataset, "values")), name


def test_a_rows_ids_do_not_depend_on_the_other_rows(dataset):
    for rows in (slice(0, 0), slice(7, 8), slice(30, 33)):
        ids, _ = dataset.encoder.encode(CLICKS[rows])
        assert np.array_equal(ids, stacked(dataset, "ids")[rows])


def test_unseen_and_missing_values_are_unknown(csv):
    dataset = prepared(csv, CLICKS)
    unseen = {"user": "new", "zip": 99, "city": "Oslo", "tags": "z"}
    for row in (unseen, {}):
        ids, _ = dataset.encoder.encode(pd.DataFrame([dict.fromkeys(CLICKS) | row]))
        assert ids[0].tolist() == [0, 0, 0, 0, 0, 0, 5, 5, 0, 0]  # 5 fills the unused tag slots


def test_categories_that_pandas_made_numbers_of_keep_their_ids(csv):
    dataset = of_columns(csv, {"code": ["007", "12", "", "1.50"] * 5}, categorical=["code"])
    assert np.array_equal(dataset.encoder.encode(pd.read_csv(csv))[0], stacked(dataset, "ids"))


def test_an_id_that_lost_digits_as_a_float_is_refused(csv):
    encoder = of_columns(csv, {"user": ["1" * 19, ""] * 5}).encoder
    message = refusal(encoder.encode, pd.DataFrame({"user": [None, float("1" * 19)]}))
    assert "position 1, column 'user': as a float, this id has lost digits" in message


def test_dates_are_read_as_in_training_where_they_alone_could_not_tell(csv):
    encoder = of_columns(csv, {"day": ["25/01/2024", "26/01/2024"] * 5}).encoder
    for day in ("01/02/2024", "2024-02-01"):
        ids, _ = encoder.encode(pd.DataFrame({"day": [day]}))
        assert encoder.decode("day.weekday", ids[0, 0]) == "Thursday"
    assert "is no date" in refusal(encoder.encode, pd.DataFrame({"day": ["01/25/2024"]}))


def test_bad_frames_are_explained(dataset):
    encode = dataset.encoder.encode
    assert "has no column 'city'" in refusal(encode, CLICKS.drop(columns="city"))
    assert "position 0, column 'price'" in refusal(encode, CLICKS.assign(price="cheap"))
    assert "same name" in refusal(encode, pd.concat([CLICKS, CLICKS.user], axis=1))


def test_the_file_is_json_in_which_a_tokens_position_is_its_id(dataset):
    saved = json.loads((dataset.folder / "encoder.json").read_bytes())
    vocabulary = saved["fields"][2]["vocabulary"]
    assert [vocabulary[id] for id in dataset.train.ids[:, 2]] == CLICKS.city[:96].tolist()


@pytest.mark.parametrize(
    ("content", "cause"),
    [('{"format": 1, "fie', "is missing or damaged"), ('{"format": 99}', "has format 99")],
)
def test_a_file_that_cannot_be_loaded(tmp_path, content, cause):
    write(tmp_path / "encoder.json", content)
    assert cause in refusal(Encoder.load, tmp_path)
