"""Small pieces shared by the methods that regress `Column.adjusted`."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

from elpgv_dist.arrays import Array, Values
from elpgv_dist.columns import Adjusted, Column
from elpgv_dist.errors import InputError

DECODED_BYTES = 2**24
SECONDS_A_DECODED_CALL = 1.5e-9


def adjusted_of(column: Column) -> Adjusted:
    """The column's adjusted phenotypes, which every method that does not fit the records itself is given."""
    assert column.adjusted is not None
    return column.adjusted


def part_of(response: Adjusted, chosen: Array | slice) -> Adjusted:
    """Some of a response's samples, chosen by their positions in it."""
    return Adjusted(response.rows[chosen], response.values[chosen], response.precision[chosen])


def standardised(response: Adjusted) -> tuple[Values, float, float]:
    """The values at weighted mean 0 and variance 1, with that mean and standard deviation. A constant gives zeros."""
    mean = float(np.average(response.values, weights=response.precision))
    deviations = response.values - mean
    spread = float(np.sqrt(np.average(deviations**2, weights=response.precision)))
    if spread <= 1e-12 * abs(mean):
        return np.zeros_like(deviations), mean, 0.0
    return deviations / spread, mean, spread


def piece_rows(n_markers: int) -> int:
    """How many samples to decode at once, at so many markers."""
    return max(DECODED_BYTES // (4 * max(n_markers, 1)), 16)


def seed_for(column: Column, method: str) -> int:
    """A seed of 31 bits, which any library takes, for one method on one column."""
    return int(np.random.SeedSequence([column.seed, zlib.crc32(method.encode())]).generate_state(1)[0] >> 1)


def check_setting(method: Any, setting: str, valid: bool, wanted: str) -> None:
    """Refuse a method's setting, and say what it should be."""
    if not valid:
        raise InputError(f"{method.name}: {setting} must be {wanted}, not {getattr(method, setting)!r}")
