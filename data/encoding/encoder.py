"""Turns raw rows into the ids that a model was trained on, and stores itself as encoder.json."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from data.atomic import replacing
from data.dataset import EncodedField
from data.encoding.fields import FieldEncoder
from data.encoding.rules import Calendar, Categories, Category, Recipe, Rule, Scaled
from data.encoding.unknowns import UnknownTally
from data.encoding.upkeep import LastRows, Upkeep
from data.errors import CellError, DataError
from data.guessing.notation import date_format_to_score, decimal_mark_to_score
from data.option_types import ReadingOptions
from data.options import ScoringOptions, Target, separator_of
from data.past.reader import PastReader
from data.past.state import Past
from data.past.tallies import BUCKETS
from data.reading.cells import as_text, to_numpy, with_decimal_point
from data.reading.columnar import FrameReader
from data.reading.derived import all_cells
from data.reading.table import Blocks, Cells, Layout, TableReader
from data.shaping.clock import Moments
from data.shaping.impressions import ImpressionReader
from data.shaping.log import LogShape

if TYPE_CHECKING:
    import pandas as pd

FILE_NAME = "encoder.json"
UNKNOWN = "(unknown)"
Encoded = tuple[NDArray[np.int64], NDArray[np.float32]]
_NO_OPTIONS = ScoringOptions()


def _from_format_1(document: dict[str, Any]) -> dict[str, Any]:
    """Format 2 added each field's unknown share, and the fixed order of Criteo and Avazu."""
    aliases = document["layout"]["aliases"]
    document["layout"]["fixed_order"] = "label" in aliases or "click" in aliases
    return document | {"fields": [each | {"unknown_share": None} for each in document["fields"]]}


def _from_format_2(document: dict[str, Any]) -> dict[str, Any]:
    """Format 3 added what training's rows showed of spellings and zones, which stays unknown. It
    also added impressions, side tables and the past."""
    fields = [each | {"exact_spelling": False} for each in document["fields"]]
    return document | {"fields": fields, "log": None, "past": None}


# Entry n - 1 turns a stored encoder of format n into one of format n + 1.
_MIGRATIONS = [_from_format_1, _from_format_2]
FORMAT = len(_MIGRATIONS) + 1


