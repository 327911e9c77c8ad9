"""Which of this machine's GPUs torch can train on.

Ray counts every GPU, Apple's too, and `torch.cuda.device_count` counts cards whose driver is too
old to start. So the only sure test is to run a kernel.
"""

import warnings
from dataclasses import dataclass


@dataclass(frozen=True)
class Card:
    name: str
    memory: int  # bytes


@dataclass(frozen=True)
class Cards:
    usable: tuple[Card, ...] = ()
    problem: str = ""  # why none is usable

    @property
    def least_memory(self) -> int | None:
        return min((card.memory for card in self.usable), default=None)

    @property
    def choice(self) -> str:
        """Where networks train, to follow "on"."""
        return str(self) if self.usable else f"the CPU, since {self.problem}"

    def __str__(self) -> str:
        names = [card.name for card in self.usable]
        return ", ".join(f"{names.count(name)} × {name}" for name in dict.fromkeys(names))


def find_cards(most: int | None = None) -> Cards:
    """Tries the first `most` cards, or all. This process keeps a CUDA context on each.

    Ray can't be told to leave out one card of a node, so one that fails rules out the others.
    """
    import torch  # a driver reads the answers of its nodes, and has no use for torch

    if not torch.backends.cuda.is_built():
        if torch.backends.mps.is_available():
            return Cards(problem="trials need CUDA, which Apple's GPUs lack")
        return Cards(problem=f"torch {torch.__version__} was built without CUDA")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the error below says the same
        try:
            if not torch.cuda.is_available():
                torch.cuda.init()  # raises with the reason
            usable = tuple(map(_tried, range(torch.cuda.device_count())[:most]))
        except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
            reason = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
            return Cards(problem=f"torch {torch.__version__} cannot use CUDA ({reason})")
    return Cards(usable)


def _tried(index: int) -> Card:
    import torch

    from study.training.failures import exhausted_memory

    properties = torch.cuda.get_device_properties(index)
    try:
        torch.ones(1, device=torch.device("cuda", index)).item()
    except RuntimeError as error:
        if not exhausted_memory(error):  # a card that is full now may be free for a trial
            raise RuntimeError(f"GPU {index}, {properties.name}: {error}") from error
    return Card(properties.name, properties.total_memory)
