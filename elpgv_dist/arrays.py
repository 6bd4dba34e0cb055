"""The names of array types, by what they hold; and the union of sets of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Indices = NDArray[np.int64]  # positions along an axis, such as genotype rows, markers or levels; and counts
Mask = NDArray[np.bool_]
Values = NDArray[np.float64]
Floats = NDArray[np.float32]
Texts = NDArray[np.object_]


def union(row_sets: Sequence[Indices]) -> Indices:
    """The sorted rows that are in any of some sorted sets."""
    present = np.zeros(max(int(rows[-1]) + 1 if len(rows) else 0 for rows in row_sets), bool)
    for rows in row_sets:
        present[rows] = True
    return np.flatnonzero(present)
