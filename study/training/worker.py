"""Runs trials, one after another, on one device."""

import gc
import random
import time
from bdb import BdbQuit
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from data.dataset import EncodedField, Split, slots_before_past
from models import catalogue
from models.abilities import abilities_of
from models.errors import ModelError
from models.fast import library
from models.fast.allocator import return_freed_memory
from reports.records import State, TrialRecord, best_point, is_within
from study.training.assessment import assess, mean_attention, shuffle_loss
from study.training.batches import Rows, logits_of
from study.training.building import build_learner, build_model, training_options, weights_file
from study.training.calibration import Logits, calibrate, sampling_correction
from study.training.failures import describe, exhausted_memory, traceback_of
from study.training.latency import scoring_ms
from study.training.memory import stays_on_device
from study.training.messages import CheckpointPiece, Job, Timing, Update
from study.training.trainer import Diverged, Trainer
from study.training.validation import validation_replicates

STRONGEST_CROSSES = 20


@dataclass
class Worker:
    name: str
    fields: Sequence[EncodedField]
    load_split: Callable[[str], Split]
    device: torch.device
    device_share: float = 1.0
    _rows: dict[str, Rows] = field(default_factory=dict)

    def rows(self, name: str) -> Rows:
        if name not in self._rows:
            split = self.load_split(name)
            resident = stays_on_device(split, self.device, self.device_share)
            self._rows[name] = Rows(split, self.device, resident)
        return self._rows[name]

    def run(self, job: Job) -> Iterator[Update | CheckpointPiece]:
        """Yields an update after each validation. The last has `ended` set, also after an error."""
        uses_gpu = catalogue.family_of(job.spec.architecture).uses_gpu
        worker = self if uses_gpu else self.on_the_cpu()
        run = _TrialRun(worker.without_past() if job.spec.stage == "ablation" else worker, job)
        try:
            yield from run.updates()
        except Diverged as error:
            yield Update(run.record("diverged", error=str(error)), ended=True)
        except BdbQuit:  # leaving a debugger is no fault of the trial's
            raise KeyboardInterrupt from None
        except (Exception, SystemExit) as error:
            failure = {"error": describe(error), "traceback": traceback_of(error)}
            exhausted = exhausted_memory(error)
            record = run.record("failed", **failure, out_of_memory=exhausted is not None)
            yield Update(record, ended=True, exhausted=exhausted)

    def on_the_cpu(self) -> "Worker":
        """For trees, which would only copy the rows to a GPU and back."""
        return Worker(self.name, self.fields, self.load_split, torch.device("cpu"))

    def without_past(self) -> "Worker":
        def load_split(name: str) -> Split:
            split = self.load_split(name)
            own = split.ids[:, : slots_before_past(self.fields)]
            return replace(split, ids=np.ascontiguousarray(own))

        fields = [each for each in self.fields if not each.is_past]
        return Worker(self.name, fields, load_split, self.device, self.device_share)

    def free_memory(self) -> None:
        if self.device.type == "cuda":
            gc.collect()
            torch.cuda.empty_cache()


