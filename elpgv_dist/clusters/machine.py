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
IDLE_SHARE = 0.8
"""With this share of its memory available, a machine counts as idle."""
PLANNING_STEP = 0.75

CGROUP_ROOT = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
# For versions 2 and 1: the controller, the files of the limit and the use, and the caches that the kernel can reclaim.
_CGROUP_MEMORY = (
    ("", "memory.max", "memory.current", ("active_file", "inactive_file", "slab_reclaimable")),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
)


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


def total_memory() -> int:
    """The bytes that the machine and this process's control groups would allow it, if nothing else ran."""
    return min(limit for limit, _ in _memory_pools())


def available_memory() -> int:
    """The bytes that other processes leave to this one. What it already holds is part of them."""
    import psutil

    held = psutil.Process().memory_info()
    # Mapped files are cache, which already counts as free.
    own = held.rss - getattr(held, "shared", 0)
    return int(min(max(min(free + own, limit), 0) for limit, free in _memory_pools()))


def planning_memory() -> int:
    """The bytes to plan for: the total on an idle machine, and less in coarse steps on a busy one.

    Plans choose solvers and batches, so they must not follow each small change in the available memory.
    """
    memory, available = total_memory(), available_memory()
    least = (INTERPRETER_BYTES + ADVISED_TASK_BYTES) / USABLE_SHARE
    while memory * IDLE_SHARE > available and memory > least:
        memory = int(max(memory * PLANNING_STEP, least))
    return memory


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


def default_workers(memory: int | None, machine_memory: int | None = None) -> int:
    """One worker a core, or as many as the machine has `memory` for."""
    room = task_memory(machine_memory or planning_memory(), 1) // (memory or SMALLEST_TASK_BYTES)
    return max(min(available_cores(), room), 1)


def local_processes(workers: int | None, memory: int | None) -> tuple[int, int, int]:
    """The number of a local cluster's processes, the limit of each, and the bytes that a task plans for."""

    def divide(whole: int) -> tuple[int, int]:
        count = workers or default_workers(memory or 2 * SMALLEST_TASK_BYTES, whole)
        return count, memory or int(whole * USABLE_SHARE) // count

    # The limit is an idle machine's, so that a run that was planned there can resume on a busy one.
    (count, share), (_, limit) = divide(planning_memory()), divide(total_memory())
    return count, limit, min(max(task_memory(share, 1), ADVISED_TASK_BYTES), task_memory(limit, 1))


def _memory_pools() -> Iterator[tuple[int, int]]:
    """The size and the free bytes of the machine, and of each control group that limits this process."""
    import psutil

    system = psutil.virtual_memory()
    yield system.total, system.available
    for controller, limit_file, use_file, caches in _CGROUP_MEMORY:
        for folder in _cgroup_folders(controller):
            if (limit := _setting(folder / limit_file)).isdigit():
                counts = dict(line.split() for line in _setting(folder / "memory.stat").splitlines())
                used = int(_setting(folder / use_file) or 0) - sum(int(counts.get(cache, 0)) for cache in caches)
                yield int(limit), int(limit) - used


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's control group and those above it; `controller` is empty for version 2."""
    for line in _setting(OWN_CGROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (CGROUP_ROOT / controller / folder for folder in (group, *group.parents))


def _cgroup_values(controller: str, name: str) -> list[str]:
    return [value for folder in _cgroup_folders(controller) if (value := _setting(folder / name))]


def _setting(file: Path) -> str:
    """The text of one of the kernel's files, or none if this system lacks it."""
    try:
        return file.read_text().strip()
    except OSError:
        return ""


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
