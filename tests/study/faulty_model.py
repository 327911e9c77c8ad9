"""A user's own model that can go wrong in every way."""

import os
import random
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

from models.embedding import FieldEmbedding
from models.options import ModelOptions


class Options(ModelOptions):
    fault: str = "none"
    width: int = 4
    marker: str = ""
    pause: float = 0.0
    gate: str = ""  # training waits for as long as this file exists


class Faulty(nn.Module):
    def __init__(self, fields, options):
        super().__init__()
        self.options, self.steps = options, 0
        self.embedding = FieldEmbedding(fields, options.width)
        self.output = nn.Sequential(nn.Dropout(0.2), nn.Linear(len(fields) * options.width, 1))

    def forward(self, batch):
        if self.training:
            self.steps += 1
            time.sleep(self.options.pause)
            while self.options.gate and Path(self.options.gate).exists():
                time.sleep(0.1)
            self.go_wrong(self.options.fault)
        logits = self.output(self.embedding(batch).flatten(1)).squeeze(1)
        if self.training:
            logits = logits + 0.01 * (np.random.rand() + random.random())  # noqa: NPY002
        return logits * torch.nan if self.options.fault == "nan" else logits

    def go_wrong(self, fault):
        if fault == "error" or (fault == "bad node" and "BROKEN_NODE" in os.environ):
            raise ValueError("the model is broken")
        if fault == "crash":
            os.abort()
        if fault == "hang" and self.steps == 15:
            Path(self.options.marker).touch()
            time.sleep(3600)
        if fault == "crash once":
            marker = Path(self.options.marker)
            with marker.open("a") as steps:
                steps.write(".")
            if marker.stat().st_size == 25:
                os._exit(1)
        if fault == "too big" or (fault == "big" and assigned("GPU") < 1):
            raise torch.OutOfMemoryError("out of memory")
        if fault == "big on the host" and assigned("CPU") < 2:
            raise MemoryError


def assigned(resource):
    import ray

    return ray.get_runtime_context().get_assigned_resources()[resource]
