"""What is guessed for `study.init` and for a study file, and that advice works as printed."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

from data.prepare import prepare
from study.commands.starter_file import starter_file
from study.spec.load import load_spec
from tests.data.tables import IN_ORDER, clicks, prepared, refusal, roles, sizes, tokens, write
from tests.data.test_starter_file import command, started


@pytest.fixture(scope="module")
def numbers():
    """Whole numbers under names that tell nothing. The label depends on most of them."""
    random, rows = np.random.RandomState(0), 20_000
    popular = random.permutation(np.arange(1, 81) ** -1.0)
    table = pd.DataFrame(
        {
            "uniform_code": random.randint(100, 300, rows),
            "ranked_code": np.minimum(random.zipf(1.3, rows), 200),
            "idle_code": 7 + random.choice(80, rows, p=popular / popular.sum()),
            "bell": random.normal(40, 12, rows).round().clip(18, 90),
            "skewed": random.geometric(0.05, rows),
            "wide": random.lognormal(7, 1, rows).round(),
            "idle": random.poisson(70, rows),
        }
    ).astype(int)
    effect = random.normal(0, 0.6, 300)
    logit = effect[table.uniform_code] + effect[table.ranked_code] - 1
    logit += ((table.bell - 45) / 15) ** 2 / 2 + np.log(table.skewed / table.wide * 80) / 3
    names = {name: f"x{number}" for number, name in enumerate(table)}
    return table.rename(columns=names).assign(click=random.logistic(size=rows) < logit)


def test_the_values_tell_codes_from_quantities_and_doubts_are_marked(csv, numbers):
    text, dataset = started(write(csv, numbers))
    assert list(roles(dataset).values()) == ["categorical"] * 3 + ["numeric"] * 4
    assert re.findall(r'"(x\d)" +# CHECK', text) == ["x2", "x6"]


def test_a_study_file_without_roles_or_a_split_gets_what_init_writes(csv, numbers, monkeypatch):
    table = pd.concat([numbers[:400], clicks(400).drop(columns="click")], axis=1)
    table = table.assign(
        tags=table.tags.str.replace("|", "^"), price=table.price.str.replace(".", ",")
    )
    table["seen_at"] = pd.to_datetime(table.seen_at).dt.strftime("%d.%m.%Y %H:%M")
    bare = prepared(csv, table.to_csv(sep=";", index=False))
    assert (bare.options.split.by, bare.options.split.column) == ("time", "seen_at")
    assert "The values don't settle the role of" in bare.warnings[0]
    text, _ = starter_file({"path": str(csv), "label": "click"})
    written = load_spec(write(csv.with_name("study.yaml"), text)).settings.data
    assert written == bare.options
    monkeypatch.setenv("DCAP_STUDY_CACHE", str(csv.with_name("empty")))
    anew = prepare(written)
    assert (anew.fingerprint, anew.options, anew.warnings) == (bare.fingerprint, written, [])


def test_names_settle_what_few_rows_cannot(csv):
    values = np.random.RandomState(0).randint(18, 80, (200, 6))
    names = ["os", "adChannel", "age", "item_price", "n_visits", "x:token"]
    _, dataset = started(write(csv, pd.DataFrame(values, columns=names).assign(click=[0, 1] * 100)))
    categorical = [name for name, role in roles(dataset).items() if role == "categorical"]
    assert categorical == ["os", "adChannel", "x:token"]


def test_lists_are_found_whatever_joins_them(csv):
    tags = clicks().tags.str.split("|")
    columns = {"a": tags.map(str), "b": tags.str.join("^"), "c:token_seq": tags.str.join(" ")}
    columns |= {"d": tags.str.join(";"), "e": tags.str.join("|")}
    _, dataset = started(write(csv, clicks()[["city", "click"]].assign(**columns)))
    assert sizes(dataset) == dict.fromkeys(["city", *columns], 5)
    assert [name for name, role in roles(dataset).items() if role == "multi_valued"] == [*columns]


@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("seen", str),
        ("3", lambda at: int(at.timestamp())),
        ("ts", lambda at: int(at.timestamp() * 1e6)),
        ("hour", lambda at: at.strftime("%y%m%d%H")),
        ("date", lambda at: at.timestamp() / 86_400 + 25_569),
        ("timestamp", lambda at: int(at.timestamp()) - 1_700_000_000),
        ("date", lambda at: int(at.timestamp()) // 86_400),
        ("event_day", lambda at: at.day_of_year),
    ],
)
def test_a_log_is_split_by_its_times_and_not_by_its_users_dates(csv, name, spell):
    rows = clicks(400)
    moments = pd.to_datetime(rows.seen_at)
    table = rows[["click"]].assign(
        late=moments > moments.quantile(0.85), signup_date=moments.to_numpy()[::-1]
    )
    text, dataset = started(write(csv, table.assign(**{name: moments.map(spell)})))
    assert f'split: {{by: "time", column: "{name}"}}' in text
    assert set(tokens(dataset, "late", "train")) == {"false"}
    assert name not in roles(dataset)


@pytest.mark.parametrize(
    ("days", "cause"),
    [
        (["2024-01-01", "2024-01-02"] + ["2024-01-03"] * 118, "The train split (1 rows) has no"),
        (["2024-01-01", "2024-01-02"] * 60, "has 2 distinct values"),
        (["2024-01-01", "2024-01-02", "2024-01-03", ""] * 30, "the time is missing"),
    ],
)
def test_times_that_give_no_usable_split_stop_until_a_random_one_is_asked_for(csv, days, cause):
    message = refusal(prepared, csv, clicks().assign(seen_at=days))
    assert cause in message and """data.split={"by": "random"}""" in message
    assert len(prepared(csv, split={"by": "random"}).train) == 96


def test_a_time_under_ignore_still_gives_the_split(csv):
    dataset = prepared(csv, clicks(), ignore=["seen_at"])
    assert dataset.options.split.column == "seen_at" and "seen_at.hour" not in roles(dataset)


def test_durations_weekdays_and_rare_times_give_no_split(csv):
    numbers = np.random.RandomState(0).randint(1, 29, 120)
    columns = {"dwell_time": numbers, "tenure_days": numbers, "day_of_week": numbers % 7}
    columns |= {
        "month": "may",
        "day": numbers,
        "bought_at": clicks().seen_at.where(numbers < 9, ""),
    }
    dataset = prepared(csv, clicks()[["click"]].assign(**columns))
    assert dataset.options.split.by == "random"


@pytest.mark.parametrize("start", ["2023-12-25", "2024-01-25"])
def test_folders_of_years_months_and_days_give_the_split(tmp_path, start):
    for number, day in enumerate(pd.date_range(start, periods=10)):
        folder = tmp_path / f"log/year={day.year}/month={day.month}/day={day.day}"
        write(folder / "part.csv", {"age": number, "click": [0, 1] * 5})
    text, dataset = started(tmp_path / "log")
    assert 'split: {by: "time", column: ["year", "month", "day"]}' in text
    assert list(roles(dataset)) == ["age"]
    assert [split.rows for split in dataset.profile.splits] == [80, 10, 10]
    assert dataset.encoder.encoders[0].recipe.rule.edges == list(range(1, 8))


@pytest.mark.parametrize(
    ("name", "split"), [("x", {}), ("x", IN_ORDER), ("request_id", {"by": "random"})]
)
def test_the_id_of_a_request_is_no_field(csv, name, split):
    request = np.arange(1000) // 7
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(request, "h")
    table = clicks(1000)[["user", "click"]].assign(seen=times, **{name: [f"r{n}" for n in request]})
    dataset = prepared(csv, table, split=split)
    assert dataset.options.ignore == [name] and "user" in roles(dataset)


@pytest.mark.parametrize("name", ["query_id", "searchId", "bid_id", "slate_id", "qid"])
def test_the_id_of_a_request_is_no_field_in_any_order_of_rows(csv, name):
    table = clicks(400)[["user", "click"]].assign(**{name: np.arange(400) // 4})
    for rows in (table, table.sample(frac=1, random_state=0)):
        assert prepared(csv, rows).options.ignore == [name]


def test_ids_that_may_come_again_stay_fields_and_adjacent_ones_are_doubted(csv):
    runs = [f"x{row // 4}" for row in range(800)]
    queries = np.random.RandomState(0).zipf(1.3, 800) % 500
    table = {"user": runs, "x": runs, "query_id": queries, "click": clicks(800).click}
    dataset = prepared(csv, table, group="user")
    assert list(roles(dataset)) == ["user", "x", "query_id"]
    assert dataset.profile.doubtful == ["x"]


def log_in_parts(start, days, columns):
    """Shuffled rows, whose `age` is the day's number. `columns` gives each one's date format."""
    ages = np.random.RandomState(0).permutation(np.arange(days).repeat(6))
    dates = pd.Timestamp(start) + pd.to_timedelta(ages, "D")
    table = pd.DataFrame({name: dates.strftime(format) for name, format in columns.items()})
    return table.assign(age=[f"d{age:03}" for age in ages], click=np.arange(len(ages)) % 2)


@pytest.mark.parametrize(
    ("start", "days", "columns"),
    [
        ("2023-11-06", 84, {"year": "%G", "week": "%V"}),
        ("2024-11-04", 84, {"year": "%Y", "month": "%m", "week_of_year": "%V"}),
        ("2023-12-04", 70, {"month": "%m", "week": "%V"}),
        ("2024-01-01", 50, {"event_year": "%Y", "event_month": "%m", "event_day": "%d"}),
        ("2023-12-10", 40, {"orderYear": "%Y", "orderMonth": "%m", "orderDayOfMonth": "%d"}),
        ("2023-12-10", 40, {"year": "%Y", "day": "%j"}),
        ("2024-01-20", 50, {"month": "%m", "day": "%d"}),
        ("2023-12-10", 40, {"month": "%m", "day": "%d", "hour": "%H"}),
    ],
)
def test_parts_of_a_date_are_joined_so_that_the_latest_rows_are_held_out(csv, start, days, columns):
    table = log_in_parts(start, days, columns).assign(day_of_week=3, birth_year=1990)
    dataset = prepared(csv, table, categorical=["age"], split={"min_positives": 0})
    assert dataset.options.split.column == list(columns)
    trained_on = sorted(set(tokens(dataset, "age", "train")))
    assert trained_on == [f"d{age:03}" for age in range(len(dataset.train) // 6)]


def test_folders_of_months_and_days_give_the_split(tmp_path):
    for day in pd.date_range("2024-01-25", periods=10):
        write(
            tmp_path / f"log/month={day.month}/day={day.day}/a.csv", clicks(20)[["user", "click"]]
        )
    assert prepared(tmp_path / "log").options.split.column == ["month", "day"]


@pytest.mark.parametrize(
    ("name", "format", "days"), [("week", "%V", 70), ("day", "%d", 14), ("day", "%d", 50)]
)
def test_a_lone_part_that_starts_again_is_refused(csv, name, format, days):
    table = log_in_parts("2023-12-25", days, {name: format}).sort_values("age")
    assert f"{name!r} seems to start again" in refusal(prepared, csv, table)


def test_the_year_of_an_item_and_counts_per_month_are_no_parts_of_the_time(csv):
    table = log_in_parts("2024-01-01", 31, {"day": "%d"})
    numbers = np.arange(len(table)) // 2
    counts = {"ads_per_month": 1 + numbers % 12, "ads_per_day": 1 + numbers % 20}
    dataset = prepared(csv, table.assign(year=2015 + numbers % 9, **counts))
    assert dataset.options.split.column == "day"


def test_days_in_folder_names_give_the_split(tmp_path):
    for day in range(1, 11):
        write(tmp_path / f"log/day={day}/part.csv", clicks(20)[["user", "click"]])
    assert 'split: {by: "time", column: "day"}' in started(tmp_path / "log")[0]


@pytest.mark.parametrize(
    "names",
    [
        ["train.csv", "valid.csv", "test.csv"],
        ["ml.train.inter", "ml.dev.inter", "ml.test.inter"],
        ["clicksTrain.csv", "clicksValid.csv", "CTRTest.csv"],
        ["ab_test_train.csv", "ab_test_val.csv", "ab_test_test.csv"],
        ["train/part-0.csv", "validation/part-0.csv", "test/part-0.csv"],
        ["split=train/a.csv", "split=val/a.csv", "split=test/a.csv"],
    ],
)
def test_a_folders_own_splits_are_kept(tmp_path, names):
    rows = clicks()
    for name, part in zip(names, (rows[:60], rows[60:100], rows[100:]), strict=True):
        write(tmp_path / "log" / name, part)
    dataset = prepared(tmp_path / "log")
    assert dataset.options.split.by == "files"
    assert [split.rows for split in dataset.profile.splits] == [60, 40, 20]
    assert "split" not in roles(dataset)


@pytest.mark.parametrize(
    "names",
    [("clicksTrain", "clicksTest"), ("ab_test_train", "ab_test_test"), ("train_val", "test")],
)
def test_two_files_that_are_named_after_splits_are_not_pooled(tmp_path, names):
    rows = clicks(400)
    for name, part in zip(names, (rows[:300], rows[300:]), strict=True):
        write(tmp_path / f"log/{name}.csv", part)
    dataset = prepared(tmp_path / "log")
    assert (dataset.options.split.by, len(dataset.test)) == ("files", 100)


def test_the_notation_that_was_found_is_written_down(csv):
    rows = clicks().assign(
        price=lambda rows: rows.price.str.replace(".", ","),
        seen_at=lambda rows: pd.to_datetime(rows.seen_at).dt.strftime("%d.%m.%Y"),
    )
    text, _ = started(write(csv, rows.to_csv(sep=";", index=False)))
    for line in ('separator: ";"', 'decimal: ","', 'date_format: "%d.%m.%Y"'):
        assert re.search(f"\n  {line} +# .", text)


@pytest.mark.parametrize(
    ("name", "versions"),
    [("x", ["1.2.10", "3.4.11"]), ("x", ["1.0.10"]), ("app_version", ["10.11.12"])],
)
def test_versions_are_no_dates(csv, name, versions):
    _, dataset = started(
        write(csv, {name: versions * 20, "click": np.arange(20 * len(versions)) % 2})
    )
    assert roles(dataset) == {name: "categorical"}
    assert dataset.encoder.encode(pd.DataFrame({name: [versions[0], "1.13.0"]}))[0].tolist() == [
        [1],
        [0],
    ]


def table(**columns):
    return pd.DataFrame({"kind": ["a", "b", "c"] * 20, "click": [0, 1] * 30} | columns)


INCOMES = ["<=50K", ">50K"] * 20 + ["<=50K.", ">50K."] * 10
DAYS = [f"{day:02}{month:02}2024" for month in range(1, 7) for day in range(13, 23)]
ADVICE = {
    "third label": ((table(click=INCOMES)), ["--positive", ">50K"]),
    "near twin": ((table(click=INCOMES)), ["--set", "data.positive=['>50K']"]),
    "typo": (
        (table(click=["view", "cart", "view", "buy"] * 15)),
        ["--set", "data.positive=[buy, carts]"],
    ),
    "times": (table(day=["2024-01-01"] * 30 + ["2024-01-02"] * 30), []),
    "stray text": (table(x=["#DIV/0!", *(n // 2 + 0.5 for n in range(29)), *range(30)]), []),
    "words": ((table(click=["it's: no", "it's: #yes"] * 30)), []),
    "decimal mark": ((table(x=["2.380", "17"] * 30)), []),
    "date format": ((table(born=["01/02/2024", "03/04/2024"] * 30)), []),
    "digit dates": ((table(day=DAYS)), []),
    "encoding": ((table(x="é").to_csv(index=False).encode("cp1252")), []),
    "quotes": ((table(x="z").to_csv(index=False).replace("z", '"z', 1)), []),
}


@pytest.mark.parametrize("case", ADVICE)
def test_the_advice_of_init_works_as_printed(tmp_path, capfd, case):
    content, flags = ADVICE[case]
    words = [write(tmp_path / "a.csv", content), "--label", "click", *flags]
    command("init", *words)
    advice = re.search("`(--set .*?)`", capfd.readouterr().err)[1]
    assert command("init", *words, *shlex.split(advice)) == 0
    out, err = capfd.readouterr()
    assert "--set" not in err
    summary = prepare(load_spec(write(tmp_path / "study.yaml", out)).settings.data).summary()
    assert (summary["rows"], summary["positives"]) == (60, 30)


def test_the_advice_to_keep_a_folders_splits_works_as_printed(tmp_path):
    for number, name in enumerate(("x_train", "x_val", "x_test")):
        write(tmp_path / f"log/{name}.csv", clicks()[40 * number :][:40])
    pooled = prepared(tmp_path / "log", split={"by": "random"})
    advice = re.search("`--set (.*?)`", pooled.warnings[0])[1]
    space = {"data": {"kind": "table", "label": "click"}, "models": {"lr": {}}}
    spec = load_spec(space, tmp_path / "log", shlex.split(advice))
    assert len(prepare(spec.settings.data).test) == 40


@pytest.mark.parametrize(
    ("assignment", "cause"),
    [
        ("search.trials=1", "only data.KEY"),
        ("data.seperator=x", "no such option"),
        ("data.buckets=1", "data.buckets 1"),
    ],
)
def test_a_bad_assignment_is_named(csv, capfd, assignment, cause):
    assert command("init", write(csv, clicks()), "--label", "click", "--set", assignment) == 2
    assert cause in capfd.readouterr().err


def test_ids_with_a_trend_and_few_rows_each_are_marked_as_doubtful(csv):
    random = np.random.RandomState(0)
    items = 1 + random.exponential(400, 3000).astype(int)
    clicked = random.logistic(size=3000) < 1 - items / 400
    text, _ = started(write(csv, {"x": items, "click": clicked}))
    assert re.search('"x" +# CHECK', text)


def test_an_index_is_ignored_and_ids_are_categories_whatever_they_look_like(csv):
    rows = np.arange(120)
    columns = {"user_pseudo_id": [f"{row % 9}.1612345678" for row in rows]}
    columns |= {"batch:token": 20240101 + rows % 9, "click": rows % 2}
    _, dataset = started(write(csv, pd.DataFrame(columns, rows * 7).to_csv()), split=IN_ORDER)
    assert roles(dataset) == {"user_pseudo_id": "categorical", "batch:token": "categorical"}


def test_the_time_of_the_event_beats_the_time_of_the_update(csv):
    rows = clicks(400)
    table = rows.assign(seen_at=rows.seen_at.str[:10], updated_at=rows.seen_at.to_numpy()[::-1])
    assert 'column: "seen_at"' in started(write(csv, table))[0]
    assert 'column: "updated_at"' in started(write(csv, table.drop(columns="seen_at")))[0]
