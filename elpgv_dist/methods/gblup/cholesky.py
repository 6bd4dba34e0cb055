"""The dense solver for any design: a Cholesky inverse of the covariance of the samples' means at each step.

Records split into a mean for each sample and deviations from it. The deviations hold no genetics, so they enter
only the equations of the other effects, and the cost follows the samples and the levels, not the records.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from elpgv_dist.methods.gblup.equations import Array, penalties, weighted
from elpgv_dist.methods.gblup.lapack import invert
from elpgv_dist.methods.gblup.spectral import working_type
from elpgv_dist.methods.gblup.training import Training

_BAND = 512


class CholeskyModel:
    """A `MixedModel` on a kinship matrix. T holds the fixed effects and the design's random terms."""

    def __init__(self, training: Training, kinship: Array, y: Array) -> None:
        self._training, self._y = training, y
        self._kinship = kinship.astype(working_type(len(kinship)), copy=False)
        self._inverse = np.empty_like(self._kinship)
        # Single precision leaves the kinship with eigenvalues about this far below zero.
        self._rounding = 3e-7 * float(np.linalg.norm(kinship))
        self._blocks = [training.fixed.matrix, *(term.matrix for term in training.terms[: len(training.design.random)])]
        self._matrix = sparse.hstack(self._blocks, format="csr")
        self._means = sparse.csr_array(training.averaging @ self._matrix)
        between = self._means.T @ weighted(self._means, training.totals)
        self._within = (self._matrix.T @ weighted(self._matrix, training.weight) - between).toarray()

    def move_to(self, ratios: Array) -> tuple[Array, Array, Array]:
        training = self._training
        noise = 1 / training.totals + (ratios[-1] if training.repeated else 0)
        self._invert(float(ratios[0]), noise)
        bands = (self._inverse[:, start : start + _BAND] for start in range(0, len(noise), _BAND))
        self._solved = np.vstack([(self._means.T @ band).T for band in bands])
        left = self._within + self._means.T @ self._solved
        left[np.diag_indices(len(left))] += penalties(self._blocks, [np.inf, *ratios[1 : len(self._blocks)]])
        self._errors = invert(left)
        projected = self.project(self._y[:, None])[:, 0]
        return projected, _times(self._kinship, training.samples.T @ projected), self._traces(ratios)

    def _invert(self, ratio: float, noise: Array) -> None:
        """Markers in complete LD round alike, which can take the kinship further below zero than is usual."""
        np.multiply(self._kinship, ratio, out=self._inverse)
        self._inverse[np.diag_indices(len(noise))] += np.maximum(noise, ratio * self._rounding)
        try:
            self._inverse = invert(self._inverse)
        except np.linalg.LinAlgError:
            if not 0 < self._rounding < 1:
                raise
            self._rounding *= 4
            self._invert(ratio, noise)

    def _traces(self, ratios: Array) -> Array:
        """tr(P V_k), from S'PS = H^-1 - H^-1 T C^-1 T'H^-1 and from the diagonal of C^-1."""
        spread = self._solved @ self._errors
        whole = np.einsum("ij,ij->i", self._inverse, self._kinship).sum(dtype=np.float64)
        traces = [whole - np.vdot(spread, _times(self._kinship, self._solved))]
        edges = np.cumsum([block.shape[1] for block in self._blocks])[:-1]
        for errors, ratio in zip(np.split(self._errors.diagonal(), edges)[1:], ratios[1:], strict=False):
            traces.append(np.sum(1 - errors / ratio) / ratio)
        if self._training.repeated:
            traces.append(self._inverse.diagonal().sum(dtype=np.float64) - np.vdot(spread, self._solved))
        return np.array(traces)

    def project(self, values: Array) -> Array:
        training = self._training
        weight, samples = training.weight[:, None], training.samples
        means = training.averaging @ values
        effects = self._errors @ (self._matrix.T @ (weight * (values - samples @ means)) + self._solved.T @ means)
        left = means - self._means @ effects
        dual = _times(self._inverse, left)
        return weight * (values - self._matrix @ effects + samples @ (dual / training.totals[:, None] - left))

    def sample_precision(self, values: Array) -> Array:
        """S'PS times (samples, k)."""
        return _times(self._inverse, values) - self._solved @ (self._errors @ (self._solved.T @ values))


def _times(matrix: Array, values: Array) -> Array:
    """A product in the matrix's own precision, which spares a copy of it."""
    return (matrix @ values.astype(matrix.dtype, copy=False)).astype(np.float64, copy=False)
