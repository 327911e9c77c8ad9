"""Makes a trained model safe to use from several threads, and after a fork.

LightGBM notes in the model which of its trees a call uses, ONNX's exporter swaps a network's
weights, and a user's `forward` may keep anything in `self`. So threads take turns at all models.
"""

import os
import threading

import torch

turn = threading.RLock()


def _after_fork_in_child() -> None:
    turn.release()
    # OpenMP would wait for ever for the parent's threads. The kernels and the tree libraries take
    # their number of threads from torch.
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):  # Windows can't fork
    # A fork waits for its turn too, so the child never gets a model in the middle of a call.
    os.register_at_fork(
        before=turn.acquire, after_in_parent=turn.release, after_in_child=_after_fork_in_child
    )
