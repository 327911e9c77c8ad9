"""Tables as Spark, BigQuery, pandas and the libsvm tools export them."""

import gzip
import json
import uuid
from datetime import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from data.encoding.encoder import UNKNOWN
from data.scoring.files import score_file
from tests.data.tables import (
    IN_ORDER,
    clicks,
    of_columns,
    prepared,
    refusal,
    roles,
    sizes,
    stacked,
    tokens,
    write,
)


def parquet(tmp_path, columns, **options):
    table = pa.table(columns)
    table = table.append_column("click", pa.array(np.arange(len(table)) % 2))
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    return prepared(tmp_path / "a.parquet", split=IN_ORDER, **options)


def scored_ids(dataset, source, tmp_path):
    seen = []
    score_file(
        dataset.encoder,
        source,
        tmp_path / "out.parquet",
        lambda ids, _: seen.append(ids) or ids.mean(1),
    )
    return np.concatenate(seen)


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet", "json"])
def test_empty_parts_of_an_export_are_left_out(tmp_path, csv, suffix):
    def saved(rows):
        if suffix == "json":
            return rows.to_json(orient="records", lines=True)
        text = rows.to_csv(index=False).encode()
        return {"csv": text, "csv.gz": gzip.compress(text), "parquet": rows.to_parquet()}[suffix]

    rows = clicks()
    for number, content in enumerate([b"", saved(rows[:50]), saved(rows[:0]), saved(rows[50:])]):
        write(tmp_path / f"export/part-{number}.{suffix}", content)
    dataset = prepared(tmp_path / "export", split=IN_ORDER)
    assert dataset.fingerprint == prepared(csv, rows, split=IN_ORDER).fingerprint
    assert "Empty files are left out" in dataset.warnings[0]
    assert np.array_equal(
        scored_ids(dataset, tmp_path / "export", tmp_path), stacked(dataset, "ids")
    )


def test_json_keys_may_be_nested_or_absent_and_values_keep_their_digits(tmp_path):
    first = [{"click": True, "zip": "007", "id": 2**64 + 1}] * 10
    second = [{"click": False, "geo": {"a/b": "x", "n": None}, "zip": 7, "tags": ["p", "q"]}] * 10
    write(tmp_path / "log/1.jsonl", "\n".join(map(json.dumps, first)))
    write(tmp_path / "log/2.jsonl", "\r\n".join(map(json.dumps, second)))
    dataset = prepared(tmp_path / "log", split=IN_ORDER)
    assert {name: tokens(dataset, name)[9:11] for name in sizes(dataset)} == {
        "zip": ["007", "7"],
        "id": [str(2**64 + 1), UNKNOWN],
        "geo.a/b": [UNKNOWN, "x"],
        "tags": [[UNKNOWN], ["p", "q"]],
    }


def test_structs_maps_uuids_and_binary_ids_become_fields(tmp_path):
    ids = [uuid.UUID(int=2**127 + number) for number in (1, 2)]
    columns = {
        "geo": [{"city": "Oslo", "spot": {"lat": 59.9}}, None] * 10,
        "extra": pa.array([[("a", "x"), ("b", "y")], None] * 10, pa.map_(pa.string(), pa.string())),
        "user": pa.array([each.bytes for each in ids] * 10, pa.uuid()),
        "device": [b"\xff\x01", b"tv"] * 10,
    }
    dataset = parquet(tmp_path, columns)
    assert {name: tokens(dataset, name)[:2] for name in sizes(dataset)} == {
        "geo.city": ["Oslo", UNKNOWN],
        "geo.spot.lat": ["[-inf, inf)", UNKNOWN],
        "extra": [["a=x", "b=y"], [UNKNOWN]],
        "user": [str(each) for each in ids],
        "device": ["ff01", "tv"],
    }
    expected = stacked(dataset, "ids")
    assert np.array_equal(scored_ids(dataset, tmp_path / "a.parquet", tmp_path), expected)
    frame = pd.read_parquet(tmp_path / "a.parquet")
    assert np.array_equal(dataset.encoder.encode(frame)[0], expected)
    assert "geo.city" not in sizes(parquet(tmp_path, columns, ignore=["geo"]))


