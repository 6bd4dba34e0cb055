"""VCF and BCF, indexed or not, read by htslib through cyvcf2. Each ALT allele is a marker."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from elpgv_dist.arrays import Array, Floats
from elpgv_dist.clusters.progress import report
from elpgv_dist.errors import InputError, damage_reported, quoted
from elpgv_dist.genotypes.calls import (
    OVERSHOOT,
    PLACEHOLDERS,
    count_alleles,
    genotype_copies,
    may_be_haploid,
    merge_dosages,
)
from elpgv_dist.genotypes.converted import Coding, Converted, spool_markers
from elpgv_dist.genotypes.formats.vcf_checks import checked_contigs, record_fault
from elpgv_dist.genotypes.labels import sample_labels, split_sites
from elpgv_dist.genotypes.source import as_dosages

# cyvcf2 gives one array of calls a site; they are counted this many at a time, to spread NumPy's overhead.
_CALLS_AT_ONCE = 1 << 17
# A diploid that carries the allele at so many sites is homozygous at more of them than this share, which a male is not.
_FEWEST_CARRIED, _PSEUDOAUTOSOMAL_SHARE = 50, 0.03


def convert_vcf(path: Path, folder: Path) -> Converted:
    """Spool each call's DS, or else its GT; and GP at the sites that have neither."""
    from cyvcf2 import VCF
    from cyvcf2.cyvcf2 import set_htslib_log_level

    used_contigs = checked_contigs(path)
    set_htslib_log_level(0)
    # cyvcf2 raises plain Exception.
    with damage_reported(path, "VCF or BCF", Exception):
        reader = VCF(str(path))
    try:
        samples, _ = sample_labels(path, reader.samples)
        # cyvcf2 crashes on a damaged record that is the first of a contig that the header lacks.
        for contig in _undeclared(list(used_contigs), reader):
            with damage_reported(path, f"VCF with a chromosome {quoted(contig, 40)}", Exception):
                reader.add_to_header(f"##contig=<ID={contig}>")
        sites = _Sites(path, reader, len(samples))
        spool, whole = spool_markers(path, folder, sites.blocks(used_contigs.total() or None), len(samples))
    finally:
        reader.close()
    ids, contigs, positions, alleles, ploidies, ends = zip(*sites.labels, strict=True)
    variants, index, _ = split_sites(
        alleles, id=np.array(ids, object), contig=np.array(contigs, object), position=positions
    )
    ploidy = max(max(ploidies) or 2, sites.dosage_ploidy)
    variants["ploidy"] = np.array([own or ploidy for own in ploidies])[index]
    if any(ends):
        variants["block_end"] = np.array(ends)[index]
    description = {
        "format": "VCF",
        "field": " and ".join(sorted(sites.fields)),
        "counted_allele": "ALT",
        "markers_from_further_alleles": len(index) - len(ids),
    }
    return Converted(spool, Coding(ploidy, not whole or ploidy > 2), samples, None, variants, description)


def _undeclared(contigs: list[str], reader: Any) -> list[str]:
    declared = {line["ID"] for line in reader.header_iter() if line.type == "CONTIG"}
    return [contig for contig in contigs if contig not in declared]


class _Marker(NamedTuple):
    """One ALT allele of a site. Calls have a last column of phase."""

    calls: Array | None
    dosages: Floats | None
    allele: int
    contig: str
    position: int

    def kind(self) -> tuple[int, bool]:
        """What markers must share to be counted together."""
        return 0 if self.calls is None else self.calls.shape[1], self.dosages is None


