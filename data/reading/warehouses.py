"""Knows the records that warehouses and table formats keep beside their data files."""

import json
import re
from pathlib import Path

from data.errors import DataError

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
                raise DataError(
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
