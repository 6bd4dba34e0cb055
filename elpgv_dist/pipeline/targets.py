"""The store that `convert`, `qc` or `kinship` writes, and what it may replace."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.store import checked_store
from elpgv_dist.pipeline.session import Resources, Session, open_session
from elpgv_dist.runtime.files import PathLike
from elpgv_dist.runtime.ownership import check_no_additions, own_files, writers

logger = logging.getLogger(__name__)


def is_sound(path: Path) -> bool:
    """Whether one of our genotype stores passes all its checks. This reads every chunk."""
    try:
        store = checked_store(path)
        for file in own_files(path):
            if not file.name.startswith("."):
                store.chunk(file.parent.name, file.name)
    except (OSError, ValueError):
        return False
    return True


@dataclass(frozen=True)
class Target:
    """The store to write. `earlier` is the recipe of the one that is there, unless it is to be overwritten."""

    command: str
    path: Path
    overwrite: bool
    earlier: str | None

    @classmethod
    def claim(
        cls,
        command: str,
        out: PathLike,
        inputs: list[Path],
        overwrite: bool,
        recipe_of: Callable[[Path], str | None] = lambda store: None,
    ) -> Target:
        """Refuse at once what may not be replaced. A whole store of this command is judged later, by its recipe."""
        path = Path(out).expanduser().resolve()
        for given in inputs if writers(path) else ():
            if given.resolve().is_relative_to(path):
                raise InputError(f"writing to {path} would replace the input {given}; choose another --out")
        earlier = recipe_of(path) if not overwrite and command in writers(path) else None
        target = cls(command, path, overwrite, earlier)
        if earlier is None:
            target.check()
        return target

    def check(self) -> None:
        """Raise `InputError` unless the path is free, or holds only this command's store and that may be replaced."""
        path = self.path
        if not path.exists() or (path.is_dir() and not any(path.iterdir())):
            return
        if self.command not in writers(path):
            raise InputError(
                f"{path} exists and is not a Zarr store that `elpgv {self.command}` wrote, so it won't be replaced; "
                "choose another --out, or move or delete it yourself"
            )
        check_no_additions(path)
        if not self.overwrite:
            raise InputError(f"{path} already exists; choose another --out, or give --overwrite to replace it")

    def holds(self, recipe: str) -> bool:
        """Whether the store is there already. Raises `InputError` if another one is, or has appeared meanwhile."""
        if self.earlier is None:
            self.check()
        elif self.earlier != recipe:
            raise InputError(
                f"{self.path} was made from other inputs or options; choose another --out, or give --overwrite"
            )
        else:
            logger.info("%s already holds this result; give --overwrite to repeat it.", self.path)
        return self.earlier == recipe

    @contextmanager
    def session(self, resources: Resources) -> Iterator[Session]:
        """A session whose work folder is beside the store, whatever its name: one inside would show it unfinished."""
        if resources.work_dir and Path(resources.work_dir).expanduser().resolve().is_relative_to(self.path):
            raise InputError(f"--work-dir is inside {self.path}, which is written as a whole; choose another")
        with open_session(resources, self.path.with_name(self.path.name.removesuffix(".zarr") + ".zarr")) as session:
            yield session
