"""Missing calls for the members that are not linear.

Which calls are missing follows the chip and the batch. A marker's mean in their place is a value that no call has, so
a tree or a kernel would learn the batch from it. These members treat a missing call as a draw from the marker's calls.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from elpgv_dist.arrays import Array, Floats, Indices, Mask, Values
from elpgv_dist.engine.patterns import MISSING
from elpgv_dist.genotypes.source import spans
from elpgv_dist.methods.samples import piece_rows

if TYPE_CHECKING:
    from elpgv_dist.engine.packed import Packed

_QUANTILES = 256


def with_gaps(genotypes: Packed, markers: Indices, rows: Indices) -> Floats:
    """The centred genotypes as (markers, rows), with NaN for a missing call."""
    values = genotypes.decode(markers, rows)
    for lines, gaps in _gaps(genotypes, markers, rows):
        values[lines] = np.where(gaps, np.float32("nan"), values[lines])
    return values


def _gaps(genotypes: Packed, markers: Indices, rows: Indices) -> Iterator[tuple[Indices, Mask]]:
    """The places of the markers that lack any call, some at a time, and which of the rows lack them."""
    incomplete = np.flatnonzero(genotypes.marker_counts[markers, MISSING])
    for span in spans(len(incomplete), piece_rows(2 * len(rows))):
        calls = genotypes.raw(markers[incomplete[span]], rows)
        yield incomplete[span], np.isnan(calls) if genotypes.dosages else calls < 0


def missing_squares(genotypes: Packed, markers: Indices, variances: Values, rows: Indices) -> Values:
    """What each row's missing calls would add to z'z, on average."""
    return sum((variances[lines] @ gaps for lines, gaps in _gaps(genotypes, markers, rows)), np.zeros(len(rows)))


@dataclass(frozen=True, eq=False)
class CallDistribution:
    """The centred calls of some `markers` in a training set, as (markers, evenly spaced `quantiles`)."""

    markers: Indices
    quantiles: Floats

    @classmethod
    def of(cls, genotypes: Packed, markers: Indices, rows: Indices) -> Self:
        quantiles, shares = np.empty((len(markers), _QUANTILES), np.float32), (np.arange(_QUANTILES) + 0.5) / _QUANTILES
        for span in spans(len(markers), piece_rows(len(rows))):
            ordered = np.sort(with_gaps(genotypes, markers[span], rows))  # NaN sorts last
            places = np.outer(np.isfinite(ordered).sum(axis=1), shares).astype(np.int64)
            quantiles[span] = np.nan_to_num(np.take_along_axis(ordered, places, axis=1))
        return cls(markers, quantiles)

    def filled(self, genotypes: Packed, rows: Indices) -> Floats:
        """Centred genotypes as (rows, markers), with draws for the gaps. A sample's own calls seed its draws."""
        values = np.ascontiguousarray(with_gaps(genotypes, self.markers, rows).T)
        for sample in np.flatnonzero(np.isnan(values).any(axis=1)):
            row = values[sample]
            gaps = np.flatnonzero(np.isnan(row))
            random = np.random.default_rng(zlib.crc32(np.packbits(row > 0).tobytes() + gaps.tobytes()))
            row[gaps] = self.quantiles[gaps, random.integers(_QUANTILES, size=len(gaps))]
        return values

    def share_at_most(self, markers: Indices, thresholds: Array) -> Values:
        """For each of some markers, the share of its calls that don't exceed a threshold."""
        return np.mean(self.quantiles[np.searchsorted(self.markers, markers)] <= thresholds[:, None], axis=1)
