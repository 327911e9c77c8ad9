"""The options that only a log needs: its impressions, its side tables and its past."""

from collections.abc import Callable
from typing import Annotated, Self

from pydantic import (
    Field,
    model_validator,
)

from data.option_types import ColumnName, Duration, Key, Options, ReadingOptions, as_list

CLICKED = "clicked"  # the label that impressions give, unless `label` names it
MAX_PAST_KEYS = 32


class Impressions(Options):
    """For a log whose rows each list the items that were shown together."""

    shown: ColumnName = Field(
        description="The column that lists the shown items. Without `clicked` and `label`, each "
        "item ends in -1 if it was clicked and in -0 if not, as in MIND."
    )
    clicked: ColumnName | None = Field(
        default=None, description="The column that lists the clicked items."
    )
    label: ColumnName | None = Field(
        default=None, description="In place of `clicked`: a column with a label for each item."
    )
    item: ColumnName = Field(
        default="item", alias="as", description="The name of the new column of items."
    )
    position: ColumnName | None = Field(
        default=None, description="If given, a new column of this name has each item's place."
    )

    @model_validator(mode="after")
    def _one_source_of_labels(self) -> Self:
        if self.clicked and self.label:
            raise ValueError("give `clicked` or `label`, not both")
        if self.shown in (self.clicked, self.label, self.item):
            raise ValueError(f"{self.shown!r} is under `shown`, so it can't be under another key")
        return self


class Join(ReadingOptions):
    """A side table, whose columns are added to the rows that have its key."""

    path: str = Field(min_length=1, description="A file, a folder or a glob.")
    key: Key | Annotated[dict[ColumnName, ColumnName], Field(min_length=1)] | None = Field(
        default=None,
        description="The column or columns that both tables have, or `{ours: theirs}` where the "
        "names differ. By default it is found by its name.",
    )
    time: ColumnName | None = Field(
        default=None,
        description="The side table's column of times. Each row is then joined with the side "
        "table as it stood at the row's time. A row of it holds once its day or moment is over, "
        "unless the column is named as a start, such as `valid_from`.",
    )
    date_format: str | None = Field(
        default=None, pattern="%", description="The format of `time`, if it isn't the log's."
    )

    @property
    def key_columns(self) -> dict[str, str]:
        """For each column of the key, its name in the side table."""
        if isinstance(self.key, dict):
            return self.key
        return {name: name for name in as_list(self.key or [])}


class History(Options):
    """The last items that a user has clicked."""

    of: ColumnName = Field(description="The column of items.")
    per: ColumnName = Field(description="The column of users.")
    last: int = Field(default=50, ge=1, le=1_000, description="How many items are kept.")


class PastOptions(Options):
    """Fields that say what had happened before each row."""

    keys: Annotated[list[Key], Field(max_length=MAX_PAST_KEYS)] | None = Field(
        default=None,
        description="Columns, or lists of columns, for whose values the earlier rows and their "
        "positive rate are counted. By default they are chosen on the training rows.",
    )
    delay: Duration = Field(
        default="1d",
        description="How long production takes to count an event. A row sees no later events.",
    )
    history: History | None = Field(default=None, description="Each user's last positive items.")

    @property
    def columns(self) -> list[str]:
        names = [name for key in self.keys or () for name in as_list(key)]
        return names + ([self.history.of, self.history.per] if self.history else [])

    def renamed(self, rename: Callable[[str], str]) -> Self:
        keys = self.keys and [
            rename(key) if isinstance(key, str) else list(map(rename, key)) for key in self.keys
        ]
        history = self.history and self.history.model_copy(
            update={"of": rename(self.history.of), "per": rename(self.history.per)}
        )
        return self.model_copy(update={"keys": keys, "history": history})

    @model_validator(mode="after")
    def _each_key_once(self) -> Self:
        keys = [frozenset(as_list(key)) for key in self.keys or ()]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f"the key {', '.join(sorted(repeated[0]))} is given twice")
        return self
