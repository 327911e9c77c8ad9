"""Which of this machine's GPUs torch can train on.

Ray counts every GPU, Apple's too, and `torch.cuda.device_count` counts GPUs whose driver is too
old to start. So the only sure test is to run a kernel.
"""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path

DEVICES = Path("/dev")


@dataclass(frozen=True)
class Gpu:
    name: str
    memory: int  # bytes


@dataclass(frozen=True)
class Gpus:
    usable: tuple[Gpu, ...] = ()
    problem: str = ""  # why none is usable
    # Whether torch was built for CUDA, and the machine has a GPU, and they still don't work
    # together. A build without CUDA is the user's choice, and the only one on a Mac.
    is_fault: bool = False

    @property
    def least_memory(self) -> int | None:
        return min((gpu.memory for gpu in self.usable), default=None)

    @property
    def choice(self) -> str:
        """Where networks train, to follow "on"."""
        return str(self) if self.usable else f"the CPU, since {self.problem}"

    @property
    def refusal(self) -> str:
        return (
            f"it has a GPU, but {self.problem}. Mend its driver or its build of torch, or set "
            "`resources.gpus_per_trial: 0` to train on the CPU"
        )

    def __str__(self) -> str:
        names = [gpu.name for gpu in self.usable]
        return ", ".join(f"{names.count(name)} × {name}" for name in dict.fromkeys(names))


def find_gpus(most: int | None = None) -> Gpus:
    """Tries the first `most` GPUs, or all. This process keeps a CUDA context on each.

    Ray can't be told to leave out one GPU of a node, so one that fails rules out the others.
    """
    import torch  # a driver reads the answers of its nodes, and has no use for torch

    if not torch.backends.cuda.is_built():
        if torch.backends.mps.is_available():
            return Gpus(problem="trials need CUDA, which Apple's GPUs lack")
        return Gpus(problem=f"torch {torch.__version__} was built without CUDA")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the error below says the same
        try:
            if not torch.cuda.is_available():
                torch.cuda.init()  # raises with the reason
            usable = tuple(map(_tried, range(torch.cuda.device_count())[:most]))
        except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
            reason = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
            problem = f"torch {torch.__version__} cannot use CUDA ({reason})"
            return Gpus((), problem, torch.cuda.device_count() > 0 or has_device_files())
    return Gpus(usable)


def has_device_files() -> bool:
    """Whether Linux offers an NVIDIA GPU. Without the driver's library, nothing else shows it."""
    offered = (os.access(each, os.R_OK) for each in DEVICES.glob("nvidia[0-9]*"))
    return "CUDA_VISIBLE_DEVICES" not in os.environ and any(offered)


def are_logical() -> bool:
    """Whether this node only claims to have GPUs, to test placement. Trials then use the CPU."""
    return os.environ.get("DCAP_STUDY_LOGICAL_GPUS") == "1"


def _tried(index: int) -> Gpu:
    import torch

    from study.training.failures import exhausted_memory

    properties = torch.cuda.get_device_properties(index)
    try:
        torch.ones(1, device=torch.device("cuda", index)).item()
    except RuntimeError as error:
        if not exhausted_memory(error):  # a GPU that is full now may be free for a trial
            raise RuntimeError(f"GPU {index}, {properties.name}: {error}") from error
    return Gpu(properties.name, properties.total_memory)
