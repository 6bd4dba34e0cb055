"""The names of array types, by what they hold."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Indices = NDArray[np.int64]  # positions along an axis, such as genotype rows, markers or levels; and counts
Mask = NDArray[np.bool_]
Values = NDArray[np.float64]
Floats = NDArray[np.float32]
Texts = NDArray[np.object_]
