"""The Bayesian samplers: many Gibbs chains side by side, one in each SIMD lane."""

from elpgv_dist.methods.bayes.method import Sampler

__all__ = ["Sampler"]
