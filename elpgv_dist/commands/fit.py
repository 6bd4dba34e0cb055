"""Training on all the phenotypes, and predicting every genotyped sample."""

from __future__ import annotations

from typing import Any

from elpgv_dist.pipeline.options import Options
from elpgv_dist.pipeline.run import analyse
from elpgv_dist.pipeline.summarising.fit import summarise_fit
from elpgv_dist.results.analyses import Fit
from elpgv_dist.runtime.files import PathLike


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
        The columns to predict, the column of IDs, codes for a missing value, and conditions such as "year>=2020".
    covariates, factors, random, covariate_file, record_weight
        Numeric and categorical fixed effects, random effects, a second table with some of them, and weights.
    ignore, keep_outliers
        Columns that are left out of the model on purpose, or "all"; and whether to use even gross outliers and copies.
    pcs, by
        How many principal components to adjust for; and a column within whose levels accuracy is also given.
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
        Columns of families, or a table of pairs of relatives, that stay together in every fold. A column that varies
        within samples, such as the trial, makes `cross_validate` hold out its records.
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
    return analyse(Fit, summarise_fit, genotypes, phenotypes, Options.of("fit", options), out, overwrite)
