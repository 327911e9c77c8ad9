"""Five public tables, which are split at random, and two logs, which are split by time."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from data.dataset import SPLITS
from study.commands.starter_file import starter_file

LABEL = "label"


@dataclass(frozen=True)
class Table:
    rows: pd.DataFrame
    numeric: list[str]  # every other column is a category

    def write_split(self, seed: int, folder: Path) -> None:
        """Writes 70%, 10% and 20% of the rows as three CSV files."""
        order = np.random.default_rng(seed).permutation(len(self.rows))
        parts = np.split(order, [int(0.7 * len(order)), int((0.7 + 0.1) * len(order))])
        folder.mkdir(parents=True, exist_ok=True)
        for name, part in zip(SPLITS, parts, strict=True):
            self.rows.iloc[part].to_csv(folder / f"{name}.csv", index=False)

    def read_splits(self, folder: Path) -> list[pd.DataFrame]:
        frames, numbers = [_text(folder / f"{name}.csv") for name in SPLITS], [LABEL, *self.numeric]
        return [each.assign(**each[numbers].apply(pd.to_numeric)) for each in frames]

    def starter(self, folder: Path) -> Path:
        """Writes what `study.init` prints for the split in `folder`, beside that folder. The peers
        are told which columns are numbers, and so is `study.init`."""
        categorical = [each for each in self.rows if each not in (LABEL, *self.numeric)]
        roles = {"numeric": self.numeric, "categorical": categorical}
        return _starter({"path": str(folder), "label": LABEL} | roles, folder)

    def study_flags(self, folder: Path) -> list[str]:
        self.write_split(0, folder)
        return ["--space", str(self.starter(folder))]

    def rows_as_read(self, folder: Path) -> pd.DataFrame:
        return pd.concat(self.read_splits(folder), ignore_index=True)


@dataclass(frozen=True)
class Log:
    """The study reads the publisher's files. The peers get the same columns as one flat table."""

    rows: pd.DataFrame  # in the files' order; text is a category
    given: dict = field(default_factory=dict)  # to `study.init`
    shipped: str | None = None  # a study file that takes the starter's place

    def study_flags(self, folder: Path) -> list[str]:
        if self.shipped:
            return ["--space", self.shipped, "--data", self.given["path"]]
        return ["--space", str(_starter(self.given, folder))]

    def rows_as_read(self, folder: Path) -> pd.DataFrame:
        return self.rows


def _starter(given: dict, folder: Path) -> Path:
    path = folder.with_suffix(".yaml")
    path.write_text(starter_file(given)[0])
    return path


def _text(path: Path, **options) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


def bank(data: Path) -> Table:
    """Without `duration`, which is only known once the call is over."""
    rows = _text(data / "forms/bank-additional-full.csv", sep=";").drop(columns="duration")
    rows[LABEL] = (rows.pop("y") == "yes").astype(int)
    economy = ["emp.var.rate", "cons.price.idx", "cons.conf.idx", "euribor3m", "nr.employed"]
    return Table(rows, ["age", "campaign", "pdays", "previous", *economy])


def criteo(data: Path) -> Table:
    counts, categories = [f"I{n}" for n in range(1, 14)], [f"C{n}" for n in range(1, 27)]
    rows = _text(data / "criteo/train.txt", sep="\t", names=[LABEL, *counts, *categories])
    return Table(rows, counts)


def avazu(data: Path) -> Table:
    rows = _text(data / "avazu/train.csv").drop(columns="id")
    return Table(rows.rename(columns={"click": LABEL}), [])


def frappe(data: Path) -> Table:
    names = "user item daytime weekday weekend place cost weather country city".split()  # noqa: SIM905
    rows = _text(data / "forms/frappe.test.libfm", sep=" ", names=[LABEL, *names])
    rows = rows.replace(":1$", "", regex=True)
    return Table(rows.assign(**{LABEL: (rows[LABEL] == "1").astype(int)}), [])


def movielens(data: Path) -> Table:
    folder = data / "ml-100k"
    ratings = _text(folder / "u.data", sep="\t", names=["user", "movie", "rating", "time"])
    users = _text(folder / "u.user", sep="|", names=["user", "age", "gender", "occupation", "zip"])
    rows = ratings.drop(columns="time").merge(users, on="user")
    rows[LABEL] = (rows.pop("rating").astype(int) > 3).astype(int)
    return Table(rows, ["age"])


def coupons(data: Path) -> Log:
    """The peers take no lists, so they get the commonest brand, kind of brand and category among a
    coupon's items, and how many there are of each."""
    names = "campaign_data", "customer_demographics", "coupon_item_mapping", "item_data"
    path, *sides = (data / f"coupons/{name}.csv" for name in ("train", *names))
    campaigns, customers, mapping, items = map(_text, sides)
    lists = mapping.merge(items).groupby("coupon_id")
    commonest = lists[["brand", "brand_type", "category"]].agg(lambda each: each.mode()[0])
    summed_up = commonest.join(lists.nunique().add_suffix("_count")).reset_index()
    rows = _text(path)
    for side in (campaigns, customers, summed_up):
        rows = rows.merge(side, how="left")
    rows[LABEL] = rows.pop("redemption_status").astype(int)
    given = {
        "path": str(path),
        "label": "redemption_status",
        "join": [{"path": str(each)} for each in sides],
        "past": {"delay": "64d"},  # a label is known when its campaign ends, at most so much later
    }
    # No campaign comes again after the training rows, so the study leaves these out too.
    return Log(rows.drop(columns=["id", "campaign_id", "start_date", "end_date"]), given)


def ebnerd(data: Path) -> Log:
    """Without the times and the scrolling, which are known only afterwards."""
    files = data / "ebnerd/behaviors_*.parquet"
    log = pd.concat(map(pd.read_parquet, sorted(files.parent.glob(files.name))))
    log = log.explode("article_ids_inview", ignore_index=True)
    log = log.rename(columns={"article_ids_inview": "article"})
    user = ["user_id", "is_sso_user", "gender", "postcode", "is_subscriber"]
    times = log.impression_time.dt
    clicked = map(np.ndarray.__contains__, log.article_ids_clicked, log.article)
    rows = log[["article", "article_id", "device_type", *user]].astype(str)
    rows = rows.assign(age=log.age, hour=times.hour, weekday=times.weekday)
    return Log(rows.assign(**{LABEL: np.fromiter(clicked, int)}), {"path": str(files)}, "ebnerd")


TABLES = {each.__name__: each for each in (bank, criteo, avazu, frappe, movielens)}
LOGS = {each.__name__: each for each in (coupons, ebnerd)}
