"""An experiment on an MLflow server. Import it only once MLflow's environment is set."""

import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from mlflow import entities
from mlflow.tracking import MlflowClient

from study.tracking.runs import TrackedRun


class Experiment:
    def __init__(self, uri: str, name: str) -> None:
        self._client = MlflowClient(uri)
        found = self._client.get_experiment_by_name(name)
        self._id = found.experiment_id if found else self._client.create_experiment(name)

    def find(self, tag: str, value: str, *, deleted_too: bool) -> Iterator[entities.Run]:
        view = entities.ViewType.ALL if deleted_too else entities.ViewType.ACTIVE_ONLY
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
