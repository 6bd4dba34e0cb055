"""A run's files: atomic writes, checksums, locks, fingerprints and output folders."""
