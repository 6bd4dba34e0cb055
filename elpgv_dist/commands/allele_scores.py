"""Milton's risk-allele scores and their ensembles, with the accuracy curve and the chosen markers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.columns import Adjusted
from elpgv_dist.commands.fit import fit
from elpgv_dist.engine.packed import Packed
from elpgv_dist.methods.allele_score import AlleleScore
from elpgv_dist.methods.clumped import Fold, Score
from elpgv_dist.methods.ranking import Ranking
from elpgv_dist.results.analyses import Fit


@dataclass(frozen=True, eq=False, repr=False)
class AlleleScores:
    """The scores of one or more traits.

    Attributes
    ----------
    accuracy
        `trait, n_markers, r, r_se, chosen`: for each N, the mean held-out correlation and its standard error over the
        folds. The highest r chose N, and so flatters it; `cross_validate` gives an unbiased figure.
    markers
        The chosen markers, best first: `trait, rank`, the marker's labels, its trait-raising `risk_allele`, and
        `effect`, what each copy of `alt` adds to the prediction.
    fit
        The fitted model, which has `predictions`, and can be saved and can score new samples.
    """

    accuracy: pd.DataFrame
    markers: pd.DataFrame
    fit: Fit

    def __repr__(self) -> str:
        chosen = self.accuracy[self.accuracy["chosen"]].drop(columns="chosen")
        return f"Allele scores\n{chosen.to_string(index=False, float_format='{:.3f}'.format)}"


class _Recorded(AlleleScore):
    """Adds the whole curve and the order of the markers to its details."""

    def choose(self, genotypes: Packed, whole: Adjusted, ranking: Ranking, folds: Sequence[Fold]) -> Score:
        score = super().choose(genotypes, whole, ranking, folds)
        curves, count = score.accuracy, len(score.accuracy)
        record = {
            "r": curves.mean(axis=0).tolist(),
            "r_se": (curves.std(axis=0, ddof=1) / np.sqrt(count)).tolist() if count > 1 else None,
            "ranked": score.markers.tolist(),
            "effects": score.effects.tolist(),
            "alt_raises": (ranking.effects[: len(score.markers)] > 0).tolist(),
        }
        return replace(score, details=score.details | record)


def allele_scores(
    genotypes: Any,
    phenotypes: Any,
    *,
    ensemble: bool = AlleleScore.ensemble,
    weighted: bool = AlleleScore.weighted,
    folds: int = AlleleScore.folds,
    test_fraction: float = AlleleScore.test_fraction,
    max_markers: int = AlleleScore.max_markers,
    clump_r2: float | None = AlleleScore.clump_r2,
    clump_distance: int = AlleleScore.clump_distance,
    **options: Any,
) -> AlleleScores:
    """Build a score of trait-raising alleles, or an ensemble of such scores (Milton et al. 2015).

    Markers are ranked by single-marker regression, and score N sums the N best. N is chosen in held-out samples, with
    the ranking redone without them; the final score is then ranked and fitted in all phenotyped samples.

    Parameters
    ----------
    genotypes, phenotypes, **options
        As for `fit`, without `methods`.
    ensemble
        Average the regressions on scores 1 to N; otherwise use score N alone.
    weighted
        Weight each allele by its single-marker effect; otherwise count alleles.
    folds, test_fraction
        Choose N by K folds or, with `folds=1`, by one split that holds out `test_fraction` of the samples.
    max_markers
        The highest N to try.
    clump_r2, clump_distance
        Drop a marker whose r2 with a better one, within this many base pairs, is higher. None keeps all.
    """
    method = _Recorded(
        ensemble=ensemble,
        weighted=weighted,
        folds=folds,
        test_fraction=test_fraction,
        max_markers=max_markers,
        clump_r2=clump_r2,
        clump_distance=clump_distance,
    )
    fitted = fit(genotypes, phenotypes, methods=[method], **options)
    details = {trait: own["diagnostics"][method.name] for trait, own in fitted.summary["traits"].items()}
    accuracy = pd.concat([_accuracy(*each) for each in details.items()], ignore_index=True)
    markers = pd.concat([_markers(fitted.model.variants, *each) for each in details.items()], ignore_index=True)
    return AlleleScores(accuracy, markers, fitted)


def _accuracy(trait: str, details: dict[str, Any]) -> pd.DataFrame:
    counts = np.arange(1, len(details["r"]) + 1)
    curve = {"r": details["r"], "r_se": details["r_se"] or np.nan}
    return pd.DataFrame({"trait": trait, "n_markers": counts, **curve, "chosen": counts == details["markers"]})


def _markers(variants: pd.DataFrame, trait: str, details: dict[str, Any]) -> pd.DataFrame:
    table = variants.iloc[details["ranked"]][["id", "contig", "position", "ref", "alt"]]
    table.insert(0, "trait", trait)
    table.insert(1, "rank", np.arange(1, len(table) + 1))
    risk_alleles = np.where(details["alt_raises"], table["alt"], table["ref"])
    return table.assign(risk_allele=risk_alleles, effect=details["effects"])
