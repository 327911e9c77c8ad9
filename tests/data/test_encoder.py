"""The saved encoder gives raw rows the ids that training gave them."""

import json
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from data.encoding.encoder import Encoder
from data.errors import DataWarning
from data.options import ScoringOptions
from tests.data.tables import IN_ORDER, clicks, of_columns, prepared, refusal, stacked, write

CLICKS = clicks()
pytestmark = pytest.mark.filterwarnings("error::data.errors.DataWarning")


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DCAP_STUDY_CACHE", str(folder))
        return prepared(
            folder / "clicks.csv", CLICKS, split=IN_ORDER, scaled=["views"], hash_buckets=8
        )


def test_rows_get_their_training_ids_whatever_their_types(dataset, csv, tmp_path):
    dataset.encoder.save(tmp_path / "model")
    encoder = Encoder.load(tmp_path / "model")
    write(csv, CLICKS)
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
    dataset = of_columns(csv, {"code": ["007", "12", "", "1.50"] * 10}, categorical=["code"])
    assert np.array_equal(dataset.encoder.encode(pd.read_csv(csv))[0], stacked(dataset, "ids"))


def test_an_id_that_lost_digits_as_a_float_is_refused(csv):
    encoder = of_columns(csv, {"user": ["1" * 19, ""] * 5}).encoder
    message = refusal(encoder.encode, pd.DataFrame({"user": [None, float("1" * 19)]}))
    assert "position 1, column 'user': as a float, this id has lost digits" in message


def test_the_rows_decide_how_dates_are_read_and_training_where_they_cannot(csv):
    encoder = of_columns(csv, {"day": [f"{day}/01/2024" for day in range(13, 27)] * 5}).encoder

    def weekday(*days, **notation):
        ids, _ = encoder.encode(pd.DataFrame({"day": days}), ScoringOptions(**notation))
        return encoder.decode("day.weekday", ids[0, 0])

    assert weekday("2024-02-01") == weekday("01/02/2024", "25/02/2024") == "Thursday"
    assert weekday("01/02/2024", "01/25/2024") == "Tuesday"
    assert weekday("01/02/2024", date_format="%m/%d/%Y") == "Tuesday"
    assert weekday("01/02/2024") == "Thursday"
    assert "can be read in two ways" in refusal(weekday, "01-02-2024")
    assert "is no date" in refusal(weekday, "01/25/2024", date_format="%d/%m/%Y")


@pytest.mark.parametrize("trained", [[True, False], [1, 0]])
@pytest.mark.parametrize("role", ["categorical", "numeric"])
def test_true_and_false_are_one_and_zero(csv, trained, role):
    dataset = of_columns(csv, {"mobile": trained * 10}, **{role: ["mobile"]})
    for scored in ([True, False], [1, 0], ["TRUE", "false"], ["1.0", "0"]):
        ids, _ = dataset.encoder.encode(pd.DataFrame({"mobile": scored}))
        assert np.array_equal(ids, dataset.train.ids[:2]), scored


def test_a_field_of_mostly_new_values_is_scored_with_a_warning(csv):
    encoder = prepared(csv, CLICKS).encoder
    with pytest.warns(DataWarning, match=r"'user' is unknown .* 100% .* 0% .* have 'new_u"):
        assert not encoder.encode(CLICKS.assign(user="new_" + CLICKS.user))[0][:, 0].any()
    encoder.encode(CLICKS.assign(user=CLICKS.user.mask(CLICKS.index % 10 == 0, "new")))
    encoder.encode(CLICKS[:1].assign(user="new"))


def test_a_field_that_was_mostly_unknown_in_validation_gets_no_warning(csv):
    users = [f"u{row if row % 5 else 0}" for row in range(500)]
    encoder = of_columns(csv, {"user": users}).encoder
    ids, _ = encoder.encode(pd.DataFrame({"user": users[400:]}))
    assert (ids == 0).mean() == 0.8


def test_an_encoder_of_format_1_is_migrated(dataset, tmp_path):
    saved = json.loads((dataset.folder / "encoder.json").read_bytes()) | {"format": 1}
    del saved["layout"]["fixed_order"]
    for field in saved["fields"]:
        del field["unknown_share"], field["exact_spelling"]
        for key in ("numbers", "brackets", "zones", "letter_case"):
            field["rule"].pop(key, None)
    write(tmp_path / "old/encoder.json", json.dumps(saved))
    encoder = Encoder.load(tmp_path / "old")
    assert np.array_equal(encoder.encode(CLICKS)[0], stacked(dataset, "ids"))
    with pytest.warns(DataWarning, match="'city' is unknown"):
        encoder.encode(CLICKS.assign(city=""))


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


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forked_children_encode_while_others_do(dataset):
    rows = CLICKS.assign(seen_at=pd.to_datetime(CLICKS.seen_at).dt.strftime("%d.%m.%Y %H:%M"))
    expected, done = stacked(dataset, "ids"), threading.Event()

    def encode():
        assert np.array_equal(dataset.encoder.encode(rows)[0], expected)

    def keep_encoding():
        while not done.is_set():
            encode()

    encode()
    with ThreadPoolExecutor() as pool:
        threads = [pool.submit(keep_encoding) for _ in range(2)]
        children = [multiprocessing.get_context("fork").Process(target=encode) for _ in range(3)]
        for child in children:
            child.start()
        done.set()
    for child in children:
        child.join(60)
        child.kill()
    assert [child.exitcode for child in children] == [0, 0, 0]
    assert [thread.exception() for thread in threads] == [None, None]
