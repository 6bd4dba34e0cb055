"""Filter genotypes into a new store."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.store import checked_store, write_store
from elpgv_dist.genotypes.views import subset
from elpgv_dist.phenotypes.lists import IdList, select_samples
from elpgv_dist.pipeline.checking import filtered
from elpgv_dist.pipeline.identity import content_fingerprint, input_paths
from elpgv_dist.pipeline.options import ListOptions
from elpgv_dist.pipeline.reading import open_chosen
from elpgv_dist.pipeline.session import ResourceOptions, Resources
from elpgv_dist.pipeline.targets import Target, is_sound
from elpgv_dist.quality.options import QcOptions
from elpgv_dist.runtime.files import PathLike
from elpgv_dist.runtime.fingerprints import fingerprint


def qc(
    genotypes: Any,
    out: PathLike,
    *,
    maf: float | None = None,
    marker_call_rate: float | None = None,
    sample_call_rate: float | None = None,
    hwe: float | None = None,
    ld_prune: float | None = None,
    no_qc: bool = False,
    controls: IdList = None,
    keep: IdList = None,
    remove: IdList = None,
    extract: IdList = None,
    exclude: IdList = None,
    missing: str | Sequence[str] = (),
    overwrite: bool = False,
    **resources: Unpack[ResourceOptions],
) -> dict[str, Any]:
    """Write the markers and samples that pass quality control as a store that sgkit reads.

    Parameters
    ----------
    genotypes
        A path, several paths with the same samples, or an sgkit Dataset.
    out, overwrite
        The store to write, and whether it may replace one that `qc` wrote and nobody added to.
    maf, marker_call_rate, sample_call_rate
        The lowest minor allele frequency (by default 0.001) and call rates (by default 0.2).
    hwe, controls
        The lowest p of the exact Hardy-Weinberg test, and the only samples to test. By default there is no test.
    ld_prune
        The highest r2 between markers within 200 places of each other. By default there is no pruning.
    no_qc
        Turn the defaults off, which keeps every marker that varies. A threshold that is given still applies.
    keep, remove, extract, exclude
        Samples and markers to use or leave out before filtering, as files or as lists of IDs.
    missing
        Further codes for a missing call in text files.
    **resources
        Where the work runs; see `Resources`.

    Returns
    -------
    The `thresholds`, and for `samples` and `markers` the `total`, how many each filter `removed`, and those `kept`.
    """
    options = QcOptions(maf, marker_call_rate, sample_call_rate, hwe, ld_prune, no_qc)
    if controls is not None and not hwe:
        raise InputError("--controls names the samples of the Hardy-Weinberg test; give --hwe too, or leave it out")
    lists = ListOptions(keep, remove, extract, exclude)
    inputs = input_paths(genotypes, vars(lists) | {"controls": controls})
    target = Target.claim("qc", out, inputs, overwrite, _recipe_of)
    with target.session(Resources(**resources)) as session:
        source, _ = open_chosen(genotypes, session, options, missing, lists)
        tested = None if controls is None else _controls(source.samples, controls)
        packed = session.packed(source)
        content = content_fingerprint(source, packed)
        result = filtered(source, packed, content, options, session, tested)
        recipe = fingerprint(content, result.markers, result.report)
        if not target.holds(recipe):
            passed = subset(source, variants=result.markers, samples=np.flatnonzero(result.samples))
            sizes = {"samples": len(passed.samples), "markers": len(passed.variants)}
            description = source.description | sizes | {"qc": result.report, "qc_recipe": recipe}
            write_store(replace(passed, description=description), target.path, session.runner)
    return result.report


def _controls(sample_ids: Any, controls: IdList) -> Any:
    try:
        return select_samples(sample_ids, controls)
    except InputError as error:
        raise InputError(str(error).replace("--keep", "--controls")) from None


def _recipe_of(store: Path) -> str | None:
    attributes = checked_store(store).attributes() if is_sound(store) else {}
    return json.loads(attributes.get("elpgv_description", "{}")).get("qc_recipe")
