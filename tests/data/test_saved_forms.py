"""However a table was saved, it gives the encoded data of the clean file."""

import bz2
import csv as stdlib_csv
import gzip
import io
import unicodedata

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from data.option_types import ReadingOptions
from data.options import TableOptions
from data.prepare import prepare
from data.reading import open_table
from data.reading.table import Layout
from tests.data.tables import clicks, of_columns, prepared, refusal, roles, sizes, tokens, write

CLICKS = clicks()


def text(frame=CLICKS, **style):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | style)


def changed(column, change, **style):
    return text(CLICKS.assign(**{column: CLICKS[column].map(change)}), **style)


def dated(spelling):
    return changed("seen_at", lambda moment: pd.Timestamp(moment).strftime(spelling))


def grouped(thousands, mark):
    marks = str.maketrans({",": thousands, ".": mark})
    numbers = {
        "price": CLICKS.price.map(lambda price: f"{float(price):,.2f}".translate(marks)),
        "views": CLICKS.views.map(lambda views: f"{int(views):,}".translate(marks)),
    }
    return text(CLICKS.assign(**numbers), sep=";")


def with_line(line, number=40):
    lines = text().splitlines(keepends=True)
    return "".join([*lines[:number], line, *lines[number:]])


FORMS = {
    "semicolons": text(sep=";"),
    "tabs": text(sep="\t"),
    "pipes": text(sep="|"),
    "byte-order mark": "\ufeff" + text(),
    "byte-order mark before a quote": "\ufeff" + text(quoting=stdlib_csv.QUOTE_ALL),
    "CRLF": text(lineterminator="\r\n"),
    "CR": text(lineterminator="\r"),
    "no last line end": text().rstrip("\n"),
    "all quoted": text(quoting=stdlib_csv.QUOTE_ALL),
    "single quotes": text(quoting=stdlib_csv.QUOTE_ALL, quotechar="'"),
    "spaces round values": text(CLICKS.map(" {} ".format).rename(columns=" {} ".format)),
    "capitals in names": text(CLICKS.rename(columns=str.upper)),
    "words in names": text(CLICKS.rename(columns={"seen_at": "Seen At"})),
    "empty line": with_line("\n"),
    "line of spaces": with_line("   \n"),
    "row of separators": with_line(",,,,,,,\n"),
    "empty lines at both ends": "\n\n" + text() + "\n\n",
    "title": "Clicks in January\n\n" + text(),
    "padded title": "Clicks in January,,,,,,,\n,,,,,,,\n" + text(),
    "title above semicolons": "Clicks, January\n# Exported: today\n" + text(sep=";"),
    "title above tabs": "Clicks\n" + text(sep="\t"),
    "Excel's separator line": "sep=;\n" + text(sep=";"),
    "separator at each line's end": text(lineterminator=",\n"),
    "pandas' index": text(index=True),
    "decimal commas": changed("price", lambda price: price.replace(".", ","), sep=";"),
    "quoted decimal commas": changed("price", lambda price: price.replace(".", ",")),
    "thousands with commas": grouped(",", "."),
    "thousands with points": grouped(".", ","),
    "thousands with spaces": grouped("\u00a0", ","),
    "typeset minus": changed("price", lambda price: price.replace("-", "−")),
    "260.0 for 260": changed("views", "{}.0".format),
    "exponents": changed("price", lambda price: f"{float(price):.8E}"),
    "float labels": changed("click", "{}.0".format),
    "decomposed accents": unicodedata.normalize("NFD", text()),
    "typeset text": changed("city", lambda city: city.replace(" ", "\u00a0").replace("'", "’")),
    "ISO dates": dated("%Y-%m-%dT%H:%M:%SZ"),
    "BigQuery's times": changed("seen_at", lambda at: at + ".25" * (at[-4] == "0") + " UTC"),
    "times with offsets": changed(
        "seen_at", lambda at: f"{pd.Timestamp(at, tz='UTC').tz_convert('Asia/Kolkata')}"
    ),
    "R's row names": text(index=True, index_label=False),
    "R's write.table": text(index=True, index_label=False, sep=" ", quoting=stdlib_csv.QUOTE_ALL),
    "JSON Lines": CLICKS.assign(tags=CLICKS.tags.str.split("|"))
    .astype({"price": float, "views": int, "click": int})
    .to_json(orient="records", lines=True),
    "American dates": dated("%m/%d/%Y %I:%M %p"),
    "British dates": dated("%d/%m/%Y %H:%M"),
    "German dates": dated("%d.%m.%y %H:%M:%S"),
    "dates in words": dated("%b %d, %Y %H:%M"),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DCAP_STUDY_CACHE", str(folder))
        return prepared(folder / "clicks.csv", text()).fingerprint


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_same_data(csv, clean, form):
    assert prepared(csv.with_suffix(".txt"), FORMS[form]).fingerprint == clean


def test_the_fingerprint_sees_one_changed_cell(csv, clean):
    assert prepared(csv, text().replace("u3", "u4", 1)).fingerprint != clean


@pytest.mark.parametrize(("suffix", "pack"), [("tsv.gz", gzip.compress), ("CSV.BZ2", bz2.compress)])
def test_packed_files(tmp_path, clean, suffix, pack):
    assert prepared(tmp_path / f"a.{suffix}", pack(text(sep="\t").encode())).fingerprint == clean


def test_typed_parquet_and_dataframes(tmp_path, clean):
    typed = CLICKS.astype({"user": "category", "price": "float32", "views": int}).assign(
        tags=CLICKS.tags.str.split("|"),
        seen_at=pd.to_datetime(CLICKS.seen_at),
        click=CLICKS.click == "1",
    )
    typed.index = typed.index.to_numpy()[::-1] ** 2  # pandas stores such an index as a column
    typed.to_parquet(tmp_path / "clicks.parquet")
    assert prepared(tmp_path / "clicks.parquet").fingerprint == clean
    assert prepare(TableOptions(label="click"), frame=typed).fingerprint == clean


def test_a_folder_or_a_glob_is_read_in_natural_order(tmp_path, clean):
    write(tmp_path / "log/day_2.csv", CLICKS[:50])
    write(tmp_path / "log/day_10.csv", text(CLICKS[50:].iloc[:, ::-1], sep=";"))
    for other in ("README.md", "_SUCCESS", ".day_2.csv.crc"):
        write(tmp_path / "log" / other, "no data")
    assert prepared(tmp_path / "log").fingerprint == clean
    assert prepared(tmp_path / "log/day_*.csv").fingerprint == clean


def test_without_a_header_columns_are_named_by_position(csv, clean):
    dataset = prepared(csv, text(header=False), label=7)
    assert dataset.fingerprint == clean
    assert list(sizes(dataset))[:3] == ["0", "1", "2"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_an_option_that_the_error_names(csv, clean, encoding):
    assert "data.encoding" in refusal(prepared, csv, text().encode(encoding))
    assert prepared(csv, encoding=encoding).fingerprint == clean


@pytest.mark.parametrize("separator", ["^", "::"])
def test_an_unusual_separator_is_an_option(csv, clean, separator):
    content = text(sep="^").replace("^", separator)
    assert prepared(csv, content, separator=separator).fingerprint == clean


def test_names_and_paths_are_neither_sql_nor_patterns(tmp_path, clean):
    name = "x\"); DROP TABLE t; --'"
    path = tmp_path / "it's [a] {b}" / "c?'); --*.csv"
    dataset = prepared(path, CLICKS.rename(columns={"user": name}), categorical=[name])
    assert dataset.fingerprint == clean
    assert name in sizes(dataset)


def test_categories_stay_text_also_far_down_the_file(csv):
    late = ["7", "007", "1e5", "100000", "NA", "null", "1" * 20, "1" * 19 + "2", 'a "b", c\nd']
    values = [*["1", "2"] * 2500, *late, *["1"] * 2000]
    assert tokens(of_columns(csv, {"kind": values}), "kind") == values


@pytest.mark.parametrize(("header", "label"), [(True, "click"), (False, 1)])
def test_lists_of_one_length_are_not_taken_for_columns(tmp_path, header, label):
    rows = pd.DataFrame({"history": ["a,b,c,d", "b,c,d,e"] * 20, "click": [0, 1] * 20})
    dataset = prepared(tmp_path / "a.tsv", text(rows, sep="\t", header=header), label=label)
    assert list(sizes(dataset).values()) == [3]


def test_apostrophes_are_no_quotes(csv):
    values = ["'90s", "kids'", "'x'", "x"] * 10
    assert tokens(of_columns(csv, {"kind": values}), "kind") == values


def test_late_leading_zeros_make_a_column_of_numbers_categorical(csv):
    values = [*(str(row % 100) for row in range(5000)), "007", *["1"] * 2000]
    assert tokens(of_columns(csv, {"size": values}), "size") == values


@pytest.mark.parametrize(("written", "mark"), [("2,380", "."), ("2.380", ",")])
def test_a_number_with_two_readings_needs_the_decimal_mark(csv, written, mark):
    columns = {"views": ["17", written, "900", "17"] * 5}
    message = refusal(of_columns, csv, columns, numeric=["views"])
    assert f"line 3, column 'views': '{written}'" in message
    assert "data.decimal" in message
    assert tokens(of_columns(csv, columns, numeric=["views"], decimal=mark), "views")[1] == (
        "[2380, inf)"
    )


def test_three_decimals_are_decimals(csv):
    dataset = of_columns(csv, {"rate": ["4.857", "5", "1.313", "4.125"] * 5})
    assert tokens(dataset, "rate")[0] == "[4.857, 5)"


def test_the_decimal_mark_also_serves_text_in_parquet_and_dataframes(tmp_path):
    frame = pd.DataFrame({"views": ["17", "2,380"] * 10, "click": [0, 1] * 10})
    frame.to_parquet(tmp_path / "a.parquet")
    from_file = prepared(tmp_path / "a.parquet", numeric=["views"], decimal=".")
    in_memory = prepare(TableOptions(label="click", numeric=["views"], decimal="."), frame=frame)
    assert from_file.fingerprint == in_memory.fingerprint
    ids, _ = from_file.encoder.encode(frame)
    assert from_file.encoder.decode("views", ids[1, 0]) == "[2380, inf)"


def test_a_date_with_two_readings_needs_its_format(csv):
    columns = {"day": ["01/02/2024", "03/04/2024"] * 10}
    message = refusal(of_columns, csv, columns)
    assert "line 2, column 'day': the date '01/02/2024' can be read in two ways" in message
    dataset = of_columns(csv, columns, date_format="%d/%m/%Y")
    assert tokens(dataset, "day.weekday")[:2] == ["Thursday", "Wednesday"]


def test_libfm_positions_are_fields_and_varying_values_are_numbers(tmp_path):
    lines = [f"{row % 2 * 2 - 1} {row % 3}:1 7:{row / 4} # note" for row in range(20)]
    dataset = prepared(tmp_path / "a.libfm", "\r\n".join(lines), label=0, split={"by": "order"})
    assert roles(dataset) == {"1": "categorical", "2": "categorical", "2.value": "numeric"}
    assert tokens(dataset, "1") == [str(row % 3) for row in range(20)]
    assert dataset.summary()["positives"] == 10


CELLS = st.text("ab1 ,;\t|\"'\\\né#", max_size=5)


@settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=12), st.sampled_from(",;\t"))
def test_whatever_a_csv_writer_wrote_is_read_back(csv, cells, separator):
    rows = [[first, second, str(number % 2)] for number, (first, second) in enumerate(cells)]
    written = io.StringIO()
    stdlib_csv.writer(written, delimiter=separator).writerows([["x", "y", "click"], *rows])
    table = open_table(write(csv, written.getvalue()), ReadingOptions(), Layout(["click"]))
    ((cells, _),) = table.blocks()
    assert [list(row) for row in zip(*(c.to_pylist() for c in cells), strict=True)] == rows
