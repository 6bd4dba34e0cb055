"""The table of predictions, which `fit` and `predict` build in the same way."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Array, Texts, Values
from elpgv_dist.results.model import RELIABILITY, TraitModel


def prediction_table(
    name: str, trait: TraitModel, samples: Texts, scores: Mapping[str, Array], offsets: Values | None
) -> pd.DataFrame:
    """One trait's rows of `predictions.csv`. What the `scores` of the trait's models can't give is left empty.

    `offsets` are what each sample's own covariates add, for a binary trait's probability.
    """
    unknown = np.full(len(samples), np.nan)
    values = trait.blend.genetic_values(scores)
    ensemble = values.get("ensemble", unknown)
    columns = {
        "sample": samples,
        "trait": name,
        **_training_columns(trait.records, samples),
        "prediction": trait.blend.calibration.prediction(ensemble),
        "ensemble": ensemble,
        "gebv": values.get("gebv", unknown),
        RELIABILITY: np.asarray(scores.get(RELIABILITY, unknown), np.float64),
        **{member: values.get(member, unknown) for member in trait.blend.units},
    }
    return pd.DataFrame(columns | trait.blend.calibration.columns(ensemble, offsets))


def _training_columns(records: pd.DataFrame | None, samples: Texts) -> dict[str, Any]:
    if records is None:
        return dict.fromkeys(("in_training", "n_records", "phenotype_adjusted"), np.nan)
    found = records.set_index("sample").reindex(samples)
    counts = found["n_records"].fillna(0).to_numpy(np.int64)
    return {
        "in_training": counts > 0,
        "n_records": counts,
        "phenotype_adjusted": found["phenotype_adjusted"].to_numpy(),
    }
