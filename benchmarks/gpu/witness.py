"""A model that notes, from inside a trial, which GPU it is on and what earlier trials left."""

import gc
import json
import os
import time
from pathlib import Path

import torch
from torch import nn

from models.embedding import FieldLinear
from models.options import ModelOptions

PATIENCE_SECONDS = 120


class Options(ModelOptions):
    notes: str = ""  # a folder
    ballast_bytes: int = 0
    workers: int = 1


class Witness(nn.Module):
    def __init__(self, fields, options):
        super().__init__()
        self.options, self.inherited, self.has_noted = options, held_bytes(), False
        self.linear = FieldLinear(fields)
        ballast = torch.ones(options.ballast_bytes, dtype=torch.uint8)
        self.register_buffer("ballast", ballast, persistent=False)

    def forward(self, batch):
        if not self.has_noted:
            self.has_noted = True
            self.note()
            self.wait_for_the_other_workers()
        return self.linear(batch)

    def note(self):
        device = self.ballast.device
        gpu = os.environ.get("CUDA_VISIBLE_DEVICES")
        if device.type == "cuda":
            gpu = str(torch.cuda.get_device_properties(device).uuid)
        seen = {"time": time.time(), "device": device.type, "gpu": gpu, "held": self.inherited}
        with Path(self.options.notes, str(os.getpid())).open("a") as file:
            file.write(json.dumps(seen) + "\n")

    def wait_for_the_other_workers(self):
        """Trials then run side by side, however fast they are."""
        notes, deadline = Path(self.options.notes), time.monotonic() + PATIENCE_SECONDS
        while len(list(notes.iterdir())) < self.options.workers and time.monotonic() < deadline:
            time.sleep(0.1)


def held_bytes():
    if torch.cuda.is_initialized():
        return torch.cuda.memory_reserved()
    return sum(each.nbytes for each in gc.get_objects() if type(each) is torch.Tensor)
