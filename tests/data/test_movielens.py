"""Each release's layout, on made-up ratings, and the download from a server on loopback."""

import hashlib
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest

from data.encoding.encoder import UNKNOWN
from data.options import MovieLensOptions
from data.prepare import prepare
from data.reading import downloads
from tests.data.tables import IN_ORDER, refusal, sizes, stacked, tokens, write

RATINGS = [(row % 2 + 1, row % 3 + 1, row % 5 + 1, 1000 - row) for row in range(30)]
HALVES = [(user, movie, stars - 0.5, time) for user, movie, stars, time in RATINGS]
MOVIES = [
    (1, 'Café "Noir", The (1995)', "Action|Comedy"),
    (2, "2001: A Trip (1968)", "Comedy"),
    (3, "Undated", "Western"),
]
FLAGS = {1: (1, 5), 2: (5,), 3: (18,)}


def lines(rows, separator):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows).encode("latin-1")


RELEASES = {
    "1m": {
        "ratings.dat": lines(RATINGS, "::"),
        "users.dat": lines([(1, "F", 18, 10, "02134"), (2, "M", 56, 16, "70072")], "::"),
        "movies.dat": lines(MOVIES, "::"),
    },
    "100k": {
        "u.data": lines(RATINGS, "\t"),
        "u.user": lines([(1, 18, "F", "artist", "02134"), (2, 56, "M", "writer", "T8H1N")], "|"),
        "u.item": lines(
            [
                (n, title, "", "", "", *(int(g in FLAGS[n]) for g in range(19)))
                for n, title, _ in MOVIES
            ],
            "|",
        ),
    },
    "10m": {"ratings.dat": lines(HALVES, "::"), "movies.dat": lines(MOVIES, "::")},
    "20m": {
        "ratings.csv": pd.DataFrame(HALVES, columns=["userId", "movieId", "rating", "timestamp"]),
        "movies.csv": pd.DataFrame(MOVIES, columns=["movieId", "title", "genres"]),
    },
}


def movielens(folder, files=None, **options):
    for name, content in (files or {}).items():
        write(folder / name, content)
    return prepare(MovieLensOptions(**{"path": str(folder), "split": IN_ORDER} | options))


def zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as members:
        for name, content in files.items():
            members.writestr(f"ml-1m/{name}", content)
    return archive.getvalue()


@pytest.mark.parametrize("release", RELEASES)
def test_every_layout_gives_labels_genres_and_years(tmp_path, release):
    dataset = movielens(tmp_path, RELEASES[release], genres=True, year=True)
    of_users = ["gender", "age", "occupation"] if release in ("1m", "100k") else []
    assert list(sizes(dataset)) == ["user", "movie", *of_users, "genres", "year"]
    assert stacked(dataset, "labels").tolist() == [0, 0, 0, 1, 1] * 6
    assert tokens(dataset, "genres")[:3] == [["Action", "Comedy"], ["Comedy"], ["Western"]]
    assert tokens(dataset, "year")[:3] == ["1995", "1968", UNKNOWN]
    if of_users:
        assert tokens(dataset, "gender")[:2] == ["F", "M"]
        assert tokens(dataset, "age")[:2] == ["18", "56"]


def test_the_zip_its_folder_and_the_folder_above_give_the_papers_five_fields(tmp_path):
    unpacked = movielens(tmp_path / "all/ml-1m", RELEASES["1m"])
    assert list(sizes(unpacked)) == ["user", "movie", "gender", "age", "occupation"]
    assert movielens(tmp_path / "all").fingerprint == unpacked.fingerprint
    archive = write(tmp_path / "ml.zip", zipped(RELEASES["1m"]))
    assert movielens(archive).fingerprint == unpacked.fingerprint


def test_a_split_by_time_uses_the_timestamp(tmp_path):
    dataset = movielens(tmp_path, RELEASES["1m"], split={"by": "time", "min_positives": 0})
    assert tokens(dataset, "movie", "test") == ["1", "2", "3"]
    assert dataset.test.labels.tolist() == [0, 0, 0]


