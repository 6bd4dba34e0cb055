"""The second stage: quality control of the packed genotypes, and their structure."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Indices, Mask
from elpgv_dist.engine.packed import Packed
from elpgv_dist.engine.packing import repack
from elpgv_dist.engine.workspace import Workspace
from elpgv_dist.genotypes.source import Source
from elpgv_dist.pipeline.options import Options
from elpgv_dist.pipeline.reading import Inputs
from elpgv_dist.pipeline.session import Session
from elpgv_dist.pipeline.structure import Structure, find_structure
from elpgv_dist.quality.filters import QcResult, run_qc
from elpgv_dist.quality.options import QcOptions
from elpgv_dist.runtime.files import remove
from elpgv_dist.runtime.fingerprints import fingerprint

if TYPE_CHECKING:
    from elpgv_dist.engine.kinship_store import StoredKinship

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Checked:
    """The markers that passed, packed and as `variants` with their centring as `mean`; and the samples that `passed`.

    The others are still scored. `kinship` is the stored one, if any was given, corrected to these markers.
    The `workspace` serves the checks, and lasts until the session succeeds.
    """

    genotypes: Packed
    variants: pd.DataFrame
    passed: Mask
    kinship: StoredKinship | None
    report: dict[str, Any]
    structure: Structure
    workspace: Workspace


def check(inputs: Inputs, packed: Packed, content: str, options: Options, session: Session) -> Checked:
    """`content` is the fingerprint of the genotypes."""
    quality = filtered(inputs.source, packed, content, options.qc, session, _controls(inputs, options))
    kinship = None
    if (stored := options.model.solver_options().kinship) is not None:
        from elpgv_dist.engine.kinship_store import open_kinship

        kinship = open_kinship(stored, packed, quality.markers)
    folder = session.work_dir / f"packed-{fingerprint(packed.folder.name, packed.digest, quality.markers)}"
    kept = repack(packed, folder, session.runner, markers=quality.markers)
    variants = inputs.source.variants.iloc[quality.markers].reset_index(drop=True).assign(mean=kept.means)
    workspace = _workspace(session, fingerprint("checks", content, quality.markers))
    structure = find_structure(kept, inputs.source.samples, options.model, workspace)
    return Checked(kept, variants, quality.samples, kinship, quality.report, structure, workspace)


def filtered(
    source: Source, packed: Packed, content: str, options: QcOptions, session: Session, controls: Indices | None = None
) -> QcResult:
    """Run quality control, with checkpoints of its own that last until the session succeeds."""
    workspace = _workspace(session, fingerprint("qc", content, options, controls))
    return run_qc(packed, source.variants, options, workspace, controls)


def _workspace(session: Session, key: str) -> Workspace:
    workspace = session.workspace(key, lambda _: 0)
    session.cleanup.push(lambda error, *_: None if error else remove(workspace.folder))
    return workspace


def _controls(inputs: Inputs, options: Options) -> Indices | None:
    """The samples of the Hardy-Weinberg test: a control for a disease and a case for none. None means all."""
    phenotypes = inputs.phenotypes
    statuses = (inputs.families[trait.name].cases(trait.values) for trait in phenotypes.traits)
    diseases = np.array([cases for cases in statuses if cases is not None])
    if not len(diseases) or not options.qc.hwe:
        return None
    if options.splits is not None and phenotypes.test_records is None:
        logger.warning("--hwe tests cases and controls alike here, so that no held-out status chooses the markers.")
        return None
    known = True if phenotypes.test_records is None else ~phenotypes.test_records
    controls, cases = (phenotypes.design.genotyped_rows((diseases == code).any(axis=0) & known) for code in (0, 1))
    return np.setdiff1d(controls, cases)
