"""Makes a trained model safe to use from several threads, and after a fork.

LightGBM notes in the model which of its trees a call uses, ONNX's exporter swaps a network's
weights, and a user's `forward` may keep anything in `self`. So threads take turns at all models.
They take turns at building them too, but apart from that, so a server can answer while it loads.
"""

import os
import threading

import torch

building_turn, turn = threading.RLock(), threading.RLock()  # whoever needs both takes them so


def _take_both() -> None:
    building_turn.acquire()
    turn.acquire()


def _release_both() -> None:
    turn.release()
    building_turn.release()


def _after_fork_in_child() -> None:
    _release_both()
    # OpenMP would wait for ever for the parent's threads. The kernels and the tree libraries take
    # their number of threads from torch.
    torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):  # Windows can't fork
    # A fork waits for its turn too, so the child never gets a model in the middle of a call.
    os.register_at_fork(
        before=_take_both, after_in_parent=_release_both, after_in_child=_after_fork_in_child
    )
