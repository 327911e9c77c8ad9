"""MovieLens in each of the publisher's layouts: 100K, 1M, 10M, and the CSV of 20M and later."""

import os
import re
import zipfile
import zlib
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from data.encoding.rules import Categories, Category, Recipe
from data.errors import CellError, DataError, quoted
from data.option_types import ReadingOptions
from data.options import MovieLensOptions
from data.reading import open_table
from data.reading.cells import clean, to_numpy, try_numbers
from data.reading.files import MOVIELENS_LAYOUTS
from data.reading.spool import SplitColumn
from data.reading.streams import TextFile
from data.reading.table import Layout, TableReader
from data.sources import ColumnPlan, DataSource, Planner, fixed

_ALIASES = {
    "user": ["user_id", "userId", "uid"],
    "movie": ["movie_id", "movieId", "item", "item_id", "itemId"],
}
_RATING_COLUMNS = ["user", "movie", "rating", "timestamp"]
_RATINGS = Layout(_RATING_COLUMNS[:3], _ALIASES, [_RATING_COLUMNS[:n] for n in (4, 3, 2)])
_USER_FIELDS = ("gender", "age", "occupation")
_GENRES_100K = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime"),
    *("Documentary", "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery"),
    *("Romance", "Sci-Fi", "Thriller", "War", "Western"),
)
_SIDE_COLUMNS = {
    "users.dat": ["user", "gender", "age", "occupation", "zip"],
    "u.user": ["user", "age", "gender", "occupation", "zip"],
    "movies.dat": ["movie", "title", "genres"],
    "u.item": ["movie", "title", "released", "on_video", "url", *_GENRES_100K],
}
# The ratings of the releases with a user table, by its number of users.
_PUBLISHED_RATINGS = {6_040: 1_000_209, 943: 100_000}
_YEAR = re.compile(r".*\((\d{4})[^()]*\)")


def movielens_source(options: MovieLensOptions, paths: list[Path], scratch: Path) -> DataSource:
    if paths[0].suffix.lower() == ".zip":
        ratings, *sides = _unpack(paths[0], scratch)
    else:
        ratings, *sides = (TextFile(path, str(path)) for path in paths)
    table = open_table(ratings.path, ReadingOptions(), _RATINGS, ratings.name)
    users = next((file for file in sides if file.path.name.startswith(("user", "u.user"))), None)
    movies = next((file for file in sides if file is not users), None)
    features = [fixed(_recipe(name), min_count=options.min_count) for name in ("user", "movie")]
    if users is not None:
        features.append(("user", _user_fields(options, users, ratings)))
    elif ratings.path.name == "u.data" or (ratings.path.name == "ratings.dat" and _is_1m(table)):
        expected = "u.user" if ratings.path.name == "u.data" else "users.dat"
        raise DataError(f"{expected} is missing beside {ratings.name}. Copy the whole release.")
    else:  # a table that someone has joined already
        joined = [name for name in _USER_FIELDS if _RATINGS.find(name, table.columns) is not None]
        features += [fixed(_recipe(name), min_count=options.min_count) for name in joined]
    if options.genres or options.year:
        if movies is None:
            raise DataError(
                f"`genres` and `year` need the table of movies beside {ratings.name}. "
                "Copy the whole release."
            )
        features.append(("movie", _movie_fields(options, movies)))
    default_column = {"time": "timestamp", "group": "user"}.get(options.split.by)
    split = options.split.model_copy(update={"column": options.split.column or default_column})
    return DataSource(
        tables=[table],
        layout=_RATINGS,
        label="rating",
        features=[*features, ("rating", _check_ratings)],
        seed=options.seed,
        positive="> 3",
        group="user",
        split=split,
        sample=options.sample,
        time=split.time,
        past=options.past,
    )


def _recipe(name: str) -> Recipe:
    return Recipe(name=name, column=name, rule=Category())


def _is_1m(ratings: TableReader) -> bool:
    """Tells 1M from 10M, which has the same layout but half stars and no table of users."""
    stars = ratings.inputs[_RATINGS.require("rating", ratings)](next(ratings.blocks())[0])
    return not (try_numbers(clean(stars)) % 1 > 0).any()


