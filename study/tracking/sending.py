"""Sends MLflow the runs that it lacks. Import it only after `study.track` has set the environment.

The server is the only memory of what was sent. Each run carries its record's key, and gets its
final status last, so a run that a kill left half sent is found and completed.
"""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from mlflow import entities
from mlflow.tracking import MlflowClient

from study.results.result import StudyResult
from study.results.status import status_of
from study.store.resuming import first_start
from study.tracking.runs import TrackedRun, answer_tags, blend_run, trial_run, winner_figures

_STUDY, _RECORD, _PARENT = "dcap.study", "dcap.record", "mlflow.parentRunId"


def send(result: StudyResult, uri: str, experiment: str) -> tuple[int, int]:
    """Returns how many runs were sent now, and how many the study has."""
    server, records = _Experiment(uri, experiment), result._plan.ledger.records
    own = _study_run(result)
    found = server.find(_STUDY, own.key, entities.ViewType.ACTIVE_ONLY)
    parent = next((each.info.run_id for each in found), None)
    parent = parent or server.create(own, {_STUDY: own.key})

    runs = [trial_run(record) for record in records]
    runs += [blend_run(result._blend, own.finished)] if result._blend else []
    # Deleted runs count too, so that one which somebody has deleted does not come back.
    children = server.find(_PARENT, parent, entities.ViewType.ALL)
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
        from reports.outputs import render  # slow, and most sends are of a running study

        server.attach(parent, render(result._study, status_of(result._plan, result._source)))
    server.fill(parent, own)
    return sent, len(runs)


def _study_run(result: StudyResult) -> TrackedRun:
    records, settings = result._plan.ledger.records, result._plan.spec.settings
    started = first_start(result._facts, records)
    tags = {
        "dcap.objective": settings.objective,
        "dcap.data_fingerprint": result._facts.dataset["fingerprint"],
    }
    status, figures = "RUNNING", []
    if not result._source.has_other_driver():
        status = "FINISHED" if result.finished else "KILLED"
        status = "FAILED" if result.finished and not any(each.best for each in records) else status
        tags |= answer_tags(result.summary)
        figures = winner_figures(result.summary, step=max((r.trial for r in records), default=0))
    finished = records[-1].finished if records else started
    return TrackedRun(repr(started), settings.name, status, started, finished, {}, tags, figures)


class _Experiment:
    def __init__(self, uri: str, name: str) -> None:
        self._client = MlflowClient(uri)
        found = self._client.get_experiment_by_name(name)
        self._id = found.experiment_id if found else self._client.create_experiment(name)

    def find(self, tag: str, value: str, view: int) -> Iterator[entities.Run]:
        query, token = f"tags.`{tag}` = '{value}'", None
        while True:
            page = self._client.search_runs([self._id], query, view, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def create(self, run: TrackedRun, tags: dict[str, str]) -> str:
        created = self._client.create_run(self._id, _milliseconds(run.started), tags, run.name)
        return str(created.info.run_id)

    def fill(self, run_id: str, run: TrackedRun) -> None:
        # MLflow ignores a figure that it already has with the same time and step.
        time = _milliseconds(run.finished)
        self._client.log_batch(
            run_id,
            [entities.Metric(name, value, time, step) for name, value, step in run.figures],
            [entities.Param(*each) for each in run.params.items()],
            [entities.RunTag(*each) for each in run.tags.items()],
            synchronous=True,
        )
        if run.status == "RUNNING":
            self._client.update_run(run_id, run.status)
        else:
            self._client.set_terminated(run_id, run.status, time)

    def attach(self, run_id: str, files: Mapping[str, str]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name, text in files.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            self._client.log_artifacts(run_id, folder)


def _milliseconds(moment: float) -> int:
    return round(1000 * moment)
