"""The fixed effects of one training set, as a sparse matrix of full rank."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from elpgv_dist.methods.gblup.equations import Array, Rows, compact, incidence, weighted
from elpgv_dist.phenotypes.records import Design

# A column is aliased if those before it leave less than this share of its sum of squares.
_ALIASED = 2e-7
_RIDGE = 1e-12


@dataclass(frozen=True, eq=False)
class _Part:
    """Columns of one origin: a factor's number, or "intercept", "covariates" or "checks"."""

    origin: int | str
    codes: Rows
    matrix: sparse.csr_array


class FixedEffects:
    """The columns of `matrix` span the intercept, the factors, the covariates and the ungenotyped samples.

    The factor with most levels keeps them all and stands for the intercept; the others lose their first.
    Covariates are standardised. `aliased` names the columns that earlier ones made redundant.
    """

    def __init__(self, design: Design, records: Rows, weight: Array) -> None:
        self._design = design
        covariates = design.covariates[records]
        self.centres, spread = covariates.mean(axis=0), covariates.std(axis=0)
        self._spread = np.where(spread > 0, spread, 1)
        self._parts = self._all_parts(records, (covariates - self.centres) / self._spread)
        first, *others = (part.matrix for part in self._parts)
        self._kept, self.matrix = np.ones(first.shape[1], bool), first
        if others:
            rest = sparse.hstack(others, format="csr")
            independent = _independent(first, rest, weight)
            self._kept = np.concatenate([self._kept, independent])
            self.matrix = sparse.hstack([first, rest[:, np.flatnonzero(independent)]], format="csr")

    def _all_parts(self, records: Rows, covariates: Array) -> list[_Part]:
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
        samples = self._design.sample[records]
        if (ungenotyped := samples >= self._design.n_genotyped).any():
            checks = _Part("checks", *compact(samples, ungenotyped))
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


def _independent(first: sparse.csr_array, rest: sparse.csr_array, weight: Array) -> np.ndarray:
    """Which columns of `rest` add to the span of those before them. `first` has one entry a row at most."""
    right = weighted(rest, weight)
    normal, cross = (rest.T @ right).toarray(), sparse.csr_array(first.T @ right)
    size = np.sqrt(np.where(normal.diagonal() > 0, normal.diagonal(), 1))
    normal -= (cross.T @ weighted(cross, 1 / (first.T @ weight))).toarray()
    normal /= np.outer(size, size)
    # The ridge lets a plain Cholesky factorisation pass the aliased columns, which pivoting would reorder.
    normal[np.diag_indices_from(normal)] += _RIDGE * max(1, len(weight) / 1e4)
    return np.linalg.cholesky(normal).diagonal() ** 2 > _ALIASED
