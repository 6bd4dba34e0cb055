"""The model, the predictions and the figures of a fit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Indices, Values
from elpgv_dist.pipeline.fitted import SplitFit
from elpgv_dist.pipeline.held_out import HeldOut, accuracy_by_level
from elpgv_dist.pipeline.members import diagnostics
from elpgv_dist.pipeline.sample_effects import sample_effects
from elpgv_dist.pipeline.summarising.study import Study, by_record, heritability, stacked
from elpgv_dist.pipeline.summarising.trials import check_varieties, effects_table, residuals_by_trial
from elpgv_dist.results.analyses import Fit
from elpgv_dist.results.blend import Blend, ranked_value
from elpgv_dist.results.model import RELIABILITY, TrainedModel, TraitModel
from elpgv_dist.results.percentiles import fit_percentiles
from elpgv_dist.results.predictions import prediction_table
from elpgv_dist.results.signatures import Signatures
from elpgv_dist.results.traits import TraitResult
from elpgv_dist.runtime.folder import plain


def summarise_fit(study: Study) -> Fit:
    source, record, components = study.inputs.source, study.record, study.checked.structure.components
    everyone = np.ones(len(source.samples), bool)
    ancestry = components.scores if components else None
    models, traits, predictions, out_of_fold, by_level = {}, {}, [], [], []
    for fit, blend in study.fits:
        assert fit.blup is not None
        name, design = fit.column.trait, fit.partition.design
        models[name] = model = _trait_model(study, fit, blend)
        offsets = fit.effects.offsets_with(design, ancestry) if model.fixed else None
        scores: dict[str, Any] = fit.scored.members | {RELIABILITY: fit.blup.reliability}
        predictions.append(prediction_table(name, model, source.samples, scores, offsets, ancestry, everyone))
        accuracy: dict[str, Any] = {"out_of_fold_r": {}}
        if folds := fit.out_of_fold:
            values = blend.genetic_values(folds.members)
            out_of_fold.append(study.held_out_table(fit, blend, folds.rows, values, fit.trained(folds.rows)))
            accuracy, levels = _inner_accuracy(study, fit, folds.rows, values)
            by_level += levels
        traits[name] = TraitResult(
            **study.description(fit),
            **heritability(fit),
            **{key: fit.model_details[key] for key in ("h2_of", "variances", "aliased")},
            **accuracy,
            **check_varieties(fit),
            training_samples=len(fit.partition.split.training),
            weights=blend.ensemble.weights,
            gebv_weights=blend.gebv.weights if blend.gebv else {},
            signal=blend.ensemble.signal,
            diagnostics=diagnostics(fit.blup, fit.estimates),
            scale=blend.ensemble.scale,
            gebv_scale=blend.gebv.scale if blend.gebv else None,
            calibrated_out_of_fold=folds is not None if blend.calibration.uses_covariates else None,
            residuals=residuals_by_trial(fit),
        )
    empty = pd.DataFrame(columns=["sample", "trait", "phenotype_adjusted", "prediction", "ensemble"])
    encoding = study.inputs.phenotypes.encoding
    needed = any(model.fixed for model in models.values()) and (encoding["covariates"] or encoding["factors"])
    trained = TrainedModel(
        record["run"],
        study.checked.variants,
        int(source.ploidy),
        models,
        plain(record["genotypes"]),
        encoding if needed else None,
        components.loadings if components else None,
        _signatures(study, models.values()),
    )
    tables = study.common_tables(by_level) | {"model_effects": stacked([effects_table(fit) for fit, _ in study.fits])}
    return Fit(record, traits, stacked(predictions), stacked(out_of_fold or [empty]), trained, **tables)


def _signatures(study: Study, models: Iterable[TraitModel]) -> Signatures | None:
    tables = [model.records for model in models if model.records is not None and "sample_effect" in model.records]
    if not tables:
        return None
    ids = study.inputs.source.samples
    rows = np.flatnonzero(pd.Index(ids).isin(stacked(tables)["sample"]))
    return Signatures.of(study.checked.genotypes, ids, rows, study.checked.workspace.runner)


def _inner_accuracy(
    study: Study, fit: SplitFit, rows: Indices, values: Mapping[str, Values]
) -> tuple[dict[str, Any], list[pd.DataFrame]]:
    """The summary's figures from the inner folds, and any rows of `by_level.csv`."""
    design, by = fit.partition.design, study.inputs.phenotypes.labels.by
    records, folds = fit.column.response.training & np.isin(design.individual, rows), np.zeros(design.n_genotyped, int)
    for number, fold in enumerate(fit.partition.split.inner):
        folds[fold] = number
    held_out = HeldOut.of(fit, records, {name: by_record(fit, rows, own) for name, own in values.items()})
    within, cells = study.within(held_out, folds)
    figures = {"out_of_fold_r": held_out.accuracy(), "out_of_fold_r_within": within}
    if by is None or cells is None:
        return figures, []
    levels = accuracy_by_level(cells, held_out.methods, by)
    levels.insert(0, "trait", fit.column.trait)
    return figures, [levels]


def _trait_model(study: Study, fit: SplitFit, blend: Blend) -> TraitModel:
    assert fit.blup is not None
    models = {name: estimate.model for name, estimate in fit.estimates.items() if estimate.model}
    design, rows, components = fit.partition.design, fit.partition.split.training, study.checked.structure.components
    values, percentiles = blend.genetic_values(fit.scored.at(rows).members), {}
    records = {
        "sample": study.inputs.source.samples[rows],
        "n_records": design.record_counts(fit.column.response.training)[rows],
        "phenotype_adjusted": fit.trained(rows).adjusted,
    }
    if (own := sample_effects(fit, blend)).any():
        records |= {"sample_effect": own[rows], "marker_value": values["ensemble"]}
    if components and fit.partition.family.cases(fit.column.response.values) is not None:
        unseen = fit.out_of_fold or fit.scored.at(rows)
        risks = ranked_value(values), ranked_value(blend.genetic_values(unseen.members))
        percentiles = fit_percentiles(risks[0], components.scores[rows], risks[1], components.scores[unseen.rows])
    fixed = fit.effects.arrays() if blend.calibration.uses_covariates and design.has_fixed_effects else {}
    reliability = {RELIABILITY: model} if (model := fit.blup.reliability_model) else {}
    return TraitModel(blend, models | reliability, fixed, pd.DataFrame(records), percentiles=percentiles)
