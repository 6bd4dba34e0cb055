"""What `fit` and `cv` both report of a trait: its description, its heritability and its held-out predictions."""

from __future__ import annotations

from typing import Any

import pandas as pd

from elpgv_dist.ensemble.calibration import liability_h2
from elpgv_dist.phenotypes.records import Trait
from elpgv_dist.results.blend import Blend
from elpgv_dist.workflows.evidence import Evidence, Predictions, Values
from elpgv_dist.workflows.partitions import Mask
from elpgv_dist.workflows.study import Study, is_listed


def trait_description(study: Study, trait: Trait) -> dict[str, Any]:
    """The trait's type and counts, and how the user wants it shown."""
    model = study.options.model
    shown = {"lower_is_better": is_listed(trait.name, model.lower_is_better)}
    return study.phenotypes.report["traits"][trait.name] | shown | {"report_ids": model.report_ids or not trait.binary}


def heritability(evidence: Evidence, prevalence: float | None) -> dict[str, Any]:
    """GBLUP's h2 and its standard error; for a disease with a known prevalence, on the liability scale too."""
    details = evidence.gblup.details if evidence.gblup else {}
    observed = {name: details.get(name) for name in ("h2", "h2_se")}
    if prevalence is None or not evidence.partition.trait.binary:
        return observed
    return observed | {
        name.replace("h2", "h2_liability"): value and liability_h2(value, evidence.mean, prevalence)
        for name, value in observed.items()
    }


def held_out_table(
    study: Study, evidence: Evidence, blend: Blend, predictions: Predictions, adjusted: Values, records: Mask
) -> pd.DataFrame:
    """Rows of `out_of_fold.csv`: predictions for samples that were not trained on, beside their own `records`."""
    rows, values = predictions.rows, blend.genetic_values(predictions.members)
    columns = {
        "sample": study.source.samples[rows],
        "trait": evidence.partition.trait.name,
        "phenotype_adjusted": evidence.average + adjusted,
        "prediction": blend.prediction(values["ensemble"]),
        **values,
    }
    if blend.calibration:
        columns["case"] = (evidence.phenotypes(records)[rows] > 0.5).astype(float)
        columns["probability"] = blend.calibration.probability(values["ensemble"], evidence.offsets(records)[rows])
    return pd.DataFrame(columns)
