"""Logs whose rows list the items that were shown together."""

import json

import numpy as np
import pandas as pd
import pytest

from data.errors import DataError
from data.options import TableOptions
from data.prepare import prepare
from data.scoring.files import score_file
from study.commands.starter_file import starter_file
from study.spec.document import parse_yaml
from tests.data.logs import all_ids, as_impressions, shown_items
from tests.data.tables import write

ROWS = shown_items(200)
LISTS = as_impressions(ROWS)
IMPRESSIONS = {"shown": "shown", "clicked": "clicked"}
MARKED = (
    (ROWS.item.astype(str) + "-" + ROWS.click.astype(str)).groupby(ROWS.request_id).agg(" ".join)
)
MIND = LISTS.drop(columns="clicked").assign(shown=MARKED)


def prepared(path, **options):
    return prepare(TableOptions(**{"path": str(path), "impressions": IMPRESSIONS} | options))


def spelt(spell):
    return LISTS.assign(shown=LISTS.shown.map(spell), clicked=LISTS.clicked.map(spell))


def joined_by(mark):
    return spelt(lambda items: mark.join(map(str, items)))


@pytest.fixture
def expected():
    return prepare(TableOptions(label="click", time="at", request="request_id"), frame=ROWS)


def assert_same(dataset, expected):
    assert [f.name for f in dataset.fields] == [f.name for f in expected.fields]
    assert dataset.fingerprint == expected.fingerprint


@pytest.mark.parametrize(
    "lists",
    [*map(joined_by, ["|", ",", ";", " ", ", "]), spelt(str), spelt(lambda x: str(np.array(x)))],
)
def test_lists_in_text_give_a_row_for_each_item(csv, lists, expected):
    assert_same(prepared(write(csv, lists)), expected)


def test_lists_in_typed_formats(tmp_path, expected):
    LISTS.to_parquet(parquet := tmp_path / "log.parquet")
    LISTS.astype({"at": str}).to_json(lines := tmp_path / "log.jsonl", orient="records", lines=True)
    for dataset in (prepared(parquet), prepared(lines, request="request_id")):
        assert_same(dataset, expected)
    assert_same(prepare(TableOptions(impressions=IMPRESSIONS), frame=LISTS), expected)


def test_minds_spelling_and_a_list_of_labels(csv, expected):
    assert_same(prepared(write(csv, MIND), impressions={"shown": "shown"}), expected)
    labelled = LISTS.assign(clicked=ROWS.groupby("request_id").click.agg(list))
    options = {"shown": "shown", "label": "clicked"}
    assert_same(prepared(write(csv, labelled), impressions=options), expected)


def test_minds_file_has_no_header(tmp_path, expected):
    MIND.to_csv(path := tmp_path / "behaviors.tsv", sep="\t", header=False, index=False)
    dataset = prepared(path, impressions={"shown": 3}, time=1)
    assert (all_ids(dataset) == all_ids(expected)).all()
    joined_by(" ").drop(columns="clicked").to_csv(path, sep="\t", header=False, index=False)
    assert score_file(dataset.encoder, path, tmp_path / "out.csv", lambda ids, _: ids[:, -1]) == 800
    assert (pd.read_csv(tmp_path / "out.csv").probability == all_ids(expected)[:, -1]).all()


def test_an_items_place_is_a_field_only_if_asked_for(csv):
    dataset = prepared(write(csv, LISTS), impressions=IMPRESSIONS | {"position": "place"})
    assert dataset.fields[-1].name == "place"
    places = [dataset.encoder.decode("place", each) for each in dataset.train.ids[:5, -1]]
    assert places == ["1", "2", "3", "4", "1"]


@pytest.mark.parametrize("by", ["random", "order", "time"])
def test_no_split_cuts_a_request(by):
    rows = ROWS.assign(at=ROWS["at"] + pd.to_timedelta(ROWS.index % 4, "h"))[1:]
    split = {"by": by} | ({"column": "at"} if by == "time" else {})
    dataset = prepare(TableOptions(label="click", request="request_id", split=split), frame=rows)
    parts = [set(getattr(dataset, name).requests) for name in ("train", "validation", "test")]
    assert sum(map(len, parts)) == len(set.union(*parts)) == 200
    assert "request_id" not in [each.name for each in dataset.fields]


