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

from elpgv_dist.errors import InputError
from elpgv_dist.phenotypes.cells import examples, likeness
from elpgv_dist.phenotypes.tables import columns_like, find_column, plain_name

logger = logging.getLogger(__name__)

_ID_NAME = re.compile(
    r"i?id|gid|eid|<trait>|name|(sample|taxa|taxon|line|genotype|individual|animal|subject|strain|clone|accession)"
    r"s?( ?(id|name))?"
)
_LOW_OVERLAP = 0.5
_CHANCE_OVERLAP = 0.1


@dataclass(frozen=True)
class IdColumn:
    """Each row's ID, and the column or the FID and IID columns that it comes from."""

    columns: tuple[str, ...]
    ids: pa.Array


def as_ids(texts: Any) -> pa.Array:
    """IDs in the spelling by which they are compared: trimmed, and with composed accents."""
    if not isinstance(texts, pd.Series):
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
    counts = [count_matches(choice.ids, samples) for choice in choices]
    if not max(counts):
        raise InputError(f"no ID matches. {_explain(table, _likeliest(choices, samples), samples)}")
    rivals = [choice for choice, count in zip(choices, counts, strict=True) if 2 * count >= max(counts)]
    chosen = _choose(table, rivals)
    if family is not None and len(chosen.columns) == 1 and plain_name(chosen.columns[0]) == "iid":
        _check_families(table, family, chosen, samples)
    return chosen


def check_overlap(table: pd.DataFrame, column: IdColumn, samples: pa.Array, named: bool) -> dict[str, Any]:
    """Count who matched. Explain a low overlap, and stop at one that chance or spelling accounts for."""
    distinct = pc.unique(column.ids)
    distinct = distinct.filter(pc.not_equal(distinct, ""))
    matched = count_matches(distinct, samples)
    near = _near_misses(distinct, samples)
    share = matched / min(len(distinct), len(samples))
    if near or share < _LOW_OVERLAP:
        message = f"{matched:,} of {len(distinct):,} IDs match. {_explain(table, column, samples)}"
        if not named and (share < _CHANCE_OVERLAP or len(near) > matched):
            raise InputError(f"only {message}, or to go on with these matches")
        logger.warning(message)
    return {
        "file": table.attrs["name"],
        **{key: table.attrs[key] for key in ("format", "separator", "header", "decimal_commas")},
        "rows": len(table),
        "id_column": "_".join(column.columns),
        "samples": len(distinct),
        "matched": matched,
        "not_genotyped": len(distinct) - matched,
        "genotyped_not_in_table": len(samples) - matched,
        "spelled_differently": len(near),
    }


def _choose(table: pd.DataFrame, rivals: Sequence[IdColumn]) -> IdColumn:
    """Row numbers, plots and parents can match too. Decide by the columns' names, or not at all."""
    row_numbers = [
        rival
        for rival in rivals
        if rival.columns[-1] in table.attrs["unnamed"] and pc.all(pc.utf8_is_digit(rival.ids)).as_py()
    ]
    rivals = [rival for rival in rivals if not any(rival is other for other in row_numbers)] or rivals
    rivals = [rival for rival in rivals if _ID_NAME.fullmatch(plain_name(rival.columns[-1]))] or rivals
    if not all(rival.ids.equals(rivals[0].ids) for rival in rivals):
        raise InputError(
            f"{table.attrs['name']}: the columns {examples(rival.columns[-1] for rival in rivals)} all hold IDs of "
            "genotyped samples; name the right one with --id"
        )
    return rivals[0]


def _check_families(table: pd.DataFrame, family: str, column: IdColumn, samples: pa.Array) -> None:
    """One IID in two families is two samples, and the genotypes don't say which of them they hold."""
    pairs = table.loc[positions(column.ids, samples) >= 0, [family, *column.columns]].drop_duplicates()
    shared = pairs[column.columns[0]][pairs[column.columns[0]].duplicated()]
    if len(shared):
        raise InputError(
            f"{table.attrs['name']}: the IID {shared.iloc[0]!r} occurs under more than one FID, but only once in the "
            "genotypes; delete the rows of the other families, or the FID column if they are one sample"
        )


def _unmatched(ids: pa.Array, among: pa.Array) -> list[str]:
    return pc.unique(ids.filter(pc.invert(pc.is_in(ids, among)))).to_pylist()


def _loose(text: str) -> str:
    """An ID without what spreadsheets and R change: case, punctuation, leading zeros, and an X before a digit."""
    return re.sub(r"^x?0*(?=\d)|[\W_]", "", likeness(text))


def _near_misses(ids: pa.Array, samples: pa.Array) -> list[tuple[str, str]]:
    """Pairs of an unmatched ID and a genotyped one that it resembles."""
    strangers = _unmatched(ids, samples)
    resembling = {_loose(sample): sample for sample in samples.to_pylist()} if strangers else {}
    return sorted((text, resembling[key]) for text in strangers if (key := _loose(text)) in resembling and key)


def _likeliest(choices: Sequence[IdColumn], samples: pa.Array) -> IdColumn:
    resembling = {_loose(sample) for sample in samples.to_pylist()}

    def evidence(choice: IdColumn) -> tuple[int, bool]:
        near = resembling.intersection(map(_loose, choice.ids[:1000].to_pylist()))
        return len(near), bool(_ID_NAME.fullmatch(plain_name(choice.columns[-1])))

    return max(choices, key=evidence)


def _explain(table: pd.DataFrame, column: IdColumn, samples: pa.Array) -> str:
    text = (
        f"Only in column {column.columns[-1]!r} of {table.attrs['name']}: "
        f"{examples(sorted(_unmatched(column.ids, samples))) or 'none'}. "
        f"Only in the genotypes: {examples(_unmatched(samples, column.ids)) or 'none'}. "
    )
    if near := _near_misses(column.ids, samples):
        text += (
            f"{len(near):,} differ from a genotyped ID only in letter case, punctuation or leading zeros, such as "
            f"{near[0][0]!r} and {near[0][1]!r}, and are taken for other samples. "
        )
    return text + "Spell the IDs alike in both files, or give --id to name the ID column"
