"""Send a run to MLflow. What the server already has is not sent again."""

import argparse
import os
import textwrap

from study.commands import shell
from study.errors import InputError, StudyError
from study.spec import tracking_uri

_FORCED = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # a repeated request could create a run twice
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_DEFAULTS = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "20"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder, or a zip of one")
    parser.add_argument(
        "--mlflow", metavar="URI", help="the tracking server (default: the study's tracking.mlflow)"
    )
    parser.add_argument(
        "--experiment", metavar="NAME", help="default: the study's tracking.experiment, or its name"
    )


def execute(arguments: argparse.Namespace) -> None:
    import filelock

    from data.cache import cache_folder, key_of
    from study.results.result import load_result
    from study.store.folder import RunFolder
    from study.store.resuming import first_start
    from study.watching.console import Console
    from study.watching.tracker import require_mlflow

    result = load_result(RunFolder(arguments.run, Console().warn))
    settings = result._plan.spec.settings
    uri = _checked(
        arguments.mlflow or os.environ.get(tracking_uri.URI_VARIABLE) or settings.tracking.mlflow
    )
    experiment = arguments.experiment or settings.tracking.experiment or settings.name
    require_mlflow()
    for_client, shown = _configure_client(uri), tracking_uri.public(uri)
    # Two senders of one study, such as a killed driver's and the next one's, could add a run twice.
    study_key = key_of(first_start(result._facts, result._plan.ledger.records))
    try:
        with filelock.FileLock(cache_folder() / "tracking" / f"{study_key}.lock"):
            from study.tracking.sending import send

            sent, total = send(result, for_client, experiment)
    except Exception as error:  # MLflow passes on the errors of whichever store it uses
        cause = textwrap.shorten(tracking_uri.without_secrets(_root_cause(error), uri), 300)
        raise StudyError(f"cannot send to MLflow at {shown}: {cause}") from None
    print(f"MLflow:  experiment {experiment} at {shown} has {total} runs, {sent} new")


def _checked(uri: str | None) -> str:
    if uri is None:
        raise InputError("this study has no `tracking.mlflow`. Name the server with --mlflow URI.")
    try:
        return tracking_uri.checked(uri)
    except ValueError as error:
        raise InputError(f"--mlflow {error}") from None


def _configure_client(uri: str) -> str:
    """MLflow takes its settings from the environment. Returns the URI to give it."""
    os.environ.update(_DEFAULTS | dict(os.environ) | _FORCED)
    if not uri.lower().startswith("http"):
        return uri
    user, password = tracking_uri.user_and_password(uri)
    if user or password:
        os.environ.update(MLFLOW_TRACKING_USERNAME=user, MLFLOW_TRACKING_PASSWORD=password)
    return tracking_uri.public(uri)


def _root_cause(error: BaseException) -> str:
    """A refused connection comes wrapped in four errors, each of which repeats the one within."""
    inner: BaseException | None = error
    while inner is not None:
        if isinstance(inner, ConnectionError | TimeoutError):
            return inner.strerror or str(inner)
        inner = inner.__cause__ or inner.__context__
    return str(error) or type(error).__name__


if __name__ == "__main__":
    shell.main("track")
