"""Reproducing kernel Hilbert space regression: GBLUP's solver on a mean of Gaussian kernels."""

from elpgv_dist.methods.rkhs.kernel import KernelModel
from elpgv_dist.methods.rkhs.method import Rkhs

__all__ = ["KernelModel", "Rkhs"]
