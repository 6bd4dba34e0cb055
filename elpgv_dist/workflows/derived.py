"""Opening the genotypes that the lists choose, and filtering them as `qc` and `kinship` do."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.engine.packed import Packed
from elpgv_dist.files import fingerprint
from elpgv_dist.genotypes import Source, open_source, subset
from elpgv_dist.phenotypes.lists import select_markers, select_samples
from elpgv_dist.phenotypes.options import as_texts
from elpgv_dist.qc.filters import QcResult, check_ploidy, run_qc
from elpgv_dist.qc.options import QcOptions
from elpgv_dist.workflows.identity import content_fingerprint
from elpgv_dist.workflows.options import ListOptions
from elpgv_dist.workflows.session import Session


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
