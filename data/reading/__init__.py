"""Readers of file formats. `open_table` chooses the reader for a file."""

from pathlib import Path

from data.errors import DataError
from data.files import COMPRESSIONS
from data.options import ReadingOptions
from data.reading.columnar import ParquetReader
from data.reading.streams import TextFile
from data.reading.table import Layout, TableReader
from data.reading.unquoted import DoubleColonReader, LibfmReader

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_FORMATS = {
    **dict.fromkeys(PARQUET_SUFFIXES, "parquet"),
    **dict.fromkeys((".libfm", ".libsvm", ".svm"), "libfm"),
}
TELLING_SUFFIXES = (".csv", ".tsv", *_FORMATS)
_UNREADABLE = {
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z", ".xz", ".rar"), "Unpack it first"),
    **dict.fromkeys(
        (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".h5", ".npz", ".pkl", ".feather"),
        "Save it as CSV or Parquet",
    ),
}


def format_suffix(path: Path) -> str:
    """`.csv` for clicks.CSV.gz."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path).suffix.lower()


def open_table(
    path: Path, options: ReadingOptions, layout: Layout, name: str | None = None
) -> TableReader:
    name, suffix = name or str(path), format_suffix(path)
    if options.format is None and suffix in _UNREADABLE:
        raise DataError(f"{name}: {suffix} files aren't read. {_UNREADABLE[suffix]}.")
    file = TextFile(path, name, options.encoding)
    kind = options.format or _FORMATS.get(suffix)
    if kind == "libfm":
        return LibfmReader(file)
    table: TableReader
    if kind == "parquet":
        table = ParquetReader(path, name)
    elif options.separator == "::" or (suffix == ".dat" and "::" in next(file.lines(), "")):
        table = DoubleColonReader(file, layout)
    else:
        from data.reading.delimited import DelimitedReader  # DuckDB is slow to import

        return DelimitedReader(file, options, layout)
    table.use_decimal_mark(options.decimal, layout)
    return table
