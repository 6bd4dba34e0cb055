"""The table of predictions, which `fit` and `predict` build in the same way."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Array, Mask, Texts, Values
from elpgv_dist.results.blend import ranked_value
from elpgv_dist.results.model import RELIABILITY, TraitModel
from elpgv_dist.results.percentiles import percentiles


def prediction_table(
    name: str,
    trait: TraitModel,
    samples: Texts,
    scores: Mapping[str, Array],
    offsets: Values | None,
    components: Array | None,
    known: Mask,
) -> pd.DataFrame:
    """One trait's rows of `predictions.csv`. What the `scores` of the trait's models can't give is left empty.

    `offsets` are what each sample's own covariates add, for a binary trait's probability. `known` marks the
    samples that are truly the training samples of their IDs.
    """
    unknown = np.full(len(samples), np.nan)
    values = trait.blend.genetic_values(scores)
    own = _sample_effects(trait.records, samples, values.get("ensemble", unknown), known)
    ensemble = values.get("ensemble", unknown) + own.get("sample_effect", 0)
    columns = {
        "sample": samples,
        "trait": name,
        **_training_columns(trait.records, samples),
        "prediction": trait.blend.calibration.prediction(ensemble),
        "ensemble": ensemble,
        "gebv": values.get("gebv", unknown),
        RELIABILITY: np.asarray(scores.get(RELIABILITY, unknown), np.float64),
        **{member: values.get(member, unknown) for member in trait.blend.units},
        **trait.blend.calibration.columns(ensemble, offsets),
        **own,
    }
    if components is not None:
        if trait.percentiles:
            trained = np.asarray(columns["in_training"]) == 1
            columns["percentile"] = percentiles(trait.percentiles, ranked_value(values), components, trained)
        columns |= {f"PC{number}": scores for number, scores in enumerate(components.T.astype(np.float64), 1)}
    return pd.DataFrame(columns)


def _sample_effects(records: pd.DataFrame | None, samples: Texts, ensemble: Values, known: Mask) -> dict[str, Values]:
    """What takes each `known` sample to the value that it had in training."""
    if records is None or "sample_effect" not in records:
        return {}
    found = records.set_index("sample").reindex(samples)
    effects = found["sample_effect"] + (found["marker_value"] - ensemble)
    return {"sample_effect": effects.where(known & effects.notna(), 0).to_numpy()}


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
