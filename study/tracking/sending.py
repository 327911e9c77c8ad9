"""Sends MLflow the runs that it lacks.

The server is the only memory of what was sent. Each run carries its record's key, and gets its
final status last, so a run that a kill left half sent is found and completed.
"""

import os
import textwrap

import filelock

from data.cache import cache_folder, key_of
from study.errors import StudyError
from study.results.stored_run import StoredRun
from study.spec import tracking_uri
from study.tracking.runs import TrackedRun, blend_run, study_run, trial_run

_STUDY, _RECORD, _PARENT = "dcap.study", "dcap.record", "mlflow.parentRunId"
_FORCED = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # a repeated request could create a run twice
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_ALLOW_FILE_STORE": "true",  # without which MLflow refuses a `file:` URI
}


def send(stored: StoredRun, uri: str, experiment: str) -> tuple[int, int]:
    """Returns how many runs were sent now, and how many the study has.

    It changes the environment, from which MLflow takes its settings, so it needs its own process.
    """
    own = study_run(stored)
    runs = [trial_run(record) for record in stored.plan.ledger.records]
    runs += [blend_run(stored.blend, own.finished)] if stored.blend else []
    try:
        # Two senders, such as a killed driver's and the next one's, could add a run twice.
        with filelock.FileLock(cache_folder() / "tracking" / f"{key_of(own.started)}.lock"):
            return _send_missing(stored, own, runs, _configure_client(uri), experiment), len(runs)
    except Exception as error:  # MLflow passes on the errors of whichever store it uses
        cause = textwrap.shorten(tracking_uri.without_secrets(_root_cause(error), uri), 300)
        raise StudyError(f"cannot send to MLflow at {tracking_uri.public(uri)}: {cause}") from None


def _send_missing(
    stored: StoredRun, own: TrackedRun, runs: list[TrackedRun], uri: str, experiment: str
) -> int:
    from study.tracking.experiment import Experiment

    server = Experiment(uri, experiment)
    found = server.find(_STUDY, own.key, deleted_too=False)
    parent = next((each.info.run_id for each in found), None)
    parent = parent or server.create(own, {_STUDY: own.key})
    server.fill(parent, own)  # first, so that the answer is there even if all that follows fails

    # Deleted runs count too, so that one which somebody has deleted does not come back.
    children = server.find(_PARENT, parent, deleted_too=True)
    known = {each.data.tags.get(_RECORD): each.info for each in children}
    sent = 0
    for run in runs:
        begun = known.get(run.key)
        if begun is None:
            server.fill(server.create(run, {_PARENT: parent, _RECORD: run.key}), run)
        elif begun.status == "RUNNING" and begun.lifecycle_stage == "active":
            server.fill(begun.run_id, run)
        else:
            continue
        sent += 1
    if own.status != "RUNNING":
        server.attach(parent, stored.files())
    return sent


def _configure_client(uri: str) -> str:
    """Returns the URI to give to MLflow."""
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
