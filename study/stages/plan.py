"""The three stages as one queue, so that a free worker always gets whatever can start."""

import random
from collections.abc import Collection, Iterable
from pathlib import Path

from reports.inputs import Stage
from study.spec.space import ModelSpace
from study.spec.study import StudySpec, respell
from study.stages.search import Search
from study.stages.standings import Candidate, Standings, Wanted
from study.store.records import Origin, TrialRecord, TrialSpec


class Plan:
    def __init__(
        self,
        spec: StudySpec,
        records: Iterable[TrialRecord],
        unfinished: Iterable[TrialSpec],
        next_number: int,
    ) -> None:
        self.spec = spec
        self.standings = Standings(spec, records)
        self.running: dict[int, TrialSpec] = {}
        # Set when time is short: the best so far goes on to be confirmed, and the rest waits.
        self.confirm_only = False
        self._waiting = {trial.trial: trial for trial in unfinished}
        self._next_number = next_number
        self._searches = {
            label: Search(spec, space) for label, space in spec.spaces.items() if space.searched
        }
        for label, search in self._searches.items():
            for record in self.standings.searches[label]:
                search.note_finished(record)
        for trial in self._waiting.values():
            if trial.stage == "search":
                self._searches[trial.model].note_started(trial)

    def has_work(self) -> bool:
        return bool(self._open_searches() or self._next_wanted())

    def is_over(self) -> bool:
        return not self.running and not self.has_work()

    def start_next(self) -> TrialSpec | None:
        if spaces := self._open_searches():
            # Models take turns, so that a study cut short has treated them alike.
            trial = self._search_trial(min(spaces, key=self._searches_started))
        elif wanted := self._next_wanted():
            resumed = (each for each in self._waiting.values() if _key(each) == wanted.key)
            trial = next(resumed, None) or self._new_trial(*wanted)
        else:
            return None
        self._waiting.pop(trial.trial, None)
        self.running[trial.trial] = trial
        return trial

    def finish(self, record: TrialRecord) -> None:
        del self.running[record.trial]
        self.standings.add(record)
        if record.stage == "search":
            self._searches[record.model].note_finished(record)

    def put_back(self, number: int) -> None:
        self._waiting[number] = self.running.pop(number)

    def _active_spaces(self) -> list[ModelSpace]:
        return [space for space in self.spec.spaces.values() if not self.standings.given_up(space)]

    def _running_searches(self, space: ModelSpace) -> int:
        return sum(t.stage == "search" and t.model == space.label for t in self.running.values())

    def _searches_started(self, space: ModelSpace) -> int:
        return len(self.standings.searches[space.label]) + self._running_searches(space)

    def _open_searches(self) -> list[ModelSpace]:
        return [
            space
            for space in ([] if self.confirm_only else self._active_spaces())
            if self.standings.search_left(space) > self._running_searches(space)
        ]

    def _search_trial(self, space: ModelSpace) -> TrialSpec:
        for trial in self._waiting.values():
            if trial.stage == "search" and trial.model == space.label:
                return trial
        search, settings = self._searches[space.label], self.spec.settings.search
        params, origin = search.propose()
        candidate = Candidate(space.label, params, space.configuration(params))
        draw = random.Random(f"{settings.seed} {candidate.configuration}").random()
        audited = bool(settings.asha and self.spec.rungs(space) and draw < settings.asha.audit)
        trial = self._new_trial("search", candidate, settings.seed, origin, audited)
        search.note_started(trial)
        return trial

    def _next_wanted(self) -> Wanted | None:
        standings = self.standings
        ready = [
            space
            for space in self._active_spaces()
            if self.confirm_only or not standings.search_left(space)
        ]
        grid = []
        if self.spec.grid_space in ready and not self.confirm_only:
            grid = [each for each in standings.wanted_grid() if not standings.has(each)]
        if grid:
            ready = [space for space in ready if not standings.chosen_by_grid(space)]
        running = {_key(trial) for trial in self.running.values()}
        return self._first_missing(grid, running) or self._first_missing(
            standings.wanted_confirm(ready), running
        )

    def _first_missing(self, wanted: list[Wanted], running: Collection[object]) -> Wanted | None:
        missing = (each for each in wanted if not self.standings.has(each))
        return next((each for each in missing if each.key not in running), None)

    def _new_trial(
        self,
        stage: Stage,
        candidate: Candidate,
        seed: int,
        origin: Origin = "planned",
        audited: bool = False,
    ) -> TrialSpec:
        self._next_number += 1
        architecture = self.spec.spaces[candidate.model].architecture
        return TrialSpec(
            trial=self._next_number - 1,
            stage=stage,
            architecture=respell(architecture, lambda path: Path(path).name),
            seed=seed,
            objective=self.spec.settings.objective,
            origin=origin,
            audited=audited,
            **candidate._asdict(),
        )


def _key(trial: TrialSpec) -> tuple[Stage, str, int]:
    return trial.stage, trial.configuration, trial.seed
