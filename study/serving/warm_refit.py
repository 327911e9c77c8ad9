"""Trains a saved model further on new rows alone, and saves it in a folder of its own."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from data.encoding.encoder import Encoder
from data.errors import DataWarning
from data.option_types import seconds_in
from data.options import EvaluationOptions, checked
from data.reading.columnar import Rows, as_frame
from data.row_sample import RowSample
from data.scoring.labelled import Input, Log, as_inputs, name_of
from data.scoring.later_rows import LaterLog, LaterRows
from data.shaping.clock import SECOND
from data.sources.side_tables import with_side_files
from models import catalogue
from reports.wording.phrases import counted
from study.errors import InputError, StudyError, input_errors
from study.scheduling.in_process import callers_state_kept
from study.serving import recalibration
from study.serving.loading import read_model
from study.serving.refitting import finalist_names, save_refit
from study.spec.space import digest
from study.store.folder import RunFolder
from study.store.model_folder import (
    Mixture,
    ModelCard,
    Refit,
    TrainedModel,
    find_model,
    read_card,
    read_training_rows,
)
from study.store.refit_folder import RefitFolder
from study.training.building import weights_file
from study.training.failures import describe
from study.training.trainer import Diverged
from study.training.warm_start import WarmStart, are_newest, takes_new_ids
from study.watching.console import Console

FORGET_AFTER = "365d"


@dataclass(frozen=True)
class NewRows:
    input: Input
    given: EvaluationOptions
    logs: Sequence[Input] = ()
    forget_after: float = seconds_in(FORGET_AFTER)
    side_files: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        data: "str | Path | Rows | None",
        overrides: Mapping[str, Any],
        log: "Log | None",
        forget_after: str | None,
        join: Sequence[str | Path],
    ) -> Self:
        """Checks what a caller has given."""
        if data is None:
            raise InputError("a warm refit learns from new rows alone, so name them with --data")
        keys = [f"data.{key}" for key in EvaluationOptions.model_fields]
        if fixed := [key for key in overrides if key not in keys]:
            raise InputError(
                f"a warm refit can't change {fixed[0]}; it can change {', '.join(keys)}"
            )
        try:
            seconds = seconds_in(str(forget_after or FORGET_AFTER))
        except ValueError as error:
            raise InputError(f"`forget_after` {error}, and is {forget_after!r}") from None
        with input_errors():
            options = {key.removeprefix("data."): each for key, each in overrides.items()}
            input = Path(data) if isinstance(data, str | Path) else as_frame(data)
            given = checked(EvaluationOptions, options)
            return cls(input, given, as_inputs(log), seconds, list(map(str, join)))


def warm_refit(
    path: str | Path,
    out: str | Path,
    new: NewRows,
    label: str | None,
    trusted: bool,
    console: Console,
) -> None:
    source, folder = find_model(path).resolve(), RefitFolder(out)
    folder.require_ours_or_empty(source)
    # The lock comes first, since `out` may be the folder that is read.
    with folder.claimed(), callers_state_kept(), input_errors():
        card = read_card(source)
        mixture, before = read_model(source, card, label, trusted), Encoder.load(source)
        for member in mixture.members:
            catalogue.require_library(member.facts.architecture)
        stored = read_training_rows(source, card)
        learnt = RowSample.from_bytes(stored) if stored else None
        with console.preparing() as progress, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DataWarning)
            before = replace(before, log=with_side_files(before.log, new.side_files))
            fixed = [m.facts.label for m in mixture.members if not takes_new_ids(m, before.fields)]
            log = LaterLog(before, learnt, new.input, new.logs, new.given, progress)
            later = log.read(new.forget_after * SECOND, may_grow=not fixed)
        noticed = [str(each.message) for each in caught if each.category is DataWarning]
        for warning in dict.fromkeys(noticed + later.warnings + _doubts(learnt, fixed)):
            console.warn(warning)

        if (is_newest := are_newest(later.rows, before.upkeep.is_ordered)) is None:
            raise InputError(
                f"{name_of(new.input)} has too few new rows of one class to hold some out and "
                "learn from the others. Give more rows."
            )
        origin, fields = _origin(source, card, mixture), later.encoder.fields
        start = WarmStart(
            before.fields,
            fields,
            later.sources,
            later.rows,
            is_newest,
            origin.warm_refits,
        )
        console.note(_changes(before, later))
        trained = [_train(start, member, console) for member in mixture.members]
        mixture = replace(mixture, members=[member for member, _ in trained])
        mixture = recalibration.matched(mixture, fields, recalibration.of_rows(start.like_the_next))
        epochs = {member.facts.trial: length for member, length in trained}
        origin = origin.model_copy(update={"rows": len(later.rows), "epochs": epochs})
        sample = RowSample.of(later.rows, fields)
        fingerprint = digest(card.fingerprint, sample.to_bytes().hex())
        sample.merge(learnt.entries if learnt else sample.entries[:0])
        save_refit(folder, card, mixture, later.encoder, fingerprint, origin, sample, console)


def _doubts(learnt: RowSample | None, fixed: list[str]) -> list[str]:
    found = []
    if learnt is None:
        found.append(
            "A model of format 1 or 2 doesn't know its training rows, so it can't tell whether "
            "these rows are new."
        )
    if fixed:
        found.append(
            f"{fixed[0]} has weights for each id outside a FieldEmbedding, so no id can be added "
            "or dropped. A refit without --warm learns the new ones."
        )
    return found


def _changes(before: Encoder, later: LaterRows) -> str:
    sizes = {each.name: each.size for each in before.fields if not each.is_past}
    own = {name: each for name, each in later.sources.items() if name in sizes}
    added = sum(int((each[1:] == 0).sum()) for each in own.values())
    dropped = sum(sizes[name] - 1 - int(np.count_nonzero(each)) for name, each in own.items())
    return (
        f"{counted(len(later.rows), 'new row')}: {added:,} ids are added, and {dropped:,} dropped."
    )


def _origin(source: Path, card: ModelCard, mixture: Mixture) -> Refit:
    trials = [each.facts.trial for each in mixture.members]
    if earlier := card.refit:
        names = {name: trial for name, trial in earlier.finalists.items() if trial in trials}
        return earlier.model_copy(
            update={"finalists": names, "warm_refits": earlier.warm_refits + 1}
        )
    origin = partial(Refit, study_fingerprint=card.fingerprint, rows=0, epochs={}, warm_refits=1)
    if run := RunFolder.around(source):
        return origin(
            study=run.read_study()[0].settings.name, finalists=finalist_names(run, trials)
        )
    return origin(study=source.name)


def _train(start: WarmStart, member: TrainedModel, console: Console) -> tuple[TrainedModel, float]:
    name = f"{member.facts.label} (trial {member.facts.trial})"
    try:
        with console.preparing() as bar:
            model, epochs = start.train(member, lambda: bar("Training", None))
        weights = weights_file(model)
    except Diverged as error:
        raise StudyError(f"{name} diverged on these rows: {error}") from None
    except Exception as error:  # a user's model may raise anything
        raise StudyError(f"{name} failed on these rows: {describe(error)}") from error
    unit = catalogue.family_of(member.facts.architecture).unit
    console.note(f"{name} went on for {counted(epochs, unit)}.")
    return replace(member, weights=weights), epochs
