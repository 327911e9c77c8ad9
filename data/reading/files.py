"""Finds the files that `data.path` stands for."""

import glob
import os
import re
from collections import Counter
from dataclasses import dataclass
from functools import reduce
from operator import and_
from pathlib import Path
from urllib.parse import unquote

from data.cache import Cache
from data.errors import DataError
from data.log_options import Join
from data.options import FileOptions, MovieLensOptions, SplitOptions
from data.reading.downloads import download_movielens
from data.reading.warehouses import data_files, refuse_versioned_objects
from data.s3.copies import fetch
from data.s3.urls import is_url

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
FORMATS = {
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".libfm", ".libsvm", ".svm", ".libffm", ".ffm"), "libfm"),
}
_SPLIT_WORDS = {"train": "train(ing)?", "validation": "val(id(ation)?)?|dev", "test": "test(ing)?"}

# A release's ratings, then its tables of users and of movies.
MOVIELENS_LAYOUTS = (
    ("ratings.dat", "users.dat", "movies.dat"),
    ("u.data", "u.user", "u.item"),
    ("ratings.csv", "users.csv", "movies.csv"),
)
_WHERE_TO_GET = {
    "criteo": "Criteo's train.txt is at https://ailab.criteo.com/ressources/ and "
    "https://www.kaggle.com/c/criteo-display-ad-challenge (it needs an account).",
    "avazu": "Avazu's train.gz is at https://www.kaggle.com/c/avazu-ctr-prediction "
    "(it needs an account).",
}
_NOT_DATA = re.compile(
    r"[._].*|(readme|license)(\..*)?|.*\.(md|ya?ml|html|pdf|py|ipynb|crc)", re.IGNORECASE
)


@dataclass(frozen=True)
class Files:
    paths: list[Path]
    parts: dict[Path, int] | None = None  # each file's split, where the user brings their own


def find_files(options: FileOptions, cache: Cache) -> Files:
    if isinstance(options, MovieLensOptions):
        return Files(_movielens_files(options, cache))
    where = _WHERE_TO_GET.get(options.kind, "")
    if options.path is None:
        raise DataError(f"No data: set `data.path` or pass `--data PATH`. {where}".strip())
    path = local_path(options.path)
    if options.split.by == "files":
        return _own_splits(path, options.split)
    paths = expand(path, where)
    if options.kind != "table" and path.is_dir():
        # The competitions' folders also hold unlabelled test rows.
        paths = [file for file in paths if file.name.lower().startswith("train")] or paths
    _refuse_copies(paths)
    return Files(paths)


def side_files(join: Join) -> list[Path]:
    return expand(Path(join.path).expanduser(), option="`data.join` or `--join`")


def local_path(path: str | Path) -> Path:
    """Downloads what an S3 URL stands for, unless the cache has it, and returns the copy's path."""
    return fetch(path, refuse_versioned_objects) if is_url(path) else Path(path).expanduser()


def expand(path: Path, advice: str = "", option: str = "`data.path` or `--data`") -> list[Path]:
    """Lists the data files of a file, folder or glob in natural order: day_2 before day_10."""
    path = local_path(path) if is_url(path) else path
    if path.is_file():
        return [path]
    # The folders above a pattern may have brackets in their names.
    root = next(folder for folder in (path, *path.parents) if folder.is_dir())
    pattern = "**" if root == path else str(path.relative_to(root))
    matches = [Path(name) for name in glob.glob(pattern, root_dir=root, recursive=True)]  # noqa: PTH207
    if root != path and not any((root / name).is_file() for name in matches):
        matches = [each.relative_to(root) for name in matches for each in expand(root / name)]
    elif root == path:
        matches = [name for name in matches if not any(map(_NOT_DATA.fullmatch, name.parts))]
    found = [root / name for name in sorted(matches, key=_natural) if (root / name).is_file()]
    if root == path:  # beside files of another kind, a .json file describes them
        found = [file for file in found if file.suffix.lower() != ".json"] or found
    found = data_files(found)
    if not found:
        problem = "holds no data file" if path.exists() else "does not exist"
        raise DataError(f"{path} {problem}. Check {option}. {advice}".strip())
    return found


