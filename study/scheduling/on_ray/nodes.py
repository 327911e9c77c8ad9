"""Which of the cluster's nodes may get trials, as they come and go."""

import time
from collections.abc import Iterable
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from study.scheduling.on_ray.crashes import Crash
from study.scheduling.on_ray.inspection import Inspection, inspect_node, versions
from study.scheduling.shares import Node
from study.training.gpus import Gpus, has_device_files

# A node that takes longer to answer is not waited for. It gets trials once it has answered.
INSPECTION_SECONDS = 60


class Nodes:
    """Nodes are known by Ray's ids for them."""

    def __init__(self, libraries: Iterable[str], is_local: bool, wants_gpus: bool) -> None:
        self.present: dict[str, Node] = {}
        self.avoided: set[str] = set()  # for the rest of this run
        self.gpus: dict[str, Gpus] = {}  # what torch can use of the GPUs that a node offers
        self._is_local, self._wants_gpus, self._versions = is_local, wants_gpus, versions(libraries)
        self._addresses: dict[str, str] = {}
        self._passed: set[str] = set()
        self._inspections: dict[str, tuple[ray.ObjectRef[Any], float]] = {}

    @property
    def usable(self) -> dict[str, Node]:
        return {id_: node for id_, node in self.expected.items() if id_ in self._passed}

    @property
    def expected(self) -> dict[str, Node]:
        """The usable nodes, and those that are still being inspected."""
        return {id_: n for id_, n in self.present.items() if n.cpus and id_ not in self.avoided}

    def least_gpu_memory(self) -> int | None:
        sizes = (self.gpus[id_].least_memory for id_ in self.gpus.keys() & self.expected.keys())
        return min(filter(None, sizes), default=None)

    def are_inspected(self) -> bool:
        now = time.monotonic()
        return all(now - since > INSPECTION_SECONDS for _, since in self._inspections.values())

    def name(self, id_: str) -> str:
        """For the console only, since records name no host."""
        return "this machine" if self._is_local else f"node {id_[:6]} at {self._addresses[id_]}"

    def refresh(self) -> dict[str, str]:
        """Returns the nodes that have just failed their inspection, each with the reason."""
        # Answers are read first, so that a node which died before answering is known to be gone.
        answers = {id_: self._answer(id_) for id_ in self._answered()}
        alive = {each["NodeID"]: each for each in ray.nodes() if each["Alive"]}
        self._addresses |= {id_: each["NodeManagerAddress"] for id_, each in alive.items()}
        self.gpus |= {id_: each.gpus for id_, each in answers.items() if each.gpus}
        self.present = {id_: self._node(id_, each["Resources"]) for id_, each in alive.items()}
        problems = {id_: self._problem(each) for id_, each in answers.items() if id_ in alive}
        failed = {id_: why for id_, why in problems.items() if why}
        self.avoided.update(failed)
        self._passed.update(answers.keys() - failed.keys())
        for id_ in self.expected.keys() - self._passed - self._inspections.keys():
            self._inspect(id_)
        return failed

    def _node(self, id_: str, resources: dict[str, float]) -> Node:
        has_none = id_ in self.gpus and not self.gpus[id_].usable
        return Node(resources.get("CPU", 0), 0 if has_none else resources.get("GPU", 0))

    def _problem(self, found: Inspection) -> str:
        """A cluster's GPUs are there to be used. A laptop's may not be: see `Gpus.is_fault`."""
        gpus = found.gpus
        if gpus and not gpus.usable and (gpus.is_fault or not self._is_local):
            return gpus.refusal
        return found.problem

    def _inspect(self, id_: str) -> None:
        # Without the driver's library, Ray counts no GPU on this machine either.
        has_gpus = self.present[id_].gpus > 0 or (self._is_local and has_device_files())
        try_gpus = self._wants_gpus and has_gpus
        if self._is_local and not try_gpus:
            self._passed.add(id_)
            return
        # A task that asks for no GPU sees them all. Its process then ends, and frees its contexts.
        task = ray.remote(max_calls=int(try_gpus))(inspect_node).options(
            num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(id_, soft=False)
        )
        self._inspections[id_] = task.remote(self._versions, try_gpus), time.monotonic()

    def _answered(self) -> list[str]:
        asked = {answer: id_ for id_, (answer, _) in self._inspections.items()}
        ready, _ = ray.wait(list(asked), num_returns=len(asked), timeout=0)
        return [asked[answer] for answer in ready]

    def _answer(self, id_: str) -> Inspection:
        try:
            found: Inspection = ray.get(self._inspections.pop(id_)[0])
        except RayError as error:
            return Inspection(f"a worker cannot start there: {Crash.of(str(error)).cause}")
        return found
