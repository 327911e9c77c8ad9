"""Run a whole study. The same command resumes or extends it."""

import argparse
import math
import time

from data.s3.urls import is_url
from study.commands import shell
from study.commands.arguments import add_study_flags, seconds, spec_from
from study.commands.ending import conduct_and_print


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_flags(parser)
    parser.add_argument("--out", metavar="DIR", help="the run folder (default: runs/NAME)")
    parser.add_argument(
        "--time-budget",
        type=seconds,
        default=math.inf,
        metavar="TIME",
        help="stop after this long, as in 30m, with the best so far confirmed",
    )
    parser.add_argument(
        "--address", help="a Ray cluster's HOST:PORT, or `auto` (default: start Ray here)"
    )
    parser.add_argument(
        "--in-process", action="store_true", help="run one trial at a time here, and start no Ray"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="check the file and the data, and print the plan"
    )


def execute(arguments: argparse.Namespace) -> None:
    deadline = time.monotonic() + arguments.time_budget
    spec = spec_from(arguments)

    from study.pipeline import run_path

    path = run_path(spec, arguments.out)
    if arguments.dry_run:
        from study.commands.dry_run import print_plan
        from study.store.folder import RunFolder

        if arguments.out and is_url(arguments.out):
            path = RunFolder(arguments.out).path
        print_plan(spec, path, arguments.in_process)
        return
    options = {"address": arguments.address, "in_process": arguments.in_process}
    conduct_and_print(spec, path, "run", arguments.command_line, deadline=deadline, **options)


if __name__ == "__main__":
    shell.main("run")
