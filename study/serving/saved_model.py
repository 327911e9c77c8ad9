"""A trained model that scores raw rows."""

import threading
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from data.encoding.encoder import Encoder
from data.options import EvaluationOptions, ScoringOptions, Target, checked
from data.progress import Progress, silent
from data.reading.columnar import Rows, as_frame, to_arrow
from data.s3.urls import is_url
from data.scoring.files import PROBABILITY, best_rows, score_file
from data.scoring.labelled import Log, as_inputs, events_in, timed_past
from data.shaping.clock import as_datetime
from models import catalogue
from models.inputs import Batch
from models.turns import building_turn, turn
from study.errors import InputError, input_errors
from study.serving.loading import read_model
from study.spec.sections import BLEND
from study.store.folder import RunFolder
from study.store.model_folder import Goal, find_model, read_card, read_training_rows
from study.training.batches import in_parts
from study.training.building import assemble
from study.watching.console import Console


class SavedModel:
    """A trained model with its encoder. It scores raw rows on the CPU.

    Several threads may share it, and take turns. A forked process scores on one core.

    Attributes:
        label: The model's label in the study file, or "blend".
        params: Its model and training options. A blend has none of its own.
        members: The labels of the models that it is made of, each with its weight.
        refit: For a refit, its `study`, its `rows` and each trial's `epochs`. Otherwise None.

    Example:
        >>> model = study.load_model("runs/clicks")
        >>> model.predict(frame)
    """

    def __init__(
        self, path: str | Path, *, label: str | None = None, trust_code: bool = False
    ) -> None:
        folder = find_model(path)
        card = read_card(folder)
        mixture = read_model(folder.resolve(), card, label, trust_code)
        self.refit: dict[str, Any] | None = card.refit.model_dump() if card.refit else None
        self._name, self._goal = str(path), card.goal or Goal()
        self._folder, self._card = folder.resolve(), card
        self._observing = threading.Lock()
        self._training_rows = read_training_rows(folder, card)
        first, *others = self._facts = [each.facts for each in mixture.members]
        self.label: str = BLEND if others else first.label
        self.params: dict[str, Any] = {} if others else first.params
        self.members: dict[str, float] = {}
        for facts, weight in zip(self._facts, mixture.weights, strict=True):
            self.members[facts.label] = self.members.get(facts.label, 0.0) + weight
        with input_errors():
            self._encoder = Encoder.load(folder)
            self._module = assemble(mixture, self._encoder.fields)

    def __repr__(self) -> str:
        origin = f", a refit from {self.refit['study']!r}" if self.refit else ""
        return f"<SavedModel {self.label!r}{origin}>"

    @property
    def columns(self) -> list[str]:
        """The columns that a row needs."""
        return self._encoder.columns

    @property
    def state_end(self) -> datetime | None:
        """The time of the last event that the model's `past` has counted, if it counts dated ones.
        It is in UTC if training's times had a zone, and otherwise has none either."""
        past = self._encoder.past
        if past is None or past.clock is None or past.clock.unit:
            return None
        return as_datetime(past.end).replace(tzinfo=None if past.clock.zones == "none" else UTC)

    def observe(self, log: Log, **options: Any) -> None:
        """Brings the model's `past` up to date with labelled rows. Its folder is not changed.

        An event that is given twice counts once, and one that comes late still counts. Other
        threads may go on scoring meanwhile.

        Args:
            log: Labelled rows, as for `predict`; or a file, a folder, a glob or a list of those.
            options: As for `study.evaluate_model`, where the rows differ from training's.

        Example:
            >>> model.observe(last_minute)
        """
        with input_errors():
            given = checked(EvaluationOptions, options)
            events = events_in(self._encoder, as_inputs(log), given, silent)
            with self._observing:
                past = timed_past(self._encoder).observed(events)
                self._encoder = replace(self._encoder, past=past)

    def _with_log(
        self, log: "Log | None", options: dict[str, Any], progress: Progress = silent
    ) -> tuple[Encoder, dict[str, Any]]:
        """Returns an encoder that has counted the log, and the options that are notation."""
        encoder = self._encoder
        if log is None:
            return encoder, options
        given = checked(EvaluationOptions, options)
        events = events_in(encoder, as_inputs(log), given, progress)
        notation = {key: each for key, each in options.items() if key not in Target.model_fields}
        return replace(encoder, past=timed_past(encoder).with_log(events)), notation

    def predict(
        self, frame: Rows, *, log: "Log | None" = None, **notation: Any
    ) -> "pd.Series[float]":
        """Returns each row's probability of a positive label, with the frame's own index.

        Args:
            frame: Raw rows with the columns in `columns`: a DataFrame, a list of dicts or a dict
                of columns. Other columns are ignored. A row that lists impressions gives a
                probability for each shown item.
            log: For a model with a `past`, labelled rows that count for this call only, as in
                `observe`. Rows that are older than the model's counts are scored from it alone.
            notation: For numbers, dates and lists that are text: `decimal`, `date_format`,
                `time_zone` and `value_separator`, as in a study file.

        Warns:
            UserWarning: If a field is unknown far more often than it was in validation.

        Example:
            >>> frame["probability"] = model.predict(frame)
        """
        with input_errors():
            encoder, notation = self._with_log(log, notation)
            frame = encoder.item_rows(as_frame(frame, self.columns))
            ids, values = encoder.encode(frame, checked(ScoringOptions, notation))
        return pd.Series(self._score(ids, values), frame.index, name=PROBABILITY)

    def _predict_lists(
        self, columns: dict[str, list[Any]], notation: ScoringOptions
    ) -> NDArray[np.float64]:
        """For the server, which gets one score for each row, and spares a request pandas' time."""
        encoder = self._encoder
        if (lists := encoder.log.impressions) and not encoder.layout.find(lists.item, columns):
            raise InputError(f"Send a row for each shown item, with the column {lists.item!r}.")
        with input_errors():
            return self._score(*encoder.encode(columns, notation))

    def rank(self, frame: Rows, top: int, per: str | None = None, **notation: Any) -> pd.DataFrame:
        """Returns the likeliest rows, with a new column `probability`.

        Args:
            frame: Raw rows, as for `predict`.
            top: How many rows to keep.
            per: A column, such as the user. If given, `top` rows are kept for each of its values.
            notation: As for `predict`, with its `log`.

        Example:
            >>> model.rank(candidates, top=10, per="user")
        """
        if top < 1:
            raise InputError(f"top should be 1 or more, but is {top}")
        with input_errors():
            frame = self._encoder.item_rows(as_frame(frame, [*self.columns, *filter(None, [per])]))
        if per is not None and per not in frame.columns:
            raise InputError(f"there is no column {per!r} to rank by; the frame has {list(frame)}")
        probabilities = self.predict(frame, **notation).to_numpy()
        kept = best_rows(probabilities, None if per is None else to_arrow(frame[per]), top)
        return frame.iloc[kept].assign(**{PROBABILITY: probabilities[kept]})

    def predict_file(
        self,
        input: str | Path,
        output: str | Path,
        top: int | None = None,
        per: str | None = None,
        *,
        log: "Log | None" = None,
        quiet: bool = False,
        **notation: Any,
    ) -> int:
        """Scores a file without loading it whole, and returns the number of rows written.

        Args:
            input: Raw rows, in any format that training reads.
            output: A .csv, .tsv or .parquet file for the same rows and their `probability`.
            top: If given, only this many of the likeliest rows are written.
            per: A column for each of whose values `top` rows are written.
            log: As for `predict`.
            quiet: Whether to hide the progress bar.
            notation: How the file is written, where it doesn't show: `format`, `encoding`,
                `separator`, `quotes`, `decimal`, `date_format`, `time_zone` and
                `value_separator`, as in a study file.

        Example:
            >>> model.predict_file("new.csv", "scored.csv")
        """
        with input_errors(), Console(quiet).preparing() as progress:
            encoder, notation = self._with_log(log, notation, progress)
            return score_file(
                encoder,
                Path(input),
                Path(output).expanduser(),
                self._score,
                top=top,
                per=per,
                progress=progress,
                **notation,
            )

    def predict_split(
        self,
        split: str,
        output: str | Path,
        top: int | None = None,
        per: str | None = None,
        *,
        data: "str | Path | Rows | None" = None,
        quiet: bool = False,
    ) -> int:
        """Writes a split of the study's own data, as `predict_file` would, and counts its rows.

        Args:
            split: "train", "validation" or "test".
            output: As for `predict_file`.
            top: As for `predict_file`.
            per: As for `predict_file`.
            data: The study's data, if it has moved or was a DataFrame. Other rows are refused.
            quiet: Whether to hide the progress bar.

        Example:
            >>> model.predict_split("test", "test-rows.csv")
        """
        from study.serving.own_data import write_split

        run = RunFolder(self._name) if is_url(self._name) else RunFolder.around(self._folder)
        if self.refit or run is None:
            held = "a refit, which held no rows out" if self.refit else "only a saved model"
            raise InputError(f"{self._name} is {held}. The splits need the study's run folder.")
        with input_errors(), Console(quiet).preparing() as progress:
            path = Path(output).expanduser()
            return write_split(run, self._card, self._score, split, data, path, top, per, progress)

    def export_onnx(self, output: str | Path) -> Path:
        """Writes the model as ONNX, with encoder.json beside it, and returns the ONNX file's path.

        Args:
            output: A file that ends in .onnx, or a folder in which to write model.onnx.

        Example:
            >>> model.export_onnx("served")
        """
        from study.serving.onnx import export

        if trees := [
            each.label
            for each in self._facts
            if not catalogue.family_of(each.architecture).exports_to_onnx
        ]:
            held = f"the blend holds {trees[0]}, and " if self.label == BLEND else ""
            raise InputError(
                f"{held}trees can't be exported as ONNX. Export a network among the finalists with "
                "--model LABEL (in Python, load_model(run, label=LABEL))."
            )
        path = Path(output).expanduser()
        path = path if path.suffix.lower() == ".onnx" else path / "model.onnx"
        with building_turn, turn:
            export(self._module, self._encoder, path)
        return path

    @torch.inference_mode()
    def _score(self, ids: NDArray[Any], values: NDArray[np.float32]) -> NDArray[np.float64]:
        if not len(ids):
            return np.empty(0)
        batch = Batch(torch.tensor(ids, dtype=torch.int64), torch.tensor(values))
        logits = []
        for part in in_parts(batch):
            with turn:
                logits.append(self._module(part).clone())  # a user's model may reuse its output
        return torch.cat(logits).double().sigmoid().numpy()
