"""Describes an error for a record. Records are shared, so they hold none of the machine's paths."""

import re
import traceback
from pathlib import Path

from study.training.messages import Memory

MAX_MESSAGE = 2000
MAX_TRACEBACK = 20_000


def without_folders(text: str) -> str:
    """Cuts each absolute path down to its file's name."""
    # A quoted path may hold spaces, and one from Windows has backslashes.
    text = re.sub(r"""(?<=["'])(?:[A-Za-z]:)?(?:[/\\]+[^\n/\\"']+)+[/\\]+""", "", text)
    return re.sub(r"(?<![\w.:/])(?:/[^\s/'\"]+)+/", "", text)


def describe(error: BaseException) -> str:
    """The error and where it arose, in one line."""
    frames = traceback.extract_tb(error.__traceback__)
    outside = [frame for frame in frames if "torch" not in Path(frame.filename).parts] or frames
    where = f"{Path(outside[-1].filename).name}, line {outside[-1].lineno}"
    return f"{type(error).__name__}: {without_folders(str(error))[:MAX_MESSAGE]} ({where})"


def traceback_of(error: BaseException) -> str:
    """Of a long traceback the end is kept, since the cause stands there."""
    return without_folders("".join(traceback.format_exception(error)))[-MAX_TRACEBACK:]


_HOST = re.compile(
    r"DefaultCPUAllocator: (can't allocate|not enough) memory"
    r"|bad_alloc|bad allocation"  # C++, as in the tree libraries
    r"|Cannot allocate memory"  # ENOMEM
    r"|HOST_ALLOCATION_FAILED"  # cuDNN
)
_GPU = re.compile(
    r"(CUDA|HIP)[\w ]*:? out of memory"  # a context, a kernel's code, or a graph
    r"|CUDA_ERROR_OUT_OF_MEMORY"
    r"|(CU|HIP)[A-Z_]+_ALLOC(ATION)?_FAILED"  # cuBLAS, cuDNN, cuSPARSE and the like
    # A library that finds no room for its handle, its kernels or a workspace says only this much.
    r"|CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate"
    r"|CUDNN_STATUS_(NOT_INITIALIZED|INTERNAL_ERROR)\b"
    r"|unable to find an engine to execute"
)


def exhausted_memory(error: BaseException) -> Memory | None:
    """Earlier errors count too: when a graph's capture fails, ending it raises a second one."""
    import torch  # the driver uses this module too, and needs no torch

    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    for each in chain:
        if isinstance(each, MemoryError) or _HOST.search(str(each)):
            return "host"
        if isinstance(each, torch.OutOfMemoryError) or _GPU.search(str(each)):
            return "GPU"
    return None
