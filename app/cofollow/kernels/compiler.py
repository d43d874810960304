"""Compile kernels with numba, and keep the machine code between runs."""

import hashlib
import os
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

import numba
from llvmlite import binding, ir
from numba.core.caching import FunctionCache, IndexDataCacheFile, _CacheLocator
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic

from cofollow.common.locking import taking_turns
from cofollow.common.package_files import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])

_FILES = sorted(resources.files("cofollow.kernels").iterdir(), key=lambda file: file.name)
_SOURCE = b"".join(file.read_bytes() for file in _FILES if file.name.endswith(".py"))
# numba does not key its cache by whether bounds are checked.
_VERSION = hashlib.sha256(_SOURCE + b"%d" % bool(numba.config.BOUNDSCHECK)).hexdigest()[:16]


_MARK = "compiled"


def _usable_folder() -> Path | None:
    """An executor without a home uses its scratch folder. A home may be shared by other CPUs."""
    scratch = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0]
    processor = numba.config.CPU_NAME or binding.get_host_cpu_name()
    name = f"kernels-{numba.__version__}-{processor}-{_VERSION}"
    for root in [cache_folder(), Path(scratch)] if scratch else [cache_folder()]:
        with suppress(OSError):
            (folder := root / name).mkdir(0o755, parents=True, exist_ok=True)
            status = folder.stat()
            # Whoever can write there chooses the code that runs here.
            is_trusted = status.st_uid in (0, os.getuid()) and not status.st_mode & 0o022
            if is_trusted and (os.access(folder, os.W_OK) or (folder / _MARK).exists()):
                return folder
    return None


_FOLDER = _usable_folder()


def compiled_mark() -> Path | None:
    """A file that is there once every kernel is in the cache. None if there is no cache."""
    return _FOLDER / _MARK if _FOLDER else None


class ByContent(_CacheLocator):  # type: ignore[misc]
    """Key the cache by the source of all kernels.

    numba's own key is the path, which changes with each shipped zip, and one file's time, which
    misses a change to a helper in another.
    """

    def __init__(self, path: str) -> None:
        self._py_file = path

    @classmethod
    def from_function(cls, function: Callable[..., Any], path: str) -> "ByContent | None":
        return cls(path) if _FOLDER else None

    def get_cache_path(self) -> str:
        return str(_FOLDER)

    def get_source_stamp(self) -> str:
        return _VERSION

    def get_disambiguator(self) -> str:
        return "0"


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Damaged machine code still unpickles, and would crash every run. So each has a checksum."""

    def _save_data(self, name: str, data: Any) -> None:
        packed = self._dump(data)
        super()._save_data(name, (zlib.crc32(packed), packed))

    def _load_data(self, name: str) -> Any:
        checksum, packed = super()._load_data(name)
        if zlib.crc32(packed) != checksum:
            raise ValueError(f"{name} is damaged.")
        return pickle.loads(packed)


class _MendingCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(self._cache_path, self._impl.filename_base, _VERSION)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """A power cut can leave any bytes, and two writers can mix up their entries."""
        with suppress(Exception):
            found = super().load_overload(signature, context)
            if found is None or found.signature.args == tuple(signature):
                return found
        with suppress(OSError):
            self.flush()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full or read-only disk only costs the next run its time
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    callers_locators = numba.config.CACHE_LOCATOR_CLASSES
    numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.{ByContent.__name__}"
    try:
        compiled: Any = _compile(function, nogil=True)
        if _FOLDER:
            compiled._cache = _MendingCache(function)
            if not (_FOLDER / _MARK).exists():  # one of a host's workers compiles, and all load
                lock = _FOLDER / f"{function.__module__}.{function.__name__}.lock"
                compiled.compile = taking_turns(lock)(compiled.compile)
        return compiled
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = callers_locators


def helper(function: Function) -> Function:
    return _compile(function, forceinline=True, no_cpython_wrapper=True)


def view_helper(function: Function) -> Function:
    return _compile(function, inline="always")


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


def prefetch() -> Any:
    return intrinsic(_prefetch)


def _copy_block(typing: Any, source: Any, start: Any, target: Any, at: Any) -> Any:
    """Copy 16 values in one move. A loop would first test whether the arrays overlap."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = builder.load(_block_at(context, builder, source, *arguments[:2]), align=1)
        builder.store(values, _block_at(context, builder, target, *arguments[2:]), align=1)

    return numba.void(source, start, target, at), generate


def copy_block() -> Any:
    return intrinsic(_copy_block)


def _copy_below(
    typing: Any, source: Any, start: Any, length: Any, bound: Any, target: Any, at: Any
) -> Any:
    """As `copy_block`. It returns how many lead the block, within `length` and below `bound`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, marks, wide = ir.IntType(32), ir.IntType(16), ir.IntType(64)
        values = builder.load(_block_at(context, builder, source, *arguments[:2]), align=1)
        builder.store(values, _block_at(context, builder, target, *arguments[4:]), align=1)
        bounds = builder.insert_element(values, builder.trunc(arguments[3], word), word(0))
        bounds = builder.shuffle_vector(bounds, bounds, values.type([0] * 16))
        are_past = builder.bitcast(builder.icmp_unsigned(">=", values, bounds), marks)
        leading = builder.zext(builder.cttz(are_past, ir.IntType(1)(0)), wide)
        return builder.select(
            builder.icmp_signed("<", leading, arguments[2]), leading, arguments[2]
        )

    return numba.int64(source, start, numba.int64, numba.int64, target, at), generate


def copy_below() -> Any:
    return intrinsic(_copy_below)


def _block_at(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    block = ir.VectorType(context.get_data_type(kind.dtype), 16).as_pointer()
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), block)


def _mask_if_below(typing: Any, value: Any, bound: Any) -> Any:
    """-1 if `value < bound`, and otherwise 0.

    LLVM turns a choice between two values into a branch if one comes from memory, however hard that
    is to predict. It cannot see through an empty piece of assembly.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(64)
        mask = builder.sext(builder.icmp_signed("<", *arguments), wide)
        return builder.asm(ir.FunctionType(wide, [wide]), "", "=r,0", [mask], False)

    return numba.int64(numba.int64, numba.int64), generate


def mask_if_below() -> Any:
    return intrinsic(_mask_if_below)


def trailing_zeros() -> Any:
    return numbers.trailing_zeros
