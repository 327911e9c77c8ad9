"""Copies are left out and leaks are refused, while what only looks like them stays."""

import numpy as np
import pandas as pd
import pytest

from data.options import TableOptions
from data.prepare import prepare
from data.shaping import copies
from tests.data.tables import drawn, prepared, refusal, write
from tests.data.test_starter_file import started


def of_frame(frame, **options):
    return prepare(TableOptions(label="click", **options), frame=frame)


def rows_of(split):
    return set(map(bytes, split.ids))


ROWS = drawn(3000, 300, 300, 100, rate=-1)
COPIES = {
    "all twice": pd.concat([ROWS] * 2),
    "all twice, with row ids": pd.concat([ROWS] * 2).assign(id=range(6000)),
    "a tenth twice": pd.concat([ROWS, ROWS[:300]]),
    "five times": pd.concat([ROWS] * 5),
    "drawn with replacement": ROWS.sample(6000, replace=True, random_state=0),
    "positives oversampled": pd.concat(
        [ROWS, ROWS[ROWS.click].sample(1400, replace=True, random_state=0)]
    ),
    "twice, among chance twins": pd.concat([drawn(3000, 30, 30, 5)] * 2),
}


@pytest.mark.parametrize("case", COPIES)
def test_no_copy_of_a_training_row_counts_in_validation_or_test(case):
    dataset = of_frame(COPIES[case])
    train, validation, test = map(rows_of, (dataset.train, dataset.validation, dataset.test))
    assert not train & (validation | test) and not validation & test
    left_out = len(COPIES[case]) - dataset.summary()["rows"]
    assert dataset.summary()["copies"] == left_out > 0
    assert f"{left_out:,} rows are left out" in dataset.warnings[0]
    distinct = COPIES[case].drop(columns="id", errors="ignore").drop_duplicates()
    distinct = COPIES[case][:3000] if "twins" in case else distinct
    assert len(dataset.test) == pytest.approx(len(distinct) / 10, rel=0.2)
    assert dataset.test.labels.mean() == pytest.approx(distinct.click.mean(), abs=0.08)


def shown(times, shares=None, rate=0.05):
    """A log that shows each user an item a few times, with a fresh chance of a click each time."""
    random, pairs = np.random.RandomState(1), drawn(6000, 300, 2000)
    log = pairs.iloc[np.arange(6000).repeat(random.choice(times, 6000, p=shares))]
    return log.assign(click=random.random(len(log)) < rate).reset_index(drop=True)


CAPPED = shown([1, 2, 3], [0.1, 0.2, 0.7])


def held_out_rate(dataset):
    return np.r_[dataset.validation.labels, dataset.test.labels].mean()


@pytest.mark.parametrize(
    ("log", "by"),
    [
        (CAPPED.assign(impression_id=CAPPED.index), "random"),
        (shown([1, 2], [0.85, 0.15]), "random"),
        (shown([8], rate=0.5), "random"),
        (pd.concat([shown([1]), shown([1])[:1500].assign(click=CAPPED.click[:1500])]), "order"),
    ],
)
def test_repeated_showings_with_labels_of_their_own_stay(log, by):
    assert not of_frame(log, split={"by": by}).profile.copies


@pytest.mark.parametrize("by", ["random", "order"])
@pytest.mark.parametrize("case", ["twice", "oversampled", "unevenly oversampled"])
def test_leaving_copies_out_keeps_the_rate(case, by):
    log = shown([1, 2, 3], [0.1, 0.2, 0.7], 0.1) if case == "twice" else shown([1], rate=0.1)
    added = {
        "twice": [log],
        "oversampled": [log[log.click]] * 4,
        "unevenly oversampled": [log[log.click].sample(2000, replace=True, random_state=0)],
    }
    table = pd.concat([log, *added[case]]).sample(frac=1, random_state=0)
    dataset = of_frame(table, split={"by": by, "fractions": [0.4, 0.3, 0.3]})
    assert dataset.profile.copies and not rows_of(dataset.train) & rows_of(dataset.test)
    assert held_out_rate(dataset) == pytest.approx(0.1, abs=0.02)


FLIPS = drawn(3500, 300, 200)