def _unpack(archive: Path, scratch: Path) -> list[TextFile]:
    try:
        with zipfile.ZipFile(archive) as zipped:
            members = {PurePosixPath(name).name: name for name in zipped.namelist()}
            layout = next((names for names in MOVIELENS_LAYOUTS if names[0] in members), None)
            if layout is None:
                raise DataError(
                    f"{archive} holds no ratings.dat, u.data or ratings.csv. Pass a MovieLens zip."
                )
            return [
                TextFile(Path(zipped.extract(members[name], scratch)), f"{name} in {archive}")
                for name in layout
                if name in members
            ]
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise DataError(
            f"{archive} is truncated or no zip archive ({error}). Download it again."
        ) from error


def _read_side(file: TextFile, key: str, wanted: list[str]) -> dict[str, dict[str, str]]:
    """Returns, for each wanted column, its value by user or by movie."""
    known = _SIDE_COLUMNS.get(file.path.name)
    reading = ReadingOptions()
    if known:
        # The releases differ in encoding, but all that is used of them is ASCII.
        separator = "::" if file.path.suffix == ".dat" else "|"
        reading = ReadingOptions(encoding="latin-1", separator=separator, quotes=False)
    layout = Layout([key], _ALIASES, [known] if known else [])
    table = open_table(file.path, reading, layout, file.name)
    inputs = {name: table.inputs[layout.require(name, table)] for name in (key, *wanted)}
    columns: dict[str, list[str]] = {name: [] for name in inputs}
    for cells, _ in table.blocks():
        for name, column in inputs.items():
            columns[name] += to_numpy(clean(column(cells))).tolist()
    return {name: dict(zip(columns[key], columns[name], strict=True)) for name in wanted}


def _user_fields(options: MovieLensOptions, users: TextFile, ratings: TextFile) -> Planner:
    side = _read_side(users, "user", list(_USER_FIELDS))
    recipes = [Recipe(name=n, column="user", rule=Category(), lookup=side[n]) for n in side]
    published = _PUBLISHED_RATINGS.get(len(side["age"])) if options.sample == 1 else None

    def plan(column: SplitColumn) -> ColumnPlan:
        planned = _side_plan(recipes, users, options.min_count, column)
        if published is None or len(column.codes) >= published:
            return planned
        shortfall = f"has {len(column.codes):,} of the release's {published:,} ratings"
        with ratings.path.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            if file.read() not in b"\r\n":
                raise DataError(
                    f"{ratings.name} is truncated: it {shortfall} and ends in mid-line. "
                    "Download it again."
                )
        return replace(planned, warnings=[f"{ratings.path.name} {shortfall}. Is it truncated?"])

    return plan


def _movie_fields(options: MovieLensOptions, movies: TextFile) -> Planner:
    if movies.path.name == "u.item":
        side = _read_side(movies, "movie", ["title", *_GENRES_100K])
        side["genres"] = {
            movie: "|".join(genre for genre in _GENRES_100K if side[genre][movie] == "1")
            for movie in side["title"]
        }
    else:
        side = _read_side(movies, "movie", ["title", "genres"])
    recipes = []
    if options.genres:
        lookup = side["genres"]
        recipes.append(Recipe(name="genres", column="movie", rule=Categories(), lookup=lookup))
    if options.year:
        found = {movie: _YEAR.match(title) for movie, title in side["title"].items()}
        lookup = {movie: match[1] if match else "" for movie, match in found.items()}
        recipes.append(Recipe(name="year", column="movie", rule=Category(), lookup=lookup))
    return partial(_side_plan, recipes, movies, options.min_count)


def _side_plan(
    recipes: list[Recipe], side: TextFile, min_count: int, column: SplitColumn
) -> ColumnPlan:
    for index, key in enumerate(to_numpy(column.values)):
        if key not in (recipes[0].lookup or {}):
            raise CellError(
                index,
                f"{quoted(key)} is not in {side.name}, which may be truncated. "
                "Copy the whole release again",
            )
    return ColumnPlan(recipes, f"from {side.path.name}", min_count)


def _check_ratings(column: SplitColumn) -> ColumnPlan:
    stars = try_numbers(column.values)
    if (bad := ~np.isin(stars, np.arange(1, 11) / 2)).any():
        index = int(bad.argmax())
        value = quoted(column.values[index].as_py())
        raise CellError(index, f"{value} is no rating from 0.5 to 5. Correct or remove the line")
    return ColumnPlan([])
