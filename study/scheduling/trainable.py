"""The Tune trial that runs on a worker. Each of its steps trains up to the next validation."""

import faulthandler
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np
import ray
from ray import tune

from data.dataset import SPLITS, Dataset, EncodedField, Split, load_split
from study.scheduling.nodes import all_but
from study.scheduling.shares import Share
from study.scheduling.stored_checkpoint import stored
from study.training.messages import CheckpointPiece, Job, Update

if TYPE_CHECKING:
    from study.training.worker import Worker

Content = TypeVar("Content")


class SingleUse(Generic[Content]):
    """Wraps large content, such as a checkpoint, inside a Tune config or result.

    Tune deep-copies both, and keeps them. This wrapper is not copied, and `take` empties it, so
    Tune never holds on to the content.
    """

    def __init__(self, content: Content) -> None:
        self._content = [content]

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return "SingleUse"

    def take(self) -> Content:
        return self._content.pop()


@dataclass(frozen=True)
class SharedData:
    """The splits, which a node's workers share: from the cache if Ray is local, and otherwise
    through Ray's object store."""

    fields: Sequence[EncodedField]
    splits: Path | Mapping[str, "ray.ObjectRef[Split]"]

    @classmethod
    def of(cls, dataset: Dataset, is_local: bool) -> "SharedData":
        if is_local:
            return cls(dataset.fields, dataset.folder.resolve())
        return cls(dataset.fields, {name: _stored(getattr(dataset, name)) for name in SPLITS})

    def portable(self, job: Job) -> Job:
        """Workers that can read our cache can also read the run folder's checkpoints."""
        if job.open_checkpoint is None or isinstance(self.splits, Path):
            return job
        return replace(job, open_checkpoint=stored(job.open_checkpoint))

    def load(self, name: Any) -> Split:
        if isinstance(self.splits, Path):
            return load_split(self.splits, name)
        return ray.get(self.splits[name])


def _stored(split: Split) -> "ray.ObjectRef[Split]":
    # Only plain arrays are read from the store without a copy.
    parts = (getattr(split, each.name) for each in fields(split))
    plain: list[Any] = [np.asarray(each) if isinstance(each, np.memmap) else each for each in parts]
    return ray.put(Split(*plain))


@dataclass(frozen=True)
class Request:
    """What a trial asks of Ray. A worker is reused only for an equal request."""

    share: Share
    shunned: frozenset[str]  # nodes


@dataclass(frozen=True)
class Place:
    """Sent before a trial trains, so that the driver knows where it was if its worker dies."""

    node: str
    card: str | None
    stack_file: Path  # on that node
    is_ready: bool = False  # whether the worker has started, and a failure may be the trial's


Message = Place | CheckpointPiece | Update


class JobRunner(tune.Trainable):
    """Its config holds a `request`, and a `payload` of the job and the shared data."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        request: Request = config["request"]
        allowed = all_but(request.shunned)
        return tune.PlacementGroupFactory([request.share.bundle], bundle_label_selector=allowed)

    def setup(self, config: dict[str, Any]) -> None:
        card = next(map(str, ray.get_gpu_ids()), None)
        node = ray.get_runtime_context().get_node_id()
        self._place = Place(node, card, Path(self.logdir, "stack.txt"))
        faulthandler.enable(self._place.stack_file.open("w"), all_threads=False)
        self._worker: Worker | None = None
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        # Replacing the generator frees the model of a trial that was pruned.
        self._messages = self._run(new_config["request"].share, *new_config["payload"].take())
        return True

    def _run(self, share: Share, job: Job, data: SharedData) -> Iterator[Message]:
        if self._worker is None:
            yield self._place
            self._worker = _new_worker(share, data)
        self._worker.free_memory()
        yield replace(self._place, is_ready=True)
        yield from self._worker.run(job)

    def step(self) -> dict[str, Any]:
        return {"message": SingleUse(next(self._messages))}


def _new_worker(share: Share, data: SharedData) -> "Worker":
    import torch  # the driver imports this file too, and has no use for torch

    from models.fast.allocator import keep_freed_memory
    from study.training.worker import Worker

    keep_freed_memory()
    torch.set_num_threads(share.threads)
    # Records are passed around, so they name no host.
    name = f"node {ray.get_runtime_context().get_node_id()[:6]}, process {os.getpid()}"
    device = torch.device("cpu")
    if share.gpus:
        name += f", GPU {ray.get_gpu_ids()[0]}"
        if torch.cuda.is_available():
            device = torch.device("cuda", 0)  # Ray has hidden every other card
            torch.cuda.set_per_process_memory_fraction(float(share.gpus), device)
    return Worker(name, data.fields, data.load, device, share.gpus)
