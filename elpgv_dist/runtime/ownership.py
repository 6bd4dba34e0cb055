"""Which command wrote a Zarr store, and what a user has added to it since. The store may be damaged."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from elpgv_dist.errors import InputError, quoted

CHECKSUMS = ".elpgv_checksums"  # `zarr_stores.seal` writes this file
_GENOTYPES = {
    *("sample_id", "sample_family_id", "contig_id", "variant_contig", "variant_position", "variant_id"),
    *("variant_id_mask", "variant_allele", "call_genotype", "call_genotype_mask", "call_dosage", "call_dosage_mask"),
}
_KINSHIP = {"stat_genomic_relationship", "sample_id", "variant_used", "variant_mean_dosage"}
_MODEL = {"variants", "traits"}
_ATTRIBUTES = re.compile(r"elpgv_.*|vcf_zarr_version|source")
# Zarr's metadata, its chunks and their drafts, and what file managers leave in any folder that they show.
_ZARR_FILE = re.compile(rf"\.z(array|attrs|group|metadata)|{CHECKSUMS}|\d+(\.\d+)*(\.\w+\.partial)?")
_LITTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|\.nfs\w+")


def read_object(path: Path) -> dict[str, Any] | None:
    """The object in a JSON file; None if the file is absent or damaged."""
    with suppress(OSError, ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    return None


def _attributes(store: Path) -> dict[str, Any] | None:
    """A store's attributes, or else their consolidated copy."""
    copy = (read_object(store / ".zmetadata") or {}).get("metadata", {}).get(".zattrs")
    return read_object(store / ".zattrs") or copy


def writers(store: Path) -> set[str]:
    """Those of `convert`, `qc` and `kinship` that may have written a store. A simulated store counts as converted."""
    if attributes := _attributes(store):
        if "elpgv_store_version" in attributes:
            return {"qc" if "qc_recipe" in str(attributes.get("elpgv_description")) else "convert"}
        return {"kinship"} if "elpgv_kinship" in attributes else set()
    # The attributes are lost. Of the programs that we know, no other writes these arrays and no more.
    if ((store / ".zattrs").is_file() and read_object(store / ".zattrs") is None) or (store / CHECKSUMS).is_file():
        names = {path.name for path in store.glob("[!.]*/")}
        if "variant_used" in names:
            return {"kinship"}
        if "variant_id_mask" in names and names <= _GENOTYPES:
            return {"convert", "qc"}
    return set()


def _own_folders(store: Path) -> set[str]:
    if isinstance(arrays := (read_object(store / CHECKSUMS) or {}).get("arrays"), dict):
        return {name.split("/")[0] for name in arrays}
    if "kinship" in writers(store):
        return _KINSHIP
    if not writers(store) and not (store / "call_genotype").exists():
        return _MODEL
    # sgkit's users often add `call_dosage`, but ours has a mask.
    return _GENOTYPES if (store / "call_dosage_mask").exists() else _GENOTYPES - {"call_dosage"}


def own_files(store: Path) -> list[Path]:
    """The files of one of our stores, without what was added to it."""
    files = [*store.glob(".*"), *(path for name in _own_folders(store) for path in (store / name).rglob("*"))]
    return sorted(path for path in files if _ZARR_FILE.fullmatch(path.name) and path.is_file())


def additions(store: Path) -> list[str]:
    """The files, arrays and attributes in one of our stores that we did not write."""
    folders, own = _own_folders(store), set(own_files(store))
    added = {path for path in store.iterdir() if path.name not in folders}
    added |= {path for name in folders for path in (store / name).rglob("*") if not path.is_dir()}
    names = sorted(str(path.relative_to(store)) for path in added - own if not _LITTER.fullmatch(path.name))
    attributes = (_attributes(store) or {}) if writers(store) else {}
    return names + [f"the attribute {name}" for name in attributes if not _ATTRIBUTES.fullmatch(name)]


def check_no_additions(store: Path) -> None:
    """Raise `InputError` if replacing one of our stores would lose anything that we did not write."""
    if added := additions(store):
        more = f" and {len(added) - 1:,} more" if added[1:] else ""
        raise InputError(
            f"{store} holds what elpgv did not write ({quoted(added[0])}{more}), so it won't be replaced; "
            "choose another --out, or move or delete the store yourself"
        )
