"""Where each marker lies along the axis of a plot."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Indices, Values


@dataclass(frozen=True, eq=False)
class Genome:
    """Each marker's place from 0 to 1 and its chromosome's number; the `names` of places; and the axis's `label`."""

    places: Values
    chromosomes: Indices
    names: dict[float, str]
    label: str


def lay_out(variants: pd.DataFrame) -> Genome:
    """Put the chromosomes end to end, and markers with no position after them. Without a map, keep the file's order."""
    positions = variants["position"].to_numpy(np.float64, copy=True)
    unplaced, count = positions <= 0, len(variants)
    if unplaced.mean() > 0.5:
        names = {(k + 0.5) / count: f"{k + 1:,}" for k in np.linspace(0, count - 1, 5).astype(int).tolist()}
        places = (np.arange(count) + 0.5) / count
        return Genome(places, np.zeros(count, np.int64), names, "Marker, in the order of the file")
    codes, contigs = pd.factorize(variants["contig"])
    codes[unplaced] = len(contigs)
    lengths = np.zeros(len(contigs) + 1)
    np.maximum.at(lengths, codes, positions)
    lengths[-1] = lengths.sum() * unplaced.mean()
    positions[unplaced] = np.linspace(0, lengths[-1], unplaced.sum())
    starts, total = np.cumsum(lengths) - lengths, lengths.sum()
    middles = ((starts + lengths / 2) / total).tolist()
    names = {at: str(name) for at, name, size in zip(middles, [*contigs, "unplaced"], lengths, strict=True) if size}
    return Genome((starts[codes] + positions) / total, np.cumsum(lengths > 0)[codes] - 1, names, "Chromosome")
