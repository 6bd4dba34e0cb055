"""Finding the column that names the genotyped samples, and accounting for who matched."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from elpgv_dist.errors import InputError, quoted
from elpgv_dist.tables.cells import examples, mostly_numbers, plain_name
from elpgv_dist.tables.headings import names_samples
from elpgv_dist.tables.reading import TEXT, columns_like, find_column

logger = logging.getLogger(__name__)

_LOW_OVERLAP = 0.5
_CHANCE_OVERLAP = 0.1


@dataclass(frozen=True)
class IdColumn:
    """Each row's ID, and the column or the FID and IID columns that it comes from."""

    columns: tuple[str, ...]
    ids: pa.Array


def as_ids(texts: Any) -> pa.Array:
    """IDs in the spelling by which they are compared: trimmed, and with composed accents."""
    if not isinstance(texts, pd.Series) or texts.dtype != TEXT:
        texts = [str(text) for text in (texts.tolist() if isinstance(texts, np.ndarray) else texts)]
    ids = pc.utf8_trim_whitespace(pa.array(texts, pa.large_string()))
    ids = ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids
    if pc.all(pc.string_is_ascii(ids)).as_py() is False:
        return pa.array(ids.to_pandas().str.normalize("NFC"), pa.large_string())
    return ids


def positions(ids: pa.Array, among: pa.Array) -> NDArray[np.int32]:
    """Where each ID first occurs in `among`, or -1."""
    return np.array(pc.fill_null(pc.index_in(ids, among), -1), dtype=np.int32)


def count_matches(ids: pa.Array, samples: pa.Array) -> int:
    """How many of the samples occur among the IDs."""
    return pc.sum(pc.is_in(samples, ids), min_count=0).as_py()


def best_ids(table: pd.DataFrame, column: str, family: str | None, samples: pa.Array) -> IdColumn:
    """A column's IDs as they are, joined to the family's as FID_IID, or without the .0 of a float: as matches best."""
    ids = as_ids(table[column])
    choices = [IdColumn((column,), ids)]
    if family is not None:
        choices.append(IdColumn((family, column), as_ids(table[family] + "_" + table[column])))
    if pc.any(pc.ends_with(ids, ".0")).as_py():
        choices.append(IdColumn((column,), pc.replace_substring_regex(ids, r"^(\d+)\.0$", r"\1")))
    return max(choices, key=lambda choice: count_matches(choice.ids, samples)) if choices[1:] else choices[0]


def find_ids(table: pd.DataFrame, samples: pa.Array, name: str | None, measured: Collection[str] = ()) -> IdColumn:
    """Find a table's IDs: in the column `name`, or in the one that matches the samples and is not `measured`."""
    if table.empty:
        raise InputError(f"{table.attrs['name']} has no rows of data")
    family = next(iter(columns_like(table, "FID")), None)
    columns = [find_column(table, name, "--id")] if name else [column for column in table if column not in measured]
    choices = [
        best_ids(table, column, family if plain_name(column) == "iid" else None, samples) for column in columns or table
    ]
    counts = _count_each(choices, samples)
    if not max(counts):
        raise InputError(f"no ID matches. {_explain(table, _likeliest(choices, samples), samples)}")
    rivals = [choice for choice, count in zip(choices, counts, strict=True) if 2 * count >= max(counts)]
    chosen = _choose(table, rivals)
    _check_alignment(table, chosen)
    if not name:
        _check_running_number(table, chosen, columns)
    if family is not None and len(chosen.columns) == 1 and plain_name(chosen.columns[0]) == "iid":
        _check_families(table, family, chosen, samples)
    return chosen


def check_overlap(table: pd.DataFrame, column: IdColumn, samples: pa.Array, named: bool) -> dict[str, Any]:
    """Count who matched, and explain a low overlap. Unless the column was `named`, stop if the IDs look damaged."""
    distinct = pc.unique(column.ids.filter(pc.not_equal(column.ids, "")))
    matched = count_matches(distinct, samples)
    near = near_misses(unmatched(distinct, samples), samples)
    share = matched / min(len(distinct), len(samples))
    if near or share < _LOW_OVERLAP:
        count = f"{matched:,} of {len(distinct):,} IDs match"
        message = f"{count}. {_explain(table, column, samples)}"
        absent = set(unmatched(samples, distinct).to_pylist())
        damaged = len(near) > matched or any(
            a.casefold().lstrip("0") == b.casefold().lstrip("0") or (b in absent and beyond_punctuation(a, b))
            for a, b in near
        )
        if not named and (damaged or share < _CHANCE_OVERLAP):
            raise InputError(f"{message} and go on with the IDs that match")
        logger.info(message)
        differ = f", and {len(near):,} more are spelled almost as a genotyped one" if near else ""
        logger.warning("%s: %s the genotypes%s.", table.attrs["name"], count, differ)
    return {
        "file": table.attrs["name"],
        **{key: table.attrs[key] for key in ("format", "sheet", "separator", "header", "decimal_commas")},
        "rows": len(table),
        "id_column": "_".join(column.columns),
        "samples": len(distinct),
        "matched": matched,
        "not_genotyped": len(distinct) - matched,
        "genotyped_not_in_table": len(samples) - matched,
        "spelled_differently": len(near),
    }


