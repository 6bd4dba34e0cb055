"""Genotypes in delimited text."""
