"""Allele frequencies, call rates and genotype counts of markers, over all samples or some."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from elpgv_dist.arrays import Indices, Mask, Values
from elpgv_dist.genotypes.source import spans

if TYPE_CHECKING:
    from elpgv_dist.engine.packed import Packed
    from elpgv_dist.engine.workspace import Workspace

_TASK_MARKERS = 4096
_READ_ROWS = 2048
# Above the rounding error of a constant dosage, and below a single 0.01 among a million zeros.
_LEAST_VARIANCE = 1e-11


@dataclass(frozen=True, eq=False)
class MarkerStatistics:
    """One row a marker. `counts` holds the samples with 0, 1 and 2 alleles, and with no call."""

    counts: Indices
    frequency: Values
    varies: Mask

    @property
    def call_rate(self) -> Values:
        return 1 - self.counts[:, 3] / self.counts.sum(axis=1)

    @property
    def maf(self) -> Values:
        return np.minimum(self.frequency, 1 - self.frequency)


def marker_statistics(packed: Packed, rows: Indices, workspace: Workspace, label: str) -> MarkerStatistics:
    """Summarise each marker over some samples.

    Parameters
    ----------
    rows
        Sorted samples. Packing has already summarised all of them; a subset takes one pass, as tasks.
    label
        The name of that pass in the workspace.
    """
    if len(rows) == packed.n_samples:
        counts, means, variances = packed.marker_counts, packed.means, packed.variances
    else:
        tasks = [partial(_summarise, packed, rows, span) for span in spans(packed.n_markers, _TASK_MARKERS)]
        parts = workspace.run(label, tasks)
        counts, means, variances = (np.concatenate(part) for part in zip(*parts, strict=True))
    counts = counts.astype(np.int64)
    if packed.dosages:
        # An array may hold any real values, such as standardised markers.
        frequency = np.clip(means.astype(np.float64) / packed.ploidy, 0, 1)
        return MarkerStatistics(counts, frequency, variances > _LEAST_VARIANCE)
    alleles = np.maximum(counts[:, :3].sum(axis=1), 1) * packed.ploidy
    return MarkerStatistics(counts, (counts[:, 1] + 2 * counts[:, 2]) / alleles, (counts[:, :3] > 0).sum(axis=1) > 1)


def _summarise(packed: Packed, rows: Indices, markers: slice) -> tuple[Indices, Values, Values]:
    """Counts, and for dosages the means and variances, which the counts of hard calls already imply."""
    counts = np.zeros((markers.stop - markers.start, 4), np.int64)
    sums, squares = np.zeros((2, len(counts)))
    for start in range(0, len(rows), _READ_ROWS):
        some = rows[start : start + _READ_ROWS]
        counts += packed.load(some, markers).counts()
        if packed.dosages:
            # Read again, because undoing a block's centring rounds, and can put a frequency under its threshold.
            values = np.nan_to_num(packed.raw(np.arange(markers.start, markers.stop), some), copy=False)
            sums += values.sum(axis=1, dtype=np.float64)
            squares += np.einsum("ij,ij->i", values, values, dtype=np.float64)
    called = np.maximum(len(rows) - counts[:, 3], 1)
    means = sums / called
    return counts, means, squares / called - means**2
