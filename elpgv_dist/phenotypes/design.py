"""Turning records into a design, in an order that doesn't depend on the order of the file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.arrays import Indices, Mask, Values
from elpgv_dist.errors import InputError, quoted
from elpgv_dist.phenotypes.joined import Joined
from elpgv_dist.phenotypes.options import PhenotypeOptions
from elpgv_dist.phenotypes.records import Design, Term


def draft_design(records: Joined, n_genotyped: int, options: PhenotypeOptions) -> Design:
    """The design of all records in the file's order, with NaN and -1 where values are missing."""
    sample = records.sample.copy()
    if (checks := sample < 0).any():
        sample[checks] = n_genotyped + records.take(checks).id_term().codes
    covariates = np.empty((len(sample), len(options.covariates)))
    for column, name in enumerate(options.covariates):
        covariates[:, column] = records.numbers(name, "--covariate")
    return Design(
        n_genotyped,
        sample,
        _weights(records, options.record_weight),
        covariates,
        tuple(options.covariates),
        tuple(records.term(name, "--factor") for name in options.factors),
        tuple(records.term(name, "--random") for name in options.random),
    )


def gaps(draft: Design) -> dict[str, Mask]:
    """For each covariate and term, the records that lack it."""
    numeric = dict(zip(draft.covariate_names, np.isnan(draft.covariates).T, strict=True))
    return numeric | {term.name: term.codes < 0 for term in (*draft.factors, *draft.random)}


def canonical_order(draft: Design, kept: Mask, ties: Sequence[NDArray] = ()) -> Indices:
    """The kept records, sorted by sample, then by what the design knows of them, then by `ties`."""
    rows = np.flatnonzero(kept)
    rows = rows[np.argsort(draft.individual[rows], kind="stable")]
    if np.diff(draft.individual[rows]).all():
        return rows
    terms = (term.codes for term in (*draft.factors, *draft.random))
    keys = [draft.individual, *terms, *draft.covariates.T, draft.weight, *ties]
    return rows[np.lexsort([key[rows] for key in reversed(keys)])]


def take_records(draft: Design, rows: Indices) -> Design:
    """These records, without the levels and the ungenotyped samples that none of them has."""
    sample = draft.individual[rows]
    checks = sample >= draft.n_genotyped
    sample[checks] = draft.n_genotyped + np.unique(sample[checks], return_inverse=True)[1]
    return replace(
        draft,
        individual=sample,
        weight=draft.weight[rows],
        covariates=draft.covariates[rows],
        factors=tuple(_take_levels(term, rows) for term in draft.factors),
        random=tuple(_take_levels(term, rows) for term in draft.random),
    )


def recode(term: Term, levels: Sequence[str]) -> Term:
    """A term in the codes of other levels, with -1 for what is not among them."""
    code = {level: number for number, level in enumerate(levels)}
    codes = np.array([*(code.get(level, -1) for level in term.levels), -1], dtype=np.int32)
    return Term(term.name, codes[term.codes], tuple(levels))


def _take_levels(term: Term, rows: Indices) -> Term:
    used, codes = np.unique(term.codes[rows], return_inverse=True)
    return Term(term.name, codes.astype(np.int32), tuple(term.levels[level] for level in used.tolist()))


def _weights(records: Joined, name: str | None) -> Values:
    if name is None:
        return np.ones(len(records.sample))
    weights = replace(records, missing=(*records.missing, "0")).numbers(name, "--record-weight")
    if (weights < 0).any():
        row = int(np.argmax(weights < 0))
        raise InputError(
            f"{records.table.attrs['name']}: column {name!r} (--record-weight) holds {weights[row]:g} for "
            f"{quoted(records.ids[row].as_py())}; a weight can't be negative"
        )
    return weights
