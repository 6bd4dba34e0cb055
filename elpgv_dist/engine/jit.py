"""Compiling kernels once, into a cache that many workers and kinds of processor can share."""

from __future__ import annotations

import contextlib
import functools
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.extending import _Intrinsic
from numba.core.serialize import dumps
from numba.extending import is_jitted

from elpgv_dist.errors import RunError
from elpgv_dist.runtime.files import cache_folder, own_folder, read_cache, write_cache
from elpgv_dist.runtime.fingerprints import fingerprint

_njit: Any = functools.partial(cast("Any", numba.njit), error_model="numpy", no_cfunc_wrapper=True)


@functools.cache
def _source_digest(module: str) -> str:
    """Digest a module and those whose kernels it calls: numba alone would miss a change to a callee."""
    names = vars(sys.modules[module])
    callees = {value.__module__ for value in names.values() if is_jitted(value) or isinstance(value, _Intrinsic)}
    ours = sorted(name for name in callees - {module} if name.startswith("elpgv_dist."))
    return fingerprint(Path(names["__file__"]).read_bytes(), [_source_digest(name) for name in ours])


@functools.cache
def _cache_folder(chosen: str) -> Path:
    """Cached kernels are pickles, so they stay out of any folder of numba's choice that others can write to."""
    if folder := own_folder(chosen) or own_folder(cache_folder()):
        return folder
    raise PermissionError(chosen)


class _FilesByContent(IndexDataCacheFile):
    """Names each file after its signature, processor and source.

    Numba numbers its files and keeps an index. Two processes that save at once can take the same number, and
    the index then points to code for another signature or processor.
    """

    def __init__(self, folder: str, base: str, module: str) -> None:
        super().__init__(folder, base, None)
        self._base, self._source = base, _source_digest(module)  # now, before the file can change under us

    def _path(self, key: tuple[Any, ...]) -> Path:
        signature, processor, _ = key
        name = f"{self._base}.{fingerprint(signature, processor, numba.__version__, self._source)}.nbc"
        return _cache_folder(self._cache_path) / name

    def load(self, key: tuple[Any, ...]) -> Any:
        with contextlib.suppress(OSError, RunError), read_cache(self._path(key)) as file:
            return pickle.load(file)
        return None

    def save(self, key: tuple[Any, ...], data: Any) -> None:
        # A full or read-only cache costs time only.
        with contextlib.suppress(OSError), write_cache(self._path(key)) as file:
            file.write(dumps(data))


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile a function on first use, without the GIL, and cache it. `options` go to `numba.njit`."""
    if function is None:
        return functools.partial(kernel, **options)
    compiled = _njit(nogil=True, **options)(function)
    if is_jitted(compiled):
        with contextlib.suppress(RuntimeError):  # numba found no folder to write to
            cache = FunctionCache(function)
            cache._cache_file = _FilesByContent(cache.cache_path, cache._impl.filename_base, function.__module__)
            cast("Any", compiled)._cache = cache
    return compiled


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing, and so can slice arrays without counting references."""
    return kernel(function, _nrt=False)


def inline(function: Callable[..., Any]) -> Any:
    """A piece of a lean kernel, which LLVM merges into each caller. Python can't call it."""
    return _njit(forceinline=True, no_cpython_wrapper=True, _nrt=False)(function)
