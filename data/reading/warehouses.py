"""Knows the records that warehouses and table formats keep beside their data files."""

import json
import posixpath
import re
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path, PurePosixPath

from data.errors import DataError
from data.s3.client import objects_in
from data.s3.urls import SCHEME

# Redshift's and Athena's lists of files, and the marks that Spark and Hadoop leave.
_RECORDS = re.compile(
    r"(.*[-_.])?manifest|manifest\.json|[-0-9a-f]{36}-manifest\.csv|.*\.(metadata|crc)"
    r"|_(SUCCESS|(common_)?metadata|(started|committed)_.*)|.*_\$folder\$"
)
# What a table's folder holds, in the formats that keep the files of earlier versions.
_TABLE_FORMATS = {
    "_delta_log": "a Delta Lake",
    ".hoodie": "a Hudi",
    "metadata/[0-9v]*.metadata.json*": "an Iceberg",
}


def data_files(paths: list[Path]) -> list[Path]:
    """Leaves out the records, and refuses files that would give other rows than the table has."""
    _refuse_versioned_tables(paths)
    files = [path for path in paths if not _RECORDS.fullmatch(path.name)]
    for path in paths:
        if path.name.endswith("manifest") and _RECORDS.fullmatch(path.name):
            _require_listed_files(path, files)
    return files


def _refuse_versioned_tables(paths: list[Path]) -> None:
    folders = {folder.resolve() for folder in {path.parent for path in paths}}
    for folder in sorted(folders.union(*(each.parents for each in folders))):
        for mark, kind in _TABLE_FORMATS.items():
            if any(folder.glob(mark)):
                raise _refusal(str(folder), kind)


def refuse_versioned_objects(keys: list[str], listed: list[str]) -> None:
    """The same for objects on S3, since their copies would lack the marks. `listed` are the keys
    at and below the folder that was asked for."""
    folders = {str(each) for key in keys for each in PurePosixPath(key).parents[:-1]}
    top = posixpath.commonpath(listed) if keys else ""
    above = (key for each in folders if f"{top}/".startswith(f"{each}/") for key in _marks_in(each))
    for key in (*listed, *above):
        for mark, kind in _TABLE_FORMATS.items():
            folder, found, _ = key.partition(f"/{mark.partition('/')[0]}/")
            if found and folder in folders and fnmatchcase(key[len(folder) :], f"/{mark}*"):
                raise _refusal(SCHEME + folder, kind)


@lru_cache(maxsize=1024)  # a server looks at its log every second
def _marks_in(folder: str) -> list[str]:
    keys: list[str] = []
    for mark in _TABLE_FORMATS:
        with suppress(DataError):  # a user may have no right to list the folders above the data
            keys += objects_in(f"{folder}/{mark.partition('/')[0]}", recursive=False)
    return keys


def _refusal(folder: str, kind: str) -> DataError:
    return DataError(
        f"{folder} is {kind} table. Its files also hold rows that were deleted or "
        "overwritten, so they can't be read as a folder. Export the table as plain "
        "Parquet, or read it with its own library and pass the DataFrame in Python."
    )


def _require_listed_files(manifest: Path, files: list[Path]) -> None:
    """Compares the parts of a Redshift unload with its manifest, whose prefix they share."""
    try:
        urls = [entry["url"] for entry in json.loads(manifest.read_bytes())["entries"]]
        listed = {url.rpartition("/")[2] for url in urls}
    except (ValueError, KeyError, TypeError, AttributeError):  # another program's manifest
        return
    part = re.compile(re.escape(manifest.name.removesuffix("manifest")) + r"\d+(_part_\d+)?")
    stems = {name.partition(".")[0] for name in listed}  # a part may have been unpacked since
    present = {f.name.partition(".")[0] for f in files if manifest.parent in f.parents}
    if missing := sorted(stems - present):
        raise DataError(f"{manifest} lists {missing[0]}, which is missing. Download it too.")
    if stale := sorted(filter(part.fullmatch, present - stems)):
        raise DataError(
            f"{manifest} doesn't list {stale[0]}, which an earlier unload may have left there. "
            "Move it away."
        )
