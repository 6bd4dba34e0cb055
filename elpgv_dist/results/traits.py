"""What an analysis found for one trait."""

from __future__ import annotations

from dataclasses import MISSING, dataclass, fields
from typing import Any, Self


@dataclass(frozen=True, kw_only=True)
class TraitResult:
    """One trait's part of the summary, which docs/results.md describes. In `cv`, numbers are means over the splits."""

    type: str
    records: int
    missing: int
    genotyped_samples: int
    lower_is_better: bool
    report_ids: bool
    training_samples: float
    weights: dict[str, float]
    gebv_weights: dict[str, float]
    signal: bool
    h2: float | None
    h2_se: float | None
    h2_of: str | None
    variances: dict[str, float]
    diagnostics: dict[str, dict[str, Any]]
    uninformative: int | None = None
    # A binary trait's
    case: str | None = None
    control: str | None = None
    cases: int | None = None
    controls: int | None = None
    h2_liability: float | None = None
    h2_liability_se: float | None = None
    calibrated_out_of_fold: bool | None = None
    # A fit's
    scale: float | None = None
    gebv_scale: float | None = None
    aliased: list[str] | None = None
    out_of_fold_r: dict[str, float] | None = None
    out_of_fold_r_within: dict[str, float] | None = None
    checks: int | None = None
    checks_value: float | None = None
    residuals: dict[str, Any] | None = None
    # A cross-validation's
    splits: int | None = None
    test_share: float | None = None
    splits_without_signal: int | None = None

    def to_json(self) -> dict[str, Any]:
        """The fields that apply to this trait and this kind of analysis."""
        wanted = {"gebv_scale": self.scale is not None, "h2_liability_se": self.h2_liability is not None}
        values = {each: getattr(self, each.name) for each in fields(self)}
        return {
            each.name: value
            for each, value in values.items()
            if value is not None or each.default is MISSING or wanted.get(each.name)
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls(**{each.name: saved[each.name] for each in fields(cls) if each.name in saved})