def test_rows_to_score_may_list_their_items_or_have_one_each(csv, expected):
    encoder = prepared(write(csv, LISTS)).encoder
    assert encoder.columns == ["at", "user", "item"]
    for rows in (ROWS, LISTS, joined_by("|").drop(columns="clicked"), encoder.item_rows(LISTS)):
        assert (encoder.encode(rows)[0] == all_ids(expected)).all()
    assert encoder.item_rows(LISTS).item.tolist() == ROWS.item.tolist()


@pytest.mark.parametrize(
    ("lists", "options", "message"),
    [
        (LISTS.assign(clicked=LISTS.clicked.map(lambda x: [f"n{i}" for i in x])), {}, "not among"),
        (LISTS.assign(item=1), {}, "has a column 'item' already"),
        (LISTS, {"clicked": "clicks"}, "Is it 'clicked'"),
        (LISTS, {"clicked": None, "label": "clicked"}, r"line 2.*labels for 4 items"),
        (LISTS.assign(shown=["[1 2 ... 9]", *LISTS.shown[1:]]), {}, "line 2.*cut short"),
        (
            MIND.assign(shown=[*MIND.shown[:5], "7 8-1", *MIND.shown[6:]]),
            {"clicked": None},
            "line 7",
        ),
        (LISTS.assign(at=[*LISTS["at"][:9], None, *LISTS["at"][10:]]), {}, "line 11.*missing"),
    ],
)
def test_bad_lists_are_refused_with_their_line(csv, lists, options, message):
    with pytest.raises(DataError, match=message):
        prepared(write(csv, lists), impressions=IMPRESSIONS | options, time="at")


def test_init_proposes_the_whole_block(csv):
    lists = as_impressions(shown_items(1500)).rename(columns={"shown": "article_ids_inview"})
    lists["read_time"] = np.random.default_rng(0).random(len(lists))
    given = {"path": write(csv, lists), "label": "clicked", "past": {"delay": "10m"}}
    data = parse_yaml(starter_file(given)[0], "starter")["data"]
    assert json.loads(json.dumps(data["past"])) == {
        "keys": ["article"],
        "delay": "10m",
        "history": {"of": "article", "per": "user", "last": 50},
    }
    shown = {"shown": "article_ids_inview", "clicked": "clicked", "as": "article"}
    assert (data["impressions"], data["time"], data["request"]) == (shown, "at", "request_id")
    assert data["ignore"] == ["read_time"]
    assert prepare(TableOptions(**data)).fields[-1].history_of == "article"


def test_init_knows_minds_spelling(csv):
    data = parse_yaml(starter_file({"path": write(csv, MIND), "label": "shown"})[0], "")["data"]
    assert data["impressions"] == {"shown": "shown"}


def test_items_may_hold_spaces(csv, expected):
    lists = spelt(lambda items: "|".join(f"blue shirt {each}" for each in items))
    dataset = prepared(write(csv, lists))
    assert (dataset.train.labels == expected.train.labels).all()
    assert dataset.encoder.item_rows(lists[:1].assign(shown="red hat")).item.tolist() == ["red hat"]


def test_lists_may_be_rare(csv):
    lists = LISTS.assign(shown=[str(each[0]) for each in LISTS.shown], clicked="")
    lists.loc[::2, "clicked"] = lists.shown[::2]
    lists.loc[199, "shown"] += " 77"
    assert prepared(write(csv, lists)).summary()["rows"] == 201


def test_init_keeps_the_request_where_no_past_helps(csv):
    text = starter_file({"path": write(csv, shown_items(300, signal=0)), "label": "click"})[0]
    data = parse_yaml(text, "")["data"]
    assert data["request"] == "request_id" and "past" not in data


def test_init_knows_a_label_for_each_of_two_items(csv):
    pairs = LISTS.assign(
        shown=[f"{a}|{b}" for a, b, *_ in LISTS.shown], clicked=["0|1", "1|0"] * 100
    )
    data = parse_yaml(starter_file({"path": write(csv, pairs), "label": "clicked"})[0], "")["data"]
    assert data["impressions"] == {"shown": "shown", "label": "clicked"}
