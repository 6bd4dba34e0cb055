"""The fixed effects of one training set, as a sparse matrix of full rank."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from elpgv_dist.arrays import Array, Indices, Mask
from elpgv_dist.engine.vectors import MOST_LANES
from elpgv_dist.genotypes.source import spans
from elpgv_dist.mixed.equations import Equations, compact, incidence, weighted
from elpgv_dist.phenotypes.records import Design

# A column is aliased if those before it leave less than this share of its sum of squares.
_ALIASED = 2e-7
_RIDGE = 1e-12
# Up to so many columns are tested by a dense factorisation. The largest factors beyond that are tested as graphs.
_MOST_DENSE = 500


@dataclass(frozen=True, eq=False)
class _Part:
    """Columns of one origin: a factor's number, or "intercept", "covariates" or "checks"."""

    origin: int | str
    codes: Indices
    matrix: sparse.csr_array


class FixedEffects:
    """The columns of `matrix` span the intercept, the factors, the covariates and the ungenotyped samples.

    The factor with most levels keeps them all and stands for the intercept; the others lose their first.
    Covariates are standardised. `aliased` names the columns that earlier ones made redundant.
    """

    def __init__(self, design: Design, records: Indices, weight: Array) -> None:
        self._design = design
        covariates = design.covariates[records]
        self.centres, spread = covariates.mean(axis=0), covariates.std(axis=0)
        self._spread = np.where(spread > 0, spread, 1)
        first, *others = self._all_parts(records, (covariates - self.centres) / self._spread)
        self._parts, blocks, kept = [first], [first.matrix], [np.ones(len(first.codes), bool)]
        while sum(len(part.codes) for part in others if part.origin != "covariates") > _MOST_DENSE:
            others.remove(largest := max(others, key=lambda part: (part.origin != "covariates", len(part.codes))))
            kept.append(_independent_levels(largest.matrix, [part.matrix for part in self._parts], blocks))
            blocks.append(largest.matrix[:, np.flatnonzero(kept[-1])])
            self._parts.append(largest)
        if others:
            rest = sparse.hstack([part.matrix for part in others], format="csr")
            kept.append(_independent(Equations(blocks, [np.inf] * len(blocks), weight), rest))
            blocks.append(rest[:, np.flatnonzero(kept[-1])])
            self._parts += others
        self._kept = np.concatenate(kept)
        self.matrix = sparse.hstack(blocks, format="csr") if len(blocks) > 1 else first.matrix

    def _all_parts(self, records: Indices, covariates: Array) -> list[_Part]:
        parts = [_Part(k, *compact(factor.codes[records])) for k, factor in enumerate(self._design.factors)]
        if parts:
            main = max(parts, key=lambda part: len(part.codes))
            self._levels = [part.codes for part in parts]
            parts = [main, *(_Part(p.origin, p.codes[1:], p.matrix[:, 1:]) for p in parts if p is not main)]
        else:
            self._levels = []
            parts = [_Part("intercept", np.zeros(1, np.int64), incidence(np.zeros(len(records), np.int64), 1))]
        if covariates.shape[1]:
            parts.append(_Part("covariates", np.arange(covariates.shape[1]), sparse.csr_array(covariates)))
        if (ungenotyped := ~self._design.genotyped[records]).any():
            checks = _Part("checks", *compact(self._design.individual[records], ungenotyped))
            parts.insert(0 if len(checks.codes) > len(parts[0].codes) else len(parts), checks)
        return [part for part in parts if len(part.codes)]

    def _by_part(self, values: np.ndarray) -> list[tuple[_Part, np.ndarray]]:
        edges = np.cumsum([len(part.codes) for part in self._parts])[:-1]
        return list(zip(self._parts, np.split(values, edges), strict=True))

    @property
    def aliased(self) -> list[str]:
        """The covariates and factor levels that were dropped."""
        names = []
        for part, kept in self._by_part(self._kept):
            if part.origin == "covariates":
                names += [self._design.covariate_names[code] for code in part.codes[~kept]]
            elif isinstance(part.origin, int):
                factor = self._design.factors[part.origin]
                names += [f"{factor.name}={factor.levels[code]}" for code in part.codes[~kept]]
        return names

    def unpack(self, coefficients: Array) -> tuple[float, Array, list[Array]]:
        """The intercept, the slopes in the covariates' own units, and each factor's effects (NaN if not seen)."""
        full = np.zeros(len(self._kept))
        full[self._kept] = coefficients
        intercept, slopes = 0.0, np.zeros(len(self.centres))
        factors: list[Array] = [np.full(len(factor.levels), np.nan) for factor in self._design.factors]
        for effects, seen in zip(factors, self._levels, strict=True):
            effects[seen] = 0
        for part, values in self._by_part(full):
            if isinstance(part.origin, int):
                factors[part.origin][part.codes] = values
            elif part.origin == "covariates":
                slopes = values / self._spread
            elif part.origin == "intercept":
                intercept = float(values[0])
        return intercept, slopes, factors


