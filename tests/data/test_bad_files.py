"""No row is dropped or misread in silence: the error has the file, the place and what to do."""

import gzip

import pandas as pd
import pytest

from data.errors import MAX_COLUMNS, MAX_FIELDS, MAX_LINE_BYTES
from tests.data.tables import clicks, of_columns, prepared, refusal, tokens, write


def with_line(line, number, rows=3000):
    lines = ["user,price,click", *(f"u{row % 9},{row % 7}.5,{row % 2}" for row in range(rows))]
    lines[number - 1] = line
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("number", [2, 30, 3001])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("u1,1", "the row has 2 columns, not 3"),
        ("u1,2.5,1,1", "the row has 4 columns, not 3"),
        ("u1,2.5,", "column 'click': the label is missing"),
        ("u1,2.5,2", "column 'click': the label '2' is neither 0 nor 1"),
        ("u1,cheap,1", "column 'price': 'cheap' is no finite number"),
        ("u1,inf,1", "column 'price': 'inf' is no finite number"),
        ('"u1,2.5,1', "quot"),
    ],
)
def test_a_bad_row_is_named_by_its_line(csv, line, cause, number):
    message = refusal(prepared, csv, with_line(line, number), numeric=["price"])
    assert message.startswith(f"{csv}, line {number}")
    assert cause in message


def test_lines_are_counted_as_an_editor_counts_them(csv):
    content = 'Title\n\nuser,click\n"two\nlines",1\n\nb,0\nc,\n'
    assert "line 8, column 'click'" in refusal(prepared, csv, content)


def test_a_bad_row_is_named_in_its_own_file_also_in_a_sample(tmp_path):
    write(tmp_path / "a.csv", with_line("u1,2.5,1", 2))
    write(tmp_path / "b.csv", with_line("u1,2.5,2", 1500))
    assert f"{tmp_path / 'b.csv'}, line 1500," in refusal(prepared, tmp_path, sample=0.95)


def test_a_stray_quote_swallows_no_rows(csv):
    content = with_line('"u1,2.5,1', 2500).replace("u8,", '"u8",')
    assert "line 2500" in refusal(prepared, csv, content)


def test_quotes_can_be_plain_text(csv):
    dataset = prepared(csv, with_line('"u1,2.5,1', 5), quotes=False, split={"by": "order"})
    assert tokens(dataset, "user")[3] == '"u1'
    assert dataset.summary()["rows"] == 3000


def test_a_bad_byte_far_down_is_named(csv):
    content = with_line("José,2.5,1", 2900).encode("cp1252")
    assert "line 2900: this is not utf-8 text" in refusal(prepared, csv, content)


@pytest.mark.parametrize("kept", [0.01, 0.5, 0.9999])
def test_a_truncated_archive(tmp_path, kept):
    packed = gzip.compress(with_line("u1,2.5,1", 2, rows=20_000).encode())
    message = refusal(prepared, tmp_path / "a.csv.gz", packed[: int(len(packed) * kept)])
    assert "a.csv.gz is truncated" in message


def test_truncated_parquet(tmp_path):
    message = refusal(prepared, tmp_path / "a.parquet", clicks().to_parquet()[:-20])
    assert "a.parquet is truncated or no Parquet file" in message


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "\ufeff \n\n", "is empty"),
        ("a.csv.gz", gzip.compress(b"", mtime=0), "is empty"),
        ("a.libfm", "", "is empty"),
        ("a.parquet", "", "is empty"),
        ("a.csv", "user,click\n", "has a header but no rows"),
        ("a.csv", "user,user,click\na,b,1\n", "two columns called 'user'"),
        ("a.csv", "user,clicks\na,1\n", "Is it 'clicks'?"),
        ("a.csv", "a,1,1\nb,0,0\n", "If the file has no header, name columns by position"),
        ("a.csv", "click\n0\n1\n0\n1\n", "no column to learn from"),
        ("a.xlsx", b"PK\x03\x04", "Save it as CSV or Parquet"),
        ("a.zip", b"PK\x03\x04", "Unpack it first"),
        ("a.csv", b"PK\x03\x04\x00\x00\xff", "If it is no text file"),
        ("missing.csv", None, "does not exist"),
        ("missing-*.csv", None, "does not exist"),
    ],
)
def test_a_file_that_is_no_table(tmp_path, name, content, cause):
    message = refusal(prepared, tmp_path / name, content)
    assert name in message
    assert cause in message


