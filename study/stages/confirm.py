"""The confirm stage: each model's finalists are trained on fresh seeds, and the best one wins."""

from study.spec.space import ModelSpace
from study.stages.stage import Candidate, Stage, Wanted
from study.store.records import TrialRecord, merit


class ConfirmStage(Stage):
    name = "confirm"

    def plan_trials(self, space: ModelSpace) -> list[Wanted]:
        finalists, first_seed = self.leaders(space), self.settings.search.seed + 1
        rounds = range(self.settings.confirm.seeds)
        return [Wanted(each, first_seed + n, n) for n in rounds for each in finalists]

    def left(self, space: ModelSpace) -> int:
        return self.leaders_expected(space) * self.settings.confirm.seeds - self.done(space)

    def winner(self) -> Candidate | None:
        """The finalist that validates best on fresh seeds.

        A model with no such result yet competes with its score from an earlier stage. Otherwise a
        baseline would lead only because it was confirmed first.
        """
        entries = []  # whether it is or can still be confirmed, its rank, and the finalist
        for space in self.spec.spaces.values():
            finalists = self.leaders(space)
            ranks = [(self.ledger.rank(self.name, each.configuration), each) for each in finalists]
            if confirmed := [(True, rank, each) for rank, each in ranks if rank[0]]:
                entries += confirmed
                continue
            waiting = [each.candidate for each in self.missing(space)]
            for each in finalists:
                earlier = (
                    self.ledger.rank(stage, each.configuration) for stage in ("search", "grid")
                )
                if rank := next((rank for rank in earlier if rank[0]), None):
                    entries.append((each in waiting or not self.settings.confirm.seeds, rank, each))
        return max(entries, key=lambda entry: entry[:2])[2] if entries else None

    def best_seeds(self) -> dict[str, TrialRecord]:
        """For each confirmed configuration, its best trial by validation."""
        own = (each for each in self.ledger.records if each.stage == self.name)
        scored = [(merit(each.best, each.objective), each) for each in own if each.best]
        scored.sort(key=lambda pair: pair[0])
        return {record.configuration: record for _, record in scored}