class _Sites:
    """Reads the records of one file, and keeps their labels. A site's ploidy is 0 if it doesn't show one."""

    def __init__(self, path: Path, reader: Any, n_samples: int) -> None:
        self._path, self._reader, self._n_samples = path, reader, n_samples
        self.labels: list[tuple[str, str, int, list[str], int, int]] = []
        self.fields: set[str] = set()
        self.dosage_ploidy = 0
        # Of each sample's DS without GT on a sex chromosome: how many reach 1, and how many pass it.
        self._ones_and_twos = np.zeros((2, n_samples), np.int64)

    def blocks(self, n_records: int | None) -> Iterator[Array]:
        """Blocks of shape (markers, samples), in the file's order. htslib fails on blank lines after the records."""
        total, size = n_records or _record_count(self._reader), max(_CALLS_AT_ONCE // self._n_samples, 1)
        markers = (marker for record in islice(self._records(), n_records) for marker in self._markers(record))
        for _, alike in groupby(markers, _Marker.kind):
            while batch := list(islice(alike, size)):
                yield self._block(batch)
                report(len(self.labels) / total)
        ones, twos = self._ones_and_twos
        if count := np.count_nonzero((ones >= _FEWEST_CARRIED) & (twos < _PSEUDOAUTOSOMAL_SHARE * ones)):
            raise InputError(
                f"{self._path} has DS without GT, and on X, Y or MT {count:,} sample(s) stay at 1 or less, as haploid "
                "males do. Such a dosage must count double, but only GT or GP shows which are haploid; export the "
                "file with GT, or leave out those chromosomes"
            )

    def _block(self, batch: list[_Marker]) -> Array:
        calls, dosages, alleles, contigs, positions = zip(*batch, strict=True)
        if calls[0] is None:
            return np.stack(dosages)
        if dosages[0] is None:
            return count_alleles(np.stack(calls)[:, :, :-1], np.array(alleles))
        return merge_dosages(
            np.stack(dosages),
            np.stack(calls)[:, :, :-1],
            np.array(alleles),
            np.array([may_be_haploid(contig) for contig in contigs]),
            lambda row: self._place(contigs[row], positions[row]),
        )

    def _records(self) -> Iterator[Any]:
        try:
            yield from self._reader
        except Exception as error:
            number = len(self.labels) + 1
            fault = record_fault(self._path, number, self._n_samples) or (
                f"can't be read as VCF or BCF ({error}). If it is damaged or cut short, copy or export it again"
            )
            raise InputError(f"{self._path}, record {number}, {fault}") from None

    def _markers(self, record: Any) -> list[_Marker]:
        keys, alts, contig, position = record.FORMAT, record.ALT, record.CHROM, record.POS
        calls, dosages, ploidy = None, None, 0
        if "GT" in keys:
            calls = record.genotype.array()
            ploidy, highest = calls.shape[1] - 1, calls[:, :-1].max()
            if highest > len(alts):
                raise InputError(
                    f"{self._place(contig, position)} has a call of allele {highest}, which its ALT does not list"
                )
            if "DS" in keys and not np.isnan(values := self._dosages(record)).all():
                dosages = values
                if highest < 0 and not may_be_haploid(contig):
                    calls, dosages, ploidy = None, self._of_unknown_ploidy(dosages), 0
            self.fields.add("GT" if dosages is None else "DS")
        elif "GP" in keys:
            dosages, ploidy = self._with_gp(record)
            self.fields.add("DS" if "DS" in keys else "GP")
        elif "DS" in keys:
            dosages = self._of_unknown_ploidy(self._dosages(record), least=2)
            self.fields.add("DS")
            if may_be_haploid(contig):
                self._ones_and_twos += [(dosages > 0.9).sum(axis=0), (dosages > 1 + OVERSHOOT).sum(axis=0)]
        else:
            raise InputError(f"{self._place(contig, position)} has no GT, DS or GP field; call genotypes first")
        real = [number for number, alt in enumerate(alts, 1) if alt not in PLACEHOLDERS]
        if len(real) < len(alts):
            # A placeholder is no marker, and a call that carries it is of an allele that we don't know.
            if calls is not None:
                calls = np.where((calls > 0) & ~np.isin(calls, real), np.int16(-1), calls)
            if dosages is not None and not real:
                dosages = np.where(dosages < 0.5, np.float32(0), np.float32("nan"))
        alleles = [record.REF, *(alts[number - 1] for number in real)]
        self.labels.append((record.ID or "", contig, position, alleles, ploidy, record.end if alts and not real else 0))
        return [
            _Marker(calls, None if dosages is None else dosages[number - 1], number, contig, position)
            for number in real or [1]
        ]

    def _with_gp(self, record: Any) -> tuple[Floats, int]:
        """Dosages (ALT alleles, samples) and the ploidy of a site without GT. A GP's length gives its ploidy."""
        place, n_alleles = self._place(record.CHROM, record.POS), max(len(record.ALT), 1) + 1
        chances, has_ds = self._numbers(record, "GP"), "DS" in record.FORMAT
        lengths = (~np.isnan(chances)).sum(axis=1)
        ploidies = {math.comb(n_alleles + own - 1, own): own for own in range(1, min(chances.shape[1], 65))}
        found = {length: ploidies[length] for length in np.unique(lengths).tolist() if length in ploidies}
        if has_ds:
            dosages = self._dosages(record)
        elif lengths.any() and lengths.max() not in found:
            raise InputError(f"{place} needs one GP for each genotype; export it again")
        else:
            dosages = np.full((n_alleles - 1, self._n_samples), np.nan, np.float32)
            chances = self._probabilities(record, chances)
        if not found:
            return self._of_unknown_ploidy(dosages), 0
        ploidy = max(found.values())
        for length, own in found.items():
            chosen = lengths == length
            if not has_ds:
                dosages[:, chosen] = (chances[chosen, :length] @ genotype_copies(n_alleles, own)).T
            dosages[:, chosen] *= ploidy / own
        if (dosages > ploidy + OVERSHOOT).any():
            raise InputError(f"{place} has a DS above the ploidy that its GP shows; remove the wrong field")
        return np.minimum(dosages, ploidy), ploidy

    def _of_unknown_ploidy(self, dosages: Floats, least: int = 0) -> Floats:
        highest = math.ceil(np.fmax.reduce(dosages, axis=None, initial=0) - OVERSHOOT)
        self.dosage_ploidy = max(self.dosage_ploidy, least, highest)
        return np.minimum(dosages, max(self.dosage_ploidy, 2))

    def _dosages(self, record: Any) -> Floats:
        values, alts = self._numbers(record, "DS").T, record.ALT or [""]
        # A last placeholder needs no dosage.
        if len(values) == len(alts) or (len(values) == len(alts) - 1 and alts[-1] in PLACEHOLDERS):
            return values
        if np.isnan(values).all():
            return np.full((len(alts), self._n_samples), np.nan, np.float32)
        raise InputError(
            f"{self._place(record.CHROM, record.POS)} needs one DS for each ALT allele; split it with bcftools norm -m-"
        )

    def _probabilities(self, record: Any, values: Floats) -> Floats:
        """GP, summing to 1. It is on the phred scale up to VCF 4.2, though most programs never wrote it so."""
        if (values > 1 + OVERSHOOT).any():
            if "phred" not in self._reader.get_header_type("GP").get("Description", "").lower():
                raise InputError(
                    f"{self._place(record.CHROM, record.POS)} has GP above 1. Write probabilities from 0 to 1; or, "
                    "if GP is phred-scaled, say so in its Description in the header"
                )
            values = np.where(np.nansum(values, axis=1, keepdims=True) > 0, 10 ** (-values / 10), 0)
        with np.errstate(invalid="ignore"):
            return values / np.nansum(values, axis=1, keepdims=True)

    def _numbers(self, record: Any, key: str) -> Floats:
        place = self._place(record.CHROM, record.POS)
        with damage_reported(place, f"numbers in {key}, declared as Float in the header", Exception):
            return as_dosages(record.format(key)).reshape(self._n_samples, -1)

    def _place(self, contig: str, position: int) -> str:
        return f"{self._path} at {contig[:40]}:{position}"


def _record_count(reader: Any) -> float:
    """The number of records if an index tells it, for showing progress."""
    try:
        return reader.num_records or math.inf
    except (ValueError, AssertionError):
        return math.inf
