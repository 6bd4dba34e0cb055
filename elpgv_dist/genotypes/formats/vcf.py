"""VCF and BCF, indexed or not, read by htslib through cyvcf2. Each ALT allele is a marker."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.cluster.progress import report
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.calls import count_alleles
from elpgv_dist.genotypes.converted import Coding, Converted, spool_markers
from elpgv_dist.genotypes.labels import sample_labels, split_sites
from elpgv_dist.genotypes.reading import as_dosages, damage_reported
from elpgv_dist.genotypes.text.lines import numbered_lines

_BGZF_START = b"\x1f\x8b\x08\x04"
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
# cyvcf2 gives one array of calls a site; they are counted this many at a time, to spread NumPy's overhead.
_CALLS_AT_ONCE = 1 << 17


def convert_vcf(path: Path, folder: Path) -> Converted:
    """Spool a file's dosages (DS, else GP if there is no GT) where a site has them, and its GT elsewhere."""
    from cyvcf2 import VCF
    from cyvcf2.cyvcf2 import set_htslib_log_level

    _check(path)
    set_htslib_log_level(0)
    # cyvcf2 raises plain Exception.
    with damage_reported(path, "VCF or BCF", Exception):
        reader = VCF(str(path))
    try:
        samples, _ = sample_labels(path, reader.samples)
        if ".bcf" not in path.name.lower():
            _declare_contigs(path, reader)
        sites = _Sites(path, len(samples))
        spool, whole = spool_markers(path, folder, sites.blocks(reader), len(samples))
    finally:
        reader.close()
    ids, contigs, positions, alleles, ploidies = zip(*sites.labels, strict=True)
    variants, index, _ = split_sites(
        alleles, id=np.array(ids, object), contig=np.array(contigs, object), position=positions
    )
    ploidy = max(*ploidies, sites.dosage_ploidy)
    variants["ploidy"] = np.array([own or ploidy for own in ploidies])[index]
    description = {
        "format": "VCF",
        "field": " and ".join(sorted(sites.fields)),
        "counted_allele": "ALT",
        "markers_from_further_alleles": len(index) - len(ids),
    }
    return Converted(spool, Coding(ploidy, not whole or ploidy > 2), samples, None, variants, description)


def _check(path: Path) -> None:
    """Name two faults that htslib either passes over or reports without their cause."""
    with path.open("rb") as file:
        blocked = file.read(14)
        file.seek(max(path.stat().st_size - len(_BGZF_END), 0))
        if blocked.startswith(_BGZF_START) and blocked.endswith(b"BC") and file.read() != _BGZF_END:
            raise InputError(f"{path} is truncated: its end-of-file block is missing. Copy or export it again")
    if blocked.startswith(b"\xef\xbb\xbf"):
        raise InputError(f"{path} starts with a byte-order mark, which VCF forbids; save it as UTF-8 without one")
    if ".bcf" not in path.name.lower():
        header = next((line for _, line in numbered_lines(path) if not line.startswith("##")), "")
        sample_labels(path, header.rstrip().split("\t")[9:])


def _declare_contigs(path: Path, reader: Any) -> None:
    """Add the contigs that the header lacks. cyvcf2 crashes on a damaged record that is the first of such a contig."""
    declared = set(re.findall(r"^##contig=<ID=([^,>]+)", reader.raw_header, re.MULTILINE))
    lines = numbered_lines(path, progress=True)
    for contig in dict.fromkeys(line[:256].partition("\t")[0] for _, line in lines if not line.startswith("#")):
        if contig in declared:
            continue
        with damage_reported(path, f"VCF with a chromosome {contig[:40]!r}", Exception):
            reader.add_to_header(f"##contig=<ID={contig}>")


class _Sites:
    """Reads the records of one file, and keeps their labels."""

    def __init__(self, path: Path, n_samples: int) -> None:
        self._n_samples = n_samples
        self._path = path
        self.labels: list[tuple[str, str, int, list[str], int]] = []
        self.fields: set[str] = set()
        self.dosage_ploidy = 0

    def blocks(self, reader: Any) -> Iterator[NDArray[Any]]:
        """Blocks of shape (markers, samples), in the file's order."""
        calls: list[NDArray[Any]] = []
        alleles: list[int] = []
        total = _record_count(reader)
        for record in self._records(reader):
            values, ploidy = self._values(record)
            self.labels.append((record.ID or "", record.CHROM, record.POS, [record.REF, *record.ALT], ploidy))
            if calls and (not ploidy or values.shape != calls[0].shape or len(calls) * len(values) > _CALLS_AT_ONCE):
                yield count_alleles(np.stack(calls)[:, :, :-1], np.array(alleles))
                calls, alleles = [], []
                report(len(self.labels) / total)
            if ploidy:
                alleles.extend(range(1, max(len(record.ALT), 1) + 1))
                calls.extend([values] * (len(alleles) - len(calls)))
            else:
                yield values
                report(len(self.labels) / total)
        if calls:
            yield count_alleles(np.stack(calls)[:, :, :-1], np.array(alleles))

    def _records(self, reader: Any) -> Iterator[Any]:
        while True:
            with damage_reported(f"{self._path}, record {len(self.labels) + 1},", "VCF or BCF", Exception):
                record = next(reader, None)
            if record is None:
                return
            yield record

    def _values(self, record: Any) -> tuple[NDArray[Any], int]:
        """Calls with a last column of phase, and their ploidy; or dosages (ALT alleles, samples), and 0."""
        keys = record.FORMAT
        if "DS" in keys or ("GP" in keys and "GT" not in keys):
            dosages = self._dosages(record, "DS" if "DS" in keys else "GP")
            if "GT" not in keys or not np.isnan(dosages).all():
                return dosages, 0
        if "GT" not in keys:
            raise InputError(f"{self._place(record)} has no GT, DS or GP field; call genotypes first")
        self.fields.add("GT")
        calls = record.genotype.array()
        if (highest := calls[:, :-1].max()) > len(record.ALT):
            raise InputError(f"{self._place(record)} has a call of allele {highest}, which its ALT does not list")
        return calls, calls.shape[1] - 1

    def _dosages(self, record: Any, key: str) -> NDArray[np.float32]:
        with damage_reported(self._place(record), f"numbers in {key}, declared as Float in the header", Exception):
            values = as_dosages(record.format(key)).reshape(self._n_samples, -1)
        n_alternates = max(len(record.ALT), 1)
        if np.isnan(values).all():
            return np.full((n_alternates, len(values)), np.nan, np.float32)
        ploidy = record.genotype.array().shape[1] - 1 if "GT" in record.FORMAT else 2
        if key == "GP" and n_alternates == 1:
            ploidy = values.shape[1] - 1
            values = (values @ np.arange(ploidy + 1, dtype=np.float32) / values.sum(axis=1))[:, None]
        if values.shape[1] != n_alternates:
            raise InputError(f"{self._place(record)} needs one DS for each ALT allele; split it with bcftools norm -m-")
        self.fields.add(key)
        highest = math.ceil(np.nanmax(values) - 0.01)
        self.dosage_ploidy = max(self.dosage_ploidy, ploidy, highest)
        return np.minimum(values.T, self.dosage_ploidy)

    def _place(self, record: Any) -> str:
        return f"{self._path} at {record.CHROM}:{record.POS}"


def _record_count(reader: Any) -> float:
    """The number of records if an index tells it, for showing progress."""
    try:
        return reader.num_records or math.inf
    except (ValueError, AssertionError):
        return math.inf
