"""Genomic prediction with the ELPGV ensemble."""
