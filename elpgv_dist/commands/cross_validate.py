"""Nested cross-validation: how well each method and the ensemble predict samples that they never saw."""

from __future__ import annotations

from typing import Any

from elpgv_dist.pipeline.options import Options
from elpgv_dist.pipeline.run import analyse
from elpgv_dist.pipeline.summarising.cross_validation import summarise_cv
from elpgv_dist.results.analyses import CrossValidation
from elpgv_dist.runtime.files import PathLike


def cross_validate(
    genotypes: Any, phenotypes: Any, *, out: PathLike | None = None, overwrite: bool = False, **options: Any
) -> CrossValidation:
    """Measure each method and the ensemble on held-out samples.

    Whole samples are held out, and each split's variances, fixed effects and weights come from its training records.

    Parameters
    ----------
    genotypes, phenotypes, out, overwrite, **options
        As for `fit`, and those below.

    Other Parameters
    ----------------
    folds, test_fraction, repeats
        K folds (by default 5) or a random share to hold out, and how many times the samples are dealt out.
    test_on
        A condition such as "year=2024". These records are tested and the others trained on. Samples that are new, and
        those that have training records too, are reported as the splits "new" and "already_tested".
    forward
        A column of years or dates. Each value is tested in turn, training on the earlier ones, with the LR statistics.
    splits
        Your own splits, as a list or as a mapping from their names. Each is the sample IDs to hold out, or a pair of
        the IDs to train on and the IDs to hold out.
    """
    return analyse(CrossValidation, summarise_cv, genotypes, phenotypes, Options.of("cv", options), out, overwrite)
