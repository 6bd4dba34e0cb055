"""Cells from text files and workbooks, for genotypes, phenotypes and lists alike."""