@dataclass(frozen=True)
class Encoder:
    encoders: list[FieldEncoder]
    layout: Layout  # of the files that it can score
    reading: ReadingOptions  # as in training
    target: Target
    log: LogShape = field(default_factory=LogShape)
    past: Past | None = None
    upkeep: Upkeep = field(default_factory=Upkeep)
    last_rows: LastRows | None = None

    @cached_property
    def fields(self) -> tuple[EncodedField, ...]:
        own = [encoder.field for encoder in self.encoders]
        return (*own, *(self.past.recipe.fields(own) if self.past else ()))

    @cached_property
    def field_columns(self) -> list[str]:
        """The columns that give fields, with those of side tables and without the past's."""
        return list(dict.fromkeys(encoder.recipe.column for encoder in self.encoders))

    @property
    def columns(self) -> list[str]:
        """The input columns that it needs, where each row has one item."""
        return self.layout.wanted

    @cached_property
    def joined_fields(self) -> list[str]:
        return [e.recipe.name for e in self.encoders if e.recipe.column in self.log.joined]

    def with_last_rows(
        self, ids: NDArray[Any], labels: NDArray[np.uint8], moments: Moments, after: float = -np.inf
    ) -> Self:
        last = LastRows.of(self.fields, self.joined_fields, ids, labels, moments, after)
        return replace(self, last_rows=last)

    def encode(
        self, frame: "pd.DataFrame | dict[str, list[Any]]", notation: ScoringOptions | None = None
    ) -> Encoded:
        """Returns ids (rows × slots) and values (rows × scaled fields), exactly as in training."""
        given = list(frame) if isinstance(frame, dict) else frame.columns.tolist()
        labels = {str(label): label for label in given}
        if len(labels) < len(given):
            raise DataError("The DataFrame has two columns of the same name. Rename one.")
        needed = [self.layout.find(name, labels) for name in self.columns]
        if None not in needed:  # converting the other columns would take time
            needed += [self.layout.find(name, labels) for name in self._optional_columns]
            labels = {name: labels[name] for name in needed if name is not None}
        notation, tally = notation or _NO_OPTIONS, UnknownTally(self.encoders)
        columns = FrameReader({name: frame[label] for name, label in labels.items()})
        cells = all_cells(table := self.shaped(columns, notation))
        ((_, encoded),) = self.encode_table(table, lambda: [cells], notation, tally)
        tally.warn()
        return encoded

    @cached_property
    def _optional_columns(self) -> list[str]:
        own = [e.recipe.name for e in self.encoders if e.recipe.lookup is not None]
        request = self.past.recipe.request if self.past else None
        return [*own, *self.log.joined, *filter(None, [request])]

    def item_rows(self, frame: "pd.DataFrame") -> "pd.DataFrame":
        """Gives a frame of impressions a row for each shown item, with its impression's index."""
        labels = {str(label): label for label in frame.columns.tolist()}
        options, find = self.log.impressions, self.layout.find
        if not options or find(options.item, labels) or not (shown := find(options.shown, labels)):
            return frame
        lists = FrameReader({shown: frame[labels[shown]]})
        table = ImpressionReader(
            lists, options, self.log.label, self.layout, self.log.marks_in_items
        )
        cells, rows = all_cells(table), table.rows_of(lists.cells)
        names = filter(None, (options.item, options.position))
        added = {name: to_numpy(table.inputs[name](cells)) for name in names}
        return frame.drop(columns=labels[shown]).iloc[rows].assign(**added)

    def shaped(self, table: TableReader, notation: ScoringOptions) -> TableReader:
        """Gives a table a row for each item, and the side tables' columns."""
        return self.log.shaped(table, self.layout, notation)

    def past_reader(self, past: Past, table: TableReader, notation: ScoringOptions) -> PastReader:
        decimal = table.decimal or notation.decimal or self.reading.decimal
        return PastReader(
            past, table, self.layout, notation.model_copy(update={"decimal": decimal})
        )

    def encode_table(
        self,
        table: TableReader,
        blocks: Blocks,
        notation: ScoringOptions,
        tally: UnknownTally,
    ) -> Iterator[tuple[Cells, Encoded]]:
        """Yields each of a shaped table's `blocks` with its ids and values."""
        names = {name: self.layout.require(name, table) for name in self.field_columns}
        past = self.past and self.past_reader(self.past, table, notation)
        recipes = [encoder.recipe for encoder in self.encoders]
        marks = self._decimal_marks(table, blocks, names, notation.decimal)
        rules = self._rules(table, blocks, names, notation)
        start = 0
        for cells in blocks():
            inputs = {
                n: with_decimal_point(table.inputs[n](cells), marks[n]) for n in names.values()
            }
            ids, scales = [], []
            for encoder, recipe, rule in zip(self.encoders, recipes, rules, strict=True):
                try:
                    values = recipe.looked_up(inputs[names[recipe.column]])
                    # A new user or movie can bring what the side table lacks.
                    if recipe.lookup and (own := self.layout.find(recipe.name, table.inputs)):
                        brought = as_text(table.inputs[own](cells))
                        values = pc.if_else(pc.equal(values, ""), brought, values)
                    ids.append(encoder.ids(values, rule))
                    if isinstance(rule, Scaled):
                        scales.append(rule.scales(values))
                except CellError as error:
                    raise table.bad_cell(
                        start + error.index, recipe.column, error.problem
                    ) from None
            tally.add(table.name, ids, [inputs[names[recipe.column]] for recipe in recipes])
            if past:
                ids.append(past.ids(cells, start))
            start += len(ids[0])
            matrix = np.stack(scales, axis=1) if scales else np.empty((len(ids[0]), 0), np.float32)
            yield cells, (np.concatenate(ids, axis=1), matrix)

    def _decimal_marks(
        self, table: TableReader, blocks: Blocks, names: dict[str, str], given: str | None
    ) -> dict[str, str | None]:
        """Returns the decimal mark of each input, or None to leave its text as it is."""
        recipes = [encoder.recipe for encoder in self.encoders]
        roles = {names[r.column]: Category.role if r.lookup else r.rule.role for r in recipes}
        numeric = [name for name, role in roles.items() if role in ("numeric", "scaled")]
        lists = [name for name, role in roles.items() if role == Categories.role]
        # A category such as the version 2.1 is no evidence about the numbers beside it.
        others = [name for name in table.inputs if name not in (roles if numeric else lists)]
        training = self.reading.decimal
        mark = table.decimal or given
        mark = mark or decimal_mark_to_score(table, blocks, numeric, others, training)
        # Parquet and DataFrames spell a category as training did, whatever their numbers look like.
        marks = dict.fromkeys(roles, mark if table.separator else given or training)
        return marks | dict.fromkeys(numeric, mark) | dict.fromkeys(lists)

    def _rules(
        self, table: TableReader, blocks: Blocks, names: dict[str, str], given: ScoringOptions
    ) -> list[Rule]:
        """Returns each field's rule with this table's notation of dates and lists."""
        rules, formats = [], dict[str, str]()
        for encoder in self.encoders:
            rule, column = encoder.recipe.rule, names[encoder.recipe.column]
            if isinstance(rule, Categories) and given.value_separator:
                separator = separator_of(column, given.value_separator, rule.separator)
                rule = rule.model_copy(update={"separator": separator})
            elif isinstance(rule, Calendar | Category) and rule.date_format:
                formats[column] = formats.get(column) or date_format_to_score(
                    table, blocks, column, given.date_format, rule.date_format
                )
                notation = {"date_format": formats[column], "time_zone": given.time_zone}
                rule = rule.model_copy(update=notation)
            rules.append(rule)
        return rules

    def decode(self, field_name: str, id: int) -> str:
        """Returns the raw value, or the bucket, that an id stands for."""
        for encoder in self.encoders:
            if encoder.recipe.name == field_name:
                if not 0 <= id < encoder.field.size:
                    raise IndexError(f"{field_name!r} has no id {id}")
                return encoder.vocabulary[id - 1] if id else UNKNOWN
        for each in self.fields:
            if each.name == field_name:
                if each.history_of:
                    return self.decode(each.history_of, id)
                statistic, bucket = divmod(id - 1, BUCKETS)
                return f"{each.statistics[statistic]}, bucket {bucket}" if id else UNKNOWN
        raise KeyError(field_name)

    def save(self, folder: Path | str) -> None:
        """Writes `encoder.json`, in which a token's id is its position in `vocabulary`. Any side
        tables and the state of the past are written beside it."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        fields = [
            asdict(encoder.field)
            | encoder.recipe.model_dump(exclude_none=True)
            | {"unknown_share": encoder.unknown_share, "exact_spelling": encoder.exact_spelling}
            | {"vocabulary": [None, *encoder.vocabulary]}
            for encoder in self.encoders
        ]
        document = {
            "format": FORMAT,
            "layout": asdict(self.layout),
            "reading": self.reading.model_dump(),
            "target": self.target.model_dump(),
            "fields": fields,
            "log": self.log.save(Path(folder)),
            "past": self.past and self.past.save(Path(folder)),
            "upkeep": self.upkeep.model_dump(),
            "last_rows": self.last_rows and self.last_rows.save(Path(folder)),
        }
        with replacing(Path(folder) / FILE_NAME) as new:
            new.write_text(json.dumps(document, ensure_ascii=False) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        """Reads the `encoder.json` in `folder`, which any earlier release may have written."""
        path = Path(folder) / FILE_NAME
        try:
            document = json.loads(path.read_text(encoding="utf-8"))
            if document["format"] > FORMAT:
                raise DataError(
                    f"{path} has format {document['format']}, and this version reads formats up "
                    f"to {FORMAT}. A newer dcap-study wrote it: upgrade yours."
                )
            for migrate in _MIGRATIONS[document["format"] - 1 :]:
                document = migrate(document)
            encoders = [
                FieldEncoder(
                    Recipe(**{key: field[key] for key in Recipe.model_fields if key in field}),
                    field["vocabulary"][1:],
                    field["slots"],
                    field["unknown_share"],
                    field["exact_spelling"],
                )
                for field in document["fields"]
            ]
            log = LogShape.load(path.parent, document["log"]) if document["log"] else LogShape()
            return cls(
                encoders,
                Layout(**document["layout"]),
                ReadingOptions(**document["reading"]),
                Target(**document.get("target", {})),
                log,
                document["past"] and Past.load(path.parent, document["past"], log.clock),
                Upkeep(**document.get("upkeep", {})),
                LastRows.load(path.parent) if document.get("last_rows") else None,
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DataError(
                f"{path} is missing or damaged ({error}). Copy the model's whole folder again."
            ) from error
