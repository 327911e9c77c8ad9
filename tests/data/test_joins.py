"""Side tables."""

from dataclasses import replace

import pandas as pd
import pytest

from data.encoding.encoder import Encoder
from data.encoding.examples import example_request
from data.errors import DataError, DataWarning
from data.options import TableOptions
from data.prepare import prepare
from data.sources.side_tables import with_side_files
from study.commands.starter_file import starter_file
from study.spec.document import parse_yaml
from study.spec.load import load_spec
from tests.data.logs import START, all_ids, shown_items
from tests.data.tables import write

ROWS = shown_items(200).drop(columns="request_id")
ITEMS = pd.DataFrame({"item": range(70), "topic": [f"t{n % 5}" for n in range(70)]})
ITEMS["price"] = 1.125 + ITEMS.item % 7


@pytest.fixture
def join(tmp_path):
    def joined(*sides, rows=ROWS, **options):
        joins = [
            {"path": str(write(tmp_path / f"side{number}.csv", table))} | block
            for number, (table, block) in enumerate(sides)
        ]
        path = write(tmp_path / "log.csv", rows)
        return prepare(
            TableOptions(path=str(path), label="click", time="at", join=joins, **options)
        )

    return joined


def plain(rows):
    return prepare(TableOptions(label="click", time="at"), frame=rows)


def values(dataset, name, ids=None):
    """Each row's values in a field."""
    start = 0
    for field in dataset.fields:
        if field.name == name:
            ids = (all_ids(dataset) if ids is None else ids)[:, start : start + field.slots]
            return [[dataset.encoder.decode(name, i) for i in row if i < field.size] for row in ids]
        start += field.slots
    raise KeyError(name)


@pytest.mark.parametrize(
    ("side", "block"),
    [
        (ITEMS, {"key": "item"}),
        (ITEMS, {}),
        (ITEMS.rename(columns={"item": "Item ID"}), {}),
        (ITEMS.rename(columns={"item": "sku"}), {"key": {"item": "sku"}}),
        (ITEMS.assign(item=ITEMS.item.map("{:04}".format)), {}),
        (pd.concat([ITEMS, ITEMS]), {}),
        (
            ITEMS.to_csv(index=False, sep=";", decimal=",").encode("utf-16"),
            {"encoding": "utf-16", "decimal": ","},
        ),
    ],
)
def test_a_join_gives_what_the_joined_table_would(join, side, block):
    assert join((side, block)).fingerprint == plain(ROWS.merge(ITEMS, how="left")).fingerprint


def test_the_logs_decimal_comma_leaves_a_side_tables_numbers_alone(join):
    rows = ROWS.assign(score=ROWS.item / 4 + 0.1)
    dataset = join((ITEMS, {}), rows=rows.to_csv(index=False, sep=";", decimal=","))
    assert dataset.fingerprint == plain(rows.merge(ITEMS, how="left")).fingerprint


def test_a_repeated_key_gives_lists_also_in_a_chain(join):
    tags = pd.DataFrame(
        [(n, tag) for n in range(70) for tag in (n % 3, 3, 4)], columns=["item", "tag_id"]
    )
    kinds = pd.DataFrame({"tag_id": range(5), "kind": ["a", "b", "b", "c", "c"]})
    dataset = join((kinds, {}), (tags, {}), max_values=2)
    assert [each.key for each in dataset.options.join] == ["item", "tag_id"]
    assert values(dataset, "kind") == [["c", "abb"[item % 3]] for item in ROWS.item]
    assert values(dataset, "tag_id") == [[str(item % 3), "3"] for item in ROWS.item]


TAGS = pd.DataFrame(
    [(n, f"g{k}") for n in range(60) for k in range(1 + n)], columns=["item", "tag_id"]
)
KINDS = pd.DataFrame({"tag_id": [f"g{k}" for k in range(60)]})
KINDS["kind"] = [f"k{k // 5}" for k in range(60)]


