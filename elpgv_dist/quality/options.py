"""The thresholds of quality control."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real

from elpgv_dist.errors import InputError

DEFAULTS = {"maf": 0.001, "marker_call_rate": 0.2, "sample_call_rate": 0.2}
_HIGHEST = {"maf": 0.5, "marker_call_rate": 1.0, "sample_call_rate": 1.0, "hwe": 1.0, "ld_prune": 1.0}


@dataclass(frozen=True)
class QcOptions:
    """Which markers and samples to keep, as `elpgv_dist.qc` describes. None takes the default.

    >>> QcOptions(maf=0.05, no_qc=True).threshold("maf"), QcOptions(no_qc=True).threshold("maf")
    (0.05, 0.0)
    """

    maf: float | None = None
    marker_call_rate: float | None = None
    sample_call_rate: float | None = None
    hwe: float | None = None
    ld_prune: float | None = None
    no_qc: bool = False

    def __post_init__(self) -> None:
        for name, highest in _HIGHEST.items():
            value = getattr(self, name)
            if value is not None and (isinstance(value, bool) or not isinstance(value, Real)):
                raise InputError(f"{flag(name)} must be a number from 0 to {highest:g}, not {value!r}")
            if value is not None and not 0 <= float(value) <= highest:
                raise InputError(f"{flag(name)} must be from 0 to {highest:g}, not {value}")
        if self.ld_prune == 0:
            raise InputError("--ld-prune is the highest r2 to allow, so it must be above 0; omit it for no pruning")

    def threshold(self, name: str) -> float:
        """The threshold in force for one filter; 0 if the filter is off."""
        value = getattr(self, name)
        if value is not None:
            return float(value)
        return 0.0 if self.no_qc else DEFAULTS.get(name, 0.0)


def flag(name: str) -> str:
    """An option's name on the command line."""
    return "--" + name.replace("_", "-")
