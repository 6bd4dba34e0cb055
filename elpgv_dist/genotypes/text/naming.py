"""The samples and markers of a text file, from its labels and the files beside it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.errors import InputError, quoted
from elpgv_dist.genotypes.formats.plink_labels import Samples, positions, read_marker_columns, read_samples
from elpgv_dist.genotypes.labels import UNKNOWN, sample_labels
from elpgv_dist.genotypes.source import companion, find_companion
from elpgv_dist.genotypes.text.layout import Layout

Labels = Mapping[str, Sequence[str]]
# PLINK's `name_A`, or `name_A(/G)` with include-alt, where A is counted.
_RAW_NAME = re.compile(r"(.+)_([^_(]+)(?:\(/(.+)\))?")


def sample_file(path: Path, layout: Layout) -> Path | None:
    """The file that names the samples of a format with no header, if there is one."""
    if layout.format == "PLINK tped":
        return companion(path, ".tfam", ".fam")
    return find_companion(path, ".fam", ".sample", ".ids") if layout.format == "BIMBAM" else None


def name_samples(path: Path, layout: Layout, labels: Labels, count: int, markers_in_rows: bool) -> Samples:
    """Sample and family IDs."""
    if not markers_in_rows:
        ids = labels.get("sample", labels.get("id"))
        if ids is None:
            raise InputError(f"{path} has no column of sample IDs; put one first")
        return sample_labels(path, _unless_row_numbers(path, ids, labels), labels.get("family"))
    if layout.names:
        return sample_labels(path, *(_traw_samples(layout.names) if "counted" in layout.roles else [layout.names]))
    file = sample_file(path, layout)
    samples = read_samples(file) if file else sample_labels(path, [f"sample_{n + 1}" for n in range(count)])
    _check_count(path, file, "samples", count, len(samples[0]))
    return samples


def _unless_row_numbers(path: Path, ids: Sequence[str], labels: Labels) -> Sequence[str]:
    """The names beside IDs that only number the rows. Another file's rows are numbered too, and would match those."""
    if not all(re.fullmatch(r"0|[1-9]\d{,8}", text) and int(text) <= 2 * len(ids) for text in ids):
        return ids
    if "other_names" in labels and "second_id" not in labels:
        raise InputError(
            f"{path} has a column that numbers its rows, and one of names such as {quoted(labels['other_names'][0])}. "
            "Give the heading IID to the one that holds the sample IDs"
        )
    return labels.get("second_id", ids)


def _traw_samples(names: Sequence[str]) -> tuple[Sequence[str], Sequence[str] | None]:
    """IIDs and FIDs from PLINK's FID_IID, where 0 is no family. Names that can't all be split stay whole."""
    known = {"0", *(name.partition("_")[0] for name in names if name.count("_") == 1)}
    ids, families = [], []
    for name in names:
        family, _, rest = name.partition("_")
        if name == "_".join([half := name[: len(name) // 2]] * 2):
            family = rest = half
        elif family not in known or not rest:
            return names, None
        ids.append(rest)
        families.append(family)
    return ids, families


def name_markers(path: Path, layout: Layout, labels: Labels, count: int, markers_in_rows: bool) -> dict[str, Any]:
    """Those of the columns `id`, `contig`, `position`, `ref` and `alt` that the file gives."""
    if layout.format == "PLINK ped":
        file = companion(path, ".map", ".bim")
        columns = read_marker_columns(file)
        _check_count(path, file, "markers", count, len(columns["id"]))
        return {key: columns[key] for key in ("id", "contig", "position")}
    if not markers_in_rows:
        columns = _raw_markers(path, layout.names or ()) if layout.format == "PLINK raw" else {"id": layout.names}
    else:
        columns = {key: labels[key] for key in ("contig", "ref", "alt") if key in labels}
        columns["id"] = labels.get("marker", labels.get("id", [""] * count))
        if "contig" in labels:
            # pandas writes 1.0 for 1 in a column that has gaps.
            plain = {name: re.sub(r"^(\d+)\.0$", r"\1", name) for name in set(labels["contig"])}
            columns["contig"] = [plain[name] for name in labels["contig"]]
        if "position" in labels:
            columns["position"] = positions(path, labels["position"])
        if "alleles" in labels and "alt" not in labels:
            columns["ref"], columns["alt"] = zip(*map(_split_alleles, labels["alleles"]), strict=True)
    if "position" not in columns:
        columns["id"] = _numbered_repeats(columns["id"])
    return columns


def declared_alleles(columns: Mapping[str, Any], count: int) -> list[tuple[str, ...]]:
    """Each marker's alleles as the file lists them, reference first."""
    listed = zip(*(columns.get(key, [""] * count) for key in ("ref", "alt")), strict=True)
    sites = (dict.fromkeys(f"{ref},{alt}".upper().split(",")) for ref, alt in listed)
    return [tuple(allele for allele in site if allele not in (*UNKNOWN, "N")) for site in sites]


def _split_alleles(text: str) -> tuple[str, str]:
    """REF and ALT from A/G, [A/G], A>G or AG."""
    text = "" if text.upper() == "NA" else text.strip("[]")
    ref, *others = (list(text) if text.isalpha() and len(text) == 2 else re.split(r"[/|,>:]", text)) or [""]
    return ref, ",".join(others)


def _check_count(path: Path, file: Path | None, what: str, found: int, listed: int) -> None:
    if found != listed:
        raise InputError(f"{path} holds {found:,} {what}, but {file} lists {listed:,}; export the two files again")


def _numbered_repeats(names: Sequence[str]) -> list[str]:
    """Without a map, only its name identifies a marker, so the second `name` becomes `name#2`."""
    series = pd.Series(names, dtype=object)
    if series.is_unique:
        return list(names)
    turns = series.groupby(series).cumcount()
    return [f"{name}#{turn + 1}" if turn and name else name for name, turn in zip(names, turns, strict=True)]


def _raw_markers(path: Path, names: Sequence[str]) -> dict[str, Any]:
    if any(name.endswith("_HET") for name in names):
        raise InputError(f"{path} has dominance columns (_HET); export it with --recode A, not AD")
    parts = [_RAW_NAME.fullmatch(name) for name in names]
    columns: dict[str, Any] = {
        "id": [part[1] if part else name for part, name in zip(parts, names, strict=True)],
        "alt": [part[2] if part else "" for part in parts],
        "ref": [(part and part[3]) or "" for part in parts],
    }
    file = find_companion(path, ".map", ".bim")
    if file is None:
        return columns
    known = pd.DataFrame(read_marker_columns(file))
    if known["id"].tolist() != columns["id"]:
        known = known.drop_duplicates("id", keep=False).set_index("id").reindex(columns["id"])
    if "alt" in known:
        counted = np.array(columns["alt"], object)
        other = np.where(counted == known["alt"], known["ref"], np.where(counted == known["ref"], known["alt"], ""))
        columns["ref"] = [own or listed for own, listed in zip(columns["ref"], other, strict=True)]
    return {**columns, "contig": known["contig"].fillna(""), "position": known["position"].fillna(0)}
