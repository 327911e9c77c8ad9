"""The search as an Optuna journal, for optuna-dashboard. It is written and never read."""

import json
from collections.abc import Iterable
from typing import Any

import optuna
from optuna.storages.journal import BaseJournalBackend, JournalStorage

from study.stages.distributions import direction, to_optuna
from study.stages.standings import Standings


class _InMemory(BaseJournalBackend):
    """Optuna's file backend syncs each entry to disk, and can't be replaced in one step."""

    def __init__(self) -> None:
        self.entries: list[dict[str, Any]] = []

    def read_logs(self, log_number_from: int) -> Iterable[dict[str, Any]]:
        return self.entries[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self.entries += logs


def journal(standings: Standings) -> str:
    """One Optuna study per searched model, named by its label."""
    backend = _InMemory()
    storage = JournalStorage(backend)
    goal = direction(standings.spec.settings.objective)
    for label, space in standings.spec.spaces.items():
        if records := standings.searches[label]:
            study = optuna.create_study(storage=storage, study_name=label, direction=goal)
            study.add_trials(to_optuna(space, record) for record in records)
    return "".join(json.dumps(entry, separators=(",", ":")) + "\n" for entry in backend.entries)
