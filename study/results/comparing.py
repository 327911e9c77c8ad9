"""Compares runs from their records, and writes the comparison to a file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from reports import tables
from reports.analysis.findings import findings
from reports.analysis.runs import Run, RunComparison, compare
from reports.exports.latex import latex
from reports.exports.markdown import markdown
from reports.exports.runs import run_tables
from reports.page.document import template
from study.errors import InputError
from study.results.stored_run import StoredRun
from study.spec.space import Range
from study.spec.study import portable
from study.store.folder import RunFolder, write_file

_FORMATS: dict[str, Callable[[RunComparison], str]] = {
    ".html": lambda runs: template("runs.html").render(compared=runs, tables=run_tables(runs)),
    ".md": lambda runs: markdown(run_tables(runs)),
    ".tex": lambda runs: latex(run_tables(runs)),
    ".csv": lambda runs: tables.as_csv(tables.run_pairs(runs)),
}


def compare_folders(
    paths: Sequence[str | Path], out: str | Path | None, warn: Callable[[str], None]
) -> RunComparison:
    if isinstance(paths, str | Path) or len(paths) < 2:
        raise InputError("a comparison needs two or more runs; one run has its own report.html")
    file = None if out is None else Path(out).expanduser()
    if file and (file.suffix.lower() not in _FORMATS or file.is_dir()):
        raise InputError(f"{file} should be a file that ends in one of {', '.join(_FORMATS)}")
    folders = [RunFolder(path, warn) for path in paths]
    if file and file.resolve().parent in (folder.path for folder in folders):
        raise InputError(f"{file} is inside a run, whose own files it may replace. Choose another.")
    stored, names = list(map(StoredRun, folders)), _names([folder.path for folder in folders])
    searched = {
        (k, name) for run in stored for k, s in run.spec.spaces.items() for name in s.searched
    }
    compared = compare([_run(run, name, searched) for run, name in zip(stored, names, strict=True)])
    if file:
        write_file(file, _FORMATS[file.suffix.lower()](compared))
    return compared


def _names(paths: list[Path]) -> list[str]:
    """The folders' names, with as many of the folders above as it takes to tell them apart."""
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        names = [Path(*path.parts[-depth:]).as_posix() for path in paths]
        for candidates in ([name.removesuffix(".zip") for name in names], names):
            if len(set(candidates)) == len(paths):
                return candidates
    raise InputError(f"{max(paths, key=paths.count)} is given twice")


def _run(run: StoredRun, name: str, searched: set[tuple[str, str]]) -> Run:
    """Of its models' options, it has those that any run searches. The winners show the others."""
    document, _ = portable(run.spec)
    document |= {"models": list(document["models"])}
    del document["name"], document["resources"]
    ranges = {
        f"range of {label}'s {option}": each.written()
        if isinstance(each, Range)
        else list(each.values)
        for label, space in run.spec.spaces.items()
        for option, each in space.dimensions.items()
        if (label, option) in searched
    }
    return Run(name, findings(run.study), dict(_dotted(document)) | ranges)


def _dotted(section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
