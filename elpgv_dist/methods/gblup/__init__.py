"""GBLUP: a linear mixed model on the genomic kinship, with its variances estimated by REML.

`method` chooses among four solvers of the one model. With one variance ratio they are `spectral` (dense) and
`lanczos` (matrix-free); with more, `cholesky` (dense) and `stochastic` (matrix-free). Inside this package,
variances are in units of the residual's: V = W^-1 + sum of ratio_k V_k, and P is REML's projection for that V.
"""

from elpgv_dist.methods.gblup.effects import OtherEffects
from elpgv_dist.methods.gblup.kernels import KernelFit, fit_features, fit_kernel
from elpgv_dist.methods.gblup.method import Gblup
from elpgv_dist.methods.gblup.reliability import Reliability
from elpgv_dist.methods.gblup.solution import GblupEstimate
from elpgv_dist.methods.gblup.spectral import Spectrum

__all__ = [
    "Gblup",
    "GblupEstimate",
    "KernelFit",
    "OtherEffects",
    "Reliability",
    "Spectrum",
    "fit_features",
    "fit_kernel",
]
