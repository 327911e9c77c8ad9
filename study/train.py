"""Train one fixed configuration in this process, without Ray."""

import argparse

from study.commands import shell
from study.commands.arguments import add_study_flags, spec_from
from study.commands.ending import conduct_and_print


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_flags(parser)
    parser.add_argument("--out", metavar="DIR", help="the run folder (default: runs/NAME-train)")


def execute(arguments: argparse.Namespace) -> None:
    from study.spec.load import single_trial

    spec = single_trial(spec_from(arguments))

    from study.pipeline import run_path

    path = run_path(spec, arguments.out, "-train")
    conduct_and_print(spec, path, "train", arguments.command_line, in_process=True)


if __name__ == "__main__":
    shell.main("train")
