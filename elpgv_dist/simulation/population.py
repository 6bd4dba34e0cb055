"""A simulated population, as a source of genotypes whose blocks are made inside the tasks that need them."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from elpgv_dist import limits
from elpgv_dist.arrays import Array, Indices, Texts
from elpgv_dist.errors import InputError, check_count
from elpgv_dist.genotypes.source import Source
from elpgv_dist.runtime.fingerprints import fingerprint
from elpgv_dist.simulation import kernels

# Raise this when a seed comes to give other genotypes, so that no cache of the old ones is used.
MODEL_VERSION = 1
# A chromosome is one Morgan long, or shorter if that would leave its markers further apart than this.
WIDEST_SPACING = 0.0025
BASES_PER_MORGAN = 100_000_000


@dataclass(frozen=True)
class Population:
    """Diploid full-sib families with markers in LD or, if `independent`, unrelated samples and unlinked markers.

    It holds only these settings. A call depends on the seed, its marker and its sample, never on the block.
    """

    n_samples: int
    n_variants: int
    seed: int
    chromosomes: int = 20
    family_size: int = 10
    independent: bool = False
    missing_rate: float = 0.0
    dosages: bool = False

    def __post_init__(self) -> None:
        check_count("--samples", self.n_samples, 2, limits.SIMULATED_SAMPLES)
        check_count("--variants", self.n_variants, 1, limits.SIMULATED_MARKERS)
        check_count("--chromosomes", self.chromosomes, 1, limits.SIMULATED_MARKERS)
        check_count("--family-size", self.family_size, 1, limits.SIMULATED_SAMPLES)
        if not 0 <= self.missing_rate < 1:
            raise InputError(f"--missing-rate is a share, at least 0 and below 1, not {self.missing_rate}")

    def source(self) -> Source:
        """The labels, and blocks that are made where they are read."""
        family = np.arange(self.n_samples) // (1 if self.independent else self.family_size)
        contigs, positions = self._map(np.arange(self.n_variants))
        names = np.array([str(contig + 1) for contig in range(contigs[-1] + 1)], dtype=object)
        columns = {"id": _names("snp", self.n_variants), "contig": names[contigs], "position": positions}
        return Source(
            _names("S", self.n_samples),
            pd.DataFrame({**columns, "ref": "A", "alt": "G"}),
            partial(partial, self._observed),
            dosages=self.dosages,
            chunks=(min(self.n_variants, 256), min(self.n_samples, 8192)),
            fingerprint=fingerprint(self, MODEL_VERSION),
            description={"format": "simulated", **asdict(self)},
            families=_names("F", family[-1] + 1)[family],
        )

    def calls(self, markers: Indices, samples: slice = slice(None)) -> NDArray[np.int8]:
        """The true allele counts of sorted markers, with nothing missing or blurred."""
        rows = range(self.n_samples)[samples]
        calls = np.empty((len(markers), len(rows)), dtype=np.int8)
        if self.independent:
            kernels.independent_calls(self._key, markers, rows.start, calls)
        else:
            contigs, positions = self._map(markers)
            places = positions / BASES_PER_MORGAN
            kernels.family_calls(self._key, markers, contigs, places, rows.start, self.family_size, calls)
        return calls

    @property
    def _key(self) -> np.uint64:
        return np.random.SeedSequence(self.seed).generate_state(1, np.uint64)[0]

    def _map(self, markers: Indices) -> tuple[Indices, Indices]:
        """The chromosome, from 0, and the position of evenly spaced markers."""
        count = min(self.chromosomes, self.n_variants)
        contigs = markers * count // self.n_variants
        firsts = -(-contigs * self.n_variants // count)
        spacing = max(1, round(BASES_PER_MORGAN * min(WIDEST_SPACING, count / self.n_variants)))
        return contigs, (markers - firsts + 1) * spacing

    def _observed(self, variants: slice, samples: slice) -> Array:
        markers, first = np.arange(*variants.indices(self.n_variants)), samples.indices(self.n_samples)[0]
        values: Array = self.calls(markers, samples)
        if self.dosages:
            means = kernels.expected_calls(self._key, markers, not self.independent)
            values = kernels.blur(self._key, markers, means, first, values)
        if self.missing_rate:
            missing = np.float32(np.nan) if self.dosages else np.int8(-1)
            kernels.hide(self._key, markers, first, self.missing_rate, missing, values)
        return values


def _names(prefix: str, count: int) -> Texts:
    width = len(str(count))
    return np.array([f"{prefix}{number:0{width}d}" for number in range(1, count + 1)], dtype=object)
