"""Opening the chosen genotypes, and making one store from them as `qc` and `kinship` do."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.engine.packed import Packed
from elpgv_dist.errors import InputError
from elpgv_dist.files import PathLike, fingerprint
from elpgv_dist.genotypes import Source, open_source, subset
from elpgv_dist.phenotypes.lists import select_markers, select_samples
from elpgv_dist.phenotypes.options import as_texts
from elpgv_dist.qc.filters import QcResult, check_ploidy, run_qc
from elpgv_dist.qc.options import QcOptions
from elpgv_dist.workflows.identity import content_fingerprint
from elpgv_dist.workflows.options import ListOptions
from elpgv_dist.workflows.session import Resources, Session, open_session
from elpgv_dist.workflows.targets import check_target

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Target:
    """The store to write. `earlier` is the recipe of the one that is there, unless it is to be overwritten."""

    path: Path
    earlier: str | None

    @classmethod
    def claim(cls, out: PathLike, inputs: Any, overwrite: bool, recipe_of: Callable[[Path], str | None]) -> Target:
        """Refuse at once what may not be replaced. A store of our own kind is judged later, by its recipe."""
        path = Path(out).expanduser().resolve()
        check_target(path, inputs, overwrite=True)
        earlier = None if overwrite or not (path / ".zgroup").is_file() else recipe_of(path)
        if earlier is None:
            check_target(path, inputs, overwrite)
        return cls(path, earlier)

    def holds(self, recipe: str) -> bool:
        """Whether the store is there already. Raises `InputError` if another one is."""
        if self.earlier not in (None, recipe):
            raise InputError(
                f"{self.path} was made from other inputs or options; choose another --out, or give --overwrite"
            )
        if self.earlier:
            logger.info("%s already holds this result; give --overwrite to repeat it.", self.path)
        return self.earlier == recipe

    @contextmanager
    def session(self, resources: Resources) -> Iterator[Session]:
        """A session whose work folder is beside the store, whatever its name: one inside would show it unfinished."""
        with open_session(resources, self.path.with_name(self.path.name.removesuffix(".zarr") + ".zarr")) as session:
            yield session


def open_chosen(
    genotypes: Any, session: Session, options: QcOptions, missing: str | Sequence[str], lists: ListOptions
) -> tuple[Source, dict[str, int]]:
    """Open genotypes and apply the lists. Also returns how many `samples` and `markers` those left out."""
    whole = open_source(genotypes, session.work_dir, session.runner, missing=as_texts(missing))
    check_ploidy(options, whole.ploidy)
    samples = select_samples(whole.samples, lists.keep, lists.remove)
    markers = select_markers(whole.variants["id"], lists.extract, lists.exclude)
    left_out = {"samples": len(whole.samples) - len(samples), "markers": len(whole.variants) - len(markers)}
    return subset(whole, variants=markers, samples=samples) if any(left_out.values()) else whole, left_out


def filtered(
    source: Source, packed: Packed, options: QcOptions, session: Session, controls: NDArray[np.int64] | None = None
) -> QcResult:
    """Run quality control, with checkpoints of its own."""
    workspace = session.workspace(
        fingerprint("qc", content_fingerprint(source, packed), options, controls), lambda _: 0
    )
    return run_qc(packed, source.variants, options, workspace, controls)
