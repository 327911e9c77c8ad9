"""The ablation stage: the winner is trained again without the fields of `data.past`."""

from study.spec.space import ModelSpace
from study.spec.study import StudySpec
from study.stages.confirm import ConfirmStage
from study.stages.stage import Stage, Wanted

MOST_SEEDS = 3


class AblationStage(Stage):
    """Its trials have the winner's configuration and seeds, and never compete with any."""

    name = "ablation"
    previous: ConfirmStage

    @classmethod
    def applies_to(cls, spec: StudySpec) -> bool:
        past = getattr(spec.settings.data, "past", None)
        return past is not None and bool(past.keys or past.history)

    def plan_trials(self, space: ModelSpace) -> list[Wanted]:
        winner = self.previous.winner()
        if not (winner and winner.model == space.label and self._winner_is_final()):
            return []
        confirmed = self.ledger.seeds(self.previous.name, winner.configuration)
        seeds = sorted(seed for seed, record in confirmed.items() if record.test)
        return [Wanted(winner, seed) for seed in seeds[:MOST_SEEDS]]

    def left(self, space: ModelSpace) -> int:
        if self._winner_is_final():
            return len(self.missing(space))
        # Any model may still win, so the trials are counted with the first.
        is_first = space is next(iter(self.ledger.active_spaces()), None)
        return is_first * min(self.previous.first_seeds, MOST_SEEDS)

    def essential(self, space: ModelSpace) -> list[Wanted]:
        return []

    def _winner_is_final(self) -> bool:
        confirm, spaces = self.previous, self.ledger.active_spaces()
        return all(confirm.leaders_are_final(s) and not confirm.missing(s) for s in spaces)
