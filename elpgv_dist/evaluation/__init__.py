"""Splits, measures of accuracy and paired tests. Nothing here sees genotypes."""
