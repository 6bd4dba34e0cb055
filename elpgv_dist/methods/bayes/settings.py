"""What a user can set of a sampler, and the chain that it makes with a column."""

from __future__ import annotations

from dataclasses import dataclass

from elpgv_dist import limits
from elpgv_dist.columns import Column
from elpgv_dist.errors import InputError

NAMES = ("bayesa", "bayesb", "bayescpi", "bayesr", "bayeslasso")


@dataclass(frozen=True)
class SamplerSettings:
    """The fields of `Sampler`, which describes them."""

    name: str
    iterations: int | None = None
    burn_in: int | None = None
    tolerance: float = 0.04
    max_iterations: int = 10_000
    df: float = 5.0
    r2: float = 0.5
    phenotypic_variance: float | None = None
    nonzero_share: float | None = None
    share_counts: float = 12.0
    scale_shape: float = 1.1
    class_variances: tuple[float, ...] = (1e-4, 1e-3, 1e-2)
    class_counts: float = 1.0

    def __post_init__(self) -> None:
        last, share = self.max_iterations if self.iterations is None else self.iterations, self.share
        checks = [
            (self.name in NAMES, f"the samplers are {', '.join(NAMES)}"),
            (1 <= last <= limits.SWEEPS, f"--iterations is {last}, but must be from 1 to {limits.SWEEPS:,}"),
            (0 <= (self.burn_in or 0) < last, f"--burn-in is {self.burn_in}, but must be under the {last} iterations"),
            (self.tolerance > 0, "tolerance must be above 0"),
            (self.df >= 2, "df must be 2 or more"),
            (0 < self.r2 < 1, "r2 must lie between 0 and 1"),
            (self.phenotypic_variance is None or self.phenotypic_variance > 0, "phenotypic_variance must be above 0"),
            (0 < share <= 1, "nonzero_share must be above 0, and at most 1"),
            (
                self.name != "bayescpi" or min(share, 1 - share) * self.share_counts >= 1 - 1e-9,
                "share_counts must give the zero and the non-zero markers a count of 1 or more each",
            ),
            (self.scale_shape > 1, "scale_shape must be above 1"),
            (min(self.class_variances, default=0) > 0, "class_variances must all be above 0"),
            (self.class_counts >= 1, "class_counts must be 1 or more"),
        ]
        for passed, message in checks:
            if not passed:
                raise InputError(f"{self.name}: {message}")

    @property
    def share(self) -> float:
        """The prior share of markers with an effect."""
        if self.nonzero_share is not None and self.name in ("bayesb", "bayescpi"):
            return self.nonzero_share
        return {"bayesb": 0.1, "bayescpi": 0.5}.get(self.name, 1.0)

    @property
    def run_length(self) -> tuple[int | None, int | None, int]:
        """What the chains of one batch must have in common."""
        return self.iterations, self.burn_in, self.max_iterations


@dataclass(frozen=True, eq=False)
class Chain:
    """One sampler on one column: what fills a lane. Each `repeat` of it has other random draws."""

    settings: SamplerSettings
    column: Column
    repeat: int = 0
