"""What a model must know of the rows that it has learnt, to go on with later ones."""

from pydantic import BaseModel, ConfigDict

from data.shaping.clock import Clock


class Upkeep(BaseModel):
    """The defaults stand for formats 1 and 2, which kept none of this."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    clock: Clock | None = None
    learnt_until: float | None = None  # the moment of the newest row that was trained on
    is_ordered: bool = False  # whether, without times, a log's last rows are its newest
    min_count: int = 2  # the rows that a new value needs for an id
    # For each field that a warm refit has seen, and each of its tokens: the hours without a row.
    idle_hours: dict[str, list[int]] = {}

    def spelt_end(self) -> str:
        assert self.clock is not None and self.learnt_until is not None
        return self.clock.spelt(self.learnt_until)
