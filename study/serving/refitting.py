"""Trains a run's saved model again on all rows, and saves it in a folder of its own."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from data.dataset import Dataset
from data.encoding.encoder import Encoder
from data.options import DataOptions, ScoringOptions, checked
from data.prepare import prepare
from data.reading.columnar import Rows, as_frame
from data.row_sample import RowSample
from data.shaping.window import Window
from models import catalogue
from reports.analysis.finalists import finalists
from reports.records import TrialRecord
from reports.wording.phrases import counted
from study.errors import InputError, StudyError, input_errors
from study.results.stored_run import StoredRun
from study.scheduling.in_process import callers_state_kept, local_worker
from study.serving import recalibration
from study.serving.loading import read_model
from study.spec.sections import Resources
from study.spec.space import digest
from study.spec.study import absolute
from study.store.folder import RunFolder
from study.store.model_folder import (
    Mixture,
    ModelCard,
    Refit,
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
_FOUND_SEPARATORS = (",", ";", "\t", "|")


def refit(
    path: str | Path,
    out: str | Path,
    data: "str | Path | Rows | None",
    label: str | None,
    trusted: bool,
    overrides: Mapping[str, Any],
    console: Console,
    within: Window | None = None,
) -> None:
    source = find_model(path).resolve()
    card, run, folder = read_card(source), RunFolder.around(source), RefitFolder(out)
    if card.refit or run is None:
        held = f"a refit of the study {card.refit.study!r}" if card.refit else "only a saved model"
        raise InputError(
            f"{path} is {held}. A refit needs the run folder, with its records, or --warm."
        )
    folder.require_ours_or_empty(source)
    stored = StoredRun(run)
    spec, facts = stored.spec, stored.facts
    mixture = read_model(source, card, label, trusted)
    records = _records_of(mixture, run)
    with input_errors():
        for record in records:
            catalogue.require_library(record.architecture)
        options, before = options_for(spec.settings.data, data, overrides), Encoder.load(source)
        frame = None if isinstance(data, str | Path | None) else as_frame(data)
        has_copies = "copies" in facts.dataset
        with console.preparing() as progress:
            dataset = prepare(
                options,
                frame=frame,
                progress=progress,
                like=before,
                has_copies=has_copies,
                within=within,
            )
        dataset = _with_unknown_shares(dataset, before)
        dataset.require_both_classes()
        if "data.negative_rate" not in overrides:
            _require_known_negative_rate(dataset, facts.dataset)
        for record in records:
            if "embedding_size" in record.params and ":" not in record.architecture:
                dataset.require_embeddings_fit(record.params["embedding_size"])
    for warning in dataset.warnings + _differences(dataset, before, _counts(facts.dataset)[0]):
        console.warn(warning)

    with folder.claimed(), callers_state_kept():
        worker, members = _worker(dataset, spec.settings.resources, records), []
        for member, record in zip(mixture.members, records, strict=True):
            key = digest(dataset.fingerprint, member.code, record.model_dump(mode="json"))
            if (weights := folder.member(key)) is None:
                weights = _train(record, member.code, worker, console)
                folder.keep_member(key, weights)
            members.append(replace(member, weights=weights))
        newest = recalibration.newest_rows(dataset.train, dataset.fields)
        mixture = recalibration.matched(replace(mixture, members=members), dataset.fields, newest)
        origin = Refit(
            study=spec.settings.name,
            study_fingerprint=card.fingerprint,
            rows=len(dataset.train),
            epochs={each.trial: each.best.epoch for each in records if each.best},
            finalists=finalist_names(run, [each.trial for each in records]),
        )
        sample = RowSample.of(dataset.train, dataset.fields)
        save_refit(
            folder, card, mixture, dataset.encoder, dataset.fingerprint, origin, sample, console
        )


def save_refit(
    folder: RefitFolder,
    before: ModelCard,
    mixture: Mixture,
    encoder: Encoder,
    fingerprint: str,
    origin: Refit,
    learnt: RowSample,
    console: Console,
) -> None:
    members = mixture.members
    for code in filter(None, (each.code for each in members)):
        mark_as_own(code)
    save_model(
        folder.model,
        next((each for each in members if each.facts.trial == before.trial), members[0]),
        mixture if len(members) > 1 else None,
        encoder,
        fingerprint,
        console.warn,
        origin,
        training_rows=learnt.to_bytes(),
        goal=before.goal,
    )


def _records_of(mixture: Mixture, run: RunFolder) -> list[TrialRecord]:
    records = {each.trial: each for each in run.records() if each.best}
    trials = [each.facts.trial for each in mixture.members]
    if lost := [trial for trial in trials if trial not in records]:
        raise InputError(
            f"the record of trial {lost[0]} in {run.path} is missing or damaged, so its length is "
            "not known. Run the study's command again."
        )
    return [records[trial] for trial in trials]


def options_for(options: DataOptions, data: object, overrides: Mapping[str, Any]) -> DataOptions:
    if fixed := [key for key in overrides if key not in CHANGEABLE]:
        raise InputError(f"a refit can't change {fixed[0]}; it can change {', '.join(CHANGEABLE)}")
    changes = {key.removeprefix("data."): value for key, value in overrides.items()}
    values = options.model_dump()
    if isinstance(data, str | Path):
        changes["path"] = absolute(str(data), Path.cwd())
        # The study wrote down what its own files showed. Other files show it for themselves.
        if "format" in values and Path(values["path"] or "").suffix != Path(data).suffix:
            values["format"] = None
        if values.get("separator") in _FOUND_SEPARATORS and changes["path"] != values["path"]:
            values["separator"] = None
    return checked(type(options), values | changes)


def _require_known_negative_rate(dataset: Dataset, in_study: Mapping[str, Any]) -> None:
    """Only the study's own rows are known to be downsampled as the study says."""
    rate = dataset.train.negative_rate
    if rate != 1 and _counts(dataset.summary()) != _counts(in_study):
        raise InputError(
            f"The study's data held {100 * rate:g}% of a log's negatives, and other rows don't "
            "show whether they were downsampled too. Pass `--negative-rate 1` if these hold all "
            f"negatives, or `--negative-rate {rate:g}` if they were downsampled alike (in Python, "
            '`overrides={"data.negative_rate": ...}`).'
        )


