"""Checks of the records, between the splitting and the fits. Each partition is judged by its training records."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Indices, Mask
from elpgv_dist.errors import InputError
from elpgv_dist.phenotypes.loading import Phenotypes
from elpgv_dist.phenotypes.records import Term, Trait
from elpgv_dist.pipeline.checking import Checked
from elpgv_dist.pipeline.omitted_columns import check_omitted_columns
from elpgv_dist.pipeline.options import ModelOptions
from elpgv_dist.pipeline.splitting import Partition
from elpgv_dist.quality import trials
from elpgv_dist.quality.copies import copied_records
from elpgv_dist.quality.flags import KEPT, SET_ASIDE, Flag
from elpgv_dist.quality.outliers import find_outliers
from elpgv_dist.runtime.fingerprints import fingerprint

logger = logging.getLogger(__name__)


def screen(
    partitions: list[Partition], phenotypes: Phenotypes, checked: Checked, options: ModelOptions
) -> tuple[list[Partition], list[Flag]]:
    """The partitions less their gross outliers and copied records, and all that the checks found."""
    records, design, structure = _Records(phenotypes, checked, options.pcs), phenotypes.design, checked.structure
    if not options.keep_outliers:
        partitions = [records.screened(partition) for partition in partitions]
    recorded = np.any([~np.isnan(trait.values) for trait in phenotypes.traits], axis=0)
    families = pd.factorize(pd.Series(phenotypes.labels.families).replace("", None))[0]
    flags = [
        *records.flags.values(),
        *structure.flags,
        *trials.lone_levels(design, recorded, phenotypes.ids),
        *trials.terms_within_families(design, families, structure.leading),
    ]
    by_size = sorted(partitions, key=lambda partition: len(partition.split.training))
    largest = list({partition.trait.name: partition for partition in by_size}.values())
    for partition in largest:
        flags += trials.inseparable_terms(design, partition.training(), partition.trait.name)
        flags += trials.disagreeing_trials(design, partition.trait, partition.training())
    flags += check_omitted_columns(largest, phenotypes, checked)
    _log(flags)
    return partitions, flags


@dataclass
class _Records:
    """Finds the records to set aside, once for each trait and set of records, and keeps a flag for each."""

    phenotypes: Phenotypes
    checked: Checked
    pcs: int
    flags: dict[tuple[str, int], Flag] = field(default_factory=dict)
    _found: dict[str, tuple[Indices, str]] = field(default_factory=dict)

    def screened(self, partition: Partition) -> Partition:
        """Test records are judged among all, which changes no prediction: they only go unscored."""
        trait, training, test = partition.trait, partition.training(), partition.test()
        untrained, doubt = self._faulty(trait, training, None)
        if doubt:
            raise InputError(
                f"{self.phenotypes.report['file']}: in {trait.name!r}, {doubt}. If they are in other units, correct "
                "them. If they are a batch, give its column as a --factor. If they are sound, give --keep-outliers"
            )
        # A later year may have a mean of its own, and a test record may be a copy of a training one.
        duplicates, split = self.checked.structure.duplicates, partition.split
        apart = (
            partition.trainable is not partition.testable
            or np.isin(duplicates[split.test], duplicates[split.training]).any()
        )
        untested = self._faulty(trait, training | test, test if apart else None)[0]
        untested = untested[test[untested]]
        if 1 < len(untested) == test.sum():
            raise InputError(
                f"every test record of {trait.name!r} in the split {split.name!r} is an outlier or a copy of a "
                "training record, which leaves nothing to test on; hold out others, or give --keep-outliers"
            )
        return partition.without(untrained, untested if len(untested) < test.sum() else untested[:0])

    def _faulty(self, trait: Trait, records: Mask, apart: Mask | None) -> tuple[Indices, str]:
        key = fingerprint(trait.name, np.packbits(records), None if apart is None else np.packbits(apart))
        if key not in self._found:
            self._found[key] = self._judge(trait, records.copy(), apart)
        return self._found[key]

    def _judge(self, trait: Trait, records: Mask, apart: Mask | None) -> tuple[Indices, str]:
        design, checked, values = self.phenotypes.design, self.checked, trait.values
        given = replace(design, covariates=design.covariates[:, : design.covariates.shape[1] - self.pcs])
        for record in (copies := copied_records(given, values, records, checked.structure.duplicates, apart)).tolist():
            self._flag("copied record", trait, record, " repeats another record of the same genotype", SET_ASIDE)
        records[copies] = False
        if apart is not None:
            design = replace(
                design, factors=(*design.factors, Term("side", apart.astype(np.int32), ("training", "test")))
            )
        found = find_outliers(
            design, values, records, checked.genotypes, checked.structure.survey, checked.workspace.runner
        )
        for record, usual, inherited in zip(*(part.tolist() for part in found[:3]), strict=True):
            detail = f", where about {usual:.3g} is usual"
            detail += "; relatives, or carriers of the same rare allele, lie far out too" * inherited
            self._flag("outlier", trait, record, detail, KEPT if inherited else SET_ASIDE)
        return np.append(copies, found.records[~found.inherited]), found.doubt

    def _flag(self, kind: str, trait: Trait, record: int, detail: str, action: str) -> None:
        if action == SET_ASIDE or (trait.name, record) not in self.flags:
            sample = self.phenotypes.ids[self.phenotypes.design.individual[record]]
            self.flags[trait.name, record] = Flag(kind, sample, trait.name, f"{trait.values[record]:g}{detail}", action)


def _log(flags: Sequence[Flag]) -> None:
    """Findings that name no sample are shown, and the others counted."""
    for flag in [flag for flag in flags if not flag.sample][:20]:
        logger.info("%s%s.", f"{flag.trait}: " * bool(flag.trait), flag.detail)
    counts = Counter((flag.kind, flag.action) for flag in flags if flag.sample)
    if text := ", ".join(f"{count:,} {kind}(s) {action}" for (kind, action), count in counts.items()):
        logger.info("Flagged, and listed in flagged.csv: %s.", text)