def with_counts(rows):
    counts = TAGS.merge(KINDS).groupby("item").nunique().add_suffix(".count")
    return rows.merge(counts.reset_index(), how="left")


def test_a_list_from_a_join_gives_its_whole_length_as_a_number(join):
    dataset, expected = join((TAGS, {}), (KINDS, {}), max_values=2), plain(with_counts(ROWS))
    assert dataset.options.numeric == ["tag_id.count", "kind.count"]
    for name in dataset.options.numeric:
        assert values(dataset, name) == values(expected, name)
    assert prepare(dataset.options).fingerprint == dataset.fingerprint


def test_the_saved_encoder_counts_a_list_that_is_no_field(join, tmp_path):
    dataset = join((TAGS, {}), (KINDS, {}), ignore=["tag_id", "kind"], numeric=["kind.count"])
    assert [each.name for each in dataset.fields][-2:] == ["item", "kind.count"]
    dataset.encoder.save(tmp_path / "model")
    encoder = Encoder.load(tmp_path / "model")
    assert encoder.columns == ["at", "user", "item"]
    assert (encoder.encode(ROWS)[0] == all_ids(dataset)).all()
    new = ROWS[:3].assign(item=[3, 999, 999], **{"kind.count": [3, 3, None]})
    found = values(dataset, "kind.count", encoder.encode(new)[0])
    assert found == [["[-inf, 2)"], ["[3, 4)"], ["(unknown)"]]


@pytest.mark.parametrize(
    ("name", "options"), [("tag_id", {"ignore": ["tag_id"]}), ("dwell_time", {})]
)
def test_a_list_that_is_left_out_gives_no_count(join, name, options):
    dataset = join((TAGS.rename(columns={"tag_id": name}), {}), **options)
    assert dataset.fingerprint == plain(ROWS).fingerprint


def test_a_count_that_a_table_has_already_is_not_replaced(join):
    own = pd.DataFrame({"item": range(70), "tag_id.count": [n % 2 for n in range(70)]})
    dataset = join((TAGS, {}), (own, {}))
    assert [each.name for each in dataset.fields][-2:] == ["tag_id", "tag_id.count"]
    assert values(dataset, "tag_id.count") == [[str(item % 2)] for item in ROWS.item]


def test_a_newer_side_table_gives_newer_counts(join, tmp_path):
    studied = join((TAGS, {}))
    newer = write(tmp_path / "side0.csv", TAGS.drop_duplicates("item"))
    encoder = replace(studied.encoder, log=with_side_files(studied.encoder.log, [str(newer)]))
    ones = [["[-inf, " if item < 60 else "(unknow"] for item in ROWS.item]
    scored = values(studied, "tag_id.count", encoder.encode(ROWS)[0])
    refitted = values(prepare(studied.options, like=studied.encoder), "tag_id.count")
    assert [[each[:7]] for [each] in scored] == [[each[:7]] for [each] in refitted] == ones


def test_a_key_of_two_columns(join):
    pairs = (
        ROWS[["user", "item"]]
        .drop_duplicates()
        .assign(fit=lambda x: x.user + (x.item % 2).astype(str))
    )
    expected = plain(ROWS.merge(pairs, how="left")).fingerprint
    assert join((pairs, {"key": ["user", "item"]})).fingerprint == expected


@pytest.mark.parametrize("block", [{"key": "user", "time": "valid_from"}, {}])
def test_a_table_with_times_is_joined_as_it_stood(join, block):
    changes = pd.DataFrame(
        [
            (f"u{n}", START + pd.Timedelta(hours=20 * k + n), f"p{k % 2}")
            for n in range(12)
            for k in (1, 0, 2)
        ],
        columns=["user", "valid_from", "plan"],
    )
    stood = pd.merge_asof(
        ROWS, changes.sort_values("valid_from"), left_on="at", right_on="valid_from", by="user"
    )
    dataset = join((changes, block))
    assert dataset.fingerprint == plain(stood.drop(columns="valid_from")).fingerprint
    assert (dataset.encoder.encode(ROWS)[0] == all_ids(dataset)).all()