def format_suffix(path: Path) -> str:
    """Returns `.csv` for clicks.CSV.gz."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


def partition_values(path: Path) -> dict[str, str]:
    """Returns the columns that Spark and Hive keep in folder names, such as `day=3/`."""
    pairs = (folder.split("=", 1) for folder in path.absolute().parent.parts if "=" in folder[1:])
    return {unquote(k): unquote(v).replace("__HIVE_DEFAULT_PARTITION__", "") for k, v in pairs}


def named_splits(paths: list[Path]) -> dict[str, list[Path]]:
    """Sorts files by the split that their names state, if they state more than one."""
    root = Path(os.path.commonpath(paths or [Path()]))
    stated = {path: _splits_in(str(path.relative_to(root))) for path in paths}
    # What all names share states no split, as the first "test" in ab_test_test.csv.
    shared = reduce(and_, [each for each in stated.values() if each] or [Counter[str]()])
    splits = {path: set(each - shared) for path, each in stated.items()}
    if {"validation"} not in splits.values():  # train_val.csv beside test.csv
        both = {"train", "validation"}
        splits = {path: {"train"} if each == both else each for path, each in splits.items()}
    found: dict[str, list[Path]] = {}
    for path in paths:
        for split in sorted(splits[path]):
            found.setdefault(split, []).append(path)
    return found if len(found) > 1 and sum(map(len, found.values())) <= len(paths) else {}


def _splits_in(name: str) -> Counter[str]:
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    return Counter(
        split
        for word in words
        for split, pattern in _SPLIT_WORDS.items()
        if re.fullmatch(f"({pattern})(set|data)?", word)
    )


def _natural(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]


def _refuse_copies(paths: list[Path]) -> None:
    """Refuses an archive beside its unpacked copy: the same rows would be in training and test."""
    present = set(paths)
    for path in paths:
        if path.suffix.lower() in COMPRESSIONS and path.with_suffix("") in present:
            raise DataError(
                f"{path} lies beside {path.stem}, so its rows would be read twice. "
                "Point `data.path` at one of them."
            )


def _own_splits(path: Path, split: SplitOptions) -> Files:
    """Finds each split's files by its pattern, or else by the word in their names."""
    named = named_splits(expand(path))
    if not path.is_dir() and len(named) < 3:
        raise DataError(f"{path} is no folder. With `by: files`, `data.path` holds the three.")
    parts: dict[Path, int] = {}
    for part, (name, usual) in enumerate(
        zip(_SPLIT_WORDS, ("train*", "val*", "test*"), strict=True)
    ):
        pattern, advice = getattr(split, name), f"`data.split.{name}` names the {name} file in it."
        by_word = name in named and not (pattern or (path.is_dir() and any(path.glob(usual))))
        for file in named[name] if by_word else expand(path / (pattern or usual), advice):
            if file in parts:
                raise DataError(f"{file} is in two splits. Give each its own in `data.split`.")
            parts[file] = part
    _refuse_copies(list(parts))
    return Files(list(parts), parts)


def _movielens_files(options: MovieLensOptions, cache: Cache) -> list[Path]:
    """Returns a zip, or the file of ratings and then the files of users and movies beside it."""
    if options.split.by == "files":
        raise DataError("MovieLens comes as one file. For three of your own, use `kind: table`.")
    if options.path is None:
        return [download_movielens(options.version, cache)]
    path = local_path(options.path)
    for ratings, *sides in MOVIELENS_LAYOUTS:
        for side in sides if path.name == ratings else ():
            local_path(Path(options.path).with_name(side))
    if not path.exists():
        raise DataError(
            f"{path} does not exist. Pass a MovieLens folder or zip with `--data`, "
            "or leave out `data.path` to have it downloaded."
        )
    for ratings, *sides in MOVIELENS_LAYOUTS:
        if path.is_file():
            found = [path] if path.name == ratings else []
        else:
            found = list(path.glob(ratings)) or sorted(path.glob(f"*/{ratings}"))
        if len(found) > 1:
            raise DataError(f"{path} holds several releases. Pass one, such as {found[0].parent}.")
        if found:
            return [found[0], *filter(Path.is_file, map(found[0].with_name, sides))]
    if path.is_dir():
        raise DataError(
            f"{path} holds no ratings.dat, u.data or ratings.csv. "
            "Pass a MovieLens folder or zip with `--data`."
        )
    return [path]
