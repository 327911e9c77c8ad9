"""The Tune trial that runs on a worker."""

import faulthandler
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray
from ray import tune

from study.scheduling.on_ray.shared_data import SharedData
from study.scheduling.shares import Share
from study.training.gpus import are_logical
from study.training.messages import CheckpointPiece, Job, Update

if TYPE_CHECKING:
    from study.training.worker import Worker

Message = CheckpointPiece | Update | None  # None: the worker is ready, and begins to train


@dataclass(frozen=True)
class Request:
    """What a trial asks of Ray. A worker is reused only for an equal request."""

    share: Share
    shunned: frozenset[str]  # nodes


@dataclass(frozen=True)
class Place:
    worker: Any  # Ray's handle of a `JobRunner`
    node: str
    gpu: str | None
    stack_file: Path  # on that node


def all_but(nodes: Iterable[str]) -> list[dict[str, str]] | None:
    """The label selector that keeps a placement group of one bundle off some nodes."""
    listed = ",".join(sorted(nodes))
    return [{"ray.io/node-id": f"!in({listed})"}] if listed else None


class JobRunner(tune.Trainable):
    """A trial's first step tells its `place`, and the driver then calls `begin`. Each later step
    trains up to the next message, which the driver gets from `take_message`.

    Jobs and messages hold checkpoints and weights. So they go past Tune, which copies each config
    and keeps every result of a running trial. Its own checkpoints need a shared file system.
    """

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        request: Request = config["request"]
        allowed = all_but(request.shunned)
        return tune.PlacementGroupFactory([request.share.bundle], bundle_label_selector=allowed)

    def setup(self, config: dict[str, Any]) -> None:
        self._stack_file = Path(self.logdir, "stack.txt")
        faulthandler.enable(self._stack_file.open("w"), all_threads=False)
        self._worker: Worker | None = None
        self._message: Message = None
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._messages: Iterator[Message] | None = None  # this frees a pruned trial's model
        return True

    def step(self) -> dict[str, Any]:
        if self._messages is None:
            here, gpu = ray.get_runtime_context(), next(map(str, ray.get_gpu_ids()), None)
            return {"place": Place(here.current_actor, here.get_node_id(), gpu, self._stack_file)}
        self._message = next(self._messages)
        return {}

    def begin(self, job: Job, data: SharedData) -> None:
        self._messages = self._run(job, data)

    def take_message(self) -> Message:
        message, self._message = self._message, None
        return message

    def _run(self, job: Job, data: SharedData) -> Iterator[Message]:
        self._worker = self._worker or _new_worker(self.config["request"].share, data)
        self._worker.free_memory()
        yield None
        yield from self._worker.run(job)


def _new_worker(share: Share, data: SharedData) -> "Worker":
    import torch  # not before the first step, so that the driver learns where an import fails

    from models.fast.allocator import keep_freed_memory
    from study.training.worker import Worker

    keep_freed_memory()
    torch.set_num_threads(share.threads)
    # Records are passed around, so they name no host.
    name = f"node {ray.get_runtime_context().get_node_id()[:6]}, process {os.getpid()}"
    device = torch.device("cpu")
    if share.gpus:
        name += f", GPU {ray.get_gpu_ids()[0]}"
        if not are_logical():
            device = torch.device("cuda", 0)  # Ray has hidden every other GPU
            torch.cuda.set_per_process_memory_fraction(float(share.gpus), device)
    return Worker(name, data.fields, data.load, device, share.gpus)