def _count_each(choices: Sequence[IdColumn], samples: pa.Array) -> list[int]:
    """How many samples each column names. One look-up serves all, as indexing the samples is the dear part."""
    found = pc.index_in(pa.chunked_array([choice.ids for choice in choices]), samples)
    rows = len(choices[0].ids)
    return [pc.count_distinct(found.slice(start, rows)).as_py() for start in range(0, len(found), rows)]


def _choose(table: pd.DataFrame, rivals: Sequence[IdColumn]) -> IdColumn:
    """Row numbers, plots and parents can match too. Decide by the columns' names, or not at all."""
    named = [rival for rival in rivals if names_samples(rival.columns[-1])]
    if len(named) == 1 and len(rivals) > 1 and plain_name(named[0].columns[-1]) == "id":
        # A column called "id" may just count the rows, beside another that names each sample once.
        counts_rows = named[0].ids.equals(as_ids(range(1, len(table) + 1)))
        others = [rival for rival in rivals if rival.columns[-1] not in table.attrs["unnamed"]]
        named = [rival for rival in others if len(pc.unique(rival.ids)) == len(table)] if counts_rows else named
    rivals = named or rivals
    if not all(rival.ids.equals(rivals[0].ids) for rival in rivals):
        raise InputError(
            f"{table.attrs['name']}: the columns {examples(rival.columns[-1] for rival in rivals)} all hold IDs of "
            "genotyped samples; name the right one with --id"
        )
    return rivals[0]


def _check_running_number(table: pd.DataFrame, chosen: IdColumn, columns: Sequence[str]) -> None:
    """Any count from 1 matches numbered genotypes, so it is not trusted beside a column that could be the real ID."""
    name = chosen.columns[-1]
    serial = chosen.ids.filter(pc.match_substring_regex(chosen.ids, r"^[0-9]{1,9}$"))
    if plain_name(name) == "iid" or 2 * len(serial) <= len(table):
        return
    numbers = pc.cast(serial, pa.int64()).to_numpy()
    if names_samples(name):
        counts = numbers[0] <= 1 and (np.diff(numbers) == 1).all()
    else:
        counts = numbers.min() <= 101 and np.ptp(numbers) < 2 * len(np.unique(numbers))
    for other in columns if counts else ():
        cells = table[other]
        names = not names_samples(name) and 2 * cells.nunique() > len(table) and not mostly_numbers(table, other)
        if (names or names_samples(other)) and cells.nunique() > 2 and not as_ids(cells).equals(chosen.ids):
            raise InputError(
                f"{table.attrs['name']}: the column {quoted(name)} matches the genotyped IDs, but may only number the "
                f"rows or plots, while {quoted(other)} holds {examples(cells[:4], 3)}. Give --id {quoted(name)} if its "
                "numbers are the IDs; if not, label the samples alike in both files"
            )


def _check_alignment(table: pd.DataFrame, column: IdColumn) -> None:
    """A header that is one name short is R's way with row names, unless that moves the ID's name off the IDs."""
    if table.attrs["short_header"] and column.columns == (table.columns[0],):
        last, before = table.iloc[:, -1].str, table.iloc[:, -2].str
        thousands = (before.fullmatch(r"-?\d{1,3}") & last.fullmatch(r"\d{3}\.\d+")).all()
        doubtful = table.attrs["separator"] == "comma" and (last.fullmatch(r"\d*").all() or thousands)
        if doubtful or names_samples(table.columns[1]):
            raise InputError(
                f"{table.attrs['name']}: the rows have one cell more than the header; name every column, and use "
                "semicolons as separators if the numbers have commas for decimals or thousands"
            )


