"""The files that label PLINK's and Oxford's genotypes: fam, psam, sample, bim, pvar and map."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Indices, Texts
from elpgv_dist.errors import InputError, quoted
from elpgv_dist.genotypes.labels import as_text, sample_labels, variant_table
from elpgv_dist.tables.cells import is_missing
from elpgv_dist.tables.text import numbered_lines

Samples = tuple[Texts, Texts | None]
_FAM = ("FID", "IID", "PAT", "MAT", "SEX")
_BIM = {6: ("CHROM", "ID", "CM", "POS", "ALT", "REF"), 5: ("CHROM", "ID", "POS", "ALT", "REF")}
_MAP = {4: ("CHROM", "ID", "CM", "POS"), 3: ("CHROM", "ID", "POS")}


def read_columns(path: Path, unnamed: dict[int, Sequence[str]], wanted: Sequence[str]) -> dict[str, list[str]]:
    """The wanted columns of a file that names them in a `#` line, or else has a number of them in `unnamed`."""
    names: Sequence[str] = ()
    columns: dict[str, list[str]] = {}
    for number, line in numbered_lines(path):
        if line.startswith("#") and not columns:
            names = line[1:].split() if line.startswith(("#CHROM", "#FID", "#IID")) else ()
            continue
        fields = line.split()
        if not columns:
            names = names or unnamed.get(len(fields)) or unnamed[max(unnamed)]
            places = {name: names.index(name) for name in wanted if name in names}
            columns, width = {name: [] for name in places}, max(places.values()) + 1
            appends = [(columns[name].append, place) for name, place in places.items()]
            # Without names, a space inside an ID would silently shift the columns after it.
            exact = len(fields) if names in unnamed.values() else None
        if exact and len(fields) != exact:
            fields = line.strip().split("\t")
        if len(fields) < width or (exact and len(fields) != exact):
            raise InputError(
                f"{path}, line {number}: {len(line.split())} fields, where {max(exact or 0, width)} are expected "
                f"({' '.join(names)[:80]}). The file is cut short, or an ID holds a space"
            )
        for append, place in appends:
            append(fields[place])
    if not columns:
        raise InputError(f"{path} is empty; export the genotypes again")
    return columns


def read_samples(path: Path) -> Samples:
    """Sample and family IDs from a fam, tfam or psam file, an Oxford sample file, or a list with one ID a line."""
    columns = read_columns(path, {1: ("IID",), 5: _FAM}, ("FID", "IID"))
    header = 2 if columns["IID"][0].upper() in ("ID", "ID_1", "ID_2") and columns["IID"][1:2] == ["0"] else 0
    if columns.get("FID", [""])[0].upper() in ("ID", "ID_1") and not header:
        return sample_labels(path, columns["FID"][2:])
    return sample_labels(path, columns["IID"][header:], columns["FID"][header:] if "FID" in columns else None)


def read_marker_columns(path: Path) -> dict[str, Any]:
    """The columns of a bim, pvar or map file, by the names that `variant_table` takes."""
    names = {"ID": "id", "CHROM": "contig", "POS": "position", "REF": "ref", "ALT": "alt"}
    read = read_columns(path, {**_BIM, **(_MAP if ".map" in path.name.lower() else {})}, list(names))
    columns: dict[str, Any] = {names[name]: values for name, values in read.items()}
    return {**columns, "position": positions(path, columns["position"])}


def read_markers(path: Path) -> pd.DataFrame:
    """The markers of a bim or map file."""
    columns = read_marker_columns(path)
    return variant_table(len(columns["position"]), **columns)


def positions(path: Path, values: Sequence[str]) -> Indices:
    """Base-pair positions; 0 where one is missing. A map in centimorgans counts as none."""
    try:
        return np.array(values, np.int64)
    except (ValueError, OverflowError):
        text = pd.Series(as_text(values))
    # A spreadsheet may have grouped the thousands.
    if text.str.fullmatch(r"\d{1,3}(([,.]\d{3}){2,}|([ '\xa0]\d{3})+)").any():
        text = text.str.replace(r"[,. '\xa0]", "", regex=True)
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
    wrong = ~(numbers.abs() < 2**62) & ~text.map(is_missing)
    if wrong.any():
        raise InputError(
            f"{path}: {quoted(text[wrong].iloc[0])} is not a position; write it as a whole number, or as NA"
        )
    numbers = numbers.fillna(0)
    return (numbers if (numbers % 1 == 0).all() else numbers * 0).to_numpy(np.int64)
