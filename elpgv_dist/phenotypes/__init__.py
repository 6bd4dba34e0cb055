"""Phenotype and covariate tables: reading them, joining them to the genotyped samples, and building designs."""
