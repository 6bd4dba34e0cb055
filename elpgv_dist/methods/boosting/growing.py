"""Grow one column's trees with LightGBM. Importing this module imports LightGBM, which is slow."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import lightgbm
import numpy as np

from elpgv_dist.arrays import Array, Indices
from elpgv_dist.clusters.progress import report
from elpgv_dist.methods.samples import piece_rows

if TYPE_CHECKING:
    from elpgv_dist.columns import Adjusted
    from elpgv_dist.engine.packed import Packed
    from elpgv_dist.methods.boosting.method import Boosting
    from elpgv_dist.methods.missing_calls import CallDistribution


class _Pieces(lightgbm.Sequence):
    """Samples by markers, decoded a piece at a time. LightGBM reads single rows in order, and then whole pieces."""

    def __init__(self, genotypes: Packed, calls: CallDistribution, rows: Indices) -> None:
        self._genotypes, self._calls, self._rows = genotypes, calls, rows
        self.batch_size = piece_rows(len(calls.markers))
        self._start, self._piece = -1, np.empty(0)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Array:
        if isinstance(index, slice):
            return self._calls.filled(self._genotypes, self._rows[index])
        offset = index % self.batch_size
        if (start := index - offset) != self._start:
            self._start, self._piece = start, self[start : start + self.batch_size]
        return self._piece[offset].astype(np.float64)


def _parameters(settings: Boosting, samples: int, markers: int, seed: int) -> dict[str, Any]:
    return {
        "objective": "regression",
        "num_leaves": settings.leaves,
        "learning_rate": settings.learning_rate,
        "feature_fraction": max(settings.marker_share, min(3 / markers, 1)),
        "min_data_in_leaf": int(np.clip(samples // 20, 2, 20)),
        "boost_from_average": False,
        "seed": seed,
        "deterministic": True,
        "num_threads": 1,
        "verbosity": -1,
        "metric": "None",
        # Genotypes are dense and take few values, so a few samples show the bins, and nothing can be bundled.
        "max_bin": 15,
        "min_data_in_bin": 1,
        "bin_construct_sample_cnt": int(np.clip(samples // 10, 256, 1024)),
        "enable_bundle": False,
        "is_enable_sparse": False,
        "feature_pre_filter": False,
        "use_missing": False,
        # By columns, consecutive samples wait on the same three bins, which takes nearly twice as long.
        "force_row_wise": True,
    }


def grow(
    settings: Boosting, genotypes: Packed, calls: CallDistribution, response: Adjusted, seed: int
) -> lightgbm.Booster:
    """Fit a response that has mean 0 and variance 1 to the centred genotypes at the markers of `calls`."""
    parameters = _parameters(settings, len(response.rows), len(calls.markers), seed)
    pieces = _Pieces(genotypes, calls, response.rows)
    # A dataset built in pieces ignores `verbosity` and prints warnings, unless this thread has been quietened before.
    lightgbm.Dataset(np.zeros((1, 1)), params={"verbosity": -1, "num_threads": 1}).construct()
    dataset = lightgbm.Dataset(
        pieces if len(pieces) > pieces.batch_size else pieces[:],
        label=response.values,
        weight=response.precision,
        params=parameters,
    )
    booster = lightgbm.Booster(parameters, dataset)
    for tree in range(settings.trees):
        report(tree / settings.trees)
        booster.update()
    return booster
