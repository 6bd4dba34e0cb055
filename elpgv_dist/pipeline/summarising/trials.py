"""What a fit says of the trials: their effects, their residuals and their check varieties."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.pipeline.fitted import SplitFit
from elpgv_dist.pipeline.summarising.study import by_record

_MOST_TRIALS, _QUANTILES = 50, (0.05, 0.25, 0.5, 0.75, 0.95)
_FEWEST_RECORDS = 5
# A genotyped sample with so many times the usual number of records is a check.
_CHECK_RECORDS = 5


def effects_table(fit: SplitFit) -> pd.DataFrame:
    """One trait's rows of `effects.csv`, in the order of `standard_errors`."""
    design, effects, errors = fit.partition.design, fit.effects, fit.blup and fit.blup.standard_errors
    terms = ["mean", *design.covariate_names]
    levels, estimates = [""] * len(terms), [effects.average, *effects.slopes]
    for term, own in zip(design.factors + design.random, effects.factors + effects.random, strict=True):
        terms, levels = terms + [term.name] * len(term.levels), levels + list(term.levels)
        estimates += own.tolist() or [np.nan] * len(term.levels)
    columns = {"trait": fit.column.trait, "term": terms, "level": levels, "estimate": estimates}
    table = pd.DataFrame(columns | {"se": np.nan if errors is None else errors})
    aliased = (table["level"] == "") & table["term"].isin(fit.model_details["aliased"]) & (table["estimate"] == 0)
    return table[table["estimate"].notna() & ~aliased]


def residuals_by_trial(fit: SplitFit) -> dict[str, Any] | None:
    """Quantiles of the mixed model's residuals, in the largest levels of the first term that has several."""
    design, records = fit.partition.design, fit.column.response.training & fit.partition.design.genotyped
    terms = [term for term in (*design.factors, *design.random) if not design.within_samples(term)]
    if not terms or fit.blup is None or fit.partition.family.sensitive:
        return None
    term = next((term for term in terms if len(term.levels) > 2), terms[0])
    left = fit.effects.remainder(design, fit.column.response.by_record) - by_record(
        fit, fit.column.scored, fit.blup.values
    )
    counts = np.bincount(term.codes[records])
    shown = np.sort(np.argsort(-counts, kind="stable")[: min(_MOST_TRIALS, np.sum(counts >= _FEWEST_RECORDS))])
    levels = {
        term.levels[code]: np.quantile(left[records & (term.codes == code)], _QUANTILES).tolist() for code in shown
    }
    return {"term": term.name, "quantiles": list(_QUANTILES), "levels": levels} if levels else None


def check_varieties(fit: SplitFit) -> dict[str, Any]:
    """How many checks there are, and the mean of their adjusted phenotypes less that of a sample of value 0."""
    design, records = fit.partition.design, fit.column.response.training
    counts = np.bincount(design.individual[records], minlength=design.individual.max() + 1)[design.individual]
    usual = np.median(design.record_counts(records)[fit.adjusted.rows])
    chosen = records & np.where(design.genotyped, counts >= _CHECK_RECORDS * usual, counts > 1)
    left = pd.Series(fit.effects.remainder(design, fit.column.response.by_record)[chosen])
    means = left.groupby(design.individual[chosen]).mean()
    if not 0 < len(means) <= len(fit.adjusted.rows) / 10 or fit.partition.family.sensitive:
        return {}
    return {"checks": len(means), "checks_value": float(means.mean())}
