"""Risk-allele scores and their ensembles (Milton et al. 2015)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from elpgv_dist.arrays import Values
from elpgv_dist.columns import Adjusted
from elpgv_dist.engine.packed import Packed
from elpgv_dist.errors import check_count
from elpgv_dist.genotypes.source import spans
from elpgv_dist.methods.clumped import ClumpedScore, Fold, Score
from elpgv_dist.methods.ranking import Ranking
from elpgv_dist.methods.samples import piece_rows
from elpgv_dist.methods.score_curves import Piece, accuracy, fit_slopes, marker_effects

_RANKED_A_KEPT_MARKER = 4


@dataclass(frozen=True, kw_only=True)
class AlleleScore(ClumpedScore):
    """Count the trait-raising alleles of the N best markers. `ClumpedScore` has the settings for folds and clumping.

    Parameters
    ----------
    ensemble
        Average the regressions on scores 1 to N; otherwise use score N alone.
    weighted
        Weight each allele by its single-marker effect.
    max_markers
        The highest N to try.
    """

    name: str = "allele_score"
    ensemble: bool = True
    weighted: bool = False
    max_markers: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count(f"{self.name}: max_markers", self.max_markers, 1)

    def candidates(self, n_markers: int) -> int:
        return min(self.max_markers * (1 if self.clump_r2 is None else _RANKED_A_KEPT_MARKER), n_markers)

    def allele_weights(self, ranking: Ranking) -> Values:
        """What one counted allele of each marker adds to a score."""
        return ranking.effects if self.weighted else np.sign(ranking.effects)

    def choose(self, genotypes: Packed, whole: Adjusted, ranking: Ranking, folds: Sequence[Fold]) -> Score:
        ranking = ranking.take(slice(self.max_markers))
        curves = np.array([self._curve(genotypes, fold, len(ranking.markers)) for fold in folds])
        mean = curves.mean(axis=0)
        chosen = ranking.take(slice(int(mean.argmax()) + 1 if len(mean) else 0))
        weights = self.allele_weights(chosen)
        slopes = fit_slopes(_pieces(genotypes, chosen, whole), weights)
        details = {"markers": len(chosen.markers), "inner_r": float(mean.max()) if len(mean) else 0.0}
        return Score(chosen.markers, marker_effects(weights, slopes, ensemble=self.ensemble), curves, details)

    def _curve(self, genotypes: Packed, fold: Fold, length: int) -> Values:
        """The held-out r for N up to `length`. It stays level once the fold has run out of markers."""
        ranking = fold.ranking.take(slice(length))
        if not len(ranking.markers):
            return np.zeros(length)
        weights = self.allele_weights(ranking)
        slopes = fit_slopes(_pieces(genotypes, ranking, fold.training), weights)
        r = accuracy(_pieces(genotypes, ranking, fold.held_out), weights, slopes, ensemble=self.ensemble)
        return np.pad(r, (0, length - len(r)), "edge")


def _pieces(genotypes: Packed, ranking: Ranking, response: Adjusted) -> Iterator[Piece]:
    lines, values = np.arange(len(ranking.markers)), response.values - response.values.mean()
    for part in spans(len(values), piece_rows(len(lines))):
        yield Piece(
            genotypes.decode(ranking.markers, response.rows[part]), lines, values[part], response.precision[part]
        )
