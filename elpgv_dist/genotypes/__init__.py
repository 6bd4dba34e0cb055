"""Genotype input: readers, the Zarr store and allele matching."""
