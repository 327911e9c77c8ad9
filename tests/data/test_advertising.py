"""Criteo and Avazu, on rows made up in their shapes."""

import gzip

import pandas as pd
import pytest

from data.encoding.encoder import UNKNOWN
from data.options import AvazuOptions, CriteoOptions
from data.prepare import prepare
from data.scoring.files import score_file
from tests.data.tables import IN_ORDER, refusal, sizes, tokens, write

COUNTS = [f"I{number}" for number in range(1, 14)]
CATEGORIES = [f"C{number}" for number in range(1, 27)]
AVAZU = [
    *("C1", "banner_pos", "site_id", "site_domain", "site_category", "app_id", "app_domain"),
    *("app_category", "device_id", "device_ip", "device_model", "device_type", "device_conn_type"),
    *(f"C{number}" for number in range(14, 22)),
]


def criteo_rows(**columns):
    usual = {"label": [0, 1] * 50} | dict.fromkeys(COUNTS, "260") | dict.fromkeys(CATEGORIES, "0a")
    return pd.DataFrame(usual | columns)


def raw(frame, **style):
    return frame.to_csv(sep="\t", header=False, index=False, **style)


def criteo(path, content=None, **options):
    if content is not None:
        write(path, content)
    return prepare(CriteoOptions(**{"path": str(path), "split": IN_ORDER} | options))


def avazu(path, columns, **options):
    usual = {"id": range(10**19, 10**19 + 100), "click": [0, 1] * 50, "hour": "14102100"}
    write(path, usual | dict.fromkeys(AVAZU, "1") | columns)
    return prepare(AvazuOptions(**{"path": str(path), "split": IN_ORDER} | options))


def test_criteo_counts_above_two_fall_in_log_square_buckets(csv):
    counts = ["", "-2", "-1", "0", "1", "2", "3", "4", "5", "260"]
    dataset = criteo(csv, raw(criteo_rows(I1=counts * 10)), min_count=1)
    assert list(sizes(dataset)) == COUNTS + CATEGORIES
    assert tokens(dataset, "I1")[:10] == [
        *("(missing)", "-2", "-1", "0", "1", "2"),
        *("ln²=1", "ln²=1", "ln²=2", "ln²=30"),
    ]


def test_criteo_values_seen_under_ten_times_in_training_are_unknown(csv):
    values = ["ten"] * 10 + ["nine"] * 9 + [""] * 61 + ["nine"] * 20
    found = tokens(criteo(csv, raw(criteo_rows(C1=values))), "C1")
    assert found == ["ten"] * 10 + [UNKNOWN] * 9 + ["(missing)"] * 61 + [UNKNOWN] * 20


def test_criteos_published_forms_give_the_same_data(tmp_path):
    rows = criteo_rows(I2=["", "7"] * 50, C26=["", "1e5", "100000", "00100000"] * 25)
    kaggle = criteo(tmp_path / "train.txt", raw(rows))
    forms = {
        "day_0.gz": gzip.compress(raw(rows).encode()),
        "ends.txt": raw(rows, lineterminator="\t\n"),
        "floats.txt": rows.assign(I1="260.0"),
        "ids.csv": rows.rename(columns={"label": "Label"}).reset_index(names="Id"),
        "spark.csv": rows.set_axis([f"_c{n}" for n in range(40)], axis=1),
        "from-zero.csv": rows.set_axis(["label", *(f"C{n}" for n in range(39))], axis=1),
        "target.csv": rows.rename(columns={"label": "target"}),
        "numbered.csv": rows.set_axis(range(40), axis=1).to_csv(),
        "r.csv": rows.set_axis([f"V{n}" for n in range(40)], axis=1).to_csv(index_label=False),
        "indexed.csv": rows.set_axis([f"V{n}" for n in range(40)], axis=1).to_csv(),
        "index-only.txt": rows.to_csv(header=False, sep="\t"),
    }
    assert sizes(kaggle)["C26"] == 5
    for name, content in forms.items():
        assert criteo(tmp_path / name, content).fingerprint == kaggle.fingerprint, name


