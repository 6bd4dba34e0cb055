"""Conditions on records, such as ``year>=2020``, and the order of a column's values."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Mask
from elpgv_dist.errors import InputError, quoted
from elpgv_dist.phenotypes.joined import Joined
from elpgv_dist.phenotypes.records import Term
from elpgv_dist.tables.cells import check_spellings, examples, is_plain_number, likeness, plain_number, spelling

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(r"(.+?)(!=|<=|>=|=|<|>)(.*)", re.DOTALL)
_DATE = re.compile(r"\d{4}([-/._ T:]\d{1,2})*")


def parse(records: Joined, condition: str, option: str) -> tuple[str, str, str]:
    """A condition's column, sign and value. A column's name may itself hold < or >."""
    name, sign, value = condition.partition("=")
    if not (sign and records.has(name.strip())):
        if (match := _CONDITION.fullmatch(condition)) is None:
            raise InputError(f"{option} takes COLUMN=VALUE, or != < <= > >= in place of =; not {condition!r}")
        name, sign, value = match.groups()
    return records.locate(name.strip(), option)[1], sign, value.strip()


def meets(records: Joined, conditions: Sequence[str], option: str) -> Mask:
    """The records that meet all the conditions, but that any one of a column's values after = will do."""
    met = np.ones(len(records.sample), dtype=bool)
    wanted: dict[str, list[str]] = {}
    for name, sign, value in (parse(records, condition, option) for condition in conditions):
        if sign == "=":
            wanted.setdefault(name, []).append(value)
        elif sign == "!=":
            met &= ~_equal(records, name, [value], option) & (records.term(name, option).codes >= 0)
        else:
            term = records.term(name, option)
            # A day is compared with a year by its own year.
            *keys, limit = _sort_keys([*term.levels, value], name, option)
            met &= np.array([*(_COMPARISONS[sign](key[: len(limit)], limit) for key in keys), False])[term.codes]
    for name, values in wanted.items():
        met &= _equal(records, name, values, option)
    if not met.any():
        raise InputError(f"{option}: no record meets all of {examples(conditions, 30)}")
    return met


def in_order(records: Joined, name: str, option: str) -> Term:
    """A column of numbers or dates, whose levels run from the earliest to the latest."""
    term = records.term(name, option)
    keys = _sort_keys(term.levels, name, option)
    order = sorted(range(len(keys)), key=keys.__getitem__)
    return Term(
        name, np.append(np.argsort(order), -1).astype(np.int32)[term.codes], tuple(term.levels[k] for k in order)
    )


def _equal(records: Joined, name: str, values: Sequence[str], option: str) -> Mask:
    table, column = records.locate(name, option)
    codes, found = pd.factorize(table[column])
    alike = [likeness(text) for text in found.tolist()]
    if absent := [value for value in values if likeness(value) not in alike]:
        raise InputError(
            f"{option}: no record of {table.attrs['name']} has {absent[0]!r} in column {column!r}; "
            f"its values are {examples(sorted(found), 30)}"
        )
    chosen = np.isin(alike, [likeness(value) for value in values])
    check_spellings(table, column, map(spelling, found[chosen]))
    return chosen[codes]


def _sort_keys(texts: Sequence[str], name: str, option: str) -> list[tuple[float, ...]]:
    if all(map(is_plain_number, texts)):
        return [(plain_number(text),) for text in texts]
    if odd := [text for text in texts if not _DATE.fullmatch(text)]:
        odd.sort(key=is_plain_number)
        raise InputError(
            f"{option}: {quoted(odd[0])} has no place in an order of {quoted(name)}, which takes numbers, or dates "
            "that start with the year (2024-05-31); give a column of those"
        )
    return [tuple(map(float, re.findall(r"\d+", text))) for text in texts]