def test_the_saved_encoder_brings_its_side_tables(join, tmp_path):
    dataset = join((ITEMS, {}), ignore=["price"])
    dataset.encoder.save(tmp_path / "model")
    (tmp_path / "side0.csv").unlink()
    encoder = Encoder.load(tmp_path / "model")
    assert encoder.columns == ["at", "user", "item"]
    assert encoder.log.joined == ["topic"]
    assert (encoder.encode(ROWS)[0] == all_ids(dataset)).all()
    new = ROWS[:2].assign(item=[3, 999], topic="t1")
    assert values(dataset, "topic", encoder.encode(new)[0]) == [["t3"], ["t1"]]


def test_a_changed_side_table_is_read_again(join):
    assert join((ITEMS, {})).fingerprint != join((ITEMS.assign(topic="t"), {})).fingerprint


def test_a_name_that_the_log_has_gets_the_files_name(join):
    dataset = join((ITEMS.rename(columns={"topic": "user"}), {"key": "item"}))
    assert values(dataset, "side0.user") == [[f"t{item % 5}"] for item in ROWS.item]


@pytest.mark.parametrize(
    ("side", "block", "message"),
    [
        (
            ITEMS.assign(item="i" + ITEMS.item.astype(str)),
            {},
            r"only 0% .* none for '\d+' in 'item'",
        ),
        (ITEMS.rename(columns={"item": "sku"}), {}, "shares no column"),
        (ITEMS, {"key": "topic"}, "log.csv has no column 'topic'"),
        (ITEMS[["item"]], {"key": "item"}, "no column beside its key"),
        (ITEMS.assign(since="2030-01-01"), {"key": "item", "time": "since"}, "at that time"),
    ],
)
def test_a_join_that_cannot_be_right_is_refused(join, side, block, message):
    with pytest.raises(DataError, match=message):
        join((side, block))


def test_paths_start_at_the_study_file(tmp_path):
    log, side = write(tmp_path / "log.csv", ROWS), write(tmp_path / "items.csv", ITEMS)
    text = starter_file({"path": log, "label": "click", "join": [{"path": str(side)}]})[0]
    assert parse_yaml(text, "")["data"]["join"][0]["key"] == "item"
    file = write(tmp_path / "study.yaml", text.replace(f"{tmp_path}/", ""))
    assert load_spec(file).settings.data.join[0].path == str(side)


VERSIONS = pd.DataFrame(
    [
        (f"u{n}", START + pd.Timedelta(days=3 * k - 1), f"p{k}")
        for n in range(12)
        for k in (0, 1, 1)
    ],
    columns=["user", "updated_at", "plan"],
)


@pytest.mark.parametrize(("block", "name"), [({}, "updated_at"), ({"key": "user"}, "last_change")])
def test_no_row_sees_a_later_version_though_no_time_is_named(tmp_path, block, name):
    versions = VERSIONS.rename(columns={"updated_at": name})
    joins = [{"path": str(write(tmp_path / "crm.csv", versions))} | block]
    dataset = prepare(TableOptions(label="click", join=joins), frame=ROWS)
    assert (dataset.options.time, dataset.options.join[0].time) == ("at", name)
    assert values(dataset, "plan") == [[f"p{int(at.day > 3)}"] for at in ROWS["at"]]
    with pytest.raises(DataError, match="needs a time too"):
        prepare(TableOptions(label="click", join=joins), frame=ROWS.drop(columns="at"))


def test_versions_become_lists_only_if_asked_for(join):
    assert join((VERSIONS, {"key": "user"})).options.join[0].time
    assert values(join((VERSIONS, {"key": "user", "time": None})), "plan")[0] == ["p1", "p0"]
    monthly = VERSIONS.assign(year=2024, month=VERSIONS.updated_at.dt.month)
    with pytest.raises(DataError, match=r"different times \(year, month\)"):
        join((monthly.drop(columns="updated_at"), {"key": "user"}))