def test_a_list_of_floats_is_left_out_unless_they_are_ids(tmp_path):
    dataset = parquet(tmp_path, {"vector": [[0.25, -1.5]] * 20, "items": [[7.0, 8.0]] * 20})
    assert roles(dataset) == {"items": "multi_valued"}
    assert "'vector' is left out" in dataset.warnings[0]


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_folder_names_give_a_column(tmp_path, suffix):
    for day in ("3", "10", "a%20b"):
        rows = clicks(20)[["user", "click"]]
        write(
            tmp_path / f"log/day={day}/part.{suffix}",
            rows.to_parquet() if suffix == "parquet" else rows,
        )
    assert list(sizes(prepared(tmp_path / "log"))) == ["user", "day"]
    dataset = prepared(tmp_path / "log", categorical=["day"], split=IN_ORDER)
    assert tokens(dataset, "day")[::20] == ["3", "10", "a b"]
    assert np.array_equal(scored_ids(dataset, tmp_path / "log", tmp_path), stacked(dataset, "ids"))
    assert pd.read_parquet(tmp_path / "out.parquet").day[0] == "3"
    (tmp_path / "log/day=3").rename(tmp_path / "log/day=4")
    assert tokens(prepared(tmp_path / "log", categorical=["day"], split=IN_ORDER), "day")[0] == "4"


def test_libfm_is_known_by_its_first_line(tmp_path):
    lines = "".join(f"{row % 2} {row % 3}:1 9:1\n" for row in range(20))
    as_text, named = (prepared(tmp_path / name, lines, label=0) for name in ("a.txt", "a.libfm"))
    assert as_text.fingerprint == named.fingerprint


def test_libffm_names_its_fields(tmp_path):
    lines = "1 0:5:1 1:8:1 1:9:1 2:0:0.5\n0 2:0:1.5 0:6:1\n" * 10
    dataset = prepared(tmp_path / "a.txt", lines, label=0, split=IN_ORDER)
    assert {name: tokens(dataset, name)[:2] for name in sizes(dataset)} == {
        "field0": ["5", "6"],
        "field1": [["8", "9"], [UNKNOWN]],
        "field2": ["0", "0"],
        "field2.value": ["[-inf, 1.5)", "[1.5, inf)"],
    }
    found = scored_ids(dataset, write(tmp_path / "in.txt", "2:0:1.5 0:6:1\n"), tmp_path)
    assert np.array_equal(found, dataset.train.ids[1:2])


def test_in_sparse_libsvm_each_index_is_a_column(tmp_path):
    dataset = prepared(tmp_path / "a.txt", "+1 1:0.5 12:1\n-1 1:2\n" * 15, label=0, split=IN_ORDER)
    assert tokens(dataset, "index1")[:2] == ["[-inf, 2)", "[2, inf)"]
    assert tokens(dataset, "index12")[:2] == ["[1, inf)", "[-inf, 1)"]
    found = scored_ids(dataset, write(tmp_path / "in.txt", "-1 1:2\n"), tmp_path)
    assert np.array_equal(found, dataset.train.ids[1:2])


@pytest.mark.parametrize(
    "cell",
    [
        "['a b', \"c'd\"]",
        '["a b","c\'d"]',
        "['a b' \"c'd\"]",
        "[a b, c'd]",
        '{"a b","c\'d"}',
        "[np.str_('a b'), None, 'c\\'d']",
    ],
)
def test_a_printed_list_gives_its_items(csv, cell):
    dataset = of_columns(
        csv, {"tags": [cell, "[]"] * 10}, multi_valued=["tags"], value_separator=","
    )
    assert tokens(dataset, "tags")[:2] == [["a b", "c'd"], [UNKNOWN]]


def test_a_model_trained_on_lists_scores_them_as_pandas_saves_them(tmp_path):
    dataset = parquet(tmp_path, {"items": [[1, 22], [3]] * 10})
    pd.read_parquet(tmp_path / "a.parquet").to_csv(tmp_path / "in.csv")
    assert np.array_equal(
        scored_ids(dataset, tmp_path / "in.csv", tmp_path), stacked(dataset, "ids")
    )