class _TrialRun:
    def __init__(self, worker: Worker, job: Job) -> None:
        self._worker, self._job = worker, job
        self._started = time.time()
        self._trainer: Trainer | None = None
        self._latency_ms: float | None = None
        self._cut_by_limit_ms: float | None = None
        self._has_trees = self._job.spec.unit == "tree"

    def updates(self) -> Iterator[Update | CheckpointPiece]:
        trainer = self._trainer = self._new_trainer()
        try:
            if not self._has_trees and (too_slow := self._time_network(trainer.learner.model)):
                yield Update(too_slow, ended=True)
                return
            yield from self._training_updates(trainer)
        finally:  # also when the trial is pruned
            trainer.learner.stop()
        model = self._trees_in_time(trainer) if self._has_trees else trainer.learner.best_model()
        spec, validation = self._job.spec, self._worker.rows("validation")
        if self._job.code:
            self._require_same_when_saved(model)
        if spec.stage not in ("grid", "confirm", "ablation"):
            yield Update(self.record("complete"), ended=True)
            return
        logits = logits_of(model, validation.in_order())
        replicates = validation_replicates(validation.split, logits, spec.objective)
        if spec.stage == "confirm":
            yield self._confirmed(model, logits, replicates)
        elif spec.stage == "ablation":
            yield Update(self.record("complete", **self._tested(model, logits)), ended=True)
        else:
            yield Update(self.record("complete", validation_replicates=replicates), ended=True)

    def _measure_latency(self, model: torch.nn.Module, timing: Timing) -> float:
        own = scoring_ms(model, self._worker.rows("validation").split, timing.candidates)
        self._latency_ms = round(timing.encoding_ms + own, 3)
        return self._latency_ms

    def _time_network(self, model: torch.nn.Module) -> TrialRecord | None:
        """Its weights don't change its speed. Returns a record if it is not worth training."""
        if (timing := self._job.timing) is None:
            return None
        if self._worker.device.type != "cpu":
            spec, weights = self._job.spec, model.state_dict()
            with torch.random.fork_rng(devices=[]):
                model = build_model(
                    spec.architecture, self._job.code, self._worker.fields, spec.params
                )
            model.load_state_dict(weights)
        if is_within(latency := self._measure_latency(model.eval(), timing), timing.skip_above_ms):
            return None
        self._cut_by_limit_ms = timing.limit_ms
        why = f"it takes {latency:.1f} ms, and `serving.latency_ms` is {timing.limit_ms:g}"
        return self.record("too_slow", error=why)

    def _trees_in_time(self, trainer: Trainer) -> torch.nn.Module:
        """The best trees, or else the best of the earlier validations that are fast enough."""
        model, timing = trainer.learner.best_model(), self._job.timing
        while timing and not is_within(
            latency := self._measure_latency(model, timing), timing.limit_ms
        ):
            room = (timing.limit_ms or 0) - timing.encoding_ms
            if not trainer.go_back(room / (latency - timing.encoding_ms)):
                break
            model, self._cut_by_limit_ms = trainer.learner.best_model(), timing.limit_ms
            trainer.ended_by = f"Its later trees were dropped, to rank in {timing.limit_ms:g} ms."
        return model

    def _training_updates(self, trainer: Trainer) -> Iterator[Update | CheckpointPiece]:
        saved_at = trainer.seconds
        seed_numpy_and_python(self._job.spec.seed, 1 + len(trainer.curve))
        for _ in trainer.run(self._worker.rows("validation").split):
            seed_numpy_and_python(self._job.spec.seed, 1 + len(trainer.curve))
            if trainer.ended_by:
                return
            sent = 0
            if trainer.seconds - saved_at >= self._job.checkpoint_seconds:
                saved_at = trainer.seconds
                for content in trainer.checkpoint():
                    yield CheckpointPiece(self._job.spec.trial, sent, content)
                    sent += len(content)
            yield Update(self.record("pruned"), ended=False, has_checkpoint=sent > 0)

    def _tested(self, model: torch.nn.Module, logits: Logits) -> dict[str, Any]:
        """`logits` are those of the validation rows."""
        validation, test = map(self._worker.rows, ("validation", "test"))
        correction = sampling_correction(validation.split)
        if self._job.calibrate:
            correction = calibrate(logits, validation.split)
        return assess(model, correction, test, self._job.spec.objective)

    def _confirmed(self, model: torch.nn.Module, logits: Logits, replicates: list[float]) -> Update:
        fields = self._worker.fields
        train, validation = map(self._worker.rows, ("train", "validation"))
        record = self.record(
            "complete",
            validation_replicates=replicates,
            **self._tested(model, logits),
            shuffle_loss=shuffle_loss(model, fields, validation, len(train)),
            attention=mean_attention(model, validation, len(fields)),
        )
        crosses = abilities_of(model).strongest_crosses(train.split.ids, STRONGEST_CROSSES)
        return_freed_memory()
        weights = weights_file(model)
        return_freed_memory()  # sending the weights copies them again, partly outside the heap
        return Update(record, ended=True, weights=weights, crosses=list(crosses))

    def _require_same_when_saved(self, model: torch.nn.Module) -> None:
        """A user's model may keep what it has learnt where `state_dict` doesn't see it."""
        spec, worker = self._job.spec, self._worker
        loaded = build_model(spec.architecture, self._job.code, worker.fields, spec.params)
        loaded.load_state_dict(model.state_dict())
        batch, scores = next(worker.rows("validation").in_order()), []
        for each in (model, loaded.to(worker.device).eval()):
            torch.manual_seed(spec.seed)  # it may draw numbers even when it scores
            seed_numpy_and_python(spec.seed, 0)
            scores.append(logits_of(each, iter([batch])))
        if not np.allclose(scores[0], scores[1], rtol=1e-3, atol=1e-3):
            raise ModelError(
                f"{spec.architecture} gives other scores once it is saved and loaded. Keep all "
                "that it learns or draws at random in parameters or with `register_buffer`."
            )

    def _new_trainer(self) -> Trainer:
        spec, worker = self._job.spec, self._worker
        rows = worker.rows("train"), worker.rows("validation")
        torch.manual_seed(spec.seed)
        seed_numpy_and_python(spec.seed, 0)
        learner = build_learner(
            spec.architecture, self._job.code, worker.fields, spec.params, spec.seed, *rows
        )
        trainer = Trainer(learner, training_options(spec.architecture, spec.params), spec.objective)
        if self._job.open_checkpoint:
            with self._job.open_checkpoint() as checkpoint:
                trainer.restore(checkpoint)
        return trainer

    def record(self, state: State, **details: Any) -> TrialRecord:
        spec, trainer = self._job.spec, self._trainer
        curve = trainer.curve if trainer else []
        uses_gpu = catalogue.family_of(spec.architecture).uses_gpu
        return TrialRecord(
            **spec.model_dump(),
            state=state,
            ended_by=trainer.ended_by if trainer and state == "complete" else None,
            curve=curve,
            best=best_point(curve, spec.objective) if state in ("complete", "pruned") else None,
            seconds=trainer.seconds if trainer else 0.0,
            step_seconds=trainer.step_seconds if trainer else 0.0,
            parameters=trainer.learner.parameters() if trainer else None,
            latency_ms=self._latency_ms,
            encoding_ms=self._job.timing.encoding_ms if self._job.timing else None,
            cut_by_limit_ms=self._cut_by_limit_ms,
            worker=self._worker.name,
            device=_device_name(self._worker.device) if uses_gpu else "CPU",
            threads=torch.get_num_threads(),
            started=self._started,
            finished=time.time(),
            **details,
        )


def seed_numpy_and_python(seed: int, validations: int) -> None:
    """Seeds NumPy's and Python's generators, which a user's model may use. They are seeded again
    after every validation, so a checkpoint need not store their state."""
    np.random.seed([seed, validations])  # noqa: NPY002
    random.seed(f"{seed} {validations}")


def _device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return "CPU" if library.available() else "CPU without kernels"  # they round differently
