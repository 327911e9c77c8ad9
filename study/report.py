"""Rebuild a run's report and tables from its records, also while it runs. Or compare runs."""

import argparse
from pathlib import Path

from data.s3.urls import is_url, spelt
from study.commands import shell
from study.commands.ending import print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", metavar="RUN", nargs="+", help="a run folder, or a zip of one; several are compared"
    )
    parser.add_argument(
        "--out", metavar="FILE", help="a .html, .md, .tex or .csv file for the comparison"
    )


def execute(arguments: argparse.Namespace) -> None:
    from study.results.result import report
    from study.store.folder import RunFolder
    from study.watching.console import Console

    if len(arguments.runs) == 1 and arguments.out is None:
        print_result(report(RunFolder(arguments.runs[0], Console().warn)))
        return

    from reports.wording.runs import answer
    from study.results.comparing import compare_folders

    compared = compare_folders(arguments.runs, arguments.out, Console().warn)
    print(*answer(compared), sep="\n")
    if arguments.out:
        out = Path(arguments.out).expanduser()
        print(f"Report:  {spelt(out if is_url(out) else out.resolve())}")


if __name__ == "__main__":
    shell.main("report")
