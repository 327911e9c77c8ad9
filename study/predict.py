"""Score raw rows with a run's winner."""

import argparse
import sys
import warnings

from data.errors import DataWarning
from data.options import SPLITS, EvaluationOptions, ScoringOptions, checked
from study.commands import shell
from study.commands.arguments import (
    add_data_flags,
    add_log_flag,
    add_model_flags,
    add_negative_rate_flag,
    data_options,
    positive,
)
from study.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    rows = parser.add_mutually_exclusive_group(required=True)
    rows.add_argument("--input", metavar="FILE", help="rows, in any format that training reads")
    rows.add_argument("--split", choices=SPLITS, help="those rows of the study's own data")
    parser.add_argument("--data", metavar="PATH", help="for --split, if the data has moved")
    parser.add_argument(
        "--output", required=True, metavar="FILE", help="the same rows, plus `probability`"
    )
    parser.add_argument("--top", type=positive, metavar="K", help="keep only the K likeliest rows")
    parser.add_argument("--per", metavar="COLUMN", help="keep them for each user or query")
    add_log_flag(parser, "labelled rows that bring the model's past up to date")
    add_negative_rate_flag(parser, "the files of --log")
    add_data_flags(parser)


def execute(arguments: argparse.Namespace) -> None:
    if arguments.per and not arguments.top:
        raise InputError("--per needs --top, the number of rows to keep for each")
    if arguments.data and not arguments.split:
        raise InputError("--data is for --split. Name other rows with --input.")
    if arguments.split and (arguments.log or data_options(arguments)):
        raise InputError("--split reads the data as the study did, and takes no log or notation")

    kind = EvaluationOptions if arguments.log else ScoringOptions
    notation = checked(kind, data_options(arguments)).model_dump(exclude_unset=True)

    from study.api import load_model

    model = load_model(arguments.run, label=arguments.model, trust_code=arguments.trust_code)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        try:
            wanted = arguments.output, arguments.top, arguments.per
            if arguments.split:
                rows = model.predict_split(arguments.split, *wanted, data=arguments.data)
            else:
                rows = model.predict_file(arguments.input, *wanted, log=arguments.log, **notation)
        finally:
            for warning in caught:
                print(f"Warning: {warning.message}", file=sys.stderr)
    print(f"Wrote {rows:,} rows to {arguments.output}", file=sys.stderr)


if __name__ == "__main__":
    shell.main("predict")