def _check_families(table: pd.DataFrame, family: str, column: IdColumn, samples: pa.Array) -> None:
    """One IID in two families is two samples, and the genotypes don't say which of them they hold."""
    pairs = table.loc[positions(column.ids, samples) >= 0, [family, *column.columns]].drop_duplicates()
    shared = pairs[column.columns[0]][pairs[column.columns[0]].duplicated()]
    if len(shared):
        raise InputError(
            f"{table.attrs['name']}: the IID {quoted(shared.iloc[0])} occurs under more than one FID, but only "
            "once in the genotypes; delete the rows of the other families, or the FID column if they are one sample"
        )


def unmatched(ids: pa.Array, among: pa.Array) -> pa.Array:
    """The distinct IDs that are not among the others."""
    return pc.unique(ids.filter(pc.invert(pc.is_in(ids, among))))


def _loose(ids: pa.Array) -> pa.Array:
    """IDs without what spreadsheets and R change: case, punctuation, leading zeros, .0, and an X before a digit.

    Numbers stay apart, as plant 1-11 is not plant 11-1.
    """
    bare = pc.replace_substring_regex(pc.utf8_lower(ids), r"^x(\d)|^(\d+)[.,]0+$", r"\1\2")
    return pc.replace_substring_regex(pc.replace_substring_regex(bare, r"0*(\d+)", r"n\1n"), r"[^\pL\pN]+", "")


def _resembling(ids: pa.Array, keys: pa.Array, targets: pa.Array, target_keys: pa.Array) -> list[tuple[str, str]]:
    resembled = positions(keys, target_keys)
    near = (resembled >= 0) & np.asarray(pc.not_equal(keys, ""))
    return list(zip(ids.filter(near).to_pylist(), targets.take(resembled[near]).to_pylist(), strict=True))


def near_misses(unknown: pa.Array, targets: pa.Array, families: bool = False) -> list[tuple[str, str]]:
    """Pairs of an ID that matched nothing and a target that it resembles; with `families`, FID_IID resembles IID."""
    if not len(unknown) or not len(targets):
        return []
    keys, target_keys = _loose(unknown), _loose(targets)
    near = _resembling(unknown, keys, targets, target_keys)
    prefixed = families and any(pc.any(pc.match_substring(ids, "_")).as_py() for ids in (unknown, targets))
    for family in ("^[^_]*_", "^.*_") if prefixed else ():
        near += _resembling(unknown, _loose(pc.replace_substring_regex(unknown, family, "")), targets, target_keys)
        near += _resembling(unknown, keys, targets, _loose(pc.replace_substring_regex(targets, family, "")))
    return sorted(dict(near).items())


def beyond_punctuation(first: str, second: str) -> bool:
    """Whether two IDs differ in more than dots, hyphens and underscores, as published names of one line often do."""
    return re.sub("[._-]", "", first) != re.sub("[._-]", "", second)


def refuse_near_misses(source: str, near: Sequence[tuple[str, str]], kind: str = "sample") -> None:
    """Stop at IDs of a list that may be meant for a sample or marker that they don't match."""
    if near:
        raise InputError(
            f"{source} has {quoted(near[0][0])}, which matches no {kind} but resembles {quoted(near[0][1])}"
            f"{f', and {len(near) - 1:,} more such' if near[1:] else ''}. IDs must agree in letter case, punctuation, "
            f"leading zeros and any FID_ prefix; spell them alike, or delete those that mean another {kind}"
        )


def _likeliest(choices: Sequence[IdColumn], samples: pa.Array) -> IdColumn:
    """The column to show when none matches."""
    near = _count_each([IdColumn(choice.columns, _loose(choice.ids[:1000])) for choice in choices], _loose(samples))
    ranks = [(count, names_samples(choice.columns[-1])) for count, choice in zip(near, choices, strict=True)]
    return choices[ranks.index(max(ranks))]


def _explain(table: pd.DataFrame, column: IdColumn, samples: pa.Array) -> str:
    text = (
        f"Only in column {column.columns[-1]!r} of {table.attrs['name']}: "
        f"{examples(unmatched(column.ids, samples).sort()[:6].to_pylist()) or 'none'}. "
        f"Only in the genotypes: {examples(unmatched(samples, column.ids)[:6].to_pylist()) or 'none'}. "
    )
    if near := near_misses(unmatched(column.ids, samples), samples):
        text += (
            f"{len(near):,} differ from a genotyped ID only in letter case, punctuation or leading zeros, such as "
            f"{quoted(near[0][0])} and {quoted(near[0][1])}; such IDs do not match. "
        )
    return text + "Spell the IDs alike in both files, or give --id to name the ID column"
