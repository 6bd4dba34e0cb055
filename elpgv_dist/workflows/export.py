"""Writing a fit's breeding value as one weight a marker, for other programs."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from elpgv_dist.errors import InputError
from elpgv_dist.files import PathLike
from elpgv_dist.results.export import FORMATS, write_pgs, write_plink
from elpgv_dist.results.model import as_model


def export(
    fit: Any,
    out: PathLike,
    *,
    format: str = "plink",
    trait: str | None = None,
    genome_build: str = "NR",
    overwrite: bool = False,
) -> None:
    """Write `gebv`, the additive ensemble, as the weight of each marker's counted allele.

    A sample's sum of allele counts times weights is its `gebv` plus a constant.

    Parameters
    ----------
    fit
        A `Fit`, its folder, or its `model.zarr`.
    out, overwrite
        The file, which is compressed if its name ends in ".gz". One that exists is replaced only with `overwrite`.
    format
        "plink", for ``plink2 --score FILE 1 2 3 header cols=+scoresums``, or "pgs", the PGS Catalog's scoring file.
    trait
        Which trait, if the fit has several.
    genome_build
        For the header of "pgs", such as "GRCh38". "NR" stands for not reported.
    """
    path = Path(out).expanduser()
    if format not in FORMATS:
        raise InputError(f"there is no export format {format!r}; choose from {', '.join(FORMATS)}")
    if path.is_dir() or (path.exists() and not overwrite):
        remedy = "name a file" if path.is_dir() else "choose another --out, or give --overwrite to replace it"
        raise InputError(f"{path} already exists; {remedy}")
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
    if format == "plink":
        write_plink(markers, path)
    else:
        write_pgs(markers, path, trait, genome_build)
