"""Write a run's winner as ONNX, with its vocabulary beside it."""

import argparse

from data.s3.copies import url_of
from data.s3.urls import spelt
from study.commands import shell
from study.commands.arguments import add_model_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    parser.add_argument(
        "--output",
        metavar="PATH",
        help="a folder, or a file that ends in .onnx (default: RUN/onnx/model.onnx)",
    )


def execute(arguments: argparse.Namespace) -> None:
    from study.api import load_model
    from study.store.model_folder import find_model

    model = load_model(arguments.run, label=arguments.model, trust_code=arguments.trust_code)
    beside = find_model(arguments.run).resolve().with_name("onnx")
    print(spelt(model.export_onnx(arguments.output or url_of(beside) or beside)))


if __name__ == "__main__":
    shell.main("export")
