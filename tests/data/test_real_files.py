"""Published files, with the counts that their publishers give."""

import numpy as np
import pandas as pd
import pytest

from data.options import AvazuOptions, CriteoOptions, MovieLensOptions, TableOptions
from data.prepare import prepare
from data.scoring.files import score_file

FILES = [
    ("ml-1m", MovieLensOptions, {}, 1_000_209, 575_281, 5),
    ("ml-100k", MovieLensOptions, {"genres": True, "year": True}, 100_000, 55_375, 7),
    ("ml-latest-small", MovieLensOptions, {"genres": True, "year": True}, 100_836, 61_716, 4),
    ("criteo/train.txt", CriteoOptions, {}, 24_584, 5_817, 39),
    ("avazu", AvazuOptions, {}, 19_994, 3_321, 23),
    ("forms/criteo_deepctr_header_floats.txt", CriteoOptions, {}, 200, 49, 39),
    ("forms/criteo_kaggle2014_id_label.csv", CriteoOptions, {}, 1_999, 418, 39),
    ("forms/criteo_terabyte_noheader.tsv.gz", CriteoOptions, {}, 1_000, 21, 39),
    ("forms/criteo_terabyte_noheader.tsv.gz", TableOptions, {"label": 0}, 1_000, 21, 39),
    ("forms/avazu_deepctr_header.txt", AvazuOptions, {}, 100, 20, 23),
    ("forms/movielens_deepctr_joined.txt", MovieLensOptions, {}, 200, 113, 5),
    (
        "forms/movielens_deepctr_joined.txt",
        TableOptions,
        {"label": "rating", "positive": "> 3"},
        *(200, 113, 10),
    ),
    ("forms/taobao_fuxictr_encoded.parquet", TableOptions, {"label": "clk"}, 100, 4, 14),
    ("forms/bank-additional-full.csv", TableOptions, {"label": "y"}, 41_188, 4_640, 20),
    ("forms/frappe.test.libfm", TableOptions, {"label": 0}, 28_860, 9_536, 10),
]


@pytest.mark.parametrize(("name", "kind", "options", "rows", "positives", "fields"), FILES)
def test_counts(real, name, kind, options, rows, positives, fields):
    summary = prepare(kind(path=str(real / name), **options)).summary()
    assert (summary["rows"], summary["positives"]) == (rows, positives)
    assert len(summary["fields"]) == fields


def test_criteo_vocabulary_agrees_with_a_count_by_pandas(real):
    path = real / "criteo/train.txt"
    dataset = prepare(CriteoOptions(path=str(path), split={"by": "order"}))
    rows = pd.read_csv(path, sep="\t", header=None, dtype=str, keep_default_na=False)
    training = rows.iloc[: len(dataset.train), 1:]
    for position in range(1, 14):
        numbers = pd.to_numeric(training[position])
        buckets = np.floor(np.log(numbers[numbers > 2]) ** 2)
        training.loc[buckets.index, position] = "bucket " + buckets.astype(str)
    sizes = [(column.value_counts() >= 10).sum() + 1 for _, column in training.items()]
    assert [field.size for field in dataset.fields] == sizes


def test_kaggles_unlabelled_avazu_rows_are_scored(real, tmp_path):
    encoder = prepare(AvazuOptions(path=str(real / "avazu"))).encoder
    source = real / "forms/avazu_kaggle_test_unlabelled.csv"
    written = score_file(encoder, source, tmp_path / "out.csv", lambda ids, _: (ids > 0).mean(1))
    scored = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert written == 9_999
    assert scored.drop(columns="probability").equals(pd.read_csv(source, dtype=str))
    assert scored["probability"].astype(float).mean() > 0.5  # most values are known
