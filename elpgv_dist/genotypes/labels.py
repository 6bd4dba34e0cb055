"""The labels of samples and markers, in the one form that all readers give."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Array, Texts
from elpgv_dist.errors import InputError

UNKNOWN = ("", ".", "0", "NA")
ALL_HETEROZYGOUS = "HET"
"""In place of the alleles of a marker whose calls are all H, and so count 1 of either allele without naming it."""


def as_text(values: Iterable[Any]) -> Texts:
    """An object array of `str`, from text, bytes or numbers."""
    items = values.tolist() if isinstance(values, np.ndarray | pd.Series) else values
    return np.array([item.decode() if isinstance(item, bytes) else str(item) for item in items], dtype=object)


def variant_table(count: int, **columns: Any) -> pd.DataFrame:
    """The table of markers, from those of `id`, `contig`, `position`, `ref` and `alt` that a file has."""

    def text(name: str, unknown: Sequence[str]) -> Texts:
        if columns.get(name) is None:
            return np.full(count, "", dtype=object)
        values = as_text(columns[name])
        values[pd.Series(values, dtype=object).isin(unknown).to_numpy()] = ""
        return values

    position = columns.get("position")
    return pd.DataFrame(
        {
            "id": text("id", ["."]),
            "contig": text("contig", [".", "NA"]),
            "position": np.zeros(count, np.int64) if position is None else np.asarray(position, np.int64).clip(0),
            "ref": text("ref", UNKNOWN),
            "alt": text("alt", UNKNOWN),
        }
    )


def split_sites(alleles: Sequence[Sequence[str]], **columns: Any) -> tuple[pd.DataFrame, Array, Array]:
    """One marker for each alternate allele of each site; also each marker's site and allele number."""
    markers = np.array([max(len(site) - 1, 1) for site in alleles], np.int64)
    sites = np.repeat(np.arange(len(alleles)), markers)
    numbers = np.arange(len(sites)) - np.repeat(np.cumsum(markers) - markers, markers) + 1
    table = variant_table(
        len(sites),
        ref=[alleles[site][0] if alleles[site] else "" for site in sites.tolist()],
        alt=[allele for site in alleles for allele in site[1:] or [""]],
        **{name: np.asarray(values)[sites] for name, values in columns.items() if values is not None},
    )
    return table, sites, numbers


def sample_labels(
    origin: object, ids: Iterable[Any], families: Iterable[Any] | None = None
) -> tuple[Texts, Texts | None]:
    """Unique sample IDs, and family IDs if there are any. IDs become FID_IID where IID alone is not unique."""
    names = as_text(ids)
    groups = None if families is None else as_text(families)
    if groups is not None and set(groups) <= {*UNKNOWN, "-9"}:
        groups = None
    if "" in set(names):
        raise InputError(f"{origin}: sample {list(names).index('') + 1} has no ID; give every sample one")
    if groups is not None and not pd.Index(names).is_unique and pd.Index(groups + "_" + names).is_unique:
        names = groups + "_" + names
    repeated = pd.unique(names[pd.Index(names).duplicated()])
    if len(repeated):
        raise InputError(
            f"{origin} has duplicate sample IDs ({len(repeated)} in all): {', '.join(repeated[:5])[:200]}. "
            "Rename or remove the repeats, so that each ID has one genotype"
        )
    return names, groups
