"""Train one fixed configuration in this process, without Ray."""

import argparse

from study.commands import shell
from study.commands.arguments import add_study_flags, spec_from
from study.commands.ending import print_result, resumable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_flags(parser)
    parser.add_argument("--out", metavar="DIR", help="the run folder (default: runs/NAME-train)")


def execute(arguments: argparse.Namespace) -> None:
    from study.spec.single import single_trial

    spec = single_trial(spec_from(arguments))

    from models.fast.allocator import keep_freed_memory
    from study.pipeline import conduct, run_path

    keep_freed_memory()  # the Python API doesn't, since it would affect the caller's process
    path = run_path(spec, arguments.out, "-train")
    with resumable(path, arguments.command_line):
        print_result(conduct(spec, path, "train", in_process=True))


if __name__ == "__main__":
    shell.main("train")
