"""Packed genotypes, the operations on them, and the numba kernels that do the work."""
