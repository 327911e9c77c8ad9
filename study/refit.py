"""Train a run's saved model again on all rows, or further on new ones."""

import argparse
import shlex

from study.commands import shell
from study.commands.arguments import (
    add_data_flags,
    add_log_flag,
    add_model_flags,
    add_negative_rate_flag,
    data_options,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    parser.add_argument("--data", metavar="PATH", help="the rows, in place of the study's data")
    parser.add_argument(
        "--warm", action="store_true", help="go on from the saved weights, on new rows alone"
    )
    parser.add_argument(
        "--forget-after",
        metavar="TIME",
        help="with --warm, drop the ids that had no row for this long (default: 365d)",
    )
    add_log_flag(parser, "with --warm, earlier labelled rows that count only for the model's past")
    parser.add_argument(
        "--join",
        action="append",
        default=[],
        metavar="FILE",
        help="with --warm, a whole side table that replaces the model's of the same name",
    )
    parser.add_argument(
        "--out", required=True, metavar="DIR", help="a new folder, or that of an earlier refit"
    )
    add_negative_rate_flag(parser, "the rows")
    add_data_flags(parser)


def execute(arguments: argparse.Namespace) -> None:
    changes = data_options(arguments)

    from study.api import refit_model

    model = refit_model(
        arguments.run,
        out=arguments.out,
        data=arguments.data,
        warm=arguments.warm,
        log=arguments.log,
        join=arguments.join,
        forget_after=arguments.forget_after,
        overrides={f"data.{key}": value for key, value in changes.items()},
        label=arguments.model,
        trust_code=arguments.trust_code,
    )
    assert model.refit is not None
    name, rows = arguments.model or model.label, "new rows" if arguments.warm else "rows"
    print(
        f"Saved in {arguments.out}: {name} of the study {model.refit['study']!r}, refitted "
        f"on {model.refit['rows']:,} {rows}.\nIt has no test figure. To measure it on later rows:\n"
        f"  python -m study.evaluate {shlex.quote(arguments.out)} --input FILE"
    )


if __name__ == "__main__":
    shell.main("refit")
