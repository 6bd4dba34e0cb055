"""Gradient-boosted trees on the markers that rank highest: LightGBM grows them, and our own kernel scores them."""

from elpgv_dist.methods.boosting.method import Boosting
from elpgv_dist.methods.boosting.trees import Trees

__all__ = ["Boosting", "Trees"]
