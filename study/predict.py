"""Score raw rows with a run's winner."""

import argparse
import sys

from study.commands import shell
from study.commands.arguments import add_model_flags, positive
from study.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    parser.add_argument(
        "--input", required=True, metavar="FILE", help="rows, in any format that training reads"
    )
    parser.add_argument(
        "--output", required=True, metavar="FILE", help="the same rows, plus `probability`"
    )
    parser.add_argument("--top", type=positive, metavar="K", help="keep only the K likeliest rows")
    parser.add_argument("--per", metavar="COLUMN", help="keep them for each user or query")
    parser.add_argument("--encoding", help="the input's text encoding, if it is not the data's")


def execute(arguments: argparse.Namespace) -> None:
    if arguments.per and not arguments.top:
        raise InputError("--per needs --top, the number of rows to keep for each")

    from study.api import load_model

    model = load_model(arguments.run, trust_code=arguments.trust_code)
    rows = model.predict_file(
        arguments.input, arguments.output, arguments.top, arguments.per, encoding=arguments.encoding
    )
    print(f"Wrote {rows:,} rows to {arguments.output}", file=sys.stderr)


if __name__ == "__main__":
    shell.main("predict")
