"""Stops the C allocator from returning a step's tensors to the system."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # mallopt's parameters


def keep_freed_memory() -> None:
    """Makes this process reuse freed memory. It does nothing without glibc, and changes no result.

    By default glibc unmaps large blocks when they are freed, so each step pays a page fault for
    every 4 kB of its tensors. After this call the process stays near its peak size instead.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)


def return_freed_memory() -> None:
    """Gives the system what this process has kept, before something else needs as much."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
