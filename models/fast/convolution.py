"""A linear layer as a 1 × 1 convolution, which torch hands to oneDNN rather than to MKL.

On AMD's processors with AVX-512, MKL multiplies matrices at half of oneDNN's rate.
"""

from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import conv2d

from models.fast import library

_IMAGES = 16  # on one thread, torch keeps a smaller batch of images from oneDNN
_LEAST_ROWS, _LEAST_WIDTH = 1024, 32  # below these, preparing the weights outweighs the gain


def _serves(x: Tensor, weight: Tensor) -> bool:
    return (
        library.serves(x)
        and mkl_is_slow()
        and x.dim() == 2
        and len(x) >= _LEAST_ROWS
        and len(x) % _IMAGES == 0
        and min(weight.shape) >= _LEAST_WIDTH
    )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """torch's `linear`, by the fastest route for these shapes."""
    if not _serves(x, weight):
        return torch.nn.functional.linear(x, weight, bias)
    # Each row is a pixel. With the channels last, no step copies it.
    images = x.reshape(_IMAGES, -1, 1, x.shape[1]).permute(0, 3, 1, 2)
    filters = weight.view(len(weight), 1, 1, -1).permute(0, 3, 1, 2)
    return conv2d(images, filters, bias).permute(0, 2, 3, 1).reshape(len(x), -1)


@cache
def mkl_is_slow() -> bool:
    amd = "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")
    wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return amd and wide and torch.backends.mkldnn.is_available()
