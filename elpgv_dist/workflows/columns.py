"""The columns that a run fits, and which methods fit them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from elpgv_dist.errors import InputError
from elpgv_dist.files import fingerprint
from elpgv_dist.methods.bayes import Sampler
from elpgv_dist.methods.gblup import Gblup
from elpgv_dist.methods.protocol import Column, Method
from elpgv_dist.phenotypes.records import Design
from elpgv_dist.workflows.options import ModelOptions, Options
from elpgv_dist.workflows.partitions import Mask, Partition, Rows

FEWEST_REFERENCE_SAMPLES = 20
"""With fewer held-out or unphenotyped samples than this, the reference rule fits its weights on all samples."""


@dataclass(frozen=True, eq=False)
class Layout:
    """The distinct `columns`; each partition's `outer` column and `inner` columns, by number; and who fits what.

    GBLUP goes first, on the columns `gblup_columns`, whether or not it is a member. Each of the other `batches` holds
    the members of one class, and fits every column.
    """

    columns: list[Column]
    outer: list[int]
    inner: list[list[int]]
    members: list[Method]
    gblup: Gblup
    gblup_columns: list[int]
    batches: list[list[Method]]


def lay_out(partitions: Sequence[Partition], options: Options) -> Layout:
    """List the columns of these partitions. Equal ones, such as a pair of folds left out in either order, are one."""
    keep = options.splits is None
    table = _ColumnTable(options.model)
    outer = [table.add(each, each.training(), _scored(each, options), keep) for each in partitions]
    inner = [
        [table.add(each, each.training(fold), fold) for fold in each.split.inner] if options.model.inner_folds else []
        for each in partitions
    ]
    members = options.model.members()
    listed = next((method for method in members if isinstance(method, Gblup)), None)
    classes: dict[type, list[Method]] = {}
    for method in members:
        if method is not listed:
            classes.setdefault(type(method), []).append(method)
    if listed or classes.keys() - {Sampler}:
        gblup_columns = list(range(len(table.columns)))
    else:
        # Without inner folds, a binary trait's probabilities rest on GBLUP's heritability.
        needs_h2 = not options.model.inner_folds and any(each.trait.binary for each in partitions)
        gblup_columns = sorted(set(outer)) if keep or needs_h2 or not is_plain(partitions[0].design) else []
    gblup = listed or Gblup(kinship=options.model.kinship)
    return Layout(table.columns, outer, inner, members, gblup, gblup_columns, list(classes.values()))


def is_plain(design: Design) -> bool:
    """Whether the phenotypes need no adjusting: one unweighted record a sample, and no effect but the intercept."""
    effects = design.covariate_names or design.factors or design.random
    return not effects and bool(np.diff(design.sample).all() and (design.weight == design.weight[0]).all())


def reference_rows(partition: Partition) -> Rows:
    """The samples on which the reference rule fits its weights."""
    everyone = np.arange(partition.design.n_genotyped)
    rows = partition.split.test if len(partition.split.test) else np.setdiff1d(everyone, partition.split.training)
    return rows if len(rows) >= FEWEST_REFERENCE_SAMPLES else everyone


def _scored(partition: Partition, options: Options) -> Rows:
    """The training samples are always scored, since their mean value sets the level of every prediction."""
    if options.splits is None:
        return np.arange(partition.design.n_genotyped)
    if options.model.ensemble_rule == "reference" and len(options.model.methods) > 1:
        return np.union1d(partition.split.training, reference_rows(partition))
    return np.union1d(partition.split.training, partition.split.test)


class _ColumnTable:
    def __init__(self, model: ModelOptions) -> None:
        self.model = model
        self.columns: list[Column] = []
        self._numbers: dict[str, int] = {}

    def add(self, partition: Partition, training: Mask, scored: Rows, keep: bool = False) -> int:
        """Return the number of the column with this training set, which will score these rows among others."""
        trait = partition.trait
        number = self._numbers.setdefault(fingerprint(trait.name, np.packbits(training)), len(self.columns))
        if number < len(self.columns):
            column = self.columns[number]
            self.columns[number] = replace(column, scored=np.union1d(column.scored, scored))
            return number
        rows = partition.design.genotyped_rows(training)
        if not np.ptp(trait.values[training & (partition.design.sample < partition.design.n_genotyped)]):
            raise InputError(
                f"{trait.name!r} has one value in all {len(rows):,} samples of a training set, since the few that "
                "differ are held out; use more records or smaller groups, or --ensemble-rule mean (no inner folds)"
            )
        seed = int(fingerprint(self.model.seed, trait.name, rows), 16) % 2**31
        fitted = replace(trait, binary=False) if self.model.linear else trait
        self.columns.append(Column(fitted, training, scored, seed, keep))
        return number
