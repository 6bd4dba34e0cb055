"""Genotype input: readers, the Zarr store and allele matching."""

from elpgv_dist.genotypes.opening import open_source
from elpgv_dist.genotypes.source import Source
from elpgv_dist.genotypes.views import subset

__all__ = ["Source", "open_source", "subset"]
