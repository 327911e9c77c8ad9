"""Rebuild a run's report and tables from its records, also while it runs."""

import argparse

from study.commands import shell
from study.commands.ending import print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder, or a zip of one")


def execute(arguments: argparse.Namespace) -> None:
    from study.commands.console import Console
    from study.pipeline import report
    from study.store.folder import RunFolder

    print_result(report(RunFolder(arguments.run, Console().warn)))


if __name__ == "__main__":
    shell.main("report")
