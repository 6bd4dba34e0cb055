"""Checks of the records, between the splitting and the fits. Each partition is judged by its training records."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Indices, Mask
from elpgv_dist.phenotypes.loading import Phenotypes
from elpgv_dist.phenotypes.records import Trait
from elpgv_dist.pipeline.checking import Checked
from elpgv_dist.pipeline.omitted_columns import check_omitted_columns
from elpgv_dist.pipeline.options import ModelOptions
from elpgv_dist.pipeline.splitting import Partition
from elpgv_dist.quality import trials
from elpgv_dist.quality.flags import KEPT, SET_ASIDE, Flag
from elpgv_dist.quality.outliers import copied_records, find_outliers
from elpgv_dist.runtime.fingerprints import fingerprint

logger = logging.getLogger(__name__)


def screen(
    partitions: list[Partition], phenotypes: Phenotypes, checked: Checked, options: ModelOptions
) -> tuple[list[Partition], list[Flag]]:
    """The partitions less their gross outliers and copied records, and all that the checks found."""
    records, design, structure = _Records(phenotypes, checked), phenotypes.design, checked.structure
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
    flags: dict[tuple[str, int], Flag] = field(default_factory=dict)
    _found: dict[str, Indices] = field(default_factory=dict)

    def screened(self, partition: Partition) -> Partition:
        """Test records are judged among all, which changes no prediction: they only go unscored."""
        training, test = partition.training(), partition.test()
        untested = self._faulty(partition.trait, training | test)
        return partition.without(self._faulty(partition.trait, training), untested[test[untested]])

    def _faulty(self, trait: Trait, records: Mask) -> Indices:
        key = fingerprint(trait.name, np.packbits(records))
        if key not in self._found:
            found = list(self._judge(trait, records))
            self._found[key] = np.array([record for record, flag in found if flag.action == SET_ASIDE], np.int64)
            for record, flag in found:
                if flag.action == SET_ASIDE or (trait.name, record) not in self.flags:
                    self.flags[trait.name, record] = flag
        return self._found[key]

    def _judge(self, trait: Trait, records: Mask) -> Iterator[tuple[int, Flag]]:
        design, checked, records = self.phenotypes.design, self.checked, records.copy()
        ids, values, structure = self.phenotypes.ids, trait.values, checked.structure
        for record in (copies := copied_records(design, values, records, structure.duplicates)).tolist():
            detail = f"{values[record]:g} repeats another record of the same genotype"
            yield record, Flag("copied record", ids[design.individual[record]], trait.name, detail, SET_ASIDE)
        records[copies] = False
        found = find_outliers(design, values, records, checked.genotypes, structure.survey, checked.workspace.runner)
        for record, expected, inherited in zip(*(part.tolist() for part in found), strict=True):
            detail = f"{values[record]:g}, where about {values[record] - expected:.3g} is usual"
            detail += "; relatives, or carriers of the same rare allele, lie far out too" * inherited
            action = KEPT if inherited else SET_ASIDE
            yield record, Flag("outlier", ids[design.individual[record]], trait.name, detail, action)


def _log(flags: Sequence[Flag]) -> None:
    """Findings that name no sample are shown, and the others counted."""
    for flag in [flag for flag in flags if not flag.sample][:20]:
        logger.info("%s%s.", f"{flag.trait}: " * bool(flag.trait), flag.detail)
    counts = Counter((flag.kind, flag.action) for flag in flags if flag.sample)
    if text := ", ".join(f"{count:,} {kind}(s) {action}" for (kind, action), count in counts.items()):
        logger.info("Flagged, and listed in flagged.csv: %s.", text)