def test_user_and_movie_are_enough_to_encode(tmp_path):
    dataset = movielens(tmp_path, RELEASES["1m"], genres=True)
    ids, _ = dataset.encoder.encode(pd.DataFrame({"userId": [1, 2], "movieId": [1, 2]}))
    assert ids.tolist() == dataset.train.ids[:2].tolist()


def test_a_new_user_may_bring_side_fields(tmp_path):
    encoder = movielens(tmp_path, RELEASES["1m"]).encoder
    ids, _ = encoder.encode(pd.DataFrame({"user": [99], "movie": [1], "gender": ["M"]}))
    found = [
        encoder.decode(field.name, id) for field, id in zip(encoder.fields, ids[0], strict=True)
    ]
    assert found == [UNKNOWN, "1", "M", UNKNOWN, UNKNOWN]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"users.dat": None}, "users.dat is missing"),
        ({"ratings.dat": None}, "holds no ratings.dat"),
        ({"users.dat": b"1::F::18::10::02134\n"}, "line 2, column 'user': '2' is not in"),
        ({"ratings.dat": lines(RATINGS, "::") + b"2::1"}, "line 31: the row has 2 columns"),
        ({"ratings.dat": lines([*RATINGS, (1, 1, 7, 0)], "::")}, "'7' is no rating"),
    ],
)
def test_a_damaged_release(tmp_path, changes, cause):
    files = {name: content for name, content in (RELEASES["1m"] | changes).items() if content}
    assert cause in refusal(movielens, tmp_path, files)


def test_ratings_that_end_early_are_noticed(tmp_path):
    users = lines([(user, "F", 18, 10, "02134") for user in range(1, 6041)], "::")
    files = RELEASES["1m"] | {"users.dat": users}
    assert "30 of the release's 1,000,209 ratings" in movielens(tmp_path, files).warnings[0]
    cut = {"ratings.dat": files["ratings.dat"][:-2]}
    assert "ratings.dat is truncated" in refusal(movielens, tmp_path, cut)


def test_a_truncated_zip(tmp_path):
    archive = write(tmp_path / "ml.zip", zipped(RELEASES["1m"])[:-30])
    assert "ml.zip is truncated" in refusal(movielens, archive)


ARCHIVE = zipped(RELEASES["1m"])


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        status, body = self.server.answer
        self.send_response(status)
        self.send_header("Content-Length", str(len(ARCHIVE)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def publisher(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.requests, server.answer = [], (200, ARCHIVE)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(downloads, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setitem(downloads.MD5_SUMS, "1m", hashlib.md5(ARCHIVE).hexdigest())
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_without_a_path_it_is_downloaded_once_with_progress(publisher):
    steps = []
    first = prepare(MovieLensOptions(), progress=lambda *step: steps.append(step))
    other_split = prepare(MovieLensOptions(seed=1))
    assert first.summary()["rows"] == other_split.summary()["rows"] == 30
    assert publisher.requests == ["/ml-1m.zip"]
    assert ("Downloading ml-1m.zip", 1.0) in steps


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((404, ARCHIVE), "404"),
        ((200, ARCHIVE[::-1]), "its checksum is wrong"),
        ((200, ARCHIVE[:100]), "IncompleteRead"),
    ],
    ids=["not found", "other bytes", "cut off"],
)
def test_a_failed_download_names_the_way_round_and_is_not_kept(publisher, cache, answer, cause):
    publisher.answer = answer
    message = refusal(prepare, MovieLensOptions())
    assert cause in message
    assert "`--data ml-1m.zip`" in message
    assert list((cache / "downloads").iterdir()) == []
    publisher.answer = (200, ARCHIVE)
    assert prepare(MovieLensOptions()).summary()["rows"] == 30


def test_a_download_that_was_damaged_later_is_fetched_again(publisher, cache):
    write(cache / "downloads/ml-1m.zip", ARCHIVE[:100])
    dataset = prepare(MovieLensOptions())
    assert dataset.summary()["rows"] == 30
    assert "ml-1m.zip was damaged" in dataset.warnings[0]
    assert len(publisher.requests) == 1
