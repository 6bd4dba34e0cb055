"""The largest input that we take. Each limit is above any real file, and docs/limits.md states them all."""

LINE_BYTES = 2**27
"""One line of a text file. A VCF line with dosages and probabilities for a million samples has a quarter of this."""

REPEATS = 10_000
"""Deals of the samples in cross-validation, and traits that one call simulates."""

SWEEPS = 100_000_000
"""Sweeps of one chain."""

SIMULATED_SAMPLES, SIMULATED_MARKERS = 10_000_000, 20_000_000
"""A simulated population."""

SIMULATED_VALUES = 1_000_000_000
"""Simulated traits times their samples, or times their QTL. All are held in memory."""

HELD_OUT_SETS = 200_000_000
"""Cross-validation's splits times its samples. Each split lists the samples on either side."""

LINE_CELLS = 10_000_000
"""The cells in one line of a genotype file. Whole-genome sequence at this density is kept in binary formats."""

EXPANSION = 500
"""How many times its size a table or workbook may grow, beyond `LINE_BYTES`. Real ones grow 5 to 100 times."""

TABLE_COLUMNS = 200_000
"""The columns of a phenotype or covariate table. A biobank's whole export has some tens of thousands."""

SHEET_CELLS = 50_000_000
"""A sheet's rows times its columns, up to the last that are filled: all of Excel's rows, with 47 columns."""

STORE_AXIS = 2**30
"""The markers, or the samples, of a Zarr store. The largest imputation panels have under half as many markers."""

STORE_CHUNK_BYTES = 2**31
"""One chunk of a Zarr store, expanded. Blosc takes no more, and bio2zarr's chunks of calls have 20 MB."""

STORE_METADATA_BYTES = 2**27
"""One metadata file of a Zarr store. A VCF header with a million contigs has under half of this."""

STORE_PLOIDY = 127
"""The alleles of one call in a Zarr store."""

COMPONENTS = 100
"""Principal components to adjust for. Biobanks publish 40."""

FORWARD_VALUES = 200
"""The values that `--forward` tests on, each with a fit of its own."""
