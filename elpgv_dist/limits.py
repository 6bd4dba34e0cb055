"""The largest input that we take. Each limit is above any real file, and docs/limits.md states them all."""

LINE_BYTES = 2**27
"""One line of a text file. A VCF line with dosages and probabilities for a million samples has a quarter of this."""