def _independent_levels(
    factor: sparse.csr_array, earlier: list[sparse.csr_array], blocks: list[sparse.csr_array]
) -> Mask:
    """Which levels of a large factor add to the span of the `earlier` ones, whose independent columns are `blocks`."""
    if len(earlier) == 1:
        return _unconfounded(factor, earlier)
    # Two of them span the intercept, and so also the level that each one's records without an entry would have.
    kept = _unconfounded(factor, [sparse.hstack([each, 1 - each.sum(axis=1)[:, None]], "csr") for each in earlier])
    # What takes two other factors to span, as in herd:year + herd:season + year:season, shows in no graph.
    while len(null := _null_vectors([*blocks, factor[:, np.flatnonzero(kept)]])):
        kept[np.flatnonzero(kept)[linalg.qr(null[:, -kept.sum() :], pivoting=True)[2][: len(null)]]] = False
    return kept


def _null_vectors(blocks: list[sparse.csr_array]) -> Array:
    """Up to 32 orthonormal b with X b = 0, as rows: what is left of random ones once their fitted part is taken off."""
    equations = Equations(blocks, [1e8] * len(blocks), np.ones(blocks[0].shape[0]))
    probes = np.random.default_rng(0).normal(size=(equations.matrix.shape[1], MOST_LANES))
    for _ in range(3):
        probes -= equations.solve(equations.right @ (equations.matrix @ probes))
    basis, sizes, _ = np.linalg.svd(probes, full_matrices=False)
    fitted = equations.matrix @ (basis := basis[:, sizes > 1e-3])
    squares, rotation = np.linalg.eigh(fitted.T @ fitted)
    return (basis @ rotation[:, squares < 1e-9]).T


def _unconfounded(factor: sparse.csr_array, earlier: list[sparse.csr_array]) -> Mask:
    """Which levels of a factor add to the span of each earlier one. All have one entry a row at most.

    Records link the levels of two factors, and link a level to the origin where the other factor has no entry. A
    connected set of levels without the origin can shift one factor against the other, so it loses its last level.
    """
    kept = np.ones(factor.shape[1], bool)
    for other in earlier:
        origin = len(kept) + other.shape[1]
        own = (factor @ (kept * (np.arange(len(kept)) - origin))).astype(np.int64) + origin
        theirs = (other @ (np.arange(len(kept), origin) - origin)).astype(np.int64) + origin
        graph = sparse.coo_array((np.ones(len(own)), (own, theirs)), shape=(origin + 1, origin + 1))
        count, sets = connected_components(graph, directed=False)
        last = np.full(count, -1)
        np.maximum.at(last, sets[: len(kept)], np.arange(len(kept)))
        last[sets[origin]] = -1
        kept[last[last >= 0]] = False
    return kept


def _independent(earlier: Equations, rest: sparse.csr_array) -> Mask:
    """Which columns of `rest` add to the span of the earlier effects and of the columns before them."""
    weight = earlier.weight
    normal, cross = (rest.T @ weighted(rest, weight)).toarray(), sparse.csc_array(earlier.right @ rest)
    size = np.sqrt(np.where(normal.diagonal() > 0, normal.diagonal(), 1))
    for band in spans(len(normal), MOST_LANES):
        normal[:, band] -= cross.T @ earlier.solve(cross[:, band].toarray(), precise=True)
    normal /= np.outer(size, size)
    # The ridge lets a plain Cholesky factorisation pass the aliased columns, which pivoting would reorder.
    normal[np.diag_indices_from(normal)] += _RIDGE * max(1, len(weight) / 1e4)
    return np.linalg.cholesky(normal).diagonal() ** 2 > _ALIASED
