"""Files are scored row for row, or ranked."""

import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from data.reading import columnar
from data.reading.columnar import as_frame
from data.scoring import files
from data.scoring.files import score_file
from tests.data.tables import IN_ORDER, clicks, prepared, refusal, stacked, write

CLICKS = clicks()
ROWS = CLICKS.drop(columns="click").assign(note=' 007, "as is"\n')


def model(ids, values):
    """Every slot has a say."""
    return np.sin(ids @ np.sqrt(np.arange(2, ids.shape[1] + 2))) ** 2


def read(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    separator = "\t" if ".tsv" in path.suffixes else ","
    rows = pd.read_csv(path, sep=separator, dtype=str, keep_default_na=False)
    return rows.astype({"probability": float})


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DCAP_STUDY_CACHE", str(folder))
        return prepared(folder / "clicks.csv", CLICKS, split=IN_ORDER)


@pytest.fixture
def expected(dataset):
    return ROWS.assign(probability=model(stacked(dataset, "ids"), None))


@pytest.fixture
def scored(dataset, tmp_path):
    def score(content, input="in.csv", output="out.csv", **options):
        source = write(tmp_path / input, content)
        rows = score_file(dataset.encoder, source, tmp_path / output, model, **options)
        result = read(tmp_path / output)
        assert rows == len(result)
        return result

    return score


@pytest.mark.parametrize(
    ("input", "content", "output"),
    [
        ("in.csv", ROWS, "new folder/out.csv"),
        ("in.csv", "\ufeffTitle\r\n" + ROWS.to_csv(sep=";", index=False), "out.tsv.gz"),
        ("in.tsv.gz", gzip.compress(ROWS.to_csv(sep="\t", index=False).encode()), "out.parquet"),
        ("in.parquet", ROWS.to_parquet(), "out.csv"),
    ],
    ids=["csv", "spreadsheet", "gzip", "parquet"],
)
def test_the_same_rows_come_out_with_the_probabilities_of_training(
    scored, expected, input, content, output
):
    pd.testing.assert_frame_equal(scored(content, input, output), expected)


def test_a_folder_is_scored_in_order(dataset, expected, tmp_path):
    write(tmp_path / "in/part-9.csv", ROWS[:70])
    write(tmp_path / "in/part-10.csv", ROWS[70:])
    score_file(dataset.encoder, tmp_path / "in", tmp_path / "out.csv", model)
    pd.testing.assert_frame_equal(read(tmp_path / "out.csv"), expected)


def test_rows_reach_the_model_a_batch_at_a_time(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "_BLOCK_ROWS", 50)
    batches = []

    def counting(ids, values):
        batches.append(len(ids))
        return model(ids, values)

    source = write(tmp_path / "in.parquet", ROWS.to_parquet())
    score_file(dataset.encoder, source, tmp_path / "out.csv", counting)
    assert batches == [50, 50, 20]


@pytest.mark.parametrize("labelled", [True, False])
def test_a_file_without_a_header_may_lack_the_label(csv, tmp_path, labelled):
    rows = CLICKS[["click", "user", "city"]]
    dataset = prepared(csv, rows.to_csv(header=False, index=False), label=0, split=IN_ORDER)
    content = rows.iloc[:, 0 if labelled else 1 :].to_csv(header=False, index=False)
    score_file(dataset.encoder, write(tmp_path / "in.csv", content), tmp_path / "out.csv", model)
    found = read(tmp_path / "out.csv").probability
    assert found.tolist() == pytest.approx(model(stacked(dataset, "ids"), None))


@pytest.mark.parametrize("label", ["1 ", ""])
def test_libfm_rows_may_lack_the_label(tmp_path, label):
    entries = [f"{row % 3}:1 9:{row}" for row in range(20)]
    training = "".join(f"{row % 2} {line}\n" for row, line in enumerate(entries))
    dataset = prepared(tmp_path / "a.libfm", training, label=0, split=IN_ORDER)
    source = write(tmp_path / "in.libfm", "".join(f"{label}{line}\n" for line in entries))
    score_file(dataset.encoder, source, tmp_path / "out.csv", model)
    found = read(tmp_path / "out.csv").probability
    assert found.tolist() == pytest.approx(model(stacked(dataset, "ids"), None))


def test_another_encoding(scored, expected):
    content = ROWS.to_csv(index=False).encode("cp1252")
    assert "data.encoding" in refusal(scored, content)
    pd.testing.assert_frame_equal(scored(content, encoding="cp1252"), expected)


def test_a_header_alone_gives_a_header(scored, expected):
    assert scored(ROWS[:0]).columns.tolist() == expected.columns.tolist()


@pytest.mark.parametrize("per", [None, "user"])
def test_the_best_rows_agree_with_a_sort_by_pandas(scored, expected, per, monkeypatch):
    monkeypatch.setattr(columnar, "_BLOCK_ROWS", 10)
    monkeypatch.setattr(files, "_FEWEST_ROWS_TO_RANK", 15)
    groups = [rows for _, rows in expected.groupby(per, sort=False)] if per else [expected]
    best = pd.concat([rows.nlargest(3, "probability") for rows in groups], ignore_index=True)
    pd.testing.assert_frame_equal(scored(ROWS.to_parquet(), "in.parquet", top=3, per=per), best)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (ROWS.drop(columns="city"), {}, "in.csv has no column 'city'"),
        (ROWS.assign(probability=1), {}, "has a column 'probability' already"),
        (ROWS, {"output": "in.csv"}, "is also the input"),
        (ROWS, {"output": "out.xlsx"}, "name the output .csv"),
        (ROWS, {"top": 1, "per": "query"}, "has no column 'query'"),
        (ROWS, {"per": "user"}, "`per` needs `top`"),
        (ROWS, {"top": 0}, "at least 1"),
        (ROWS, {"encoding": "klingon"}, "must be a text encoding"),
    ],
)
def test_a_mistake_is_named(scored, content, options, cause):
    assert cause in refusal(scored, content, **options)


