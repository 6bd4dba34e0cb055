"""BGEN, read by the `bgen` library. The first allele is taken as the reference, and the others are counted."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from elpgv_dist.arrays import Array, Floats
from elpgv_dist.clusters.progress import report
from elpgv_dist.errors import InputError, damage_reported
from elpgv_dist.genotypes.calls import genotype_copies
from elpgv_dist.genotypes.converted import Coding, Converted, spool_markers
from elpgv_dist.genotypes.formats.plink_labels import Samples, read_samples
from elpgv_dist.genotypes.labels import sample_labels, split_sites
from elpgv_dist.genotypes.source import companion, find_companion


def convert_bgen(path: Path, folder: Path) -> Converted:
    """Spool the expected count of each allele but the first."""
    from bgen import BgenReader

    labels: list[tuple[str, str, int, list[str], int]] = []

    def blocks(reader: Any) -> Iterator[Array]:
        for site in reader:
            dosages, ploidy = _dosages(site)
            name = site.varid if site.rsid in ("", ".") else site.rsid
            labels.append((name, site.chrom, site.pos, site.alleles, ploidy))
            report(len(labels) / reader.header.nvariants)
            yield dosages

    errors = (ValueError, RuntimeError, IndexError, OverflowError, MemoryError)
    with damage_reported(path, "BGEN", *errors), BgenReader(str(path), delay_parsing=True) as reader:
        samples, families = _samples(path, reader)
        spool, whole = spool_markers(path, folder, blocks(reader), len(samples))
        if len(labels) != reader.header.nvariants:
            raise ValueError(f"it ends after {len(labels):,} of {reader.header.nvariants:,} variants")
    ids, contigs, positions, alleles, ploidies = zip(*labels, strict=True)
    variants, index, _ = split_sites(
        alleles, id=np.array(ids, object), contig=np.array(contigs, object), position=positions
    )
    variants["ploidy"] = np.array(ploidies)[index]
    description = {"format": "BGEN", "counted_allele": "second", "markers_from_further_alleles": len(index) - len(ids)}
    coding = Coding(max(ploidies), not whole or max(ploidies) > 2)
    return Converted(spool, coding, samples, families, variants, description)


def _samples(path: Path, reader: Any) -> Samples:
    if reader.header.has_sample_ids and not find_companion(path, ".sample"):
        return sample_labels(path, reader.samples)
    file = companion(path, ".sample")
    samples, families = read_samples(file)
    if len(samples) != reader.header.nsamples:
        raise InputError(
            f"{file} lists {len(samples):,} samples, but {path.name} holds {reader.header.nsamples:,}; "
            "use the sample file that was written with it"
        )
    return samples, families


def _dosages(site: Any) -> tuple[Floats, int]:
    """Dosages of shape (alleles but the first, samples), with lower ploidies scaled up; and the site's ploidy."""
    ploidies, n_alleles = site.ploidy, len(site.alleles)
    highest = max(int(ploidies.max()), 1)
    if n_alleles == 2 and highest == ploidies.min() == 2 and not site.is_phased:
        return np.round(site.alt_dosage[None, :], 5), highest
    probabilities = site.probabilities
    dosages = np.full((max(n_alleles - 1, 1), len(ploidies)), np.nan, np.float32)
    for ploidy in set(np.unique(ploidies).tolist()) - {0}:
        copies = _copies(n_alleles, ploidy, site.is_phased)
        chosen = ploidies == ploidy
        dosages[:, chosen] = (probabilities[chosen, : len(copies)] @ copies).T * (highest / ploidy)
    return np.round(dosages, 5), highest


def _copies(n_alleles: int, ploidy: int, phased: bool) -> Array:
    """The copies of each allele but the first that each of a sample's probabilities stands for."""
    if phased:
        return np.tile(genotype_copies(n_alleles, 1), (ploidy, 1))
    return genotype_copies(n_alleles, ploidy)