STRAY = pd.concat([ITEMS.iloc[[9]].assign(topic="other", price=0.5), ITEMS])


def test_a_stray_repeat_of_a_key_gives_its_last_row(join):
    dataset = join((STRAY, {}))
    assert dataset.fingerprint == join((ITEMS, {})).fingerprint
    [warning] = (each for each in dataset.warnings if "side0.csv" in each)
    assert "'9'" in warning and "'topic', 'price'" in warning


def test_a_newer_side_table_makes_no_lists_for_a_model_that_had_none(join, tmp_path):
    dataset, twice = join((ITEMS, {})), pd.concat([ITEMS.assign(topic="old", price=0.5), ITEMS])
    with pytest.warns(DataWarning, match="last row"):
        log = with_side_files(dataset.encoder.log, [str(write(tmp_path / "new.csv", twice))])
    assert (replace(dataset.encoder, log=log).encode(ROWS)[0] == all_ids(dataset)).all()


@pytest.mark.parametrize(("days_apart", "gives_weekday"), [(1, True), (10, False)])
def test_the_starts_of_a_few_campaigns_give_no_weekday(days_apart, gives_weekday):
    rows = shown_items(600).drop(columns="request_id")
    rows["at"] = START + pd.to_timedelta(rows.index // 200 * days_apart, "D")
    dataset = plain(rows)
    assert ("at.weekday" in [each.name for each in dataset.fields]) == gives_weekday
    assert dataset.options.split.by == "time"


@pytest.mark.parametrize(
    ("name", "span", "is_seen"),
    [("date", "D", False), ("hour", "h", False), ("updated_at", "s", False), ("since", "D", True)],
)
def test_no_row_sees_the_totals_of_its_own_day_or_moment(join, name, span, is_seen):
    rows = ROWS.assign(at=ROWS["at"] + pd.Timedelta("1s"))
    rows = rows.assign(own=rows["at"].dt.floor(span))
    side = rows[["user", "own"]].drop_duplicates()
    side = side.assign(version=[f"v{n}" for n in side.groupby("user").cumcount() % 2])
    stood = pd.merge_asof(rows, side, on="own", by="user", allow_exact_matches=is_seen)
    block = {"key": "user", "time": name}
    dataset = join((side.rename(columns={"own": name}), block), rows=rows.drop(columns="own"))
    assert values(dataset, "version") == [[each] for each in stood.version.fillna("(unknown)")]


def test_a_date_that_both_tables_have_is_a_time_and_no_part_of_the_key(join):
    rows = ROWS.rename(columns={"user": "slot"}).assign(date=ROWS["at"].dt.date)
    totals = rows.groupby(["slot", "date"]).click.mean().rename("rate").reset_index()
    [found] = join((totals, {}), rows=rows).options.join
    assert (found.key, found.time) == ("slot", "date")


def test_a_refit_makes_no_lists_of_a_column_that_had_none(join, tmp_path):
    studied = join((ITEMS, {}))
    write(tmp_path / "side0.csv", pd.concat([ITEMS.assign(topic="old", price=0.5), ITEMS]))
    refitted = prepare(studied.options, like=studied.encoder)
    assert values(refitted, "topic") == values(studied, "topic")


def test_made_up_rows_are_read_though_a_side_table_gives_the_time(tmp_path):
    rows = ROWS.assign(campaign=ROWS.index // 40)
    starts = write(tmp_path / "campaigns.csv", rows.groupby("campaign")["at"].min().reset_index())
    options = {"time": "at", "join": [{"path": str(starts)}], "past": {"keys": ["item"]}}
    encoder = prepare(TableOptions(label="click", **options), frame=rows.drop(columns="at")).encoder
    ids = encoder.encode(example_request(encoder, 5))[0]
    assert len({tuple(row) for row in ids}) == 5