def test_a_bad_row_leaves_the_earlier_output_as_it_was(scored, tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "_BLOCK_ROWS", 50)
    earlier = write(tmp_path / "out/scores.csv", "earlier")
    rows = ROWS.copy()
    rows.loc[110, "price"] = "cheap"
    message = refusal(scored, rows.to_parquet(), "in.parquet", "out/scores.csv")
    assert "in.parquet, row 111, column 'price'" in message
    assert list(earlier.parent.iterdir()) == [earlier]
    assert earlier.read_text() == "earlier"


@pytest.fixture
def german(csv, tmp_path):
    """Scores text with a model of a cp1252 file with decimal commas; gives shops and prices."""
    training = "shop;price;click\n" + "café;1,5;0\nbar;2.000,5;1\n" * 10
    encoder = prepared(csv, training.encode("cp1252"), encoding="cp1252", scaled=["price"]).encoder
    rule = encoder.encoders[1].recipe.rule

    def score(content, **notation):
        seen = []

        def model(ids, values):
            prices = (values[:, 0].astype(float) * rule.deviation + rule.mean).round(3)
            seen.extend(zip((encoder.decode("shop", id) for id in ids[:, 0]), prices, strict=True))
            return values[:, 0]

        score_file(
            encoder, write(tmp_path / "in.csv", content), tmp_path / "out.csv", model, **notation
        )
        return seen[0]

    return score


@pytest.mark.filterwarnings("error")
def test_the_files_own_notation_decides_wherever_it_shows(german):
    assert german("shop,price\ncafé,1.234\nbar,7.5\n") == ("café", 1.234)
    assert german("shop;price;other\ncafé;1.234;7,5\n") == ("café", 1234)
    many = "shop,price\n" + f"café{' ' * 1000},1.234\n" * 3000
    assert german(many + "bar,7.5\n") == ("café", 1.234)


@pytest.mark.filterwarnings("error")
def test_without_evidence_trainings_notation_applies(german):
    assert german("shop;price\ncafé;1.234\n".encode("cp1252")) == ("café", 1234)
    assert german('shop,price\ncafé,"1,234"\n') == ("café", 1.234)
    assert german("shop;price\n2.1;1.234\n")[1] == 1234  # a category is no evidence


@pytest.mark.parametrize(
    "content", ["shop;price;other\nbar;1.234;2.1\n", "shop,price\nbar,1.234\n"]
)
def test_a_number_with_two_readings_is_refused_in_a_file_unlike_trainings(german, content):
    assert "line 2, column 'price': '1.234' can be read in two ways" in refusal(german, content)
    assert german(content, decimal=".") == ("bar", 1.234)


@pytest.mark.filterwarnings("error")
def test_the_callers_notation_beats_both(german):
    content = "shop^price\ncafé^1.234\n".encode("cp850")
    assert german(content, encoding="cp850", separator="^", decimal=".") == ("café", 1.234)
    assert "no such option" in refusal(german, content, label="click")


def test_a_model_of_a_file_with_an_unusual_separator_scores_both_kinds(csv, tmp_path):
    dataset = prepared(csv, CLICKS.to_csv(sep="^", index=False), separator="^")
    plain = write(tmp_path / "plain.csv", CLICKS)
    for source in (csv, plain):
        assert score_file(dataset.encoder, source, tmp_path / "out.csv", model) == 120


def test_a_list_of_dicts_keeps_long_ids_beside_a_gap(csv):
    ids = [2**60 + 1, 2**60 + 2]
    frame = {"user": ids * 10, "tags": ["a|b", "c"] * 10, "click": [0, 1] * 10}
    dataset = prepared(csv, frame, split={"by": "order"})
    rows = [{"user": ids[1], "tags": ["c"]}, {"tags": ["a", "b"]}, {"user": ids[0], "tags": None}]
    found, _ = dataset.encoder.encode(as_frame(rows))
    assert found.tolist() == [[2, 3, 4], [0, 1, 2], [1, 0, 4]]


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        (None, "this NoneType is none of them"),
        ([["u1", "i1"]], "this list is none of them"),
        (pd.Series({"user": "u1"}), "this pandas.Series is none of them"),
        (pa.table({"user": ["u1"]}), "Convert it with its `to_pandas()`"),
        ({"user": "u1", "tags": ["a", "b"]}, "put its dict into a list"),
        ({"user": ["u1"], "item": ["i1", "i2"]}, "all of one length"),
    ],
)
def test_what_is_no_table_is_refused(rows, problem):
    assert problem in refusal(as_frame, rows)