@pytest.mark.parametrize(
    ("folder", "ends"),
    [
        ("export_date=2024-03-{:02}", [2500, 3000, 3500]),
        ("dt=2024-03-{:02}", range(600, 3501, 100)),
        ("run={}", [3500, 3500]),
    ],
)
def test_copies_in_other_folders_are_left_out(tmp_path, folder, ends):
    for number, end in enumerate(ends, 1):
        write(tmp_path / folder.format(number) / "part.csv", FLIPS[:end])
    dataset = prepared(tmp_path)
    train, test = (set(map(bytes, each.ids[:, :2])) for each in (dataset.train, dataset.test))
    assert dataset.profile.copies and test and not train & test


def test_a_table_that_was_only_exported_again_has_nothing_to_hold_out():
    table = pd.concat([FLIPS.assign(exported_at=f"2024-03-0{day} 10:00") for day in (1, 2, 3)])
    assert "Remove the table's duplicates" in refusal(of_frame(table).require_both_classes)
    assert len(of_frame(table, split={"by": "random"}).test) == pytest.approx(350, rel=0.2)


@pytest.mark.parametrize(("days", "times"), [(3, 1), (12, 1), (4, 2)])
def test_a_daily_panel_stays(tmp_path, days, times):
    random = np.random.RandomState(0)
    chance = random.beta(1, 4, 1000)
    for day in range(1, days + 1):
        panel = FLIPS[:1000].assign(click=random.random(1000) < chance)
        write(tmp_path / f"dt=2024-03-{day:02}/part.csv", pd.concat([panel] * times))
    assert len(prepared(tmp_path).test) == pytest.approx(1000, abs=10)


def test_copies_are_found_in_a_thinned_table(monkeypatch):
    monkeypatch.setattr(copies, "_MOST_ROWS_TO_COMPARE", 1000)
    dataset = of_frame(COPIES["all twice"])
    assert not rows_of(dataset.train) & rows_of(dataset.test)
    assert not of_frame(ROWS).profile.copies


def test_a_later_export_of_earlier_rows_is_left_out_of_a_split_in_order():
    dataset = of_frame(pd.concat([ROWS, ROWS[:100]]), split={"by": "order"})
    assert [split.rows for split in dataset.profile.splits] == pytest.approx(
        [2480, 310, 210], abs=1
    )


def test_labels_that_follow_from_the_features_make_no_copies():
    table = drawn(3000, 12, 20, 4)
    assert not of_frame(table.assign(click=(table.c0 + table.c1 + table.c2) % 2)).profile.copies
    dwell = table.assign(c2=table.click * np.arange(0.5, 3000))
    assert "'c2' alone predicts" in refusal(of_frame, dwell)
    assert not of_frame(dwell, trusted=["c2"]).profile.copies


def test_copies_that_a_split_by_time_keeps_together_count_once():
    dataset = of_frame(pd.concat([ROWS.assign(timestamp=range(3000))] * 2))
    assert [split.rows for split in dataset.profile.splits] == [4800, 300, 300]


def test_rows_that_repeat_at_later_times_are_no_copies():
    assert not of_frame(COPIES["all twice"].assign(timestamp=range(6000))).profile.copies


def test_an_id_that_was_copied_with_its_row_is_no_leak():
    table = pd.concat([ROWS.assign(id=range(3000))] * 3)
    assert of_frame(table).profile.copies


@pytest.mark.parametrize("values", [(2, 3), (20, 15), (30, 30, 5), (100, 100), (300, 300, 100)])
@pytest.mark.parametrize(("strength", "rate"), [(0, 0), (1, -4), (1.5, 0)])
def test_rows_that_are_alike_by_chance_stay(values, strength, rate):
    assert of_frame(drawn(5000, *values, strength=strength, rate=rate)).summary()["rows"] == 5000


@pytest.mark.parametrize("rows", [drawn(240, 20, 15), ROWS])
def test_a_test_file_that_is_part_of_the_training_file_is_refused(tmp_path, rows):
    write(tmp_path / "train.csv", rows[80:])
    write(tmp_path / "valid.csv", rows[:40])
    write(tmp_path / "test.csv", rows[40:80])
    assert not prepared(tmp_path).profile.copies
    write(tmp_path / "test.csv", rows[-40:])
    assert "Remove the table's duplicates" in refusal(prepared(tmp_path).require_both_classes)


NOISE = ROWS.c2.astype(str)