def test_kaggles_folder_gives_its_labelled_rows(tmp_path):
    write(tmp_path / "train.txt", raw(criteo_rows()))
    write(tmp_path / "test.txt", raw(criteo_rows().drop(columns="label")))
    assert criteo(tmp_path).summary()["rows"] == 100
    assert "test.txt has no column 'label'" in refusal(criteo, tmp_path / "test.txt")


def test_criteo_by_time_is_in_file_order(csv):
    rows = raw(criteo_rows(label=[0] * 90 + [1] * 10))
    assert criteo(csv, rows, split={"by": "time"}).test.labels.all()


def test_a_file_of_another_width_is_no_criteo(csv):
    message = refusal(criteo, csv, raw(criteo_rows().iloc[:, :30]))
    assert "it needs 39 or 40 columns, not 30" in message


@pytest.mark.parametrize("options", [CriteoOptions(), AvazuOptions()])
def test_without_a_path_the_error_says_where_to_get_the_data(options):
    message = refusal(prepare, options)
    assert "--data" in message
    assert f"kaggle.com/c/{options.kind}" in message


def test_avazus_hour_gives_two_fields_and_its_id_none(csv):
    dataset = avazu(csv, {"hour": ["14102100", "14102623"] * 50})
    assert list(sizes(dataset)) == ["hour", "weekday", *AVAZU]
    assert tokens(dataset, "hour")[:2] == ["00", "23"]
    assert tokens(dataset, "weekday")[:2] == ["Tuesday", "Sunday"]


def test_avazu_under_other_names_and_with_an_index(csv, tmp_path):
    usual = avazu(csv, {"app_id": ["a", "b"] * 50})
    rows = pd.read_csv(csv, dtype=str).set_axis([f"_c{n}" for n in range(24)], axis=1)
    for content in (rows, rows.to_csv()):
        options = AvazuOptions(path=str(write(tmp_path / "other.csv", content)), split=IN_ORDER)
        assert prepare(options).fingerprint == usual.fingerprint


def test_an_unlabelled_first_row_without_counts_is_no_header(csv, tmp_path):
    encoder = criteo(csv, raw(criteo_rows())).encoder
    rows = criteo_rows(**dict.fromkeys(COUNTS, "")).drop(columns="label")
    with pytest.warns(UserWarning, match="is unknown or missing"):
        written = score_file(
            encoder, write(csv, raw(rows)), tmp_path / "out.csv", lambda ids, _: ids[:, 0]
        )
    assert written == 100


def test_a_missing_column_is_not_made_up_for_by_an_id(csv):
    rows = criteo_rows().drop(columns="C7").reset_index(names="Id")
    assert "has no column 'C7'" in refusal(criteo, csv, rows)


def test_avazu_values_seen_under_four_times_are_unknown(csv):
    found = tokens(avazu(csv, {"app_id": ["four"] * 4 + ["three"] * 3 + ["a"] * 93}), "app_id")
    assert found[:7] == ["four"] * 4 + [UNKNOWN] * 3


def test_avazu_ids_stay_text(csv):
    ids = ["1e5", "100000", "1e500000", "18446744073709551616", "18446744073709551617"] * 20
    assert tokens(avazu(csv, {"device_id": ids}), "device_id") == ids


def test_avazu_by_time_holds_out_the_last_hours(csv):
    hours = [f"141021{hour:02}" for hour in range(9, -1, -1) for _ in range(10)]
    dataset = avazu(csv, {"hour": hours}, split={"by": "time"})
    assert set(tokens(dataset, "hour", "train")) == {f"{hour:02}" for hour in range(8)}


def test_an_impossible_avazu_hour_is_named(csv):
    message = refusal(avazu, csv, {"hour": ["14102100"] * 99 + ["14102125"]})
    assert "line 101, column 'hour': '14102125' is no date" in message
