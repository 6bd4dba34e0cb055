"""Nested cross-validation: how well each method and the ensemble predict samples that they never saw."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.evaluation import metrics
from elpgv_dist.evaluation.comparison import compare
from elpgv_dist.files import PathLike
from elpgv_dist.results.blend import Blend
from elpgv_dist.workflows.blending import training_shifts
from elpgv_dist.workflows.evidence import Evidence, Predictions, Values
from elpgv_dist.workflows.options import Options
from elpgv_dist.workflows.outcomes import CrossValidation
from elpgv_dist.workflows.partitions import Rows
from elpgv_dist.workflows.reporting import held_out_table, heritability, trait_description
from elpgv_dist.workflows.study import Study, run_study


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
    splits
        Your own splits, as a list or as a mapping from their names. Each is the sample IDs to hold out, or a pair of
        the IDs to train on and the IDs to hold out.
    """
    return run_study(CrossValidation, _conclude, genotypes, phenotypes, Options.of("cv", options), out, overwrite)


def _conclude(study: Study) -> CrossValidation:
    scores, weights, out_of_fold = [], [], []
    by_trait: dict[str, list[tuple[Evidence, Blend]]] = {}
    for evidence, blend in zip(study.training.evidence, study.training.blends, strict=True):
        trait, split = evidence.partition.trait.name, evidence.partition.split
        by_trait.setdefault(trait, []).append((evidence, blend))
        weights.append(blend.weight_table().assign(trait=trait, split=split.name))
        for name, rows in _cohorts(study, evidence):
            held_out, observed = evidence.scored.at(rows), evidence.observed(rows)
            table = held_out_table(study, evidence, blend, held_out, observed, evidence.partition.test())
            table.insert(2, "split", name)
            out_of_fold.append(table)
            scores += [{"trait": trait, "split": name} | row for row in _scores(evidence, blend, held_out, observed)]
    traits = {name: _trait_summary(study, *zip(*splits, strict=True)) for name, splits in by_trait.items()}
    measured = pd.DataFrame(scores)
    return CrossValidation(
        study.summary | {"traits": traits},
        measured,
        _comparison(study, measured, {name: trait["test_share"] for name, trait in traits.items()}),
        pd.concat(weights, ignore_index=True)[["trait", "split", "method", "weight", "gebv_weight"]],
        pd.concat(out_of_fold, ignore_index=True),
    )


def _cohorts(study: Study, evidence: Evidence) -> list[tuple[str, Rows]]:
    """The test samples that are scored together. Those with a training record of their own are easier to predict."""
    split = evidence.partition.split
    if study.phenotypes.test_records is None:
        return [(split.name, split.test)]
    seen = np.isin(split.test, split.training)
    return [(name, split.test[mask]) for name, mask in (("new", ~seen), ("already_tested", seen)) if mask.any()]


def _scores(evidence: Evidence, blend: Blend, held_out: Predictions, observed: Values) -> Iterator[dict[str, Any]]:
    values = blend.genetic_values(held_out.members)
    mixes = [name for name in ("ensemble", "gebv") if name in values and len(blend.units) > 1]
    if blend.calibration:
        records = evidence.partition.test()
        classes = evidence.phenotypes(records)[held_out.rows]
        covariates = evidence.offsets(records)[held_out.rows]
        offsets = blend.calibration.offset_slope * covariates
        # A liability is unbounded, so errors are those of probabilities, at the samples' own share of cases.
        own_share = replace(blend.calibration, log_odds_shift=0.0)
    shifts = training_shifts(blend, evidence)
    for name in (*blend.units, *mixes):
        predicted = values[name]
        if blend.calibration:
            # The calibration is the ensemble's, so each member is moved to the ensemble's level.
            pair = own_share.probability(predicted + shifts[name] - shifts["ensemble"], covariates), classes
        else:
            pair = predicted + shifts[name], observed
        row = {"method": name, "r": metrics.r(predicted, observed)}
        row |= {f.__name__: f(*pair) for f in (metrics.rmse, metrics.slope)}
        if blend.calibration:
            full = (blend.calibration.slope or 1.0) * predicted + offsets
            risks = {"auc_genetic": predicted, "auc_covariates": offsets, "auc_full": full}
            row |= {column: metrics.auc(risk, classes) for column, risk in risks.items()}
        yield row


def _comparison(study: Study, measured: pd.DataFrame, test_shares: dict[str, float]) -> pd.DataFrame:
    if study.phenotypes.test_records is None:
        return compare(measured, test_shares)
    # The two cohorts of one test answer different questions, so they are not averaged.
    cohorts = {name: compare(rows, test_shares) for name, rows in measured.groupby("split", sort=False)}
    table = pd.concat(cohorts, names=["split"]).reset_index("split").reset_index(drop=True)
    table.insert(0, "trait", table.pop("trait"))
    return table


def _trait_summary(study: Study, evidence: Sequence[Evidence], blends: Sequence[Blend]) -> dict[str, Any]:
    """Numbers are means over the splits."""

    def means(rows: list[dict[str, Any]]) -> dict[str, float | None]:
        averages = pd.DataFrame(rows, dtype=float).mean()
        return {name: None if np.isnan(value) else value for name, value in averages.items()}

    first = evidence[0]
    sizes = np.array([[len(each.partition.split.training), len(each.partition.split.test)] for each in evidence])
    design = first.partition.design
    informative = (design.informative(each.partition.training()) for each in evidence)
    diagnostics = {
        name: means([_numbers(each.estimates[name].details) for each in evidence]) for name in first.estimates
    }
    return {
        **trait_description(study, first.partition.trait),
        "splits": len(evidence),
        "training_samples": np.mean([len(design.genotyped_rows(records)) for records in informative]),
        "test_share": sizes[:, 1].sum() / sizes.sum(),
        "weights": means([blend.ensemble.weights for blend in blends]),
        "gebv_weights": means([blend.gebv.weights for blend in blends if blend.gebv]),
        "signal": any(blend.ensemble.signal for blend in blends),
        "splits_without_signal": sum(not blend.ensemble.signal for blend in blends),
        **means([heritability(each, study.options.model.prevalence) for each in evidence]),
        "h2_of": first.gblup and first.gblup.details["h2_of"],
        "variances": means([each.gblup.details["variances"] for each in evidence if each.gblup]),
        "diagnostics": diagnostics,
    }


def _numbers(details: dict[str, Any]) -> dict[str, float]:
    return {name: float(value) for name, value in details.items() if isinstance(value, int | float)}
