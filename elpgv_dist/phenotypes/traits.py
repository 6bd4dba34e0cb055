"""Choosing the traits, and telling continuous ones from binary ones."""

from __future__ import annotations

import logging
from collections.abc import Collection

import numpy as np
import pandas as pd

from elpgv_dist.errors import InputError
from elpgv_dist.phenotypes.options import PhenotypeOptions
from elpgv_dist.phenotypes.records import Term, Trait
from elpgv_dist.tables.cells import NotNumeric, examples, is_number, labels, likeness, mostly_numbers, numbers
from elpgv_dist.tables.reading import find_column

logger = logging.getLogger(__name__)


def only_trait(table: pd.DataFrame, used: Collection[str], options: PhenotypeOptions) -> str:
    """The one column that can be the trait, when the user has named none."""
    left_out = {*used, *table.attrs["unnamed"], *table.attrs["not_traits"]}
    free = [column for column in table if column not in left_out]
    candidates = [column for column in free if mostly_numbers(table, column)]
    if len(free) == 1 and (options.case or options.control):
        candidates = free
    if len(candidates) == 1:
        logger.info("The trait is %s, the only candidate in %s", candidates[0], table.attrs["name"])
        return candidates[0]
    if candidates:
        raise InputError(f"{table.attrs['name']}: name the trait with --trait; it could be {examples(candidates, 60)}")
    raise InputError(
        f"{table.attrs['name']} has no unused column of numbers; name the trait with --trait. "
        f"Its columns are {examples(table, 60)}"
    )


def read_trait(table: pd.DataFrame, name: str, options: PhenotypeOptions) -> Trait:
    """Read one trait, as 1 for a case and 0 for a control if it is binary."""
    column = find_column(table, name, "--trait")
    subject = f"{table.attrs['name']}: the trait {name!r}"
    named = options.case is not None or options.control is not None
    try:
        values = numbers(table, column, options.missing)
    except NotNumeric:
        if named or (options.trait_type != "continuous" and not mostly_numbers(table, column)):
            return _classes(table, column, name, options)
        raise
    found = np.unique(values[~np.isnan(values)])
    # Among several traits, --case is not meant for measurements, nor a word for a trait of numbers.
    measured = len(found) > 3 and options.trait_type is None
    exempt = len(options.traits) > 1 and (measured or not is_number(options.case or options.control or ""))
    if named and not exempt:
        return _classes(table, column, name, options)
    if options.trait_type == "continuous" or len(found) < 2:
        return Trait(name, values)
    coding = tuple(found[:4].tolist())
    if coding == (0, 1, 2) and options.trait_type is None:
        raise InputError(
            f"{subject} holds 0, 1 and 2, which could be three classes or PLINK's coding. Give --trait-type binary "
            "(2 is a case, 1 a control, 0 missing), --trait-type continuous, or --case and --control"
        )
    if coding == (-1, 0, 1) and options.trait_type is None and "none" not in options.missing:
        raise InputError(
            f"{subject} holds -1, 0 and 1, which could be three classes or a binary trait with gaps. Give "
            "--missing=-1 (1 is a case, 0 a control), --trait-type continuous, or --case and --control"
        )
    if coding in ((0, 1), (1, 2), (0, 1, 2)):
        control, case = coding[-2:]
        binary = np.select([values == case, values == control], [1.0, 0.0], np.nan)
        return Trait(name, binary, "binary", f"{case:g}", f"{control:g}")
    return _classes(table, column, name, options) if options.trait_type == "binary" else Trait(name, values)


def check_varies(trait: Trait, genotyped: np.ndarray, file: str) -> None:
    """Stop unless the genotyped samples' records differ in this trait."""
    values = trait.values[genotyped & ~np.isnan(trait.values)]
    if not len(values):
        raise InputError(f"{file}: the trait {trait.name!r} has no value for any genotyped sample; check --trait")
    if values.min() == values.max():
        value = (trait.case if values[0] else trait.control) if trait.case is not None else f"{values[0]:g}"
        raise InputError(
            f"{file}: the trait {trait.name!r} is constant: all {len(values):,} records of genotyped samples are "
            f"{value}, so there is nothing to predict; check --trait and --where"
        )


def _classes(table: pd.DataFrame, column: str, name: str, options: PhenotypeOptions) -> Trait:
    """A binary trait whose classes the user names. With both named, any other value is missing."""
    term = Term(column, *labels(table, column, options.missing))
    subject = f"{table.attrs['name']}: the trait {name!r} holds {examples(term.levels, 10)}"
    alike = [likeness(level) for level in term.levels]
    chosen = {}
    for option, value in (("--case", options.case), ("--control", options.control)):
        if value is not None:
            if likeness(value) not in alike:
                raise InputError(f"{subject}, but not {value!r} ({option})")
            chosen[option] = alike.index(likeness(value))
    if len(alike) < 2:
        raise InputError(f"{subject} only, so it is constant; check --trait and --where")
    if len(alike) > 2 and len(chosen) < 2:
        raise InputError(f"{subject}; a trait is numbers, or two classes. Choose two with --case and --control")
    if not chosen:
        raise InputError(f"{subject}; say which is the case with --case")
    case = chosen["--case"] if "--case" in chosen else 1 - chosen["--control"]
    control = chosen.get("--control", 1 - case)
    if case == control:
        raise InputError(f"--case and --control are both {options.case!r}")
    values = np.select([term.codes == case, term.codes == control], [1.0, 0.0], np.nan)
    return Trait(name, values, "binary", term.levels[case], term.levels[control])
