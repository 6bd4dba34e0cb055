"""The exact and the low-rank solver, as tasks. Large matrices pass between them through the work folder, in bands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.engine.workspace import Workspace, load_checkpoint, save_checkpoint
from elpgv_dist.genotypes.reading import spans
from elpgv_dist.methods.gblup import KernelFit, Spectrum, costs, fit_features, fit_kernel
from elpgv_dist.methods.gblup.lapack import decompose
from elpgv_dist.methods.protocol import Adjusted
from elpgv_dist.methods.rkhs.kernel import Floats, Landmarks, Rows, band_rows

if TYPE_CHECKING:
    from elpgv_dist.engine.packed import Packed

_SECONDS_A_TASK = 1.0
# The kernel's diagonal is 1. Directions far below that, as between clones, would only magnify rounding.
_SMALLEST_EIGENVALUE = 1e-3


class Solution(NamedTuple):
    """One column: its variances, the landmarks' weights, and the kernel times these for all the solver's rows."""

    fit: KernelFit
    weights: NDArray[np.float64]
    values: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Solver:
    """`rows` are the samples that any column trains on."""

    name: str
    genotypes: Packed
    rows: Rows
    n_landmarks: int
    folder: Path

    def write_landmarks(self, rows: Rows, markers: Rows, bandwidths: tuple[float, ...]) -> None:
        save_checkpoint(self.folder / "landmarks", Landmarks.of(self.genotypes, rows, markers, bandwidths))

    def landmarks(self) -> Landmarks:
        return load_checkpoint(self.folder / "landmarks")

    def score(self, rows: Rows, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """The kernel of other samples times (landmarks, columns) weights."""
        return self.landmarks().kernel(self.genotypes, rows) @ weights

    def _band_file(self, band: slice) -> Path:
        return self.folder / f"band-{band.start}"


class Exact(Solver):
    """Every row is a landmark. A band holds some rows of the kernel, up to the diagonal."""

    @property
    def _bands(self) -> list[slice]:
        return spans(len(self.rows), min(max(len(self.rows) // 8, 256), band_rows(len(self.rows))))

    def solve(self, workspace: Workspace, responses: Sequence[Adjusted]) -> list[Solution]:
        tasks = [partial(self._write_band, band) for band in self._bands]
        files = [self._band_file(band) for band in self._bands]
        workspace.run(f"Kernel for {self.name}", tasks, [float(band.stop) for band in self._bands], files)
        batches = self._sharing_batches(responses)
        if batches:
            workspace.run(
                f"Decomposing the kernel for {self.name}", [self._write_spectrum], files=[self.folder / "spectrum"]
            )
        alone = sorted(set(range(len(responses))).difference(*batches))
        fits = [partial(self._fit_alone, responses[k]) for k in alone]
        fits += [partial(self._fit_sharing, [responses[k] for k in batch]) for batch in batches]
        solutions = [solution for done in workspace.run(f"Fitting {self.name}", fits) for solution in done]
        return [solutions[place] for place in np.argsort(alone + [k for batch in batches for k in batch])]

    def _sharing_batches(self, responses: Sequence[Adjusted]) -> list[list[int]]:
        """The columns that gain by one decomposition of all rows. A column with uneven precisions needs its own."""
        count = len(self.rows)
        alone = np.array([costs.decomposition_seconds(len(response.rows)) for response in responses])
        sharing = np.array([costs.spectral_seconds(count, count - len(response.rows) + 1) for response in responses])
        even = np.array([np.ptp(response.precision) < 1e-9 for response in responses])
        chosen = np.flatnonzero(even & (sharing < 2 * alone))
        if np.sum(2 * alone[chosen] - sharing[chosen]) < 2 * costs.decomposition_seconds(count):
            return []
        size = int(np.clip(_SECONDS_A_TASK / sharing[chosen].max(), 1, 32))
        return [chosen[batch].tolist() for batch in spans(len(chosen), size)]

    def _write_band(self, band: slice) -> None:
        kernel = self.landmarks().take(slice(band.stop)).kernel(self.genotypes, self.rows[band])
        save_checkpoint(self._band_file(band), kernel)

    def _kernel(self, rows: Rows) -> Floats:
        kernel, positions = np.empty((len(rows), len(rows)), np.float32), np.searchsorted(self.rows, rows)
        for band in self._bands:
            first, last = np.searchsorted(positions, [band.start, band.stop])
            part = load_checkpoint(self._band_file(band))[positions[first:last] - band.start].take(positions[:last], 1)
            kernel[first:last, :last], kernel[:last, first:last] = part, part.T
        return kernel

    def _write_spectrum(self) -> None:
        save_checkpoint(self.folder / "spectrum", Spectrum.of(self._kernel(self.rows)))

    def _fit_sharing(self, responses: Sequence[Adjusted]) -> list[Solution]:
        fits = fit_kernel(load_checkpoint(self.folder / "spectrum"), self.rows, responses)
        return self._solutions(fits, np.column_stack([fit.weights for fit in fits]))

    def _fit_alone(self, response: Adjusted) -> list[Solution]:
        fits = fit_kernel(Spectrum.of(self._kernel(response.rows), response.precision), response.rows, [response])
        weights = np.zeros((len(self.rows), 1))
        weights[np.searchsorted(self.rows, response.rows), 0] = fits[0].weights
        return self._solutions(fits, weights)

    def _solutions(self, fits: Sequence[KernelFit], weights: NDArray[np.float64]) -> list[Solution]:
        values = np.zeros(weights.shape)
        for band in self._bands:
            part = load_checkpoint(self._band_file(band)).astype(np.float64)
            values[band] += part @ weights[: band.stop]
            values[: band.start] += part[:, : band.start].T @ weights[band]
        return list(map(Solution, fits, weights.T.copy(), values.T.copy()))


class LowRank(Solver):
    """Nystrom's approximation K = F F', with F the kernel to the landmarks, whitened. A band holds some rows of F."""

    @property
    def _bands(self) -> list[slice]:
        return spans(len(self.rows), band_rows(self.n_landmarks))

    def solve(self, workspace: Workspace, responses: Sequence[Adjusted]) -> list[Solution]:
        label = f"Decomposing the kernel for {self.name}"
        (rank,) = workspace.run(label, [self._write_whitening], files=[self.folder / "whitening"])
        tasks = [partial(self._write_band, band) for band in self._bands]
        workspace.run(f"Kernel for {self.name}", tasks, files=[self._band_file(band) for band in self._bands])
        return workspace.run(f"Fitting {self.name}", [partial(self._fit, response, rank) for response in responses])

    def _write_whitening(self) -> int:
        for band in self._bands:  # another processor may give eigenvectors of other signs than earlier bands had
            self._band_file(band).unlink(missing_ok=True)
        values, vectors = decompose(self.landmarks().own_kernel())
        kept = values > _SMALLEST_EIGENVALUE
        save_checkpoint(self.folder / "whitening", vectors[:, kept] / np.sqrt(values[kept]))
        return int(kept.sum())

    def _write_band(self, band: slice) -> None:
        kernel = self.landmarks().kernel(self.genotypes, self.rows[band])
        save_checkpoint(self._band_file(band), kernel @ load_checkpoint(self.folder / "whitening"))

    def _fit(self, response: Adjusted, rank: int) -> Solution:
        features = _Features({band.start: self._band_file(band) for band in self._bands}, (len(self.rows), rank))
        (fit,) = fit_features(cast("Any", features), self.rows, [response])
        values = np.concatenate([load_checkpoint(path) @ fit.weights for path in features.files.values()])
        return Solution(fit, load_checkpoint(self.folder / "whitening") @ fit.weights, values)


@dataclass(frozen=True)
class _Features:
    """A matrix on disk, of which sorted rows can be read. `files` holds its bands, by their first rows."""

    files: dict[int, Path]
    shape: tuple[int, int]

    def __getitem__(self, positions: Rows) -> Floats:
        parts = np.split(positions, np.searchsorted(positions, list(self.files)[1:]))
        bands = zip(self.files.items(), parts, strict=True)
        return np.concatenate([load_checkpoint(path)[part - start] for (start, path), part in bands if len(part)])
