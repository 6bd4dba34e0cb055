"""Marker weights in the formats of `plink2 --score` and of the PGS Catalog."""

from __future__ import annotations

import gzip
import re
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from elpgv_dist.errors import InputError, quoted
from elpgv_dist.runtime.files import atomic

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
# How our exports start. The Catalog's own files have more lines in their headers.
_OURS = re.compile("ID\tA1\tWEIGHT\n|" + re.sub(r"\\{\w+\\}", ".*", re.escape(_PGS_HEADER)) + "rsID\t")
# The autosomes of humans, sheep, cattle, horses and dogs. PLINK numbers X, Y, XY and MT on from there.
_AUTOSOMES = (22, 26, 29, 31, 38)
_LONGEST_MT = 20_000


def is_export(path: Path) -> bool:
    """Whether this is a file that `write_plink` or `write_pgs` wrote."""
    if not path.is_file():
        return False
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            return bool(_OURS.match(file.read(4096).decode(errors="replace")))
    except (OSError, EOFError, zlib.error):
        return False


def per_copy(markers: pd.DataFrame, autosomes: int | None) -> pd.DataFrame:
    """Double a diploid model's weights on Y and MT, where it counts an allele twice and plink2 once. Adds `on_y`."""
    names = markers["contig"].str.upper().str.removeprefix("CHR")
    if autosomes is None:
        autosomes = _autosomes(names, markers["position"])
    y, mt = ([], []) if autosomes is None else ([str(autosomes + 2)], [str(autosomes + 4)])
    on_y, on_mt = names.isin(["Y", *y]), names.isin(["M", "MT", "0M", *mt])
    return markers.assign(weight=markers["weight"] * (1 + (on_y | on_mt)), on_y=on_y)


def _autosomes(names: pd.Series, positions: pd.Series) -> int | None:
    """The number of autosomes, if Y or MT goes by a number."""
    numbers = {int(name) for name in names.unique() if name.isdecimal()}
    if not numbers or names.isin(["X", "Y"]).any():
        return None
    last = max(numbers)
    length = positions[names == str(last)].max()
    if last - 4 in _AUTOSOMES and 0 < length <= _LONGEST_MT:
        return last - 4
    if last - 2 in _AUTOSOMES or (last == 25 and 24 in numbers) or (last - 4 in _AUTOSOMES and length == 0):
        raise InputError(
            f"the model's chromosomes end at {last}, so some may be PLINK's numbers for Y or MT, which plink2 counts "
            "differently; give the number of autosomes with --chr-set, such as 22 for humans"
        )
    return None


def write_plink(markers: pd.DataFrame, path: Path) -> None:
    """Write ID, counted allele and weight, for `plink2 --score FILE 1 2 3 header`.

    `markers` has the model's variant columns, with `weight` and `frequency`, and perhaps `on_y`.
    """
    unusable = markers["id"].isin(["", "."]) | markers["id"].duplicated() | markers["id"].str.contains(r"\s")
    if unusable.any():
        raise InputError(
            f"plink2 finds markers by name, and {unusable.sum():,} of the model's names are missing, repeated or have "
            f"spaces, such as {quoted(markers['id'][unusable].iloc[0])}; use --format pgs, which goes by position, "
            "or name the markers (plink2 --set-all-var-ids) and fit again"
        )
    table = pd.DataFrame({"ID": markers["id"], "A1": _alleles(markers), "WEIGHT": markers["weight"]})
    # On Y, plink2 scores a female 0 and we give her the mean. Weights for both alleles centre the males on 0 too.
    y = markers[(markers["ref"] != "") & markers.get("on_y", False)]
    if len(y):
        others = pd.DataFrame({"ID": y["id"], "A1": y["ref"], "WEIGHT": -y["weight"] * y["frequency"]})
        table.loc[y.index, "WEIGHT"] += others["WEIGHT"]
        table = pd.concat([table, others]).sort_index(kind="stable")
    _write("", table, path)


def write_pgs(markers: pd.DataFrame, path: Path, trait: str, genome_build: str) -> None:
    """Write a scoring file of the PGS Catalog's format 2.0, with positions if the model has a map."""
    table = pd.DataFrame({"rsID": markers["id"].replace(".", "")})
    placed = (markers["position"] > 0) & ~markers["contig"].isin(["", "0"])
    if placed.any():
        table["chr_name"] = markers["contig"].str.removeprefix("chr").where(placed)
        table["chr_position"] = markers["position"].astype("Int64").where(placed)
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
