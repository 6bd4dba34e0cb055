"""Families and pairs of relatives, joined into the groups that cross-validation keeps together."""

from __future__ import annotations

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from elpgv_dist.arrays import Indices, Links, linked_sets
from elpgv_dist.errors import InputError
from elpgv_dist.phenotypes.ids import (
    as_ids,
    best_ids,
    count_matches,
    near_misses,
    positions,
    refuse_near_misses,
    unmatched,
)
from elpgv_dist.phenotypes.joined import Joined
from elpgv_dist.tables.cells import MISSING_LABELS, examples, numbers, plain_name
from elpgv_dist.tables.headings import names_samples
from elpgv_dist.tables.reading import TableLike, read_table

logger = logging.getLogger(__name__)

# KING's lower bound for third-degree relatives. PLINK's PI_HAT is twice the kinship.
_RELATED = {"kinship": 0.0442, "pi hat": 0.0884}
_PARENTS = {"mother", "father", "dam", "sire", "mat", "pat", "parent1", "parent2", "parent 1", "parent 2"}


def connected_groups(
    records: Joined, samples: pa.Array, columns: Sequence[str], relatives: TableLike | None
) -> NDArray[np.int32]:
    """Number each genotyped sample's group. Samples linked by any chain of groups and pairs share one."""
    # The graph's nodes are the genotyped samples, then ungenotyped relatives, then the levels of each column.
    links: list[Links] = []
    size = len(samples)
    if relatives is not None:
        pairs, size = _relatives(relatives, samples)
        links.append(pairs)
    for column in columns:
        term = records.term(column, "--group")
        known = (term.codes >= 0) & (records.sample >= 0)
        if not known.any():
            raise InputError(f"--group: column {column!r} has no value for any genotyped sample")
        links.append((records.sample[known], size + term.codes[known]))
        size += len(term.levels)
    return linked_sets(links, size)[: len(samples)]


def merged_groups(groups: NDArray[np.int32] | None, firsts: Indices) -> NDArray[np.int32] | None:
    """The groups, with each sample also linked to the row that `firsts` gives for it."""
    rows = np.arange(len(firsts))
    if (firsts == rows).all():
        return groups
    links: list[Links] = [(rows, firsts)] + ([] if groups is None else [(rows, len(rows) + groups)])
    return linked_sets(links, 2 * len(rows))[: len(rows)]


def _relatives(source: TableLike, samples: pa.Array) -> tuple[Links, int]:
    """The pairs as nodes, and the number of nodes."""
    table = read_table(source, samples.to_pylist())
    name = table.attrs["name"]
    subject, *others = (
        best_ids(table, column, family, samples).ids for family, column in _pair_columns(table, samples)
    )
    mentioned = pa.concat_arrays([subject, *others])
    unknown = unmatched(unmatched(mentioned, samples), pa.array([*MISSING_LABELS, "0", "-9"], mentioned.type))
    near = near_misses(unknown, samples) or near_misses(unknown, unmatched(samples, mentioned), families=True)
    refuse_near_misses(f"{name} (--relatives)", near)
    if len(table) and not count_matches(mentioned, samples):
        raise InputError(
            f"{name} (--relatives) names no genotyped sample. It has {examples(subject[:6].to_pylist())}; "
            f"the genotypes have {examples(samples[:6].to_pylist())}"
        )
    related = np.ones(len(table), dtype=bool)
    for column in table:
        if (least := _RELATED.get(plain_name(column))) is not None:
            related &= numbers(table, column, ["none", "-inf"]) >= least
            logger.info("%d of %d pairs in %s have a %s of %g or more", related.sum(), len(table), name, column, least)
    nodes = pa.concat_arrays([samples, unknown.filter(pc.invert(pc.ends_with(unknown, "_0")))])
    starts = np.tile(positions(subject, nodes), len(others))
    ends = positions(pa.concat_arrays(others), nodes)
    linked = np.tile(related, len(others)) & (starts >= 0) & (ends >= 0)
    return (starts[linked], ends[linked]), len(nodes)


def _offspring(table: pd.DataFrame, parents: Sequence[str], samples: pa.Array) -> str:
    """A pedigree's column of IDs, wherever it stands. Row numbers lose a tie with a named column."""

    def rank(column: str) -> tuple[bool, int, bool]:
        matches = count_matches(as_ids(table[column]), samples)
        return names_samples(column) and matches > 0, matches, column not in table.attrs["unnamed"]

    if not (others := [column for column in table if column not in parents]):
        raise InputError(f"{table.attrs['name']} (--relatives) has parents, but no column of their offspring's IDs")
    return max(others, key=rank)


def _pair_columns(table: pd.DataFrame, samples: pa.Array) -> list[tuple[str | None, str]]:
    """The family and ID columns of each row's sample, then those of its relative or its parents."""
    named = {plain_name(column): column for column in table}
    family = named.get("fid")
    for stem in ("iid", "id"):
        if f"{stem}1" in named and f"{stem}2" in named:
            return [(named.get(f"fid{side}", family), named[f"{stem}{side}"]) for side in "12"]
    columns = [column for column in table if column not in table.attrs["unnamed"]]
    if parents := [column for name, column in named.items() if name in _PARENTS]:
        return [(family, column) for column in (named.get("iid") or _offspring(table, parents, samples), *parents)]
    if len(columns) == 4 and not table.attrs["header"] and not table[columns[3]].str.contains(r"^-?0\.\d").any():
        return [(columns[0], columns[1]), (columns[2], columns[3])]
    if len(columns) < 2:
        raise InputError(f"{table.attrs['name']} (--relatives) needs two IDs on each line")
    return [(None, column) for column in columns[:2]]
