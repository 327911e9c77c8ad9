"""Readers of file formats. `open_tables` chooses the reader for each file."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import or_
from pathlib import Path
from typing import Any

import pyarrow as pa

from data.errors import DataError, EmptyFileError
from data.option_types import ReadingOptions
from data.reading.columnar import ParquetReader
from data.reading.delimited import DelimitedReader
from data.reading.files import FORMATS, format_suffix, partition_values
from data.reading.sparse import LIBFM_ENTRY, JsonLinesReader, LibfmReader
from data.reading.streams import TextFile
from data.reading.table import Layout, TableReader

_UNREADABLE = {
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z", ".xz", ".rar"), "Unpack it first"),
    **dict.fromkeys(
        (".xlsx", ".xls", ".ods", ".h5", ".npz", ".pkl", ".feather", ".orc", ".avro"),
        "Save it as CSV or Parquet",
    ),
}


def open_tables(
    paths: Sequence[Path], options: ReadingOptions, layout: Layout
) -> dict[Path, TableReader]:
    """Opens the files of one table, and leaves out those that are empty, unless all are."""
    tables, empty = {}, None
    for path in paths:
        try:
            tables[path] = open_table(path, options, layout)
        except EmptyFileError as error:
            empty = empty or error
    if empty and not tables:
        raise empty
    keyed: list[Any] = [table for table in tables.values() if getattr(table, "is_keyed", False)]
    if len({type(table) for table in keyed}) == 1:  # a key may occur in only some of the files
        keys = reduce(or_, (each.keys for each in keyed))
        for each in keyed:
            each.use_keys(keys)
    for path, table in tables.items():
        for name, value in _wanted_partitions(path, layout).items():
            if layout.find(name, table.inputs) is None:
                table.inputs[name] = partial(lambda v, cells: pa.repeat(v, len(cells[0])), value)
    return tables


def open_table(
    path: Path, options: ReadingOptions, layout: Layout, name: str | None = None
) -> TableReader:
    name, suffix = name or str(path), format_suffix(path)
    if options.format is None and suffix in _UNREADABLE:
        raise DataError(f"{name}: {suffix} files aren't read. {_UNREADABLE[suffix]}.")
    file = TextFile(path, name, options.encoding)
    in_folders = _wanted_partitions(path, layout)
    layout = replace(layout, wanted=[each for each in layout.wanted if each not in in_folders])
    match options.format or FORMATS.get(suffix) or _format_of_content(file, options):
        case "libfm":
            return LibfmReader(file, layout)
        case "jsonl":
            return JsonLinesReader(file, layout)
        case "parquet":
            return ParquetReader(path, name, options.decimal)
        case _:
            return DelimitedReader(file, options, layout)


def _wanted_partitions(path: Path, layout: Layout) -> dict[str, str]:
    return {name: value for name, value in partition_values(path).items() if name in layout.wanted}


def _format_of_content(file: TextFile, options: ReadingOptions) -> str:
    with file.path.open("rb") as raw:
        if raw.read(5) == b"PAR1\x15":  # Athena's files have no suffix
            return "parquet"
    line = next((line for line in file.lines() if line.strip()[:1] not in ("", "#")), "").strip()
    if re.fullmatch(r'\{\s*".*\}', line):
        return "jsonl"
    is_libfm = re.fullmatch(rf"[^\s,;|]+( +{LIBFM_ENTRY})+( *#.*)?", line) and "," not in line
    return "libfm" if is_libfm and options.separator is None else "csv"
