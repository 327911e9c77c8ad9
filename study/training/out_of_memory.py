"""Tells from an error whether a trial ran out of memory, and of which.

Only torch's own allocator for a card has a type for this. CUDA and its libraries allocate beside
it, and their failures are a RuntimeError or an AcceleratorError that only the text tells apart.
"""

import re

import torch

from study.training.messages import Memory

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
    chain = [error]
    while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
        chain.append(earlier)
    for each in chain:
        if isinstance(each, MemoryError) or _HOST.search(str(each)):
            return "host"
        if isinstance(each, torch.OutOfMemoryError) or _GPU.search(str(each)):
            return "GPU"
    return None
