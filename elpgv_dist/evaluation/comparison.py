"""Paired tests of each method against the ensemble."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

COLUMNS = [
    "trait",
    "method",
    "splits",
    "mean",
    "r_within",
    "se",
    "se_corrected",
    "difference",
    "p_paired",
    "p_corrected",
]


def compare(metrics: pd.DataFrame, test_share: float | Mapping[str, float]) -> pd.DataFrame:
    """Summarise each method's r over the splits, and test it against the ensemble's.

    Parameters
    ----------
    metrics
        One row a trait, split and method, with the columns `trait`, `split`, `method` and `r`.
    test_share
        The share of the samples that a split holds out; one number, or one for each trait.

    Returns
    -------
    One row a trait and method. `difference` is the method's mean r less the ensemble's. `p_paired` is the
    two-sided paired t-test of Gu et al. Splits overlap, so `se_corrected` and `p_corrected` widen the variance as
    Nadeau and Bengio (2003) do. What one split, or a run with no ensemble, can't tell is NaN.
    """
    rows = []
    for trait, table in metrics.groupby("trait", sort=False):
        share = test_share[trait] if isinstance(test_share, Mapping) else test_share
        by_split = table.pivot(index="split", columns="method", values="r")
        within = table.groupby("method")["r_within"].mean() if "r_within" in table else {}
        for method in table["method"].unique():
            scores = by_split[method].dropna()
            differences = (scores - by_split.get("ensemble", np.nan)).dropna()
            tests = [_p_value(differences, error) for error in _standard_errors(differences, share)]
            summary = [
                len(scores),
                scores.mean(),
                within.get(method, np.nan),
                *_standard_errors(scores, share),
                differences.mean(),
            ]
            rows.append([trait, method, *summary, *([np.nan, np.nan] if method == "ensemble" else tests)])
    return pd.DataFrame(rows, columns=COLUMNS)


def _standard_errors(values: pd.Series, test_share: float) -> tuple[float, float]:
    """Of a mean over splits: as if they were independent, and allowing for their overlap."""
    if len(values) < 2:
        return np.nan, np.nan
    variance = values.var()
    return np.sqrt(variance / len(values)), np.sqrt(variance * (1 / len(values) + test_share / (1 - test_share)))


def _p_value(differences: pd.Series, error: float) -> float:
    from scipy.special import stdtr

    if error == 0:
        return float(differences.mean() == 0)
    return float(2 * stdtr(len(differences) - 1, -abs(differences.mean()) / error))
