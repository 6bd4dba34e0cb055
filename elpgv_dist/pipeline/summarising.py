"""The last stage: the tables, the model and the figures of a fit or of a cross-validation."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Indices
from elpgv_dist.evaluation import metrics
from elpgv_dist.evaluation.comparison import compare
from elpgv_dist.families import Phenotyped
from elpgv_dist.pipeline.fitted import Predictions, SplitFit
from elpgv_dist.pipeline.members import diagnostics
from elpgv_dist.pipeline.options import ModelOptions
from elpgv_dist.pipeline.reading import Inputs
from elpgv_dist.results.analyses import CrossValidation, Fit
from elpgv_dist.results.blend import Blend
from elpgv_dist.results.model import RELIABILITY, TrainedModel, TraitModel, prediction_table
from elpgv_dist.results.traits import TraitResult
from elpgv_dist.runtime.folder import plain


@dataclass(frozen=True, eq=False)
class Study:
    """What the stages returned. `record` is the part of the summary that is about no one trait."""

    inputs: Inputs
    variants: pd.DataFrame
    options: ModelOptions
    fits: list[tuple[SplitFit, Blend]]
    record: dict[str, Any]


def summarise_fit(study: Study) -> Fit:
    models, traits, predictions, out_of_fold = {}, {}, [], []
    for fit, blend in study.fits:
        assert fit.blup is not None
        name, design, accuracy = fit.column.trait, fit.partition.design, {}
        models[name] = model = _trait_model(study, fit, blend)
        offsets = fit.effects.offsets(design, np.ones(len(design.individual), bool)) if model.fixed else None
        scores: dict[str, Any] = fit.scored.members | {RELIABILITY: fit.blup.reliability}
        predictions.append(prediction_table(name, model, study.inputs.source.samples, scores, offsets))
        if held_out := fit.out_of_fold:
            samples = fit.trained(held_out.rows)
            out_of_fold.append(_held_out_table(study, fit, blend, held_out, samples))
            values = blend.genetic_values(held_out.members)
            accuracy = {method: metrics.r(predicted, samples.adjusted) for method, predicted in values.items()}
        traits[name] = TraitResult(
            **_description(study, fit),
            **_heritability(fit),
            **{key: fit.model_details[key] for key in ("h2_of", "variances", "aliased")},
            training_samples=len(fit.partition.split.training),
            weights=blend.ensemble.weights,
            gebv_weights=blend.gebv.weights if blend.gebv else {},
            signal=blend.ensemble.signal,
            diagnostics=diagnostics(fit.blup, fit.estimates),
            scale=blend.ensemble.scale,
            gebv_scale=blend.gebv.scale if blend.gebv else None,
            out_of_fold_r=accuracy,
            calibrated_out_of_fold=held_out is not None if blend.calibration.uses_covariates else None,
        )
    empty = pd.DataFrame(columns=["sample", "trait", "phenotype_adjusted", "prediction", "ensemble"])
    source, record = study.inputs.source, study.record
    encoding = study.inputs.phenotypes.encoding if any(model.fixed for model in models.values()) else None
    trained = TrainedModel(
        record["run"], study.variants, int(source.ploidy), models, plain(record["genotypes"]), encoding
    )
    return Fit(record, traits, _stacked(predictions), _stacked(out_of_fold or [empty]), trained)


def _trait_model(study: Study, fit: SplitFit, blend: Blend) -> TraitModel:
    assert fit.blup is not None
    models = {name: estimate.model for name, estimate in fit.estimates.items()}
    models[RELIABILITY] = fit.blup.reliability_model
    design, rows = fit.partition.design, fit.partition.split.training
    records = {
        "sample": study.inputs.source.samples[rows],
        "n_records": design.record_counts(fit.column.response.training)[rows],
        "phenotype_adjusted": fit.trained(rows).adjusted,
    }
    fixed = fit.effects.arrays() if blend.calibration.uses_covariates and design.has_fixed_effects else {}
    return TraitModel(blend, {name: model for name, model in models.items() if model}, fixed, pd.DataFrame(records))


def summarise_cv(study: Study) -> CrossValidation:
    scores, weights, out_of_fold, by_cohort = [], [], [], study.inputs.phenotypes.test_records is not None
    by_trait: dict[str, list[tuple[SplitFit, Blend]]] = {}
    for fit, blend in study.fits:
        trait, split = fit.column.trait, fit.partition.split
        by_trait.setdefault(trait, []).append((fit, blend))
        weights.append(blend.weight_table().assign(trait=trait, split=split.name))
        for name, rows in _cohorts(split.training, split.test) if by_cohort else [(split.name, split.test)]:
            held_out, samples = fit.scored.at(rows), fit.tested(rows)
            out_of_fold.append(table := _held_out_table(study, fit, blend, held_out, samples))
            table.insert(2, "split", name)
            scores += [{"trait": trait, "split": name} | row for row in _scores(fit, blend, held_out, samples)]
    traits = {name: _mean_of_splits(study, *zip(*splits, strict=True)) for name, splits in by_trait.items()}
    measured, shares = pd.DataFrame(scores), {name: trait.test_share or 0.0 for name, trait in traits.items()}
    if by_cohort:
        # The two cohorts of one test answer different questions, so they are not averaged.
        cohorts = {name: compare(rows, shares) for name, rows in measured.groupby("split", sort=False)}
        comparison = pd.concat(cohorts, names=["split"]).reset_index("split").reset_index(drop=True)
        comparison.insert(0, "trait", comparison.pop("trait"))
    else:
        comparison = compare(measured, shares)
    weight_table = _stacked(weights)[["trait", "split", "method", "weight", "gebv_weight"]]
    return CrossValidation(study.record, traits, measured, comparison, weight_table, _stacked(out_of_fold))


def _cohorts(training: Indices, test: Indices) -> list[tuple[str, Indices]]:
    """The test samples that are scored together. Those with a training record of their own are easier to predict."""
    seen = np.isin(test, training)
    return [(name, test[mask]) for name, mask in (("new", ~seen), ("already_tested", seen)) if mask.any()]


def _scores(fit: SplitFit, blend: Blend, held_out: Predictions, samples: Phenotyped) -> Iterable[dict[str, Any]]:
    values = blend.genetic_values(held_out.members)
    # Markers are centred on all samples, so the training samples' mean value is not 0, and differs by member.
    fitted = blend.genetic_values(fit.scored.at(fit.partition.split.training).members)
    mixes = [name for name in ("ensemble", "gebv") if name in values and len(blend.units) > 1]
    for name in (*blend.units, *mixes):
        errors = blend.calibration.metrics(values[name], fitted["ensemble"].mean() - fitted[name].mean(), samples)
        yield {"method": name, "r": metrics.r(values[name], samples.adjusted)} | errors


def _mean_of_splits(study: Study, fits: Sequence[SplitFit], blends: Sequence[Blend]) -> TraitResult:
    def means(rows: Iterable[dict[str, Any]]) -> dict[str, Any]:
        numbers = [{key: value for key, value in row.items() if isinstance(value, int | float)} for row in rows]
        return pd.DataFrame(numbers, dtype=float).mean().to_dict()

    design, splits = fits[0].partition.design, [fit.partition.split for fit in fits]
    trained = [len(design.genotyped_rows(design.informative(fit.column.response.training))) for fit in fits]
    return TraitResult(
        **_description(study, fits[0]),
        **_heritability(fits[0]) | means(map(_heritability, fits)),
        h2_of=fits[0].model_details.get("h2_of"),
        variances=means(fit.model_details.get("variances", {}) for fit in fits),
        training_samples=float(np.mean(trained)),
        weights=means(blend.ensemble.weights for blend in blends),
        gebv_weights=means(blend.gebv.weights for blend in blends if blend.gebv),
        signal=any(blend.ensemble.signal for blend in blends),
        diagnostics={name: means(fit.estimates[name].details for fit in fits) for name in fits[0].estimates},
        splits=len(fits),
        test_share=sum(len(each.test) for each in splits) / sum(len(each.test) + len(each.training) for each in splits),
        splits_without_signal=sum(not blend.ensemble.signal for blend in blends),
    )


def _description(study: Study, fit: SplitFit) -> dict[str, Any]:
    """The trait's type and counts, and how the user wants it shown."""
    name, options = fit.column.trait, study.options
    return study.inputs.phenotypes.report["traits"][name] | {
        "lower_is_better": name.casefold() in map(str.casefold, options.lower_is_better),
        "report_ids": options.report_ids or not fit.partition.family.sensitive,
    }


def _heritability(fit: SplitFit) -> dict[str, Any]:
    return fit.partition.family.heritability(fit.model_details.get("h2"), fit.model_details.get("h2_se"), fit.mean)


def _held_out_table(
    study: Study, fit: SplitFit, blend: Blend, held_out: Predictions, samples: Phenotyped
) -> pd.DataFrame:
    """Rows of `out_of_fold.csv`: predictions for samples that were not trained on, beside their phenotypes."""
    values = blend.genetic_values(held_out.members)
    columns = {
        "sample": study.inputs.source.samples[held_out.rows],
        "trait": fit.column.trait,
        "phenotype_adjusted": samples.adjusted,
        "prediction": blend.calibration.prediction(values["ensemble"]),
    }
    return pd.DataFrame(
        columns | values | blend.calibration.columns(values["ensemble"], samples.offsets, samples.phenotypes)
    )


def _stacked(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, ignore_index=True)
