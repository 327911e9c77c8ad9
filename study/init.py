"""Print a commented starter study file for a table."""

import argparse
import sys

from study.commands import shell
from study.commands.arguments import add_data_flags, add_target_flags, data_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="a file, a folder or a quoted glob")
    add_target_flags(parser, needs_label=True)
    parser.add_argument(
        "--join",
        action="append",
        default=[],
        metavar="FILE",
        help="a side table, whose key is found by its name; may be repeated",
    )
    add_data_flags(parser)


def execute(arguments: argparse.Namespace) -> None:
    given = {"path": arguments.table} | data_options(arguments)
    if arguments.join:
        given["join"] = [*given.get("join", ()), *({"path": path} for path in arguments.join)]

    from study.commands.starter_file import starter_file
    from study.watching.console import Console

    console = Console()
    with console.preparing() as progress:
        text, warnings = starter_file(given, progress)
    for warning in warnings:
        console.note(f"Warning: {warning}")
    sys.stdout.buffer.write(text.encode())  # a study file is UTF-8, whatever the terminal is


if __name__ == "__main__":
    shell.main("init")
