"""What all stages share. A stage takes the best configurations of the stage before it, says which
trials it wants for them, and hands its own best configurations on."""

from typing import ClassVar, NamedTuple

from reports.records import Origin, TrialRecord, TrialSpec
from study.spec.space import ModelSpace
from study.spec.study import StudySpec
from study.stages.ledger import Candidate, Ledger


class Wanted(NamedTuple):
    """A trial that a stage asks for. It gets a number only when it starts."""

    candidate: Candidate
    seed: int
    round: int = 0  # lower rounds start first, so that a study cut short has even seed counts
    origin: Origin = "planned"
    audited: bool = False


class Stage:
    """A new stage sets `name` and overrides `plan_trials`. If it chooses among configurations, it
    also overrides `choose_leaders`, `leaders_are_final` and `leaders_expected`. A method that takes
    a `space` answers for that one model."""

    name: ClassVar[str]
    previous: "Stage"  # the first stage has none

    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.spec, self.settings = ledger, ledger.spec, ledger.spec.settings
        self.cut_short = False  # set when the rest of a time budget belongs to later stages
        self._wanted: dict[str, list[Wanted]] = {}
        self._leaders: dict[str, list[Candidate]] = {}

    @classmethod
    def applies_to(cls, spec: StudySpec) -> bool:
        return True

    def plan_trials(self, space: ModelSpace) -> list[Wanted]:
        """Every trial that the stage wants as the records stand now, finished or not."""
        return []

    def choose_leaders(self, space: ModelSpace) -> list[Candidate]:
        """The configurations that go on to the next stage, the best first."""
        return self.previous.leaders(space)

    def leaders_are_final(self, space: ModelSpace) -> bool:
        return self.previous.leaders_are_final(space)

    def leaders_expected(self, space: ModelSpace) -> int:
        """How many leaders there will be once they are final."""
        return self.previous.leaders_expected(space)

    def left(self, space: ModelSpace) -> int:
        """How many trials are still to finish, including any whose settings are still open."""
        return len(self.missing(space))

    def fewest_and_most_left(self, space: ModelSpace) -> tuple[int, int]:
        """The fewest and the most trials still to finish, where the results decide the number."""
        return self.left(space), self.left(space)

    def done(self, space: ModelSpace) -> int:
        return len(self.wanted(space)) - len(self.missing(space))

    def next_round(self, space: ModelSpace) -> int | None:
        """The round of the trial that could start now, or None if none could."""
        return next((each.round for each in self._startable(space)), None)

    def next_trial(self, space: ModelSpace) -> Wanted:
        return self._startable(space)[0]

    def essential(self, space: ModelSpace) -> list[Wanted]:
        """The trials for which a time budget reserves time."""
        return self.wanted(space)

    def reason_to_prune(self, record: TrialRecord) -> str | None:
        """A sentence if the trial should stop, given its record up to its latest validation."""
        return None

    def wanted(self, space: ModelSpace) -> list[Wanted]:
        if space.label not in self._wanted:
            self._wanted[space.label] = self.plan_trials(space)
        return self._wanted[space.label]

    def leaders(self, space: ModelSpace) -> list[Candidate]:
        if space.label not in self._leaders:
            self._leaders[space.label] = self.choose_leaders(space)
        return self._leaders[space.label]

    def reconsider(self) -> None:
        """Forgets the answers of `wanted` and `leaders`, which a new record may change."""
        self._wanted.clear()
        self._leaders.clear()

    def missing(self, space: ModelSpace) -> list[Wanted]:
        return [each for each in self.wanted(space) if not self.is_finished(each)]

    def is_finished(self, wanted: Wanted) -> bool:
        return wanted.seed in self.ledger.seeds(self.name, wanted.candidate.configuration)

    def _startable(self, space: ModelSpace) -> list[Wanted]:
        if not self.previous.leaders_are_final(space):
            return []
        running = {(each.configuration, each.seed) for each in self._running(space)}
        return [
            w for w in self.missing(space) if (w.candidate.configuration, w.seed) not in running
        ]

    def _running(self, space: ModelSpace) -> list[TrialSpec]:
        running = self.ledger.running.values()
        return [each for each in running if (each.stage, each.model) == (self.name, space.label)]