@pytest.mark.parametrize(
    ("role", "leak"),
    [
        ("scaled", ROWS.click * 400 + ROWS.c0),
        ("scaled", ROWS.c0.where(ROWS.click)),
        ("numeric", ROWS.click * 400 + ROWS.c0),
        ("multi_valued", NOISE + np.where(ROWS.click, "|bought", "|x" + NOISE)),
        ("multi_valued", NOISE + np.where(ROWS.click, "|x" + NOISE, "|left")),
        ("multi_valued", NOISE + np.where(ROWS.click, "|" + NOISE, "")),
        ("dates", np.where(ROWS.click, "2024-01-01 10:30", "")),
    ],
)
def test_a_leak_is_refused_in_any_role(role, leak):
    table = ROWS.assign(leak=leak, harmless=np.random.RandomState(0).permutation(np.asarray(leak)))
    message = refusal(of_frame, table, **{role: ["leak", "harmless"]}, split={"by": "random"})
    assert message.startswith("Column 'leak' alone predicts") and "harmless" not in message


def by_item(seed, rows=20_000, items=400):
    """Rows, and each row's item's true positive rate."""
    random = np.random.default_rng(seed)
    item = (items * random.random(rows) ** 2).astype(int)
    chance = random.beta(2, 8, items)[item]
    clicks = (random.random(rows) < chance).astype(int)
    user = random.integers(5000, size=rows)
    return pd.DataFrame({"item": item, "user": user, "click": clicks}), chance


SUMMARIES = {
    "total": lambda clicks: clicks.sum(),
    "rate": lambda clicks: clicks.mean(),
    "rounded percent": lambda clicks: (100 * clicks.mean()).round(1),
    "logarithm of the rate": lambda clicks: np.log(clicks.mean() + 0.01),
}


@pytest.mark.parametrize("summary", SUMMARIES.values(), ids=SUMMARIES)
@pytest.mark.parametrize("is_joined", [False, True])
def test_a_summary_of_the_rows_own_labels_is_refused(summary, is_joined, tmp_path):
    rows, _ = by_item(2)
    items = summary(rows.groupby("item").click).rename("appeal").reset_index()
    items.to_csv(side := tmp_path / "items.csv", index=False)
    table, join = (rows, [{"path": str(side)}]) if is_joined else (rows.merge(items), [])
    message = refusal(of_frame, table, join=join)
    assert message.startswith("Column 'appeal'") and "the table's own rows" in message
    assert "appeal" in [f.name for f in of_frame(table, join=join, trusted=["appeal"]).fields]


@pytest.mark.parametrize(("seed", "rows", "items"), [(2, 20_000, 400), (1, 200_000, 60)])
def test_what_is_known_of_an_item_beforehand_is_no_summary(seed, rows, items):
    table, chance = by_item(seed, rows, items)
    shown = table.groupby("item").click.transform("size")
    last_month = np.random.default_rng(seed).binomial(shown, chance)
    known = pd.DataFrame({"chance": chance, "shown": shown, "clicks": last_month})
    known = known.groupby(table["item"]).transform("first")
    known["rate"] = known.clicks / known.shown
    known["so_far"] = table.groupby("item").click.cumsum() - table.click
    assert len(of_frame(table.join(known), numeric=list(known)).fields) == 7


def test_a_total_says_nothing_if_every_positive_has_four_negatives():
    totals = np.arange(2, 42)
    user = np.repeat(np.arange(40), 5 * totals)
    table = pd.DataFrame({"ratings": totals[user], "click": np.arange(len(user)) % 5 == 0})
    table["item"] = np.random.default_rng(0).integers(200, size=len(user))
    assert len(of_frame(table, numeric=["ratings"]).fields) == 2


def test_init_ignores_leaks_unless_they_are_trusted(csv):
    write(csv, ROWS.assign(after=ROWS.click * (ROWS.c0 + 0.5), page=np.where(ROWS.click, "a", "b")))
    assert """data.trusted=["after", "page"]""" in refusal(prepared, csv)
    text, dataset = started(csv, numeric=["After"])
    assert dataset.options.ignore == ["after", "page"]
    assert '- "after"            # it alone predicts the label (validation AUC 1.000)' in text
    assert started(csv, trusted=["page"])[1].options.ignore == ["after"]