@pytest.mark.parametrize(
    "spell",
    [
        *(lambda at, unit=unit: int(at.timestamp()) * unit for unit in (1, 10**3, 10**6, 10**9)),
        lambda at: at.timestamp() + 0.5,
        lambda at: at.strftime("%Y%m%d%H%M%S"),
        lambda at: at.strftime("%y%m%d%H"),
    ],
)
def test_unix_times_and_digits_give_the_fields_of_written_dates(csv, spell):
    rows = clicks()[["seen_at", "click"]]
    written = prepared(csv, rows).fingerprint
    rows = rows.assign(seen_at=pd.to_datetime(rows.seen_at).map(spell))
    assert prepared(csv, rows, dates=["seen_at"]).fingerprint == written


@pytest.mark.parametrize("values", [[1e17, 2e17], np.float32([2**24, 2**24 + 2])])
def test_ids_that_lost_digits_as_floats_are_refused_in_training(tmp_path, values):
    columns = {"user_id": np.tile(values, 10)}
    assert "this id has lost digits" in refusal(parquet, tmp_path, columns)
    assert "this id has lost digits" in refusal(
        parquet, tmp_path, columns | {"a": [1] * 20}, ignore=["user_id"], group="user_id"
    )
    assert sizes(parquet(tmp_path, columns, numeric=["user_id"])) == {"user_id": 3}


def test_ids_that_a_spreadsheet_rounded_are_refused(csv):
    message = refusal(of_columns, csv, {"user": ["12", "1.23457E+17"] * 5})
    assert "line 3, column 'user': as a float" in message


def test_libsvm_in_which_few_rows_lack_an_entry_is_read(tmp_path):
    lines = "+1 1:1 7:1\n-1 2:1 7:1\n" * 50 + "-1 2:1\n" * 3
    assert list(sizes(prepared(tmp_path / "a.txt", lines, label=0))) == [
        "index1",
        "index2",
        "index7",
    ]


@pytest.mark.parametrize(
    ("cells", "items"),
    [
        (["[a]", "[b]", "[c]", "[a]|[b]"], ["[a]", "[b]"]),
        (["[a]", "[b]", "[]", "[a|b]"], ["a", "b"]),
    ],
)
def test_an_item_is_the_same_alone_and_in_a_list_with_brackets(csv, cells, items):
    found = tokens(of_columns(csv, {"tags": cells * 5}), "tags")
    assert found[0] + found[1] == found[3] == items


@pytest.mark.parametrize(
    ("trained", "scored"), [(["TRUE", "FALSE", "NA"], [1, 0]), ([1, 0, -1], [True, False])]
)
def test_true_is_scored_as_one_also_beside_a_third_value(csv, trained, scored):
    dataset = of_columns(csv, {"member": trained * 10})
    ids = dataset.encoder.encode(pd.DataFrame({"member": scored}))[0]
    assert np.array_equal(ids, dataset.train.ids[:2])


def test_parquet_decimals_are_spelt_as_in_a_text_file(tmp_path):
    codes = [Decimal(text) for text in ("0", "7", "1.5", "0.000000001")]
    dataset = parquet(
        tmp_path, {"code": pa.array(codes * 10, pa.decimal128(38, 9))}, categorical=["code"]
    )
    assert tokens(dataset, "code")[:4] == ["0", "7", "1.500000000", "0.000000001"]
    typed = write(tmp_path / "in.csv", "code\n0\n7\n1.5\n0.000000001\n")
    assert np.array_equal(scored_ids(dataset, typed, tmp_path), dataset.train.ids[:4])


def test_int96_times_keep_their_days_beyond_the_range_of_nanoseconds(tmp_path):
    days = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2024, 1, 31)]
    table = pa.table({"until": days * 10, "click": [0, 1] * 15})
    path = tmp_path / "a.parquet"
    pyarrow.parquet.write_table(
        table, path, use_deprecated_int96_timestamps=True, store_schema=False
    )
    dataset = prepared(path, dates=["until"], split=IN_ORDER)
    assert tokens(dataset, "until.weekday")[:3] == ["Friday", "Monday", "Wednesday"]


