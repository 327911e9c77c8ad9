"""Dropout whose mask is a hash of a random key and each element's position.

On the CPU, drawing a number for every element costs more than the layer that it follows. A hash
is cheaper, and a kernel can repeat it in the backward pass instead of storing the mask. Each call
draws its key from torch's global generator, so there is no other state to seed or save.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn


class Mask(NamedTuple):
    """One draw of dropout. `Mask` in fast/kernels/lanes.h computes the same factors."""

    first_key: int = 0
    second_key: int = 0
    threshold: int = 0  # an element is kept if its 32-bit hash is at least this
    scale: float = 1.0

    def kept(self, count: int) -> Tensor:
        bits = np.arange(count, dtype=np.uint32)
        bits += np.uint32(self.first_key)
        bits ^= bits >> 16
        bits *= np.uint32(0x21F0AAAD)
        bits ^= bits >> 15
        bits += np.uint32(self.second_key)
        bits *= np.uint32(0x735A2D97)
        bits ^= bits >> 15
        bits *= np.uint32(0x9E3779B1)
        return torch.from_numpy(bits >= self.threshold)


class Dropout(nn.Module):
    """Replaces `nn.Dropout`, and is faster on the CPU."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        if not 0 <= rate < 1:
            raise ValueError(f"A dropout rate must be at least 0 and below 1, not {rate}.")
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.rate == 0:
            return x
        if not x.is_cpu or torch.compiler.is_compiling():
            return nn.functional.dropout(x, self.rate)
        mask = self.draw()
        return x * mask.kept(x.numel()).view(x.shape).to(x.dtype).mul_(mask.scale)

    def draw(self) -> Mask:
        if not self.training or self.rate == 0:
            return Mask()
        first_key, second_key = torch.randint(2**32, (2,)).tolist()
        return Mask(first_key, second_key, int(self.rate * 2**32), 1 / (1 - self.rate))

    def extra_repr(self) -> str:
        return f"rate={self.rate}"
