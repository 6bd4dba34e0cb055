"""Covariances between samples, each a function of ZZ'; and ZZ' itself, which a run computes once for them all."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np

from elpgv_dist.arrays import Floats, Indices, Values
from elpgv_dist.engine.kinship import cross_product, lower_tiles, tile_costs, tile_edge
from elpgv_dist.engine.workspace import Workspace, save_checkpoint
from elpgv_dist.runtime.files import load_checkpoint
from elpgv_dist.runtime.fingerprints import fingerprint

if TYPE_CHECKING:
    from elpgv_dist.engine.kinship_store import StoredKinship
    from elpgv_dist.engine.packed import Packed


class Covariance(Protocol):
    def __call__(self, products: Floats, left: Values, right: Values) -> Floats:
        """Turn a block of ZZ', which may be overwritten, into covariances. Each side's z'z is given too."""


@dataclass(frozen=True)
class VanRaden:
    """VanRaden's kinship, ZZ' / `scale`."""

    scale: float

    def __call__(self, products: Floats, left: Values, right: Values) -> Floats:
        return np.divide(products, np.float32(self.scale), out=products)


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The mean of exp(-h d / `median`) over the `bandwidths` h, where d is the squared distance between genotypes."""

    bandwidths: Values
    median: float

    def __call__(self, products: Floats, left: Values, right: Values) -> Floats:
        distances = squared_distances(products, left, right)
        total, term = np.zeros_like(distances), np.empty_like(distances)
        for bandwidth in self.bandwidths:
            total += np.exp(np.multiply(distances, np.float32(-bandwidth / self.median), out=term), out=term)
        total /= len(self.bandwidths)
        return total


def squared_distances(products: Floats, left: Values, right: Values) -> Floats:
    """|x - z|^2 = x'x + z'z - 2 x'z, in place of the products."""
    products *= -2
    products += left.astype(np.float32)[:, None]
    products += right.astype(np.float32)
    return np.maximum(products, 0, out=products)


@dataclass(frozen=True, eq=False)
class CrossProducts:
    """ZZ' for some sorted rows, as tiles in the work folder. `lengths` is its diagonal."""

    rows: Indices
    folder: Path
    lengths: Values

    @classmethod
    def compute(cls, genotypes: Packed, rows: Indices, markers: Indices | None, workspace: Workspace) -> Self:
        """Write the tiles, unless the run has them already. With `markers`, the products are over those alone."""
        workspace = workspace.within(f"products-{fingerprint(rows, markers)}")
        products = cls(rows, workspace.folder, np.empty(0))
        tasks = [partial(products._write, genotypes, markers, number) for number in range(len(products._tiles))]
        files = [products.folder / str(number) for number in range(len(tasks))]
        diagonals = workspace.run("Kinship", tasks, tile_costs(products._tiles), files)
        return replace(products, lengths=np.concatenate(diagonals))

    @property
    def _tiles(self) -> list[tuple[slice, slice]]:
        return lower_tiles(len(self.rows), tile_edge(len(self.rows)))

    def _write(self, genotypes: Packed, markers: Indices | None, number: int) -> Values:
        band, other = self._tiles[number]
        tile = cross_product(genotypes, self.rows[band], None if band == other else self.rows[other], markers)
        save_checkpoint(self.folder / str(number), tile)
        return tile.diagonal().astype(np.float64) if band == other else np.empty(0)

    def _blocks(self, covariance: Covariance, rows: Indices) -> Iterator[tuple[slice, slice, Floats]]:
        """The covariances among some of the rows, on and below the diagonal, with their places among those rows."""
        wanted = np.isin(self.rows, rows)
        before, lengths = np.concatenate([[0], np.cumsum(wanted)]), self.lengths[wanted]
        for number, (band, other) in enumerate(self._tiles):
            tile = load_checkpoint(self.folder / str(number))[wanted[band]].compress(wanted[other], axis=1)
            down, across = (slice(before[part.start], before[part.stop]) for part in (band, other))
            yield down, across, covariance(tile, lengths[down], lengths[across])

    def matrix(self, covariance: Covariance, rows: Indices) -> Floats:
        """The covariances among some of the rows."""
        matrix = np.empty((len(rows), len(rows)), np.float32)
        for down, across, block in self._blocks(covariance, rows):
            matrix[down, across], matrix[across, down] = block, block.T
        return matrix

    def times(self, covariance: Covariance, weights: Values) -> Values:
        """The covariances among all the rows, times (rows, k)."""
        values = np.zeros(weights.shape)
        for down, across, block in self._blocks(covariance, self.rows):
            values[down] += block @ weights[across]
            if down != across:
                values[across] += block.T @ weights[down]
        return values


def stored_matrix(stored: StoredKinship, covariance: Covariance, rows: Indices) -> Floats:
    """The covariances among some rows, from a kinship that `elpgv kinship` stored."""
    products = stored.load(rows)
    products *= stored.scale
    return covariance(products, products.diagonal().astype(np.float64), products.diagonal().astype(np.float64))
