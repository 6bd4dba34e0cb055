"""Columns that label the records without being in the model: for validation, for the report, or for no known use."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Indices, Texts, linked_sets
from elpgv_dist.errors import InputError
from elpgv_dist.phenotypes.conditions import in_order
from elpgv_dist.phenotypes.joined import Joined
from elpgv_dist.phenotypes.options import PhenotypeOptions, as_texts
from elpgv_dist.phenotypes.records import Term
from elpgv_dist.tables.cells import MISSING_LABELS, is_missing, is_number, spelling
from elpgv_dist.tables.headings import role
from elpgv_dist.tables.reading import columns_like

_MOST_UNUSED = 200
_JUDGED_CELLS = 5000


@dataclass(frozen=True, eq=False)
class Unused:
    """A column of categories that the model lacks. It is `text` or numbers, and perhaps `named` by an option."""

    term: Term
    text: bool
    named: bool


@dataclass(frozen=True, eq=False)
class Labels:
    """The columns of `--forward`, in order, of `--by`, and of a `--group` that varies within samples, the `trials`.

    `families` has one text a genotyped sample, which is empty where its family is unknown.
    """

    families: Texts
    forward: Term | None = None
    by: Term | None = None
    trials: Term | None = None
    unused: tuple[Unused, ...] = ()

    @property
    def chosen(self) -> dict[str, Term]:
        """The columns that options chose."""
        return {name: term for name, term in vars(self).items() if isinstance(term, Term)}

    def take(self, rows: Indices) -> Labels:
        """The labels of some records."""
        unused = tuple(replace(each, term=replace(each.term, codes=each.term.codes[rows])) for each in self.unused)
        chosen = {name: replace(term, codes=term.codes[rows]) for name, term in self.chosen.items()}
        return Labels(self.families, unused=unused, **chosen)


def read_labels(records: Joined, n_samples: int, options: PhenotypeOptions, modelled: Collection[str]) -> Labels:
    """`modelled` names the traits and the columns that the model has as they are."""
    groups = [records.term(name, "--group") for name in as_texts(options.group)]
    trials = [term for term in groups if _varies_within_samples(records, term)]
    if trials and (len(groups) > 1 or options.relatives is not None):
        raise InputError(
            f"--group {trials[0].name} varies within samples, so it holds out records, and can't also keep samples "
            "together; leave out the other --group or --relatives"
        )
    named = [part for name in (*as_texts(options.group), *as_texts(options.by)) for part in records.parts(name)]
    return Labels(
        _families(records, n_samples, [] if trials else groups),
        in_order(records, options.forward, "--forward") if options.forward else None,
        records.term(options.by, "--by") if options.by else None,
        trials[0] if trials else None,
        _unused(records, options.ignore, modelled, named),
    )


def _varies_within_samples(records: Joined, term: Term) -> bool:
    """Whether a column describes records: most samples have several levels, or those that do link most samples.

    A few samples with records in two families only join those families.
    """
    known = (term.codes >= 0) & (records.sample >= 0)
    levels = pd.Series(term.codes[known]).groupby(records.sample[known]).nunique()
    if not (levels > 1).any():
        return False
    size = len(term.levels)
    sets = linked_sets([(term.codes[known], size + records.sample[known])], size + records.sample.max() + 1)
    linked = np.bincount(sets[:size]).max() > 2 and np.bincount(sets[size + levels.index]).max() > len(levels) / 2
    return bool(linked or (levels > 1).mean() > 0.5)


def _categories(table: pd.DataFrame, column: str) -> Term:
    """A column as it is spelled, with its gaps as a level."""
    codes, levels = pd.factorize(table[column], sort=True)
    return Term(column, codes.astype(np.int32), tuple(levels.tolist()))


def _families(records: Joined, n_samples: int, groups: Sequence[Term]) -> Texts:
    """From a column that is headed as the family, or else from the first `--group`."""
    headed = [_categories(table, name) for table in records.tables for name in table if role(name) == "family"]
    families, known = np.full(n_samples, "", object), records.sample >= 0
    for term in [*headed, *groups][:1]:
        names = ("" if level in MISSING_LABELS else spelling(level) for level in term.levels)
        families[records.sample[known]] = np.array([*names, ""], object)[term.codes[known]]
    return families


def _unused(
    records: Joined, ignore: Sequence[str], modelled: Collection[str], named: Collection[str]
) -> tuple[Unused, ...]:
    if "all" in map(str.lower, ignore):
        return ()
    ignored, found = records.expand(ignore, "--ignore"), list[Unused]()
    for table in records.tables:
        passed = {column for name in (*ignored, *modelled, *records.id_columns) for column in columns_like(table, name)}
        chosen = {column for name in named for column in columns_like(table, name)}
        for column in (column for column in table if column not in passed):
            some = table[column].iloc[:: len(table) // _JUDGED_CELLS + 1].unique()
            some = [cell for cell in some if not is_missing(cell)]
            text = 2 * sum(map(is_number, some)) < len(some)
            most = 0.6 if text else 0.2
            if len(found) < _MOST_UNUSED and 0 < len(some) <= most * len(table) + 1:
                term = _categories(table, column)
                found += [Unused(term, text, column in chosen)] * (1 < len(term.levels) <= most * len(table))
    return tuple(found)
