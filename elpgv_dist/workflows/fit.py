"""Training on all the phenotypes, and predicting every genotyped sample."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.evaluation import metrics
from elpgv_dist.files import PathLike
from elpgv_dist.results.blend import Blend
from elpgv_dist.results.folder import plain
from elpgv_dist.results.model import RELIABILITY, TrainedModel, TraitModel
from elpgv_dist.results.predictions import prediction_table
from elpgv_dist.workflows.evidence import Evidence
from elpgv_dist.workflows.options import Options
from elpgv_dist.workflows.outcomes import Fit
from elpgv_dist.workflows.partitions import record_counts
from elpgv_dist.workflows.reporting import held_out_table, heritability, trait_description
from elpgv_dist.workflows.study import Study, run_study


def fit(
    genotypes: Any, phenotypes: Any, *, out: PathLike | None = None, overwrite: bool = False, **options: Any
) -> Fit:
    """Train the ensemble, and predict every genotyped sample.

    Parameters
    ----------
    genotypes
        A path, several paths with the same samples, or an sgkit Dataset.
    phenotypes
        A path or a DataFrame, with one row a record. It is joined to the genotypes by sample ID.
    out, overwrite
        A folder to save the results in, where the same call resumes if it was interrupted. The results of other inputs
        or options are replaced only with `overwrite`.

    Other Parameters
    ----------------
    traits, id, missing, where
        The columns to predict, the column of IDs, codes for a missing value, and conditions such as "year=2024".
    covariates, factors, random, covariate_file, record_weight
        Numeric and categorical fixed effects, random effects, a second table with some of them, and weights.
    trait_type, case, control, prevalence
        "continuous" or "binary"; a binary trait's two values; and the share of cases in the population.
    methods
        Names, `Method` objects with their own priors, or pairs of a name and a scikit-learn estimator.
    ensemble_rule
        "out-of-fold" (the default), "reference" or "mean".
    preset, linear
        "gu2024" is the ELPGV paper's protocol, which other options override. It sets `linear`, which fits binary
        traits without a probit.
    iterations, burn_in, seed, kinship
        Without `iterations`, chains stop when they are stable. The seed is 1 by default. `kinship` is a stored matrix.
    group, relatives
        Columns of families, or a table of pairs of relatives, that stay together in every fold.
    keep, remove, extract, exclude
        Samples and markers to use or leave out, as files or as lists of IDs.
    maf, marker_call_rate, sample_call_rate, hwe, ld_prune, no_qc
        Quality control, as in `elpgv_dist.qc`.
    lower_is_better, report_ids
        The traits whose lowest values rank first, and whether a report may name the samples of a disease trait.
    workers, memory, cluster, scheduler, work_dir
        Where to run. By default on the current Dask client or, without one, on threads.

    Warns
    -----
    ConvergenceWarning
        If a chain ended before it was stable.
    """
    return run_study(Fit, _conclude, genotypes, phenotypes, Options.of("fit", options), out, overwrite)


def _conclude(study: Study) -> Fit:
    models, summaries, predictions, out_of_fold = {}, {}, [], []
    for evidence, blend in zip(study.training.evidence, study.training.blends, strict=True):
        name = evidence.partition.trait.name
        models[name] = _trait_model(study, evidence, blend)
        predictions.append(_predictions(study, evidence, models[name]))
        summaries[name] = _trait_summary(study, evidence, blend)
        if held_out := evidence.out_of_fold:
            adjusted, records = evidence.adjusted(held_out.rows), evidence.partition.training()
            out_of_fold.append(held_out_table(study, evidence, blend, held_out, adjusted, records))
    empty = pd.DataFrame(columns=["sample", "trait", "phenotype_adjusted", "prediction", "ensemble"])
    encoding = study.phenotypes.encoding if any(model.fixed for model in models.values()) else None
    reading = plain(study.summary["genotypes"])
    return Fit(
        study.summary | {"traits": summaries},
        pd.concat(predictions, ignore_index=True),
        pd.concat(out_of_fold, ignore_index=True) if out_of_fold else empty,
        TrainedModel(study.summary["run"], study.variants, int(study.source.ploidy), models, reading, encoding),
    )


def _trait_model(study: Study, evidence: Evidence, blend: Blend) -> TraitModel:
    gblup, partition = evidence.gblup, evidence.partition
    assert gblup is not None
    models = {name: estimate.model for name, estimate in evidence.estimates.items()}
    models[RELIABILITY] = gblup.reliability_model
    rows = partition.split.training
    records = {
        "sample": study.source.samples[rows],
        "n_records": record_counts(partition.design, partition.training())[rows],
        "phenotype_adjusted": evidence.average + evidence.adjusted(rows),
    }
    has_covariates = partition.design.covariate_names or partition.design.factors
    fixed_effects = replace(gblup.effects, random=(), ratios=gblup.effects.ratios[-1:])
    fixed = fixed_effects.arrays() if partition.trait.binary and has_covariates else {}
    return TraitModel(blend, {name: model for name, model in models.items() if model}, fixed, pd.DataFrame(records))


def _predictions(study: Study, evidence: Evidence, model: TraitModel) -> pd.DataFrame:
    assert evidence.gblup is not None and evidence.gblup.reliability is not None
    scores = evidence.scored.members | {RELIABILITY: evidence.gblup.reliability}
    offsets = evidence.offsets(np.ones(len(evidence.partition.design.sample), bool)) if model.fixed else None
    return prediction_table(evidence.partition.trait.name, model, study.source.samples, scores, offsets)


def _trait_summary(study: Study, evidence: Evidence, blend: Blend) -> dict[str, Any]:
    assert evidence.gblup is not None
    accuracy = {}
    if held_out := evidence.out_of_fold:
        values, adjusted = blend.genetic_values(held_out.members), evidence.adjusted(held_out.rows)
        accuracy = {name: metrics.r(predicted, adjusted) for name, predicted in values.items()}
    return {
        **trait_description(study, evidence.partition.trait),
        "training_samples": len(evidence.partition.split.training),
        "weights": blend.ensemble.weights,
        "gebv_weights": blend.gebv.weights if blend.gebv else {},
        "scale": blend.ensemble.scale,
        "gebv_scale": blend.gebv and blend.gebv.scale,
        "signal": blend.ensemble.signal,
        **heritability(evidence, study.options.model.prevalence),
        **{name: evidence.gblup.details.get(name) for name in ("h2_of", "variances", "aliased")},
        "out_of_fold_r": accuracy,
        **({"calibrated_out_of_fold": held_out is not None} if blend.calibration else {}),
        "diagnostics": {"gblup": evidence.gblup.details} | {n: each.details for n, each in evidence.estimates.items()},
    }
