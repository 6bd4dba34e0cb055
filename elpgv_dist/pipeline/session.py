"""The runner and the work folder that one call of a workflow uses."""

from __future__ import annotations

import logging
import os
import re
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from elpgv_dist import __version__
from elpgv_dist.clusters.opening import check_visible, open_runner
from elpgv_dist.errors import InputError, RunError
from elpgv_dist.runtime.files import PathLike, full_disk_explained, is_intact, own_folder, private_folder, remove, sync
from elpgv_dist.runtime.fingerprints import fingerprint
from elpgv_dist.runtime.locks import locked

if TYPE_CHECKING:
    from elpgv_dist.clusters.runner import Runner
    from elpgv_dist.engine.packed import Packed
    from elpgv_dist.engine.workspace import Workspace
    from elpgv_dist.genotypes.source import Source

logger = logging.getLogger(__name__)

WORK_FOLDER = ".work"
# What a run puts in its work folder: locks and drafts, and folders named by a fingerprint or for a user.
_OURS = re.compile(r"\..*|[a-z]+-[0-9a-f]{16,}|private-\d+")


class ResourceOptions(TypedDict, total=False):
    """The keyword options of every workflow that say where it runs; see `Resources`."""

    workers: int | None
    memory: int | str | None
    cluster: PathLike | None
    scheduler: PathLike | None
    work_dir: PathLike | None


@dataclass(frozen=True)
class Resources:
    """Where a workflow runs.

    Attributes
    ----------
    workers, memory
        The number of workers, and the memory of each, in bytes or as text such as "4GB".
    cluster, scheduler
        "local" or a YAML file, to start worker processes; or the address or file of a running scheduler.
        With neither, the current Dask client is used if there is one, and otherwise threads.
    work_dir
        A folder for converted genotypes and checkpoints, which stays as a cache.
    """

    workers: int | None = None
    memory: int | str | None = None
    cluster: PathLike | None = None
    scheduler: PathLike | None = None
    work_dir: PathLike | None = None


@dataclass(frozen=True)
class Session:
    """A runner, and a locked private folder that its workers can see."""

    runner: Runner
    work_dir: Path
    resources: Resources
    cleanup: ExitStack

    def workspace(self, key: str, needs: Callable[[int], int] | None = None) -> Workspace:
        """The checkpoints of the run whose inputs and options have this fingerprint.

        A resumed run plans for the memory that it first planned for, so that its tasks are the same. It starts afresh
        only if those tasks no longer fit. `needs` gives the bytes that a task takes when planned for some memory;
        without it, that memory itself is held against any limit that the user set.
        """
        from elpgv_dist.engine.workspace import Workspace, save_checkpoint
        from elpgv_dist.runtime.files import load_checkpoint

        folder = self.work_dir / f"run-{fingerprint(key, __version__)}"
        record = folder / "memory"
        if needs is None and any((self.resources.memory, self.resources.cluster, self.resources.scheduler)):
            needs = int
        memory = load_checkpoint(record) if is_intact(record) else None
        if memory is not None and needs and needs(memory) > self.runner.most_memory:
            logger.info("The interrupted run was planned for more memory than there is now, so it starts afresh.")
            memory = None
        if memory is None:
            remove(folder)  # checkpoints mean nothing without the plan that they followed
            save_checkpoint(record, memory := int(self.runner.memory))
            sync(record)
        return Workspace(self.runner, folder, memory)

    def packed(self, source: Source) -> Packed:
        """Pack genotypes, or find them already packed in the work folder."""
        from elpgv_dist.engine.packing import pack

        if source.fingerprint is None:
            return pack(source, self.scratch(), self.runner)
        return pack(source, self.work_dir / f"packed-{fingerprint(source.fingerprint, __version__)}", self.runner)

    def scratch(self) -> Path:
        """A fresh path in the work folder, which is removed when the session ends."""
        path = self.work_dir / f"scratch-{secrets.token_hex(8)}"
        self.cleanup.callback(remove, path)
        return path


@contextmanager
def open_session(resources: Resources, out: Path | None = None) -> Iterator[Session]:
    """Start the runner and hold the work folder.

    Unless `resources` names one, the work folder is `out/.work`, a hidden folder beside `out` if that is a Zarr
    store, or a temporary folder if there is no `out`. The first two outlast a failure, so that the run can resume.
    Checkpoints are pickles, so in a folder that others can write to, the work goes in a private one inside it.
    """
    with full_disk_explained(), ExitStack() as stack:
        wanted = stack.enter_context(_work_folder(resources.work_dir, out))
        if (work_dir := own_folder(wanted)) is None:
            logger.warning(
                "%s can't be kept private, so this run works in a temporary folder and can't resume.", wanted
            )
            work_dir = stack.enter_context(_work_folder(None, None))
        stack.enter_context(locked(work_dir))
        cleanup = stack.enter_context(ExitStack())
        placement = {name: value for name, value in vars(resources).items() if name != "work_dir"}
        runner = stack.enter_context(open_runner(**placement))
        try:
            check_visible(runner, work_dir)
        except RunError as error:
            raise RunError(f"{error} (--work-dir, or work_dir= in Python, names the work folder)") from None
        yield Session(runner, work_dir, resources, cleanup)


@contextmanager
def _work_folder(named: PathLike | None, out: Path | None) -> Iterator[Path]:
    if named is not None:
        work_dir = Path(named).expanduser().resolve()
        if out is not None and work_dir == out.resolve():
            raise InputError("--work-dir and --out are the same folder; leave out --work-dir, or choose another")
        yield private_folder(work_dir)
    elif out is None:
        with tempfile.TemporaryDirectory(prefix="elpgv-") as temporary:
            yield Path(temporary)
    else:
        out = out.resolve()
        beside = out.suffix == ".zarr" or out.is_file()
        folder = out.with_name(f".{out.name}{WORK_FOLDER}") if beside else out / WORK_FOLDER
        if os.path.lexists(folder) and folder.lstat().st_uid != os.geteuid():
            folder = folder.with_name(f"{folder.name}-{os.geteuid()}")
        with _kept_until_success(folder):
            yield folder


@contextmanager
def _kept_until_success(folder: Path) -> Iterator[None]:
    """Bad input also removes the folder, unless it holds an earlier run's work."""
    if folder.is_file() or not all(_OURS.fullmatch(path.name) for path in folder.glob("*")):
        raise InputError(f"{folder} holds files that elpgv did not write; move it, or name a --work-dir")
    created = [path for path in (folder.parent, folder) if not path.exists()]
    for path in created:
        private_folder(path)
    try:
        yield
    except InputError:
        if folder in created:
            _clear(folder)
        if folder.parent in created and not any(folder.parent.iterdir()):
            folder.parent.rmdir()
        raise
    _clear(folder)


def _clear(folder: Path) -> None:
    """Remove a work folder, but for anything that someone else put in it."""
    with suppress(OSError):
        for path in folder.iterdir():
            if _OURS.fullmatch(path.name):
                remove(path)
        folder.rmdir()
