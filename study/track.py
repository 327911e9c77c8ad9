"""Send a run to MLflow. What the server already has is not sent again."""

import argparse
import os

from study.commands import shell
from study.errors import InputError
from study.spec import tracking_uri


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder, or a zip of one")
    parser.add_argument(
        "--mlflow", metavar="URI", help="the tracking server (default: the study's tracking.mlflow)"
    )
    parser.add_argument(
        "--experiment", metavar="NAME", help="default: the study's tracking.experiment, or its name"
    )


def execute(arguments: argparse.Namespace) -> None:
    from study.results.stored_run import StoredRun
    from study.store.folder import RunFolder
    from study.tracking.sending import send
    from study.watching.console import Console
    from study.watching.tracker import require_mlflow

    stored = StoredRun(RunFolder(arguments.run, Console().warn))
    settings = stored.spec.settings
    uri = _checked(
        arguments.mlflow or os.environ.get(tracking_uri.URI_VARIABLE) or settings.tracking.mlflow
    )
    experiment = arguments.experiment or settings.tracking.experiment or settings.name
    require_mlflow()
    sent, total = send(stored, uri, experiment)
    shown = tracking_uri.public(uri)
    print(f"MLflow:  experiment {experiment} at {shown} has {total} runs, {sent} new")


def _checked(uri: str | None) -> str:
    if uri is None:
        raise InputError("this study has no `tracking.mlflow`. Name the server with --mlflow URI.")
    try:
        return tracking_uri.checked(uri)
    except ValueError as error:
        raise InputError(f"--mlflow {error}") from None


if __name__ == "__main__":
    shell.main("track")
