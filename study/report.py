"""Rebuild a run's report and tables from its records, also while it runs."""

import argparse

from study.commands import shell
from study.commands.ending import print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")


def execute(arguments: argparse.Namespace) -> None:
    from study.display.console import Console
    from study.results.outputs import write_outputs
    from study.store.folder import RunFolder

    print_result(write_outputs(RunFolder(arguments.run, Console().note)))


if __name__ == "__main__":
    shell.main("report")
