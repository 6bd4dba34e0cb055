"""The cores and memory that this process may use, and keeping libraries to one thread a task."""

from __future__ import annotations

import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from elpgv_dist.errors import InputError

INTERPRETER_BYTES = 350_000_000
"""What a process holds before any data: Python, NumPy, SciPy, pandas, Dask and numba."""
USABLE_SHARE = 0.75
"""The share of a limit that is planned for. Dask pauses a worker at 0.8 of its limit."""
SMALLEST_TASK_BYTES = 500_000_000
"""By default, cores are left idle rather than given less than this."""
ADVISED_TASK_BYTES = 100_000_000

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")


def parse_memory(size: int | str) -> int:
    """Turn bytes, or a text such as "4GB", into bytes."""
    from dask.utils import parse_bytes

    with suppress(ValueError, OverflowError):
        if not isinstance(size, str) and size > 0:
            return int(size)
        if isinstance(size, str) and size[:1].isdigit() and not size.isdigit() and parse_bytes(size) > 0:
            return parse_bytes(size)
    raise InputError(f"{size!r} is not an amount of memory; give a number and a unit, such as 4GB")


def require_workers(workers: int | None) -> None:
    """Refuse a number of workers below one."""
    if workers is not None and workers < 1:
        raise InputError(f"the number of workers must be at least 1, not {workers}")


def available_cores() -> int:
    """The cores left to this process by its affinity and its control groups."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [text.split() for text in _cgroup_values("", "cpu.max")]
    old_quotas = zip(_cgroup_values("cpu", "cpu.cfs_quota_us"), _cgroup_values("cpu", "cpu.cfs_period_us"), strict=True)
    shares = [math.ceil(int(quota) / int(period)) for quota, period in [*quotas, *old_quotas] if quota.isdigit()]
    return min([cores, *shares])


def available_memory() -> int:
    """The bytes left to this process by the machine and its control groups."""
    import psutil

    limits = _cgroup_values("", "memory.max") + _cgroup_values("memory", "memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdigit())])


def task_memory(limit: int, threads: int) -> int:
    """The bytes that each of `threads` tasks may use in a process that must stay under `limit`."""
    return max(int(limit * USABLE_SHARE) - INTERPRETER_BYTES, 0) // threads


def require_room(limit: int, threads: int) -> None:
    """Refuse a worker's memory limit if it leaves each task under a tenth of the least that is advised."""
    if task_memory(limit, threads) < ADVISED_TASK_BYTES // 10:
        advised = (INTERPRETER_BYTES + threads * ADVISED_TASK_BYTES) / USABLE_SHARE
        raise InputError(
            f"a worker with {limit // 10**6} MB of memory has no room for {threads} task(s) beside Python "
            f"and its libraries; give each worker at least {math.ceil(advised / 10**6)}MB"
        )


def default_workers(memory: int | None) -> int:
    """One worker a core, or as many as the machine has `memory` for."""
    room = task_memory(available_memory(), 1) // (memory or SMALLEST_TASK_BYTES)
    return max(min(available_cores(), room), 1)


def _cgroup_values(controller: str, name: str) -> list[str]:
    """A setting of this process's control group and of those above it; `controller` is empty for version 2."""
    if not _OWN_CGROUPS.exists():
        return []
    values = []
    for line in _OWN_CGROUPS.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError):
                    values.append((_CGROUP_ROOT / controller / folder / name).read_text().strip())
    return values


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> tuple[Any, Any]:
    """The BLAS and OpenMP pools. Finding them takes milliseconds, so it is redone only after an import."""
    from threadpoolctl import ThreadpoolController

    pools = ThreadpoolController()
    return pools.select(user_api="blas"), pools.select(user_api="openmp")


class _BlasLimit:
    """BLAS has one setting a process, so the first task to start lowers it and the last to end restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._lowered: list[tuple[Any, int]] = []

    @contextmanager
    def held(self, pools: Any) -> Iterator[None]:
        with self._lock:
            for pool in pools.lib_controllers:
                if pool.num_threads != 1:
                    self._lowered.append((pool, pool.num_threads))
                    _set_threads(pools, pool, 1)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                while self._lowered and not self._users:
                    _set_threads(pools, *self._lowered.pop())


def _set_threads(pools: Any, pool: Any, count: int) -> None:
    # threadpoolctl ignores other threads until the one that changed OpenBLAS leaves a block, even an empty one.
    with pools.select(user_api=[]).limit(limits=None):
        pool.set_num_threads(count)


_blas_limit = _BlasLimit()


@contextmanager
def one_library_thread() -> Iterator[None]:
    """Keep BLAS, and this thread's OpenMP, to one thread."""
    # SciPy has a BLAS of its own, which would escape the limit if a task were the first to load it.
    import scipy.linalg  # noqa: F401

    blas, openmp = _thread_pools(len(sys.modules))
    with _blas_limit.held(blas), openmp.limit(limits=1):
        yield
