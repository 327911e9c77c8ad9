"""Decides whether the kernels run, and calls them."""

import ctypes
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import platformdirs
import torch
from torch import Tensor

from models.fast import compiler
from models.layers.dropout import Mask

_enabled = ContextVar("kernels_enabled", default=True)


class MaskArgument(ctypes.Structure):
    _fields_ = (
        ("first_key", ctypes.c_uint32),
        ("second_key", ctypes.c_uint32),
        ("threshold", ctypes.c_uint32),
        ("scale", ctypes.c_float),
    )


def available() -> bool:
    """Whether models use the kernels on the CPU. A machine's first call compiles them."""
    return _enabled.get() and os.environ.get("DCAP_STUDY_KERNELS") != "0" and _load() is not None


def serves(x: Tensor) -> bool:
    """Whether a kernel may process `x`. Tracing and autocast need torch's own operations."""
    return (
        not torch.compiler.is_compiling()
        and not torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
        and x.is_cpu
        and x.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and available()
    )


@contextmanager
def disabled() -> Iterator[None]:
    """Makes models run their plain PyTorch code, without the kernels."""
    token = _enabled.set(False)
    try:
        yield
    finally:
        _enabled.reset(token)


def call(name: str, *arguments: object) -> int:
    """Calls a function of kernels/exports.cpp. Tensors go as pointers, and numbers as 64 bits."""
    function = getattr(_load(), name)
    function.restype = ctypes.c_int64
    result: int = function(*map(_convert, arguments))
    return result


def differentiable(function: type[torch.autograd.Function]) -> Callable[..., Tensor]:
    """Returns `function.apply`, which torch leaves without type annotations."""
    return function.apply


def address(x: Tensor | None) -> int | None:
    if x is None:
        return None
    if not (x.is_cpu and x.is_contiguous() and x.dtype in (torch.float32, torch.int64)):
        raise TypeError(
            f"A kernel takes contiguous float32 or int64 tensors on the CPU, "
            f"not {x.dtype} on {x.device} with strides {x.stride()}."
        )
    return x.data_ptr()


def _convert(argument: object) -> object:
    if argument is None or isinstance(argument, Tensor):
        return ctypes.c_void_p(address(argument))
    if isinstance(argument, int):
        return ctypes.c_int64(argument)
    if isinstance(argument, float):
        return ctypes.c_double(argument)
    if isinstance(argument, Mask):
        return MaskArgument(*argument)
    return argument


@cache
def _load() -> ctypes.CDLL | None:
    if sys.platform == "win32":  # they are written for the compilers of Linux and macOS
        return None
    try:
        return compiler.load(platformdirs.user_cache_path("dcap-study") / "kernels")
    except compiler.CompilerError as error:
        warnings.warn(
            f"Models run without their CPU kernels, and so more slowly: {error}. "
            "DCAP_STUDY_KERNELS=0 accepts that and hides this warning.",
            stacklevel=1,
        )
        return None
