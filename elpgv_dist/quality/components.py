"""Principal components of the genotypes, as `plink2 --pca` defines them, from products with Z alone."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from elpgv_dist.arrays import Floats, Indices, Values, at_random
from elpgv_dist.clusters.progress import report
from elpgv_dist.engine.blocks import Operator
from elpgv_dist.engine.packed import Packed
from elpgv_dist.engine.scoring import by_rows
from elpgv_dist.engine.shards import Shards, fits_in_task
from elpgv_dist.engine.vectors import MOST_LANES
from elpgv_dist.engine.workspace import Workspace

_SPARE = 8
# Of a component's residual over its eigenvalue. Single precision allows about a tenth of this.
_TOLERANCE = 1e-4
# Each step passes twice over the genotypes.
_MOST_STEPS, _ROUGH_STEPS, ROUGH_SAMPLES = 100, 5, 8000


@dataclass(frozen=True, eq=False)
class Components:
    """`scores` (samples, k), each of variance 1, are the centred genotypes times `loadings` (markers, k)."""

    scores: Floats
    loadings: Floats


def principal_components(genotypes: Packed, count: int, workspace: Workspace, *, rough: bool = False) -> Components:
    """The leading eigenvectors of ZWZ', where W holds 1 / (ploidy p (1 - p)).

    `rough` ones take a few steps on a few thousand samples, and the other samples are projected.
    """
    label, everyone = f"{count} principal components", np.arange(genotypes.n_samples)
    rows = at_random(len(everyone), ROUGH_SAMPLES) if rough else everyone
    find = partial(_loadings, _weights(genotypes), count, _ROUGH_STEPS if rough else _MOST_STEPS)

    def on_shards() -> Floats:
        with Shards(genotypes, rows, workspace) as shards:
            return find(shards)

    if fits_in_task(
        len(rows), genotypes.n_markers, genotypes.dosages, workspace.memory - basis_bytes(len(rows), count)
    ):
        (loadings,) = workspace.run(label, [partial(_in_task, find, genotypes, rows)])
    else:
        loadings = workspace.remember(label, on_shards)
    return Components(
        by_rows("Projecting", partial(genotypes.multiply, loadings), everyone, workspace.runner), loadings
    )


def basis_bytes(samples: int, count: int) -> int:
    """The memory of the search, beside the genotypes."""
    return 56 * samples * _width(count)


def _width(count: int) -> int:
    return -(-(count + _SPARE) // MOST_LANES) * MOST_LANES


def _in_task(find: Callable[[Operator], Floats], genotypes: Packed, rows: Indices) -> Floats:
    return find(genotypes.load(rows))


def _weights(genotypes: Packed) -> Floats:
    """An array may hold other values than counts, and is then scaled by its own variances."""
    expected = genotypes.means * (1 - genotypes.means / genotypes.ploidy)
    variances = np.where(genotypes.variances <= 1.01 * genotypes.ploidy * expected, expected, genotypes.variances)
    return (1 / np.maximum(variances, 1e-12) / len(variances)).astype(np.float32)[:, None]


def _loadings(weights: Floats, count: int, steps: int, z: Operator) -> Floats:
    values, vectors = _eigenvectors(lambda block: z.multiply(weights * z.project(block)), z.n_samples, count, steps)
    loadings = np.zeros((z.n_markers, count), np.float32)  # zeros beyond the genotypes' rank
    loadings[:, : len(values)] = weights * z.project(vectors) * (np.sqrt(z.n_samples) / values)
    loadings *= np.where(np.sum(loadings.astype(np.float64) ** 3, axis=0) < 0, -1, 1)
    return loadings


def _eigenvectors(times: Callable[[Floats], Floats], size: int, count: int, steps: int) -> tuple[Values, Floats]:
    """Block Lanczos, restarted from the best two blocks of Ritz vectors whenever the basis has four."""
    width = _width(count)
    basis = images = np.empty((size, 0), np.float32)
    block = np.random.default_rng(0).standard_normal((size, width), np.float32)
    for step in range(steps):
        report(step / steps)
        if not (block := _orthonormal(_orthonormal(block, basis), basis)).size:
            break
        basis, images = np.hstack([basis, block]), np.hstack([images, times(block)])
        values, rotation = np.linalg.eigh((basis.T @ images).astype(np.float64))
        values, rotation = values[::-1], rotation[:, ::-1].astype(np.float32)
        vectors = basis @ rotation[:, :width]
        block = images @ rotation[:, :width] - vectors * values[:width].astype(np.float32)
        if (np.linalg.norm(block, axis=0) < _TOLERANCE * np.maximum(values[:width], 0.01 * values[0]))[:count].all():
            break
        if basis.shape[1] >= 4 * width:
            basis, images = basis @ rotation[:, : 2 * width], images @ rotation[:, : 2 * width]
    rank = min(count, int(np.sum(values > 1e-6 * values[0])))
    return values[:rank], np.ascontiguousarray(vectors[:, :rank])


def _orthonormal(block: Floats, basis: Floats) -> Floats:
    """An orthonormal basis of what the block adds to another."""
    block = block / np.maximum(np.linalg.norm(block, axis=0), np.float32(1e-30))
    block -= basis @ (basis.T @ block)
    sizes, directions = np.linalg.eigh((block.T @ block).astype(np.float64))
    kept = sizes > 1e-5
    return block @ (directions[:, kept] / np.sqrt(sizes[kept])).astype(np.float32)
