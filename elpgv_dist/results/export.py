"""Marker weights in the formats of `plink2 --score` and of the PGS Catalog."""

from __future__ import annotations

import gzip
from pathlib import Path

import numpy as np
import pandas as pd

from elpgv_dist.errors import InputError
from elpgv_dist.files import atomic

FORMATS = ("plink", "pgs")

_PGS_HEADER = """\
###PGS CATALOG SCORING FILE - see https://www.pgscatalog.org/downloads/#dl_ftp_scoring for additional information
#format_version=2.0
##POLYGENIC SCORE (PGS) INFORMATION
#pgs_id={name}
#pgs_name={name}
#trait_reported={trait}
#weight_type=beta
#genome_build={genome_build}
#variants_number={variants}
"""


def write_plink(markers: pd.DataFrame, path: Path) -> None:
    """Write ID, counted allele and weight, for `plink2 --score FILE 1 2 3 header`.

    `markers` has the model's variant columns, with `weight` and `frequency`.
    """
    unusable = markers["id"].isin(["", "."]) | markers["id"].duplicated() | markers["id"].str.contains(r"\s")
    if unusable.any():
        raise InputError(
            f"plink2 finds markers by name, and {unusable.sum():,} of the model's names are missing, repeated or have "
            f"spaces, such as {markers['id'][unusable].iloc[0]!r}; use --format pgs, which goes by position, or name "
            "the markers (plink2 --set-all-var-ids) and fit again"
        )
    _write("", pd.DataFrame({"ID": markers["id"], "A1": _alleles(markers), "WEIGHT": markers["weight"]}), path)


def write_pgs(markers: pd.DataFrame, path: Path, trait: str, genome_build: str) -> None:
    """Write a scoring file of the PGS Catalog's format 2.0, with positions if the model has a map."""
    table = pd.DataFrame({"rsID": markers["id"].replace(".", "")})
    if (markers["position"] > 0).any():
        table["chr_name"] = markers["contig"].str.removeprefix("chr")
        table["chr_position"] = markers["position"]
    table["effect_allele"] = _alleles(markers)
    table["other_allele"] = markers["ref"]
    table["effect_weight"] = markers["weight"]
    table["allelefrequency_effect"] = markers["frequency"]
    header = _PGS_HEADER.format(
        name=_one_line(path.name.partition(".")[0]),
        trait=_one_line(trait),
        genome_build=_one_line(genome_build),
        variants=len(table),
    )
    _write(header, table, path)


def _alleles(markers: pd.DataFrame) -> pd.Series:
    unknown = np.count_nonzero(markers["alt"].isin(["", "."]))
    if unknown:
        raise InputError(
            f"a scoring file names the counted allele, which the training genotypes don't give for {unknown:,} "
            "markers; fit on a file with alleles, or score with `elpgv predict`"
        )
    return markers["alt"]


def _one_line(text: str) -> str:
    # Readers split a header line at every equals sign.
    return " ".join(text.replace("=", " ").split())


def _write(header: str, table: pd.DataFrame, path: Path) -> None:
    content = (header + table.to_csv(sep="\t", index=False, float_format="%.9g", lineterminator="\n")).encode()
    with atomic(path) as draft:
        draft.write_bytes(gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)
