"""What the engine needs of any genotypes: their labels, and blocks that a worker can read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import pandas as pd

from elpgv_dist.arrays import Array, Texts


class Source(Protocol):
    """Genotypes that can be read in any rectangle: a store, a Dataset, a bed file."""

    @property
    def samples(self) -> Texts:
        """Unique sample IDs, as text."""

    @property
    def variants(self) -> pd.DataFrame:
        """Columns `id`, `contig`, `position`, `ref` and `alt`; "" or 0 where unknown. `alt` is counted."""

    @property
    def ploidy(self) -> int:
        """The highest count or dosage that a call can have."""

    @property
    def dosages(self) -> bool:
        """True if blocks hold float32 with NaN for missing, False if int8 counts with -1 for missing."""

    @property
    def chunks(self) -> tuple[int, int]:
        """The variants and samples of the smallest block that is cheap to read."""

    @property
    def fingerprint(self) -> str | None:
        """Changes whenever the content does; None if only reading the content could tell."""

    @property
    def description(self) -> dict[str, Any]:
        """How the files were read, for the summary."""

    def block(self, variants: slice, samples: slice) -> Callable[[], Array]:
        """A small picklable call that reads one (variants, samples) block, wherever it runs."""
