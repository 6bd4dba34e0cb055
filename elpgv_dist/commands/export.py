"""Writing a fit's breeding value as one weight a marker, for other programs."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from elpgv_dist.errors import InputError
from elpgv_dist.results.export import FORMATS, is_export, per_copy, write_pgs, write_plink
from elpgv_dist.results.model import as_model
from elpgv_dist.runtime.files import PathLike


def export(
    fit: Any,
    out: PathLike,
    *,
    format: str = "plink",
    trait: str | None = None,
    genome_build: str | None = None,
    chr_set: int | None = None,
    overwrite: bool = False,
) -> None:
    """Write `gebv`, the additive ensemble, as the weight of each marker's counted allele.

    A sample's sum of allele counts times weights is its `gebv` plus a constant. Alleles are counted as by
    plink2: once on Y and MT, and twice on a male's X.

    Parameters
    ----------
    fit
        A `Fit`, its folder, or its `model.zarr`.
    out, overwrite
        The file, which is compressed if its name ends in ".gz". `overwrite` replaces an earlier export, and no
        other file.
    format
        "plink", for ``plink2 --score FILE 1 2 3 header cols=+scoresums``, or "pgs", the PGS Catalog's scoring file.
    trait
        Which trait, if the fit has several.
    genome_build
        Needed for the header of "pgs", such as "GRCh38". "NR" stands for not reported.
    chr_set
        The number of autosomes, as in plink2's ``--chr-set``. It tells which numbered chromosomes are Y and MT.
    """
    path = Path(out).expanduser()
    if format not in FORMATS:
        raise InputError(f"there is no export format {format!r}; choose from {', '.join(FORMATS)}")
    if path.exists() and not is_export(path):
        raise InputError(f"{path} already exists and is no export, so it is never replaced; name another file")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists; choose another --out, or give --overwrite to replace it")
    if format == "pgs" and not genome_build:
        raise InputError(
            "a PGS Catalog file names its genome build, which the fit doesn't know; give --genome-build, such as "
            "GRCh37 or GRCh38. If there is none, give NR, which the Catalog's own programs refuse"
        )
    if chr_set is not None and chr_set < 1:
        raise InputError(f"--chr-set is the number of autosomes, and must be 1 or more, not {chr_set}")
    model = as_model(fit, training=False)
    if trait is None and len(model.traits) == 1:
        (trait,) = model.traits
    if trait is None or trait not in model.traits:
        raise InputError(f"choose one of the fit's traits with --trait: {', '.join(model.traits)}")
    effects = model.traits[trait].marker_effects()
    if "gebv" not in effects:
        raise InputError(
            "this fit has no additive method, and so no marker weights; add gblup or a sampler to --methods"
        )
    markers = model.variants.assign(weight=effects["gebv"], frequency=model.variants["mean"] / model.ploidy)
    if model.ploidy == 2:
        markers = per_copy(markers, chr_set)
    if format == "plink":
        write_plink(markers, path)
    else:
        write_pgs(markers, path, trait, str(genome_build))
