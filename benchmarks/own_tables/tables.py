"""Five public tables, each written as the three CSV files of a random 70/10/20 split."""

from dataclasses import dataclass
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

    def write_split(self, seed: int, folder: Path, validation: float = 0.1) -> None:
        order = np.random.default_rng(seed).permutation(len(self.rows))
        parts = np.split(order, [int(0.7 * len(order)), int((0.7 + validation) * len(order))])
        folder.mkdir(parents=True, exist_ok=True)
        for name, part in zip(SPLITS, parts, strict=True):
            self.rows.iloc[part].to_csv(folder / f"{name}.csv", index=False)

    def starter(self, folder: Path) -> Path:
        """Writes what `study.init` prints for the split in `folder`, beside that folder."""
        path = folder.with_suffix(".yaml")
        path.write_text(starter_file(self.data_options(folder))[0])
        return path

    def data_options(self, folder: Path) -> dict:
        """The peers are told which columns are numbers, and so is `study.init`."""
        categorical = [each for each in self.rows if each not in (LABEL, *self.numeric)]
        roles = {"numeric": self.numeric, "categorical": categorical}
        return {"path": str(folder), "label": LABEL} | roles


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


TABLES = {each.__name__: each for each in (bank, criteo, avazu, frappe, movielens)}
