"""Runs trials, one after another, on one device."""

import gc
import random
import re
import time
import traceback
from bdb import BdbQuit
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from data.dataset import EncodedField, Split
from models.fast import library
from reports.inputs import State
from study.store.records import TrialRecord, best_point
from study.training.assessment import assess
from study.training.batches import Rows
from study.training.building import build_model, training_options
from study.training.memory import is_out_of_memory, stays_on_device
from study.training.messages import Job, Update
from study.training.trainer import Diverged, Trainer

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

    def run(self, job: Job) -> Iterator[Update]:
        """Yields an update after each validation. The last has `ended` set, also after an error."""
        run = _TrialRun(self, job)
        try:
            yield from run.updates()
        except Diverged as error:
            yield Update(run.record("diverged", error=str(error)), ended=True)
        except BdbQuit:  # leaving a debugger is no fault of the trial's
            raise KeyboardInterrupt from None
        except (Exception, SystemExit) as error:
            failure = {"error": describe(error), "out_of_memory": is_out_of_memory(error)}
            yield Update(run.record("failed", **failure), ended=True)

    def free_memory(self) -> None:
        if self.device.type == "cuda":
            gc.collect()
            torch.cuda.empty_cache()


class _TrialRun:
    def __init__(self, worker: Worker, job: Job) -> None:
        self._worker, self._job = worker, job
        self._started = time.time()
        self._trainer: Trainer | None = None
        self._parameters: int | None = None

    def updates(self) -> Iterator[Update]:
        job, worker = self._job, self._worker
        trainer = self._trainer = self._new_trainer()
        saved_at = trainer.seconds
        self._seed_numpy_and_python(1 + len(trainer.curve))
        for _ in trainer.run(worker.rows("validation")):
            self._seed_numpy_and_python(1 + len(trainer.curve))
            if trainer.stopped:
                break
            checkpoint = None
            if trainer.seconds - saved_at >= job.checkpoint_seconds:
                checkpoint, saved_at = trainer.checkpoint(), trainer.seconds
            yield Update(self.record("pruned"), ended=False, checkpoint=checkpoint)
        if job.spec.stage != "confirm":
            yield Update(self.record("complete"), ended=True)
            return

        model = trainer.best_model()
        measures = assess(model, worker.fields, worker.rows("validation"), worker.rows("test"))
        crosses = []
        if strongest := getattr(model, "strongest_crosses", None):
            crosses = strongest(worker.rows("train").split.ids, STRONGEST_CROSSES)
        # Copies, since safetensors refuses weights that share their memory.
        tensors = {k: v.cpu().contiguous().clone() for k, v in model.state_dict().items()}
        weights = safetensors.torch.save(tensors)
        yield Update(self.record("complete", **measures), True, weights=weights, crosses=crosses)

    def _seed_numpy_and_python(self, validations: int) -> None:
        """Seeds NumPy's and Python's generators, which a user's model may use. They are seeded
        again after every validation, so a checkpoint need not store their state."""
        np.random.seed([self._job.spec.seed, validations])  # noqa: NPY002
        random.seed(f"{self._job.spec.seed} {validations}")

    def _new_trainer(self) -> Trainer:
        spec, worker = self._job.spec, self._worker
        train = worker.rows("train")
        torch.manual_seed(spec.seed)
        self._seed_numpy_and_python(0)
        model = build_model(spec.architecture, self._job.code, worker.fields, spec.params)
        if fit := getattr(model, "fit", None):
            fit(train.split.ids)
        self._parameters = sum(weight.numel() for weight in model.parameters())
        options = training_options(spec.params)
        model, built_in = model.to(worker.device), self._job.code is None
        trainer = Trainer(model, options, spec.objective, spec.seed, train, built_in)
        if self._job.checkpoint:
            trainer.restore(self._job.checkpoint)
        return trainer

    def record(self, state: State, **details: Any) -> TrialRecord:
        spec = self._job.spec
        curve = self._trainer.curve if self._trainer else []
        return TrialRecord(
            **spec.model_dump(),
            state=state,
            curve=curve,
            best=best_point(curve, spec.objective) if state in ("complete", "pruned") else None,
            seconds=self._trainer.seconds if self._trainer else 0.0,
            step_seconds=self._trainer.step_seconds if self._trainer else 0.0,
            parameters=self._parameters,
            worker=self._worker.name,
            device=_device_name(self._worker.device),
            threads=torch.get_num_threads(),
            started=self._started,
            finished=time.time(),
            **details,
        )


def _device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return "CPU" if library.available() else "CPU without kernels"  # they round differently


def describe(error: BaseException) -> str:
    """The error and where it arose, without folders: records are shared, and paths are private."""
    frames = traceback.extract_tb(error.__traceback__)
    outside = [frame for frame in frames if "torch" not in Path(frame.filename).parts] or frames
    where = f"{Path(outside[-1].filename).name}, line {outside[-1].lineno}"
    message = re.sub(r"(?<![\w.:/])(?:/[^\s/'\"]+)+/", "", str(error))[:2000]
    return f"{type(error).__name__}: {message} ({where})"
