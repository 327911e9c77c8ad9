"""The confirm stage: each model's finalists are trained on fresh seeds, and the best one wins."""

from reports.analysis.finalists import still_in_doubt
from reports.records import TrialRecord
from study.spec.space import ModelSpace
from study.stages.ledger import Candidate
from study.stages.stage import Stage, Wanted

FIRST_AUTO_SEEDS = 2  # the fewest that show the noise between seeds


class ConfirmStage(Stage):
    name = "confirm"

    def plan_trials(self, space: ModelSpace) -> list[Wanted]:
        finalists, seeds = self.leaders(space), self.settings.confirm.seeds
        counts = self._seeds_earned() if seeds == "auto" else {}
        counts = {each.configuration: self.first_seeds for each in finalists} | counts
        return [
            Wanted(each, self._seed(number), number)
            for number in range(max(counts.values(), default=0))
            for each in finalists
            if number < counts[each.configuration]
        ]

    def left(self, space: ModelSpace) -> int:
        to_come = self.leaders_expected(space) - len(self.leaders(space))
        return len(self.missing(space)) + to_come * self.first_seeds

    def fewest_and_most_left(self, space: ModelSpace) -> tuple[int, int]:
        confirm, left = self.settings.confirm, self.left(space)
        finalists = sum(map(self.leaders_expected, self.ledger.active_spaces()))
        if confirm.seeds != "auto" or not left or finalists < 2:
            return left, left
        return left, self.leaders_expected(space) * confirm.max_seeds - self.done(space)

    def winner(self) -> Candidate | None:
        """The finalist that validates best on fresh seeds, among those that are fast enough if any.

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
        in_time = [entry for entry in entries if self.is_in_time(entry[2].configuration)]
        return max(in_time or entries, key=lambda entry: entry[:2])[2] if entries else None

    def is_in_time(self, configuration: str) -> bool:
        """Whether it keeps to `serving.latency_ms`. Its seeds decide, once it has any."""
        own = [each for each in self.ledger.records if each.configuration == configuration]
        return self.ledger.is_in_time(
            *(self.ledger.seeds(self.name, configuration).values() or own)
        )

    def best_seeds(self) -> dict[str, TrialRecord]:
        """For each confirmed configuration, its best trial by validation."""
        scored = [each for each in self.ledger.records if each.stage == self.name and each.best]
        return {each.configuration: each for each in sorted(scored, key=lambda each: each.score)}

    def blend_candidates(self) -> list[TrialRecord]:
        """With `ensemble`, every scored seed of the present finalists."""
        spaces = self.spec.spaces.values() if self.settings.ensemble else []
        finalists = {each.configuration for space in spaces for each in self.leaders(space)}
        own = (each for each in self.ledger.records if each.stage == self.name and each.best)
        return sorted((t for t in own if t.configuration in finalists), key=lambda t: t.trial)

    def worth_keeping(self) -> set[int]:
        """The trials whose weights a later winner or blend may need."""
        return {each.trial for each in (*self.best_seeds().values(), *self.blend_candidates())}

    @property
    def first_seeds(self) -> int:
        seeds = self.settings.confirm.seeds
        return FIRST_AUTO_SEEDS if seeds == "auto" else seeds

    def _seed(self, number: int) -> int:
        return self.settings.search.seed + 1 + number

    def _seeds_earned(self) -> dict[str, int]:
        """How many seeds each finalist of every model gets with `auto`, as the records stand.

        All start with two. After each whole round, those still in doubt get one more.
        """
        settings, spaces = self.settings, self.ledger.active_spaces()
        if not all(map(self.leaders_are_final, spaces)):
            return {}
        finalists = [each.configuration for space in spaces for each in self.leaders(space)]
        counts, most = dict.fromkeys(finalists, FIRST_AUTO_SEEDS), settings.confirm.max_seeds
        while True:
            trials = {}
            for configuration, count in counts.items():
                finished, seeds = self.ledger.seeds(self.name, configuration), range(count)
                if not all(self._seed(number) in finished for number in seeds):
                    return counts
                trials[configuration] = [finished[self._seed(number)] for number in seeds]
            may_win = {key: own for key, own in trials.items() if self.ledger.is_in_time(*own)}
            in_doubt = still_in_doubt(may_win, settings.objective, settings.margin, most)
            if not (growing := [each for each in in_doubt if counts[each] < most]):
                return counts
            counts |= {each: counts[each] + 1 for each in growing}