def _counts(summary: Mapping[str, Any]) -> tuple[int, int]:
    """The rows and the positives, before any copies were left out."""
    return (
        summary["rows"] + summary.get("copies", 0),
        summary["positives"] + summary.get("positive_copies", 0),
    )


def finalist_names(run: RunFolder, trials: list[int]) -> dict[str, int]:
    """The members' names in the leaderboard. A name stands for its best seed among them."""
    names, stored = dict[str, int](), StoredRun(run)
    records = [each for each in stored.study.trials if each.trial in trials]
    for finalist in finalists(stored.study):  # the best first, which also gets the bare label
        if own := [each for each in records if each.configuration == finalist.configuration]:
            best = replace(finalist, confirmed=own).best_run(stored.study.objective)
            for name in (finalist.model, finalist.name):
                names.setdefault(name, best.trial)
    return names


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


def _worker(dataset: Dataset, resources: Resources, records: list[TrialRecord]) -> Worker:
    if not any(catalogue.family_of(each.architecture).uses_gpu for each in records):
        resources = resources.model_copy(update={"gpus_per_trial": 0})
    return local_worker(dataset, resources)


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


def _with_unknown_shares(dataset: Dataset, before: Encoder) -> Dataset:
    """The study's validation still tells which ids the future rarely repeats, and what share of
    unknown values is worth a warning."""
    encoder = dataset.encoder
    shares = {each.recipe.name: each.unknown_share for each in before.encoders}
    fields = [replace(e, unknown_share=shares.get(e.recipe.name)) for e in encoder.encoders]
    return dataset.with_encoder(replace(encoder, encoders=fields))
