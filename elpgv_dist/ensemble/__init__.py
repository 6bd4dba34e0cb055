"""Weights for an ensemble of methods. Nothing here sees genotypes."""
