"""Saved models hold these hashes. If one of them changes, mend the code and not the number."""

import numpy as np
import pyarrow as pa
import pytest

from data import hashing
from data.errors import DataError
from data.past.events import contents_of, fingerprints_of
from data.shaping.keys import KeyColumn

EXACT, IDS = KeyColumn("key"), KeyColumn.for_ids("key")


@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        (EXACT, "u1", 0x296B77258E37A37D),
        (EXACT, "Zürich 東京", 0xA0E3C259F1CB59F7),
        (EXACT, "a key of more than sixteen bytes", 0x270D728A0AD8408D),
        (EXACT, "", 0),
        (IDS, "007", 0x08DFD5EC0F17AF40),
        (IDS, 7, 0x08DFD5EC0F17AF40),
        (IDS, "1.50", 0x9A5E084511670ACC),
        (IDS, 1.5, 0x9A5E084511670ACC),
        (IDS, "ÄB_c", 0x486B99A4F97BA976),
        (IDS, True, 0xD42DFF05F2A98406),
        (KeyColumn("key", date_format="%d/%m/%Y"), "31/01/2024", 0x5D8FCA447FB3B3BF),
    ],
)
def test_a_key_has_the_hash_that_it_always_had(column, value, expected):
    assert column.hashes(pa.array([value])).tolist() == [expected]


def test_pairs_and_events_have_the_hashes_that_they_always_had():
    keys, labels = np.array([1, 2**63 + 5], np.uint64), np.array([0, 1], np.uint8)
    assert hashing.combined([keys, keys[::-1]]).tolist() == [0xD692161D100B05EA, 0x4C90C93F432D261B]
    events = fingerprints_of(np.array([0, 1.7e15]), contents_of([keys, keys], labels))
    assert events.tolist() == [0x40000373908FF20B, 0x5CD27B984AD09DD6]


def test_a_pandas_with_other_hashes_is_refused(monkeypatch):
    monkeypatch.setattr("pandas.util.hash_array", lambda texts, *_, **__: np.arange(len(texts)))
    hashing._require_known_hashes.cache_clear()
    with pytest.raises(DataError, match="pandas hashes text differently"):
        EXACT.hashes(pa.array(["u1"]))
