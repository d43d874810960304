"""Compile kernels with numba, and keep the machine code between runs."""

import hashlib
from collections.abc import Callable
from importlib import resources
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core.caching import _CacheLocator
from numba.extending import intrinsic
from numpy.typing import NDArray

from cofollow.cache import cache_folder

Array = NDArray[Any]
signed: Callable[[Any], int] = np.int64  # type: ignore[assignment]
Function = TypeVar("Function", bound=Callable[..., Any])

_FILES = sorted(resources.files("cofollow.kernels").iterdir(), key=lambda file: file.name)
_SOURCE = b"".join(file.read_bytes() for file in _FILES if file.name.endswith(".py"))
_VERSION = hashlib.sha256(_SOURCE).hexdigest()[:16]


class ByContent(_CacheLocator):  # type: ignore[misc]
    """Key the cache by the source of all kernels.

    numba's own key is the path, which changes with each shipped zip, and one file's time, which
    misses a change to a helper in another.
    """

    def __init__(self, path: str) -> None:
        self._py_file = path

    @classmethod
    def from_function(cls, function: Callable[..., Any], path: str) -> "ByContent | None":
        try:
            cls(path).ensure_cache_path()
        except OSError:
            return None
        return cls(path)

    def get_cache_path(self) -> str:
        return str(cache_folder() / f"kernels-{numba.__version__}-{_VERSION}")

    def get_source_stamp(self) -> str:
        return _VERSION

    def get_disambiguator(self) -> str:
        return "0"


_CAN_CACHE = ByContent.from_function(len, __file__) is not None


def kernel(function: Function) -> Function:
    """A loop that Python calls. The caller allocates, so it needs no reference counting."""
    callers_locators = numba.config.CACHE_LOCATOR_CLASSES
    numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.{ByContent.__name__}"
    try:
        return _compile(function, cache=_CAN_CACHE, nogil=True)
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = callers_locators


def typed(values: Array, dtype: Any) -> Array:
    """Contiguous and writable, as numba would compile a kernel again for any other array."""
    return np.require(values, dtype, ["C", "W"])


def helper(function: Function) -> Function:
    """A part of a kernel, compiled into its callers."""
    return _compile(function, forceinline=True, no_cpython_wrapper=True)


def _compile(function: Function, **settings: Any) -> Function:
    return numba.njit(error_model="numpy", _nrt=False, no_cfunc_wrapper=True, **settings)(function)


def _prefetch(typing: Any, values: Any, index: Any) -> Any:
    """Ask the processor to start loading `values[index]`. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array = context.make_array(values)(context, builder, arguments[0])
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        address = builder.bitcast(builder.gep(array.data, [arguments[1]]), pointer)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [address, word(0), word(3), word(1)])

    return numba.void(values, index), generate


prefetch: Callable[[Array, int], None] = intrinsic(_prefetch)
