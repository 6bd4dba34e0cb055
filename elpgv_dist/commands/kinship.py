"""Compute a kinship matrix into a store."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from elpgv_dist.engine.kinship import tile_memory
from elpgv_dist.engine.kinship_store import kinship_recipe, whole_recipe, write_kinship
from elpgv_dist.errors import InputError
from elpgv_dist.phenotypes.lists import IdList
from elpgv_dist.pipeline.checking import filtered
from elpgv_dist.pipeline.identity import content_fingerprint, input_paths
from elpgv_dist.pipeline.options import ListOptions
from elpgv_dist.pipeline.reading import open_chosen
from elpgv_dist.pipeline.session import ResourceOptions, Resources
from elpgv_dist.pipeline.targets import Target
from elpgv_dist.quality.options import QcOptions
from elpgv_dist.runtime.files import PathLike


def kinship(
    genotypes: Any,
    out: PathLike,
    *,
    maf: float | None = None,
    marker_call_rate: float | None = None,
    sample_call_rate: float | None = None,
    hwe: float | None = None,
    ld_prune: float | None = None,
    no_qc: bool = False,
    keep: IdList = None,
    remove: IdList = None,
    extract: IdList = None,
    exclude: IdList = None,
    missing: str | Sequence[str] = (),
    overwrite: bool = False,
    **resources: Unpack[ResourceOptions],
) -> Path:
    """Write VanRaden's (2008) genomic relationship matrix, as sgkit's `stat_genomic_relationship`.

    Markers are centred on their means in these samples, and a missing call takes the mean. Workers write tiles
    straight to the store, and the same call resumes after an interruption.

    Parameters
    ----------
    genotypes
        A path, several paths with the same samples, or an sgkit Dataset.
    out, overwrite
        The store to write, and whether it may replace one that `kinship` wrote and nobody added to.
    maf, marker_call_rate, sample_call_rate, hwe, ld_prune, no_qc
        With any of these, use the markers that `fit` keeps with the same options; with none, use all. `fit`
        corrects a stored matrix for any markers on which they differ.
    keep, remove, extract, exclude
        Samples and markers to use or leave out, as files or as lists of IDs. Give `fit` the same ones.
    missing
        Further codes for a missing call in text files.
    **resources
        Where the work runs; see `Resources`.

    Returns
    -------
    The store's path, for `sgkit.load_dataset` or the `kinship` option of `fit`.
    """
    options = QcOptions(maf, marker_call_rate, sample_call_rate, hwe, ld_prune, no_qc)
    lists = ListOptions(keep, remove, extract, exclude)
    target = Target.claim("kinship", out, input_paths(genotypes, vars(lists)), overwrite, whole_recipe)
    with target.session(Resources(**resources)) as session:
        source, _ = open_chosen(genotypes, session, options, missing, lists)
        _check_memory(len(source.samples), session.runner.memory)
        packed = session.packed(source)
        if not packed.variances.any():
            raise InputError(f"no marker varies among the {packed.n_samples:,} samples, so they have no kinship")
        markers = np.arange(packed.n_markers)
        if options != QcOptions():
            markers = filtered(source, packed, content_fingerprint(source, packed), options, session).markers
        if not target.holds(kinship_recipe(packed, source.samples, markers)):
            write_kinship(packed, source.samples, markers, target.path, session.runner)
    return target.path


def _check_memory(n_samples: int, memory: int) -> None:
    if (needed := tile_memory(n_samples)) > memory:
        raise InputError(
            f"a tile of the kinship of {n_samples:,} samples takes {needed / 1e6:,.0f} MB, but a task may use "
            f"{memory / 1e6:,.0f} MB; give more --memory, or use fewer --workers"
        )
