"""`dcap-study COMMAND`, the same as `python -m study.COMMAND`."""

import argparse
import sys
from importlib import import_module

from study import __version__
from study.commands import shell

COMMANDS = (
    "init",
    "prepare",
    "run",
    "train",
    "report",
    "track",
    "refit",
    "predict",
    "evaluate",
    "export",
    "serve",
)


def main() -> None:
    if sys.argv[1:2] and sys.argv[1] in COMMANDS:
        shell.main(sys.argv[1], sys.argv[2:], f"dcap-study {sys.argv[1]}")
    parser = argparse.ArgumentParser(
        "dcap-study", description="Hyperparameter studies for click-through-rate models."
    )
    parser.add_argument("--version", action="version", version=f"dcap-study {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        commands.add_parser(name, help=import_module(f"study.{name}").__doc__)
    parser.parse_args()


if __name__ == "__main__":
    main()
