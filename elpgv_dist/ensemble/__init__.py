"""Weights for an ensemble of methods. Nothing here sees genotypes."""

from elpgv_dist.ensemble.rules import RULES, check_rule, fit_weights, opposed_members, reference_method
from elpgv_dist.ensemble.weights import WeightCase, Weights

__all__ = ["RULES", "WeightCase", "Weights", "check_rule", "fit_weights", "opposed_members", "reference_method"]
