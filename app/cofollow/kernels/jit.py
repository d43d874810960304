"""Mark the loops that numba compiles. It is imported at the first call, as that takes a while."""

import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from cofollow.common.arrays import Array

signed: Callable[[Any], int] = np.int64  # type: ignore[assignment]
Function = TypeVar("Function", bound=Callable[..., Any])
_LOCK = threading.RLock()
_HELPERS: dict[str, list[Callable[..., Any]]] = defaultdict(list)  # by module


class _Pending:
    """Stands in a module until the first call, as numba looks its helpers up there."""

    def __init__(self, maker: str, *arguments: Any) -> None:
        self._maker, self._arguments, self._made = maker, arguments, None

    def made(self) -> Any:
        if self._made is None:
            compiler = import_module("cofollow.kernels.compiler")
            self._made = getattr(compiler, self._maker)(*self._arguments)
        return self._made

    def __call__(self, *arguments: Any) -> Any:
        with _LOCK:
            for name in [
                name for name in list(sys.modules) if name.startswith("cofollow.kernels.")
            ]:
                names = vars(sys.modules[name])
                names.update(
                    {k: v.made() for k, v in list(names.items()) if isinstance(v, _Pending)}
                )
        return self.made()(*arguments)


def _pending(maker: str, *arguments: Any) -> Any:
    return _Pending(maker, *arguments)


def kernel(function: Function) -> Function:
    """A loop that Python calls. The caller allocates, so it needs no reference counting."""
    return _pending("kernel", function)


def helper(function: Function) -> Function:
    """A part of a kernel, compiled into its callers."""
    _HELPERS[function.__module__].append(function)
    return _pending("helper", function)


@cache
def interpreted(module: str) -> dict[str, Any]:
    """A module's helpers as plain Python, for a few values that are not worth loading numba."""
    names = dict(vars(sys.modules[module]))
    names.update({one.__name__: FunctionType(one.__code__, names) for one in _HELPERS[module]})
    return names


def view_helper(function: Function) -> Function:
    """A helper that returns part of an array, which numba allows only if it is inlined early."""
    return _pending("view_helper", function)


prefetch: Callable[[Array, int], None] = _pending("prefetch")
copy_block: Callable[[Array, int, Array, int], None] = _pending("copy_block")
copy_below: Callable[[Array, int, int, int, Array, int], int] = _pending("copy_below")
mask_if_below: Callable[[int, int], int] = _pending("mask_if_below")
trailing_zeros: Callable[[np.uint64], int] = _pending("trailing_zeros")
