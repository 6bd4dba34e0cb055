"""Count each marker's genotypes, apply the filters in PLINK's order, and account for what each one removed."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from elpgv_dist.arrays import Indices, Mask, Values
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.source import spans
from elpgv_dist.quality.options import QcOptions, flag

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
    """Summarise each marker over sorted rows. Packing did so for all of them; a subset takes a pass, called `label`."""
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


if TYPE_CHECKING:
    import pandas as pd

    from elpgv_dist.engine.packed import Packed
    from elpgv_dist.engine.workspace import Workspace

logger = logging.getLogger(__name__)

_MARKER_FILTERS = ("marker_call_rate", "invariant", "hwe", "maf", "ld_prune")
# A rate that equals its threshold passes, however the division rounded.
_ROUNDING = 1e-12
_TEST_MARKERS = 65_536
_NOT_AUTOSOMES = r"(?i)(chr)?(X|Y|Z|W|M|MT)"


@dataclass(frozen=True, eq=False)
class QcResult:
    """The sorted `markers` that are kept, a mask of the `samples` that may be trained on, and the account."""

    markers: Indices
    samples: Mask
    report: dict[str, Any]


class _Account:
    """The markers that are still kept, and how many each filter was the first to remove."""

    def __init__(self, n_markers: int, options: QcOptions) -> None:
        self.options = options
        self.kept = np.arange(n_markers)
        self.removed = dict.fromkeys(_MARKER_FILTERS, 0)

    def keep(self, name: str, passes: Mask, problem: str) -> None:
        if not passes.any():
            earlier = sum(self.removed.values())
            raise InputError(
                f"quality control leaves no marker: {problem}"
                + (f" (earlier filters had removed {earlier:,} and left {len(passes):,})" if earlier else "")
            )
        self.removed[name] = int((~passes).sum())
        self.kept = self.kept[passes]

    def at_least(self, name: str, values: Values, what: str, hint: str = "") -> None:
        threshold = self.options.threshold(name)
        problem = f"the highest {what} is {values.max():.3g}, below {flag(name)} {threshold:g}; lower that option{hint}"
        self.keep(name, values >= threshold * (1 - _ROUNDING), problem)


def run_qc(
    packed: Packed, variants: pd.DataFrame, options: QcOptions, workspace: Workspace, controls: Indices | None = None
) -> QcResult:
    """Filter samples by call rate, then markers by their statistics in the samples that passed.

    The Hardy-Weinberg test is confined to the rows of a disease's `controls`, if they are given.
    """
    check_ploidy(options, packed.ploidy)
    samples = _called_samples(packed, options.threshold("sample_call_rate"))
    rows = np.flatnonzero(samples)
    statistics = marker_statistics(packed, rows, workspace, "Counting genotypes")
    account = _Account(packed.n_markers, options)
    notes: dict[str, Any] = {}
    account.at_least("marker_call_rate", statistics.call_rate, "call rate of a marker")
    account.keep("invariant", statistics.varies[account.kept], f"none varies among the {len(rows):,} samples")
    if options.hwe:
        tested = statistics if controls is None else _in_controls(packed, np.intersect1d(rows, controls), workspace)
        notes["hwe"] = _filter_hardy_weinberg(account, tested, variants, workspace)
        notes["hwe"]["controls_only"] = controls is not None
    account.at_least("maf", statistics.maf[account.kept], "minor allele frequency")
    if options.ld_prune:
        from elpgv_dist.quality.ld import WINDOW, prune

        passes = prune(packed, account.kept, rows, variants, statistics.maf, options.ld_prune, workspace)
        account.keep("ld_prune", passes, "all were pruned")
        notes["ld_prune"] = {"window_markers": WINDOW}
    report = _report(account, samples) | notes
    _log(report)
    return QcResult(account.kept, samples, report)


def check_ploidy(options: QcOptions, ploidy: int) -> None:
    """Refuse a Hardy-Weinberg test of haploids or polyploids. Needs no genotypes, so call it before packing."""
    if options.hwe and ploidy != 2:
        raise InputError(
            f"--hwe tests diploid genotypes, but these have ploidy {ploidy}"
            f"{' (calls of 0 and 1 only)' if ploidy == 1 else ''}; leave the option out"
        )


def _called_samples(packed: Packed, threshold: float) -> Mask:
    rates = 1 - packed.sample_missing / packed.n_markers
    passes: Mask = rates >= threshold * (1 - _ROUNDING)
    if not passes.any():
        raise InputError(
            f"quality control leaves no sample: the highest call rate of a sample is {rates.max():.3g}, "
            f"below --sample-call-rate {threshold:g}; lower that option"
        )
    return passes


def _in_controls(packed: Packed, rows: Indices, workspace: Workspace) -> MarkerStatistics:
    if not len(rows):
        raise InputError("--hwe tests the controls, but no genotyped control is left; check --control, or omit --hwe")
    return marker_statistics(packed, rows, workspace, "Counting controls' genotypes")


def _filter_hardy_weinberg(
    account: _Account, statistics: MarkerStatistics, variants: pd.DataFrame, workspace: Workspace
) -> dict[str, Any]:
    """Test the autosomes only: where one sex has a single copy, good markers fail."""
    from elpgv_dist.quality.hardy_weinberg import hardy_weinberg_p

    counts = statistics.counts[account.kept, :3]
    tasks = [partial(hardy_weinberg_p, counts[part]) for part in spans(len(counts), _TEST_MARKERS)]
    p = np.concatenate(workspace.run("Testing Hardy-Weinberg", tasks))
    contigs = variants["contig"].astype(str).astype("category")
    exempt = contigs.str.fullmatch(_NOT_AUTOSOMES).to_numpy(bool)[account.kept]
    p[exempt] = 1
    account.at_least("hwe", p, "Hardy-Weinberg p", ", or leave it out for inbred lines")
    return {"samples": int(statistics.counts[0].sum()), "markers_not_tested": int(exempt.sum())}


def _report(account: _Account, samples: Mask) -> dict[str, Any]:
    names = ("sample_call_rate", "marker_call_rate", "hwe", "maf", "ld_prune")
    kept = len(account.kept)
    return {
        "thresholds": {name: account.options.threshold(name) or None for name in names},
        "samples": {
            "total": len(samples),
            "removed": {"sample_call_rate": int((~samples).sum())},
            "kept": int(samples.sum()),
        },
        "markers": {"total": kept + sum(account.removed.values()), "removed": account.removed, "kept": kept},
    }


def _log(report: dict[str, Any]) -> None:
    for kind in ("samples", "markers"):
        part = report[kind]
        causes = [
            f"{count:,} that do not vary"
            if name == "invariant"
            else f"{count:,} by {flag(name)} {report['thresholds'][name]:g}"
            for name, count in part["removed"].items()
            if count
        ]
        if causes:
            kept = f"{part['kept']:,} of {part['total']:,} {kind}"
            logger.info("Quality control kept %s, and removed %s", kept, ", ".join(causes))
