"""Whether the rows of a table are markers or samples, where its headings don't say."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from elpgv_dist.arrays import Array

_MARKER = re.compile(
    r"rs\d|.*snp|.*marker|mrk|locus|variant|m[_.]?\d+$|ax-\d|d\d+mit\d|chr\w+[_:.]\d|\w*\d[_:]\d{4,}($|[_:][ACGT])",
    re.IGNORECASE,
)
_SAMPLE = re.compile(
    r"(sample|line|ind|indiv|individual|animal|taxa|id|geno|genotype|acc|clone)[_. -]?\d", re.IGNORECASE
)
# How many times more the means must vary along one side than along the other for that side to be the markers.
_CLEAR_RATIO = 4
_FEWEST = 10


def by_known_markers(rows: Sequence[str], columns: Sequence[str], markers: Sequence[str]) -> bool | None:
    """True if the rows have some of these markers' names, False if the columns have; None if both or neither."""
    in_rows, in_columns = (not set(markers).isdisjoint(names) for names in (rows, columns))
    return None if in_rows == in_columns else in_rows


def by_appearance(rows: Sequence[str], columns: Sequence[str], example: Array) -> bool | None:
    """True if the rows look like markers, by their names or else by some of their values (NaN is missing).

    Markers differ in allele frequency far more than samples differ in their mean call. With no clear sign
    the rows are samples, which is the commoner layout. But columns named by numbers are more often samples: None.
    """
    score = _name_score(rows) - _name_score(columns)
    if abs(score) > 0.5:
        return score > 0
    along_rows, along_columns = _spread(example), _spread(example.T)
    least = 0.02 * float(np.nanvar(example))
    if along_rows > max(_CLEAR_RATIO * along_columns, least):
        return True
    unclear = along_columns <= max(_CLEAR_RATIO * along_rows, least) and min(example.shape) >= _FEWEST
    return None if unclear and all(name.isdigit() for name in columns) else False


def _name_score(names: Sequence[str]) -> float:
    some = names[:: -(-len(names) // 200)]
    return sum(bool(_MARKER.match(name)) - bool(_SAMPLE.match(name)) for name in some) / len(some)


def _spread(values: Array) -> float:
    """The variance among the rows' means, less twice what chance gives."""
    called = np.isfinite(values).sum(axis=1)
    if (called > 0).sum() < 2:
        return 0.0
    means = np.nansum(values, axis=1)[called > 0] / called[called > 0]
    return max(float(means.var(ddof=1) - 2 * np.nanvar(values) * np.mean(1 / called[called > 0])), 0.0)
