"""Data on S3 is read as the same files on a disk are."""

import os
from pathlib import Path

import pytest

from data.atomic import replacing
from data.errors import DataError
from data.reading.files import expand, partition_values
from data.s3 import client, copies
from data.s3.urls import key_of_url
from tests.s3_server import SECRETS, bucket, s3_server  # noqa: F401

# ruff: noqa: F811
NAMES = [
    "logs/_SUCCESS",
    "logs/a.csv",
    "logs/a.txt",
    "logs/day=10/part-0.csv",
    "logs/day=2/part-0.csv",
    "logs/day=2/sub/é +&.csv",
    "logs[old]/b.csv",
    "logs2/c.csv",
]


def contents(url):
    return [path.read_text() for path in expand(Path(url))]


def downloads(bucket):
    asked, bucket.network.requests = bucket.network.requests, []
    return [each for each in asked if each.startswith("GET") and "?" not in each]


def test_a_url_stands_for_the_files_that_the_same_path_would(bucket, tmp_path):
    for name in NAMES:
        bucket[name] = name.encode()
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    bucket["logs/day=2/"] = b""  # as S3's console marks a folder
    patterns = ["logs/*.csv", "logs/day=*", "logs/*/*.csv", "logs/**/*.csv", "logs/day=?/part*"]
    for path in [*patterns, "logs/a.csv", "logs", "logs/", "logs[old]", "log*/c.csv", ""]:
        assert contents(f"{bucket.url}/{path}") == contents(tmp_path / path), path
    assert partition_values(expand(Path(f"{bucket.url}/logs/day=2"))[0])["day"] == "2"


def test_a_listing_goes_on_past_a_thousand_objects(bucket):
    for number in range(1010):
        bucket.plant(f"logs/{number:04}.{'csv' if number % 100 == 5 else 'bin'}", b"%d" % number)
    downloads(bucket)
    assert contents(f"{bucket.url}/logs/*.csv") == [str(each) for each in range(5, 1010, 100)]
    assert len(downloads(bucket)) == 11


def test_a_copy_follows_each_change_and_is_otherwise_kept(bucket, monkeypatch):
    url = f"{bucket.url}/logs"
    bucket["logs/a.csv"], bucket["logs/b.csv"] = b"1", b"2"
    assert contents(url) == ["1", "2"]
    bucket["logs/a.csv"] = b"3"  # of the same size, and most likely in the same second
    del bucket["logs/b.csv"]
    assert contents(url) == ["3"]

    monkeypatch.setattr(copies, "_SETTLED_SECONDS", -1)
    contents(url)
    downloads(bucket)
    assert (contents(url), downloads(bucket)) == (["3"], [])
    expand(Path(url))[0].write_text("X")
    assert contents(url) == ["3"]
    del bucket["logs/a.csv"]
    with pytest.raises(DataError, match="does not exist"):
        contents(url)


def test_a_connection_that_drops_is_made_again(bucket):
    content, network = os.urandom(12_000_000), bucket.network
    network.cut_after, network.cuts = 1_000_000, {"up": 2, "down": 2}
    with replacing(Path(f"{bucket.url}/large.csv")) as new:
        new.write_bytes(content)
    assert bucket["large.csv"] == content
    assert expand(Path(f"{bucket.url}/large.csv"))[0].read_bytes() == content
    assert network.cuts == {"up": 0, "down": 0}


def test_a_connection_that_keeps_dropping_leaves_no_part_of_a_file(bucket, monkeypatch):
    monkeypatch.setattr(client, "ATTEMPTS", 2)
    bucket["old.csv"], bucket["large.csv"], network = b"old", bytes(3_000_000), bucket.network
    network.cut_after, network.cuts = 1_000_000, {"up": 99, "down": 99}
    try:
        with pytest.raises(DataError, match=f"Could not download {bucket.url}/large.csv"):
            contents(f"{bucket.url}/large.csv")
        with (
            pytest.raises(DataError, match="Could not write") as refusal,
            replacing(Path(f"{bucket.url}/old.csv")) as new,
        ):
            new.write_bytes(bytes(12_000_000))
    finally:
        network.cuts = {"up": 0, "down": 0}
    assert not copies.copy_of(f"{bucket.url}/large.csv").exists()
    assert bucket["old.csv"] == b"old"
    assert not any(secret in str(refusal.value) for secret in SECRETS.values())


@pytest.mark.parametrize("size", [2_000_000, 25_000_000])
def test_one_lost_request_fails_the_whole_upload(bucket, monkeypatch, size):
    monkeypatch.setattr(client, "ATTEMPTS", 1)
    monkeypatch.setattr(client, "_UPLOAD_BYTES", 11_000_000)
    bucket["old.csv"], network = b"old", bucket.network
    network.cut_after, network.cuts = 1_000_000, {"up": 1, "down": 0}
    with pytest.raises(DataError, match="Could not write"):  # noqa: SIM117
        with replacing(Path(f"{bucket.url}/old.csv")) as new:
            new.write_bytes(bytes(size))
    assert bucket["old.csv"] == b"old"
    for content in (b"", os.urandom(size)):
        with replacing(Path(f"{bucket.url}/old.csv")) as new:
            new.write_bytes(content)
        assert bucket["old.csv"] == content


@pytest.mark.parametrize(
    "mark", ["_delta_log/0.json", ".hoodie/hoodie.properties", "metadata/v1.metadata.json"]
)
def test_a_versioned_table_is_refused_however_its_files_are_named(bucket, mark):
    for name in (mark, "day=1/a.csv", "b.csv"):
        bucket[f"lake/table/{name}"] = b"1"
    bucket["lake/plain/a.csv"], bucket["lake/plain/metadata/notes.md"] = b"1", b""
    for path in ("table", "table/day=1", "table/*.csv", "table/day=1/*", "*/day=1"):
        with pytest.raises(DataError, match=f"{bucket.url}/lake/table is an? .* table"):
            contents(f"{bucket.url}/lake/{path}")
    assert contents(f"{bucket.url}/lake/p*/a.csv") == ["1"]


def test_a_key_cannot_lead_out_of_the_cache(tmp_path):
    listed = {"bucket/logs/../../../escaped.csv": client.Stamp(1, 0)}
    with pytest.raises(DataError, match="not supported"):
        copies.update(tmp_path, "bucket/logs", listed, lambda key: True)


@pytest.mark.parametrize(
    "url",
    ["s3://id:hunter2@b/k", "s3://id:hun/ter2@b/k", "s3://b/k?X-Amz-Signature=hunter2", "s3://"],
)
def test_a_url_with_credentials_is_refused_and_not_repeated(url):
    with pytest.raises(DataError, match="without credentials") as refusal:
        key_of_url(url)
    assert "ter2" not in str(refusal.value)
