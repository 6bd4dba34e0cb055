"""Holding a folder for one run."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from elpgv_dist.errors import RunError
from elpgv_dist.runtime.files import UNSUPPORTED, PathLike

logger = logging.getLogger(__name__)

LEASE_SECONDS = 60.0


@contextmanager
def locked(folder: PathLike) -> Iterator[Callable[[], bool]]:
    """Hold a folder for one run, and yield a function that tells whether the run still has it.

    The system releases the lock if the process dies. A file system without `flock` gets a lease instead, which its
    holder keeps renewing, and which a run on any node takes over once it has seen no renewal for `LEASE_SECONDS`.
    """
    import filelock

    with ExitStack() as stack:
        try:
            lock = filelock.FileLock(Path(folder) / ".lock", mode=0o600, blocking=False, fallback_to_soft=False)
            lease = None
            try:
                stack.enter_context(lock)
            except OSError as error:
                if error.errno not in UNSUPPORTED:
                    raise
                lease = filelock.SoftFileLease(Path(folder) / ".lease", mode=0o600, lease_duration=LEASE_SECONDS)
                if Path(lease.lock_file).exists():
                    logger.info("Waiting a minute or so, to see whether the run that holds %s is alive.", folder)
                stack.enter_context(lease.acquire(timeout=1.5 * LEASE_SECONDS))
        except filelock.Timeout:
            raise RunError(f"{folder} is in use by another run; wait for it to end, or choose another folder") from None
        yield lambda: lease is None or lease.is_lock_held_by_us
