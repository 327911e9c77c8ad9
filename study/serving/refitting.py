"""Trains a run's saved model again on all rows, and saves it in a folder of its own."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from data.dataset import Dataset
from data.encoding.encoder import Encoder
from data.options import DataOptions, ScoringOptions, checked
from data.prepare import prepare
from data.reading.columnar import Rows, as_frame
from models import catalogue
from reports.records import Correction, TrialRecord
from reports.wording.phrases import counted
from study.errors import InputError, StudyError, input_errors
from study.scheduling.in_process import callers_state_kept, local_worker
from study.serving.loading import read_model
from study.spec.space import digest
from study.spec.study import absolute
from study.store.folder import RunFolder
from study.store.model_folder import (
    Mixture,
    Refit,
    TrainedModel,
    find_model,
    mark_as_own,
    read_card,
    save_model,
)
from study.store.refit_folder import RefitFolder
from study.training.building import weights_file
from study.training.failures import describe
from study.training.replay import replay
from study.training.trainer import Diverged
from study.training.worker import Worker
from study.watching.console import Console

# What newer rows may differ in, and still mean to the model what the study's rows meant.
CHANGEABLE = [f"data.{key}" for key in (*ScoringOptions.model_fields, "negative_rate", "sample")]


def refit(
    path: str | Path,
    out: str | Path,
    data: "str | Path | Rows | None",
    label: str | None,
    trusted: bool,
    overrides: Mapping[str, Any],
    console: Console,
) -> None:
    source = find_model(path).resolve()
    card, run, folder = read_card(source), RunFolder.around(source), RefitFolder(out)
    if card.refit or run is None:
        held = f"a refit of the study {card.refit.study!r}" if card.refit else "only a saved model"
        raise InputError(f"{path} is {held}. A refit needs the run folder, with its records.")
    folder.require_ours_or_empty(run)
    spec, facts = run.read_study()
    mixture = read_model(source, card, label, trusted)
    records = _records_of(mixture, run)
    with input_errors():
        for record in records:
            catalogue.require_library(record.architecture)
        options, before = _options(spec.settings.data, data, overrides), Encoder.load(source)
        frame = None if isinstance(data, str | Path | None) else as_frame(data)
        with console.preparing() as progress:
            dataset = prepare(options, frame=frame, progress=progress, like=before)
        dataset.require_both_classes()
        for record in records:
            if "embedding_size" in record.params and ":" not in record.architecture:
                dataset.require_embeddings_fit(record.params["embedding_size"])
    for warning in dataset.warnings + _differences(dataset, before, facts.dataset["rows"]):
        console.warn(warning)

    # With fewer negatives, a model's logits are higher by the logarithm of that share.
    shift = math.log(dataset.train.negative_rate / facts.dataset.get("negative_rate", 1.0))
    with folder.claimed(), callers_state_kept():
        worker, members = local_worker(dataset, spec.settings.resources), []
        for member, record in zip(mixture.members, records, strict=True):
            key = digest(dataset.fingerprint, member.code, record.model_dump(mode="json"))
            if (weights := folder.member(key)) is None:
                weights = _train(record, member.code, worker, console)
                folder.keep_member(key, weights)
            members.append(_refitted(member, weights, shift))
        origin = Refit(
            study=spec.settings.name,
            study_fingerprint=card.fingerprint,
            rows=len(dataset.train),
            epochs={each.trial: each.best.epoch for each in records if each.best},
        )
        for code in filter(None, (each.code for each in members)):
            mark_as_own(code)
        single = next((each for each in members if each.facts.trial == card.trial), members[0])
        blend = replace(mixture, members=members) if len(members) > 1 else None
        encoder = _with_unknown_shares(dataset.encoder, before)
        save_model(folder.model, single, blend, encoder, dataset.fingerprint, console.warn, origin)


def _records_of(mixture: Mixture, run: RunFolder) -> list[TrialRecord]:
    records = {each.trial: each for each in run.records() if each.best}
    trials = [each.facts.trial for each in mixture.members]
    if lost := [trial for trial in trials if trial not in records]:
        raise InputError(
            f"the record of trial {lost[0]} in {run.path} is missing or damaged, so its length is "
            "not known. Run the study's command again."
        )
    return [records[trial] for trial in trials]


def _options(options: DataOptions, data: object, overrides: Mapping[str, Any]) -> DataOptions:
    if fixed := [key for key in overrides if key not in CHANGEABLE]:
        raise InputError(f"a refit can't change {fixed[0]}; it can change {', '.join(CHANGEABLE)}")
    changes = {key.removeprefix("data."): value for key, value in overrides.items()}
    if isinstance(data, str | Path):
        changes["path"] = absolute(str(data), Path.cwd())
    return checked(type(options), options.model_dump() | changes)


def _differences(dataset: Dataset, before: Encoder, study_rows: int) -> list[str]:
    found = []
    if len(dataset.train) < study_rows:
        found.append(
            f"The data has {len(dataset.train):,} rows, and the study had {study_rows:,}. "
            "--data replaces the study's rows, so give the old rows with the new ones."
        )
    if odd := {each.name for each in dataset.fields} ^ {each.name for each in before.fields}:
        found.append(
            f"Only the study or only the refit has these fields: {', '.join(sorted(odd))}."
        )
    return found


def _train(record: TrialRecord, code: str | None, worker: Worker, console: Console) -> bytes:
    assert record.best is not None
    rows, name = worker.rows("train"), f"{record.model} (trial {record.trial})"
    length = counted(record.best.epoch, record.unit)
    console.note(f"Training {name} on {len(rows):,} rows: {length}.")
    try:
        with console.preparing() as bar:
            model = replay(record, code, worker.fields, rows, lambda done: bar("Training", done))
        return weights_file(model)
    except Diverged as error:
        raise StudyError(f"{name} diverged on these rows: {error}") from None
    except Exception as error:  # a user's model may raise anything
        raise StudyError(f"{name} failed on these rows: {describe(error)}") from error
    finally:
        worker.free_memory()


def _refitted(member: TrainedModel, weights: bytes, shift: float) -> TrainedModel:
    """No rows are left to fit a correction on, so the study's is carried over."""
    correction = member.facts.correction
    if shift:
        old = correction or Correction()
        correction = old.model_copy(update={"intercept": old.intercept + old.slope * shift})
    facts = member.facts.model_copy(update={"correction": correction})
    return TrainedModel(facts, weights, member.code)


def _with_unknown_shares(encoder: Encoder, before: Encoder) -> Encoder:
    """The study's validation still tells what share of unknown values is worth a warning."""
    shares = {each.recipe.name: each.unknown_share for each in before.encoders}
    fields = [replace(e, unknown_share=shares.get(e.recipe.name)) for e in encoder.encoders]
    return replace(encoder, encoders=fields)