@pytest.mark.parametrize("odd", ["", "n/a", [], 0, [1]])
def test_an_odd_json_cell_leaves_the_other_rows_their_columns(tmp_path, odd):
    rows = [
        {"geo": {"city": "Oslo", "spot": {"zone": "z"}}, "tags": ["p", "q"], "click": row % 2}
        for row in range(20)
    ]
    rows[1] |= {"geo": odd, "tags": "p"}
    rows[2]["geo"]["spot"] = odd
    dataset = prepared(tmp_path / "a.jsonl", "\n".join(map(json.dumps, rows)), split=IN_ORDER)
    assert {name: tokens(dataset, name)[:3] for name in sizes(dataset)} == {
        "geo.city": ["Oslo", UNKNOWN, "Oslo"],
        "geo.spot.zone": ["z", UNKNOWN, UNKNOWN],
        "tags": [["p", "q"], ["p"], ["p", "q"]],
    }


def test_one_json_object_among_text_and_a_file_of_nulls_add_no_columns(tmp_path):
    first = [{"geo": None, "site": "s", "click": row % 2} for row in range(10)]
    second = [row | {"geo": {"city": "Oslo"}} for row in first]
    first[3]["site"] = {"error": 1}
    for name, rows in (("1", first), ("2", second)):
        write(tmp_path / f"log/{name}.jsonl", "\n".join(map(json.dumps, rows)))
    assert list(sizes(prepared(tmp_path / "log", split=IN_ORDER))) == ["site", "geo.city"]


def unload(folder, prefix="", listed=(0, 1)):
    rows = clicks()
    for part in range(2):
        content = rows[60 * part : 60 * part + 60].to_csv(index=False, sep="|")
        write(folder / f"{prefix}000{part}_part_00", content)
    entries = [{"url": f"s3://bucket/log/{prefix}000{part}_part_00"} for part in listed]
    write(folder / f"{prefix}manifest", json.dumps({"entries": entries}, indent=2))


def test_athenas_and_redshifts_exports_are_read_as_downloaded(tmp_path, csv):
    rows = clicks()
    for part in range(2):
        content = rows[60 * part : 60 * part + 60].to_parquet(index=False)
        write(tmp_path / f"athena/20240131_101500_00012_abcde_bucket-0000{part}", content)
    write(tmp_path / f"athena/{uuid.UUID(int=7)}-manifest.csv", "s3://bucket/a\ns3://bucket/b\n")
    write(tmp_path / f"athena/{uuid.UUID(int=7)}.metadata", b"\x00\x01")
    unload(tmp_path / "redshift")
    unload(tmp_path / "prefixed", "log_")
    clean = prepared(csv, rows, split=IN_ORDER)
    for name in ("athena", "athena/*", "redshift", "redshift/*", "prefixed"):
        assert prepared(tmp_path / name, split=IN_ORDER).fingerprint == clean.fingerprint, name
        assert np.array_equal(scored_ids(clean, tmp_path / name, tmp_path), stacked(clean, "ids"))


@pytest.mark.parametrize(
    ("listed", "cause"), [([0], "doesn't list 0001_part_00"), ([0, 1, 2], "lists 0002_part_00")]
)
def test_an_unload_must_hold_the_parts_of_its_manifest(tmp_path, listed, cause):
    unload(tmp_path / "log", listed=listed)
    assert cause in refusal(prepared, tmp_path / "log")


@pytest.mark.parametrize(
    ("record", "name"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        ("metadata/00001-9c12d441.metadata.json", "Iceberg"),
        ("metadata/v2.gz.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_a_table_that_keeps_old_versions_is_refused_by_name(tmp_path, record, name):
    write(tmp_path / "lake/table" / record, "{}")
    part = write(tmp_path / "lake/table/data/day=1/part-0.parquet", clicks().to_parquet())
    (tmp_path / "link").symlink_to(part.parent)
    for path in ("lake", "lake/table", "lake/table/data/day=*", "lake/**/*.parquet", "link"):
        assert f"{name} table" in refusal(prepared, tmp_path / path), path
    assert f"{name} table" in refusal(scored_ids, prepared(part), tmp_path / "lake", tmp_path)
