"""The Gaussian kernel on the mixed model's solvers: exact, or of low rank."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from elpgv_dist.arrays import Indices, Values
from elpgv_dist.columns import Adjusted, Column, Response
from elpgv_dist.engine.packed import Packed
from elpgv_dist.engine.workspace import Workspace, save_checkpoint
from elpgv_dist.genotypes.source import spans
from elpgv_dist.methods.rkhs.kernel import Landmarks, band_rows
from elpgv_dist.methods.samples import adjusted_of
from elpgv_dist.mixed.covariances import CrossProducts, Gaussian
from elpgv_dist.mixed.dense import dual_matrix, fit_dense
from elpgv_dist.mixed.lapack import decompose
from elpgv_dist.mixed.model import GENETIC
from elpgv_dist.mixed.plan import DensePlan
from elpgv_dist.mixed.reml import DenseFit, Variances, fit_features
from elpgv_dist.phenotypes.records import Design
from elpgv_dist.runtime.files import load_checkpoint

# The kernel's diagonal is 1. Directions far below that, as between clones, would only magnify rounding.
_SMALLEST_EIGENVALUE = 1e-3


class KernelFit(NamedTuple):
    """One column: its variances, the landmarks' weights, and the kernel times these for all the training rows."""

    variances: Variances
    weights: Values
    values: Values


def fit_exact(
    name: str,
    products: CrossProducts,
    covariance: Gaussian,
    columns: Sequence[Column],
    plan: DensePlan,
    workspace: Workspace,
) -> list[KernelFit]:
    """Every training sample is a landmark, and each column's records are its adjusted phenotypes."""
    rows, kernels = products.rows, {GENETIC: partial(products.matrix, covariance)}
    means = [replace(column, response=_as_records(column, rows), adjusted=None) for column in columns]
    variances, duals = zip(*fit_dense(name, kernels, means, plan, partial(_duals, rows), workspace), strict=True)
    (values,) = workspace.run(f"Values of {name}", [partial(products.times, covariance, np.column_stack(duals))])
    return list(map(KernelFit, variances, duals, values.T))


def _as_records(column: Column, rows: Indices) -> Response:
    adjusted, weight = adjusted_of(column), np.ones(len(rows))
    training = np.isin(rows, adjusted.rows)
    weight[training] = adjusted.precision
    design = Design(column.response.design.n_genotyped, rows.astype(np.int32), weight, np.empty((len(rows), 0)))
    return Response(design, training, adjusted.values)


def _duals(rows: Indices, _: Sequence[Column], fits: Sequence[DenseFit]) -> list[tuple[Variances, Values]]:
    return list(zip((fit.variances for fit in fits), dual_matrix(fits, rows).T.copy(), strict=True))


@dataclass(frozen=True, eq=False)
class LowRank:
    """Nystrom's approximation K = F F', with F the kernel of the training `rows` to the landmarks, whitened.

    F passes between tasks through the work folder, in bands of rows.
    """

    genotypes: Packed
    rows: Indices
    landmarks: Path
    n_landmarks: int
    folder: Path

    @property
    def _bands(self) -> dict[Path, slice]:
        return {self.folder / f"band-{band.start}": band for band in spans(len(self.rows), band_rows(self.n_landmarks))}

    def fit(self, name: str, columns: Sequence[Column], workspace: Workspace) -> list[KernelFit]:
        label = f"Decomposing the kernel of {name}"
        (rank,) = workspace.run(label, [self._write_whitening], files=[self.folder / "whitening"])
        tasks = [partial(self._write_band, file, band) for file, band in self._bands.items()]
        workspace.run(f"Kernel of {name}", tasks, files=list(self._bands))
        return workspace.run(name, [partial(self._fit, adjusted_of(column), rank) for column in columns])

    def _write_whitening(self) -> int:
        for file in self._bands:  # another processor may give eigenvectors of other signs than earlier bands had
            file.unlink(missing_ok=True)
        values, vectors = decompose(load_checkpoint(self.landmarks).own_kernel())
        kept = values > _SMALLEST_EIGENVALUE
        save_checkpoint(self.folder / "whitening", vectors[:, kept] / np.sqrt(values[kept]))
        return int(kept.sum())

    def _write_band(self, file: Path, band: slice) -> None:
        landmarks: Landmarks = load_checkpoint(self.landmarks)
        kernel = landmarks.kernel(self.genotypes, self.rows[band])
        save_checkpoint(file, kernel @ load_checkpoint(self.folder / "whitening"))

    def _fit(self, response: Adjusted, rank: int) -> KernelFit:
        training = np.isin(self.rows, response.rows)
        bands = (load_checkpoint(file)[training[band]] for file, band in self._bands.items())
        variances, effects = fit_features(bands, rank, response)
        values = np.concatenate([load_checkpoint(file) @ effects for file in self._bands])
        return KernelFit(variances, load_checkpoint(self.folder / "whitening") @ effects, values)
