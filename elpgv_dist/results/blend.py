"""How one trait's members become its ensemble, breeding value, prediction and probability."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Array, Values
from elpgv_dist.families import Calibration
from elpgv_dist.families.binary import Probit
from elpgv_dist.families.continuous import Intercept


@dataclass(frozen=True)
class Mix:
    """Weights by method, which sum to 1, and the factor that gives their sum a slope of 1."""

    weights: dict[str, float]
    scale: float = 1.0
    signal: bool = True

    def apply(self, members: Mapping[str, Values]) -> Values:
        """The scaled, weighted sum."""
        return self.scale * np.sum([weight * members[name] for name, weight in self.weights.items()], axis=0)


@dataclass(frozen=True)
class Blend:
    """Everything that turns the members' genetic values into results. `fit`, `cv` and `predict` all score through it.

    `units` put each member on the common scale, which for a binary trait is the liability. `gebv` is None if no member
    is additive. `calibration` takes the ensemble to the trait's own scale.
    """

    units: dict[str, float]
    ensemble: Mix
    gebv: Mix | None
    calibration: Calibration

    def genetic_values(self, raw: Mapping[str, Array]) -> dict[str, Values]:
        """The ensemble, `gebv` and each member, as far as they can be had from these members' own values."""
        members = {name: unit * np.asarray(raw[name], np.float64) for name, unit in self.units.items() if name in raw}
        mixes = {"ensemble": self.ensemble, "gebv": self.gebv}
        whole = {name: mix for name, mix in mixes.items() if mix and members.keys() >= mix.weights.keys()}
        return {name: mix.apply(members) for name, mix in whole.items()} | members

    def weight_table(self) -> pd.DataFrame:
        """One row a `method`, with its `weight` and, if it is additive, its `gebv_weight`."""
        columns = {"weight": self.ensemble.weights, "gebv_weight": self.gebv.weights if self.gebv else {}}
        return pd.DataFrame(columns, index=pd.Index(self.units, name="method"), dtype=float).reset_index()

    def to_json(self) -> dict[str, Any]:
        """Plain values. `order` is kept apart, because Zarr sorts the keys of what it stores."""
        plain = isinstance(self.calibration, Intercept)
        scale = vars(self.calibration) | {"calibration": None} if plain else {"intercept": 0.0}
        return asdict(self) | scale | {"order": list(self.units)}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Blend:
        """The inverse of `to_json`."""

        def ordered(values: Mapping[str, float]) -> dict[str, float]:
            return {name: values[name] for name in saved["order"] if name in values}

        def mix(part: Mapping[str, Any]) -> Mix:
            return Mix(ordered(part["weights"]), part["scale"], part["signal"])

        gebv = saved["gebv"] and mix(saved["gebv"])
        calibration = Probit(**saved["calibration"]) if saved["calibration"] else Intercept(saved["intercept"])
        return cls(ordered(saved["units"]), mix(saved["ensemble"]), gebv, calibration)


def ranked_value(values: Mapping[str, Values]) -> Values:
    """Of `Blend.genetic_values`, the one that samples are ranked by."""
    return values["gebv" if "gebv" in values else "ensemble"]
