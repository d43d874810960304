"""Compile kernels with numba, and keep the machine code between runs."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numpy.typing import NDArray

from cofollow.cache import cache_folder

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Empty when the package was shipped as a zip, whose path changes with every run.
_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
# numba notices a change to a kernel's own file, but not to the kernels that it calls.
_VERSION = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:16]


def kernel(function: Function) -> Function:
    """A loop that Python calls. The caller allocates, so it needs no reference counting."""
    config: Any = numba.config
    callers_folder = config.CACHE_DIR
    config.CACHE_DIR = str(cache_folder() / f"kernels-{_VERSION}")
    try:
        return _compile(function, cache=bool(_SOURCES), nogil=True)
    finally:
        config.CACHE_DIR = callers_folder


def helper(function: Function) -> Function:
    """A part of a kernel, compiled into its callers."""
    return _compile(function, forceinline=True, no_cpython_wrapper=True)


def _compile(function: Function, **settings: Any) -> Function:
    njit: Any = numba.njit
    compiled: Function = njit(error_model="numpy", _nrt=False, **settings)(function)
    return compiled
