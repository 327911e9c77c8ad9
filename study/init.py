"""Print a commented starter study file for a table."""

import argparse
import sys

from study.commands import shell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="a file, a folder or a quoted glob")
    parser.add_argument(
        "--label",
        required=True,
        metavar="COLUMN",
        help="the column to predict; without a header, its position from 0",
    )
    parser.add_argument(
        "--positive", metavar="VALUE", help="the positive label, or a threshold such as '> 3'"
    )
    parser.add_argument("--encoding", help="the text encoding, if it is not UTF-8")


def execute(arguments: argparse.Namespace) -> None:
    from study.commands.console import Console
    from study.commands.starter_file import starter_file

    reading = {"positive": arguments.positive, "encoding": arguments.encoding}
    with Console().preparing() as progress:
        text = starter_file(arguments.table, arguments.label, **reading, progress=progress)
    sys.stdout.buffer.write(text.encode())  # a study file is UTF-8, whatever the terminal is


if __name__ == "__main__":
    shell.main("init")
