"""Phenotype and covariate tables: reading them, joining them to the genotyped samples, and building designs."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from elpgv_dist.phenotypes.options import PhenotypeOptions

if TYPE_CHECKING:
    from elpgv_dist.phenotypes.loading import Phenotypes, encode_new, load_phenotypes

__all__ = ["PhenotypeOptions", "Phenotypes", "encode_new", "load_phenotypes"]


def __getattr__(name: str) -> Any:
    """Import pandas only once a table is to be read."""
    if name in __all__:
        return getattr(import_module("elpgv_dist.phenotypes.loading"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
