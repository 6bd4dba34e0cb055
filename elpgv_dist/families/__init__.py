"""Trait families. Each brings its link, its latent step, its calibration and its metrics, so no other code asks."""

from elpgv_dist.families.base import Calibration, EnsembleFit, Family, Phenotyped
from elpgv_dist.families.binary import Binary
from elpgv_dist.families.continuous import Continuous

FAMILIES: dict[str, type[Family]] = {"continuous": Continuous, "binary": Binary}

__all__ = ["FAMILIES", "Binary", "Calibration", "Continuous", "EnsembleFit", "Family", "Phenotyped"]
