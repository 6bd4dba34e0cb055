"""The Gaussian kernel between any samples and some training samples, the *landmarks*; and the model built on it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.arrays import Array, Floats, Indices, Values, evenly
from elpgv_dist.engine import codes
from elpgv_dist.engine.packed import Packed
from elpgv_dist.engine.patterns import GROUP, MISSING
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.source import spans
from elpgv_dist.methods.missing_calls import missing_squares
from elpgv_dist.mixed.covariances import Gaussian, squared_distances

STEP_MARKERS = 1024
_MEDIAN_OF = 512
_PANEL = 32


def band_rows(n_landmarks: int) -> int:
    """How many samples to compare with the landmarks at once."""
    return int(np.clip(2**22 // n_landmarks, 256, 2048))


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Their genotypes at `markers`, and the covariance.

    Hard `calls` are (markers / 4, landmarks) with two bits each,
    and `levels` is (markers, 4): each code's centred value. Dosages are int16 (markers, landmarks), centred, in units
    of `levels`, which is then (markers, 1).

    Distances are those expected over the missing calls: each adds its marker's entry in `variances` to the sample's
    squared length. `missing_squares` holds those sums for the landmarks.
    """

    markers: Indices
    calls: Array
    levels: Floats
    covariance: Gaussian
    variances: Values
    missing_squares: Values

    @classmethod
    def of(cls, genotypes: Packed, rows: Indices, markers: Indices, bandwidths: tuple[float, ...]) -> Self:
        """Take these samples as landmarks. The median is over the unequal pairs of up to 512 of them."""
        calls, levels = (_quantised if genotypes.dosages else _two_bit)(genotypes, rows, markers)
        covariance, variances = Gaussian(np.array(bandwidths, np.float64), 1.0), genotypes.call_variances[markers]
        landmarks = cls(
            markers, calls, levels, covariance, variances, missing_squares(genotypes, markers, variances, rows)
        )
        some = landmarks.take(evenly(len(rows), _MEDIAN_OF))
        distances = squared_distances(*some._products(some._decode, some.missing_squares))[
            np.triu_indices(some.count, 1)
        ]
        distances = distances[distances > 1e-4 * distances.max(initial=0)]
        median = float(np.median(distances)) if len(distances) else 1.0
        return replace(landmarks, covariance=replace(landmarks.covariance, median=median))

    @property
    def count(self) -> int:
        return self.calls.shape[1]

    def take(self, chosen: Indices | slice) -> Self:
        return replace(self, calls=self.calls[:, chosen], missing_squares=self.missing_squares[chosen])

    def kernel(self, genotypes: Packed, rows: Indices) -> Floats:
        """(rows, landmarks). BLAS rounds a short or ragged product differently, so the rows are padded."""
        padding = -len(rows) % _PANEL

        def decode(span: slice) -> Floats:
            values = genotypes.decode(self.markers[span], rows)
            return np.pad(values, ((0, 0), (0, padding))) if padding else values

        missing = np.pad(missing_squares(genotypes, self.markers, self.variances, rows), (0, padding))
        return self.covariance(*self._products(decode, missing))[: len(rows)]

    def own_kernel(self) -> Floats:
        """(landmarks, landmarks)."""
        return self.covariance(*self._products(self._decode, self.missing_squares))

    def _decode(self, span: slice) -> Floats:
        levels = self.levels[span]
        if self.calls.dtype == np.int16:
            return self.calls[span] * levels
        groups = np.ascontiguousarray(self.calls[span.start // GROUP : -(-span.stop // GROUP)])
        return codes.decode(groups, np.arange(len(levels)), levels)

    def _products(self, decode: Callable[[slice], Floats], missing: Values) -> tuple[Floats, Values, Values]:
        """Some samples' products with the landmarks, and both sides' squared lengths."""
        products = np.zeros((len(missing), self.count), np.float32)
        term, left_norms, right_norms = np.empty_like(products), missing.copy(), self.missing_squares.copy()
        for span in spans(len(self.markers), STEP_MARKERS):
            right = self._decode(span)
            left = right if decode == self._decode else decode(span)
            products += np.matmul(left.T, right, out=term)
            left_norms += _squared_lengths(left)
            right_norms += _squared_lengths(right)
        return products, left_norms, right_norms


def _squared_lengths(z: Floats) -> Values:
    """In short float32 sums, whose rounding hardly depends on how many samples are scored together."""
    return np.sum([np.einsum("ms,ms->s", z[part], z[part]) for part in spans(len(z), 64)], axis=0, dtype=np.float64)


def _two_bit(genotypes: Packed, rows: Indices, markers: Indices) -> tuple[NDArray[np.uint8], Floats]:
    calls, levels = np.zeros((-(-len(markers) // GROUP), len(rows)), np.uint8), np.zeros((len(markers), 4), np.float32)
    for span in spans(len(markers), STEP_MARKERS):
        codes.encode(genotypes.raw(markers[span], rows), calls[span.start // GROUP :])
    levels[:, :MISSING] = np.arange(MISSING) - genotypes.means[markers, None]
    return calls, levels


def _quantised(genotypes: Packed, rows: Indices, markers: Indices) -> tuple[NDArray[np.int16], Floats]:
    calls, levels = np.empty((len(markers), len(rows)), np.int16), np.empty((len(markers), 1), np.float32)
    for span in spans(len(markers), STEP_MARKERS):
        z = genotypes.decode(markers[span], rows)
        levels[span] = np.maximum(np.abs(z).max(axis=1, keepdims=True), 1e-20) / np.iinfo(np.int16).max
        calls[span] = np.rint(z / levels[span])
    return calls, levels


@dataclass(frozen=True, eq=False)
class KernelModel:
    """A genetic value is `offset` plus the sample's kernel with each landmark times that landmark's weight."""

    kind: ClassVar[str] = "kernel"
    landmarks: Landmarks
    weights: Values
    offset: float

    def score(self, genotypes: Packed, rows: Indices) -> Values:
        values = np.empty(len(rows))
        for band in spans(len(rows), band_rows(self.landmarks.count)):
            values[band] = self.landmarks.kernel(genotypes, rows[band]) @ self.weights
        return values + self.offset

    def arrays(self) -> dict[str, Array]:
        own = self.landmarks
        return {
            "markers": own.markers,
            "bandwidths": own.covariance.bandwidths,
            "median": np.array([own.covariance.median]),
            "offset": np.array([self.offset]),
            "variances": own.variances,
            "training_missing_squares": own.missing_squares,
            "training_calls": own.calls,
            "training_levels": own.levels,
            "training_weights": self.weights,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        names = "markers", "training_calls", "training_levels", "bandwidths", "median", "training_weights", "offset"
        markers, calls, levels, bandwidths, median, weights, offset = (np.asarray(arrays[name]) for name in names)
        lines, width = (len(markers), 1) if calls.dtype == np.int16 else (-(-len(markers) // GROUP), 4)
        # Kernels of format versions 1 and 2 were fitted with nothing added for a missing call.
        variances = np.asarray(arrays.get("variances", np.zeros(len(markers))))
        missing = np.asarray(arrays.get("training_missing_squares", np.zeros(len(weights))))
        shapes = calls.shape, levels.shape, variances.shape, missing.shape
        if shapes != ((lines, len(weights)), (len(markers), width), markers.shape, weights.shape):
            raise InputError("the stored kernel model is damaged; copy the model again, or fit again")
        return cls(
            Landmarks(markers, calls, levels, Gaussian(bandwidths, median.item()), variances, missing),
            weights,
            offset.item(),
        )