@pytest.mark.parametrize(
    ("line", "cause"), [("1 4:1", "same number of entries"), ("1 4:1 5", "'5' is no libFM entry")]
)
def test_a_bad_libfm_row(tmp_path, line, cause):
    message = refusal(prepared, tmp_path / "a.libfm", f"0 1:1 2:1\n\n{line}\n", label=0)
    assert "a.libfm, line 3" in message
    assert cause in message


@pytest.mark.parametrize("copy", ["a.parquet", "a.snappy.parquet"])
def test_a_table_in_two_formats_is_not_read_twice(tmp_path, copy):
    write(tmp_path / "a.csv", clicks())
    clicks().to_parquet(tmp_path / copy)
    assert "read twice" in refusal(prepared, tmp_path)
    assert prepared(tmp_path / "*.parquet").summary()["rows"] == 120


@pytest.mark.parametrize("line", ['{"user": "a", "cli', "[1, 2]"])
def test_a_bad_json_line(tmp_path, line):
    content = '{"user": "a", "click": 1}\n\n' + line
    assert "line 3: the line is no whole JSON" in refusal(prepared, tmp_path / "a.jsonl", content)


def test_an_archive_beside_its_contents_is_not_read_twice(tmp_path):
    write(tmp_path / "a.csv.gz", gzip.compress(write(tmp_path / "a.csv", clicks()).read_bytes()))
    assert "read twice" in refusal(prepared, tmp_path)


def test_files_must_share_the_first_ones_columns(tmp_path):
    write(tmp_path / "a.csv", clicks())
    write(tmp_path / "b.csv", clicks().drop(columns="city"))
    assert "b.csv has no column 'city'" in refusal(prepared, tmp_path)
    write(tmp_path / "b.csv", clicks().assign(late="x"))
    assert any("'late' is left out" in warning for warning in prepared(tmp_path).warnings)


@pytest.mark.parametrize("number", [5, 2900])
@pytest.mark.parametrize("length", [MAX_LINE_BYTES, 5 * MAX_LINE_BYTES])
def test_the_limit_on_line_length(csv, number, length):
    message = refusal(prepared, csv, with_line("u" * length + ",2.5,1", number))
    assert f"line {number}: the row is longer than the limit of 1 MiB" in message


def test_a_line_just_under_the_limit_is_read(csv):
    content = with_line("u" * (MAX_LINE_BYTES - 6) + ",2.5,1", 5)
    assert prepared(csv, content).summary()["rows"] == 3000


@pytest.mark.parametrize(("limit", "what"), [(MAX_FIELDS, "fields"), (MAX_COLUMNS, "columns")])
def test_the_limits_on_width(tmp_path, limit, what):
    frame = pd.DataFrame([[0] * (limit + 1)], columns=[f"x{n}" for n in range(limit + 1)])
    frame.assign(click=1).to_parquet(tmp_path / "a.parquet")
    assert f"{what}; the limit is {limit:,}" in refusal(prepared, tmp_path / "a.parquet")


def test_the_limit_on_embedding_memory(csv):
    dataset = of_columns(csv, {"kind": ["a"] * 10, "user": ["a", "b"] * 5})
    dataset.require_embeddings_fit(1024)
    message = refusal(dataset.require_embeddings_fit, 2**30)
    assert "20.0 GiB; the limit is 16 GiB. The largest field is 'user'" in message


def test_a_file_without_a_header_that_two_separators_fit_needs_its_separator(tmp_path):
    content = "".join(f"{row % 2};a,b,c,d{row % 3}\n" for row in range(40))
    message = refusal(prepared, tmp_path / "a.txt", content, label=0)
    assert "can be split in two ways" in message
    assert len(prepared(tmp_path / "a.txt", label=0, separator=";").fields) == 1


def test_times_with_an_offset_and_without_a_zone_do_not_mix(csv):
    times = ["2024-01-01 10:00:00+02:00", "2024-01-01 11:00:00"] * 10
    message = refusal(of_columns, csv, {"at": times}, dates=["at"])
    assert "line 3, column 'at': the time '2024-01-01 11:00:00' has no zone" in message
