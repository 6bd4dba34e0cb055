"""From a phenotype table and the user's options to a design and its traits."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from elpgv_dist.arrays import Array, Mask, Texts
from elpgv_dist.errors import InputError, quoted
from elpgv_dist.phenotypes.conditions import meets, parse
from elpgv_dist.phenotypes.groups import connected_groups
from elpgv_dist.phenotypes.ids import (
    as_ids,
    beyond_punctuation,
    check_overlap,
    find_ids,
    near_misses,
    positions,
    refuse_near_misses,
    unmatched,
)
from elpgv_dist.phenotypes.joined import Joined, canonical_order, draft_design, gaps, recode, take_records
from elpgv_dist.phenotypes.labels import Labels, read_labels
from elpgv_dist.phenotypes.lists import IdList, listed_records
from elpgv_dist.phenotypes.options import PhenotypeOptions, as_texts
from elpgv_dist.phenotypes.records import Design, Trait
from elpgv_dist.phenotypes.traits import check_varies, only_trait, read_trait
from elpgv_dist.tables.cells import examples, is_number, mostly_numbers
from elpgv_dist.tables.headings import SUMMARY_LABEL
from elpgv_dist.tables.reading import TableLike, columns_like, read_table

logger = logging.getLogger(__name__)

ENCODING_VERSION = 1
_NAMES_SHOWN = 60
_FEW_MISSPELLED = 0.02
_NO_SAMPLE = f"^(|NA|NaN|#N/A|{SUMMARY_LABEL})$"


@dataclass(frozen=True, eq=False)
class Phenotypes:
    """Records joined to the genotyped samples.

    `groups` has one number a genotyped sample and `test_records` one flag a record; each is None unless asked for.
    `report` says how the files were read, who matched and what was dropped. `encoding` is what `encode_new` needs.
    `used` names the columns that hold the traits and the effects. `ids` has each individual's ID.
    """

    design: Design
    traits: tuple[Trait, ...]
    groups: NDArray[np.int32] | None
    test_records: Mask | None
    report: dict[str, Any]
    encoding: dict[str, Any]
    used: tuple[str, ...]
    ids: Texts
    labels: Labels


def load_phenotypes(
    phenotypes: TableLike,
    sample_ids: Iterable[str],
    options: PhenotypeOptions,
    *,
    keep: IdList = None,
    remove: IdList = None,
) -> Phenotypes:
    """Join a table's complete records to the genotyped samples, in an order that doesn't depend on the table's.

    `keep` and `remove` chose `sample_ids`. Without them, a removed sample would pass for an ungenotyped check.
    """
    samples = as_ids(sample_ids)
    records, report = _join(phenotypes, samples, options)
    options = _resolve(records, options)
    records, dropped = _select(records, samples, options, keep, remove)
    effects = (*options.covariates, *options.factors, *options.random)
    labels = read_labels(records, len(samples), options, (*options.traits, *effects, *as_texts(options.record_weight)))
    groups = None
    if (options.group and labels.trials is None) or options.relatives is not None:
        groups = connected_groups(records, samples, as_texts(options.group), options.relatives)
    draft = draft_design(records, len(samples), options)
    kept, lacking = _complete(draft, report["file"])
    dropped |= {"missing_covariate": int((~kept).sum()), "no_weight": int((kept & ~(draft.weight > 0)).sum())}
    kept &= draft.weight > 0
    if not (kept & (records.sample >= 0)).any():
        raise InputError(f"{report['file']}: no record of a genotyped sample has a --record-weight above 0")
    traits = [read_trait(records.table, name, options) for name in options.traits]
    for trait in traits:
        check_varies(trait, kept & (records.sample >= 0), report["file"])
    tested = meets(records, as_texts(options.test_on), "--test-on") if options.test_on else None
    flags: list[Array] = [*([] if tested is None else [tested]), *(term.codes for term in labels.chosen.values())]
    rows = canonical_order(draft, kept, [*flags, *(trait.values for trait in traits)])
    design = take_records(draft, rows)
    traits = [replace(trait, values=trait.values[rows]) for trait in traits]
    if tested is not None:
        tested = tested[rows]
        _check_test_records(design, traits, tested)
    in_use = [_in_use(design, trait, tested) for trait in traits]
    idle = np.any([~np.isnan(trait.values) for trait in traits], axis=0) & ~np.any(in_use, axis=0)
    dropped["uninformative"] = int(idle.sum())
    report |= {
        "records": int((~idle).sum()),
        "records_not_genotyped": int((~idle & ~design.genotyped).sum()),
        "model": {
            "covariates": list(options.covariates),
            "factors": list(options.factors),
            "random": list(options.random),
            "weights": list(as_texts(options.record_weight)),
        },
        "dropped": dropped,
        "missing_by_covariate": lacking,
        "traits": {trait.name: _describe(trait, design, use) for trait, use in zip(traits, in_use, strict=True)},
        "groups": None if groups is None else int(groups.max()) + 1,
    }
    _log(report)
    used = (*options.traits, *(part for term in effects for part in records.parts(term)))
    ids = np.empty(max(len(samples), design.individual.max() + 1), object)
    ids[design.individual], ids[: len(samples)] = records.ids.take(rows).to_pylist(), samples.to_pylist()
    encoding = _encoding(design, options)
    return Phenotypes(design, tuple(traits), groups, tested, report, encoding, used, ids, labels.take(rows))


def encode_new(
    encoding: dict[str, Any],
    table: TableLike,
    sample_ids: Iterable[str],
    *,
    id: str | None = None,
    missing: Sequence[str] = (),
) -> Design:
    """Read new samples' covariates and factors as did the fit whose `Phenotypes.encoding` this is.

    The design has the fit's fixed effects and no random one. A missing covariate is NaN, and a level that is missing
    or new to the fit is -1. It leaves out the records that have nothing else, and those of ungenotyped samples.
    """
    if encoding.get("version") != ENCODING_VERSION:
        raise InputError("the model's covariates were saved by another version of elpgv_dist; fit it again")
    options = PhenotypeOptions(
        id=id,
        missing=(*encoding["missing"], *as_texts(missing)),
        covariates=encoding["covariates"],
        factors=[name for name, _ in encoding["factors"]],
    )
    samples = as_ids(sample_ids)
    covariates = read_table(table, samples.to_pylist(), "COVAR", (*options.covariates, *options.factors))
    measured = [column for name in options.covariates for column in columns_like(covariates, name)]
    column = find_ids(covariates, samples, id, measured)
    file = covariates.attrs["name"]
    refuse_near_misses(f"{file} (--covariate-file)", _misspelled(column.ids, samples))
    check_overlap(covariates, column, samples, named=id is not None)
    records = Joined(covariates, column.columns, column.ids, positions(column.ids, samples), options.missing)
    draft = draft_design(records.take(records.sample >= 0), len(samples), options)
    factors = []
    for term, (_, levels) in zip(draft.factors, encoding["factors"], strict=True):
        new, seen = as_ids(term.levels), as_ids(levels)
        refuse_near_misses(f"{file}: {quoted(term.name)}", near_misses(unmatched(new, seen), seen), "level of the fit")
        factors.append(recode(term, levels))
    draft = replace(draft, factors=tuple(factors))
    absent = gaps(draft)
    if empty := [name for name, lacks in absent.items() if lacks.all()]:
        raise InputError(f"{file}: no genotyped sample has a value of {quoted(empty[0])} that the fit can use")
    if lacking := _counts({name: int(lacks.sum()) for name, lacks in absent.items()}):
        logger.warning("Taken to be average where missing, or at a level that the fit never saw: %s", lacking)
    kept = ~np.all(list(absent.values()), axis=0)
    rows = canonical_order(draft, kept)
    return replace(take_records(draft, rows), factors=tuple(replace(term, codes=term.codes[rows]) for term in factors))


def _join(source: TableLike, samples: pa.Array, options: PhenotypeOptions) -> tuple[Joined, dict[str, Any]]:
    known = samples.to_pylist()
    table = read_table(source, known, wanted=options.traits)
    measured = [column for name in (*options.traits, *options.covariates) for column in columns_like(table, name)]
    column = find_ids(table, samples, options.id, measured)
    report = check_overlap(table, column, samples, named=options.id is not None)
    records = Joined(table, column.columns, column.ids, positions(column.ids, samples), options.missing)
    if options.covariate_file is not None:
        extra = read_table(options.covariate_file, known, "COVAR", (*options.covariates, *options.factors))
        name = options.id if options.id and columns_like(extra, options.id) else None
        column = find_ids(extra, samples, name)
        near = _misspelled(column.ids, records.ids)
        # A few names such as CI.7 for CI7 only cost their records, which are counted as dropped.
        if len(near) > _FEW_MISSPELLED * len(extra) or any(beyond_punctuation(*pair) for pair in near):
            refuse_near_misses(f"{extra.attrs['name']} (--covariate-file)", near)
        report["covariate_file"] = check_overlap(extra, column, samples, named=name is not None)
        records = records.with_covariates(extra, column)
    return records, report


def _misspelled(given: pa.Array, needed: pa.Array) -> list[tuple[str, str]]:
    """The IDs of a covariate file that resemble one which it lacks."""
    return near_misses(unmatched(given, needed), unmatched(needed, given), families=True)


def _resolve(records: Joined, options: PhenotypeOptions) -> PhenotypeOptions:
    """Spell out patterns and an unnamed trait, and add the covariate file's columns unless --covariate picks some."""
    for name, _, code in (code.rpartition("=") for code in options.missing):
        if name not in ("", "call") and is_number(code):
            records.locate(name, "--missing")
    covariates = records.expand(options.covariates, "--covariate")
    factors = records.expand(options.factors, "--factor")
    random = records.expand(options.random, "--random")
    effects = [part for term in (*covariates, *factors, *random) for part in records.parts(term)]
    labels = (options.group, options.record_weight, options.forward, options.by)
    others = [part for terms in labels for term in as_texts(terms) for part in records.parts(term)]
    others += records.expand([name for name in options.ignore if name.lower() != "all"], "--ignore")
    for option, conditions in {"--where": options.where, "--test-on": options.test_on}.items():
        others += [parse(records, condition, option)[0] for condition in as_texts(conditions)]
    if (extra := records.extra) is not None:
        named = {column for name in (*effects, *others) for column in columns_like(extra, name)}
        rest = [column for column in extra if column not in named]
        if not any(columns_like(extra, part) for term in covariates for part in records.parts(term)):
            effects += rest
            covariates += [name for name in rest if mostly_numbers(extra, name)]
            factors += [name for name in rest if name not in covariates]
        elif rest:
            text = "--covariate picks from %s, whose other columns are not used: %s"
            logger.info(text, extra.attrs["name"], examples(rest, _NAMES_SHOWN))

    def in_table(names: Iterable[str]) -> set[str]:
        return {column for name in names for column in columns_like(records.table, name)}

    used = in_table([*effects, *others, *records.id_columns])
    traits = options.traits or [only_trait(records.table, used, options)]
    if both := in_table(traits) & in_table([*effects, *records.id_columns]):
        raise InputError(
            f"{records.table.attrs['name']}: {min(both)!r} is the --trait, so it can't also be the --id, a "
            "--covariate, a --factor or a --random effect; name the effects one by one, without it"
        )
    return replace(options, traits=traits, covariates=covariates, factors=factors, random=random)


def _select(
    records: Joined, samples: pa.Array, options: PhenotypeOptions, keep: IdList, remove: IdList
) -> tuple[Joined, dict[str, int]]:
    """Leave out the rows that are not wanted, counting each under its first reason."""
    ungenotyped = records.sample < 0
    no_sample = np.asarray(pc.match_substring_regex(records.ids, _NO_SAMPLE, ignore_case=True))
    unlisted = np.zeros(len(ungenotyped), dtype=bool)
    for option, source in {"--keep": keep, "--remove": remove}.items():
        if source is not None and ungenotyped.any():
            unlisted |= listed_records(source, option, records.ids, samples) == (option == "--remove")
    reasons = {
        "no_id": ungenotyped & no_sample,
        "keep_remove": unlisted,
        "where": ~meets(records, as_texts(options.where), "--where"),
        # Checks help to estimate the other effects. With no such effect they have nothing to give.
        "not_genotyped": ungenotyped & (not (options.covariates or options.factors or options.random)),
    }
    if options.forward:
        reasons["no_forward_value"] = records.term(options.forward, "--forward").codes < 0
    kept, dropped = np.ones(len(ungenotyped), dtype=bool), {}
    for reason, unwanted in reasons.items():
        dropped[reason] = int((kept & unwanted).sum())
        kept &= ~unwanted
    if not (kept & ~ungenotyped).any():
        raise InputError(f"{records.table.attrs['name']}: --where, --keep and --remove leave no genotyped sample")
    return records.take(kept), dropped


def _complete(draft: Design, file: str) -> tuple[Mask, dict[str, int]]:
    """The records that have every covariate and level, and how many lack each."""
    kept, lacking = np.ones(len(draft.individual), dtype=bool), {}
    for name, absent in gaps(draft).items():
        if absent.any():
            lacking[name] = int(absent.sum())
            kept &= ~absent
    if not (kept & draft.genotyped).any():
        raise InputError(
            f"{file}: no record of a genotyped sample has a usable value for every --covariate, --factor and --random "
            f"effect. Of {len(kept):,} records, these lack one: {_counts(lacking)}"
        )
    return kept, lacking


def _check_test_records(design: Design, traits: Sequence[Trait], tested: Mask) -> None:
    for trait in traits:
        usable = tested[~np.isnan(trait.values) & design.genotyped]
        if usable.all() or not usable.any():
            raise InputError(
                f"--test-on leaves no record of {trait.name!r} to {'train' if usable.all() else 'test'} on"
            )


def _in_use(design: Design, trait: Trait, tested: Mask | None) -> Mask:
    """The records that inform a trait's model, or are tested on."""
    known = ~np.isnan(trait.values)
    if tested is None:
        return design.informative(known)
    return design.informative(known & ~tested) | (known & tested & design.genotyped)


def _describe(trait: Trait, design: Design, used: Mask) -> dict[str, Any]:
    known = ~np.isnan(trait.values)
    summary: dict[str, Any] = {
        "type": trait.family,
        "records": int(used.sum()),
        "uninformative": int((known & ~used).sum()),
        "missing": int((~known).sum()),
        "genotyped_samples": len(design.genotyped_rows(used)),
    }
    if trait.case is not None:
        cases, controls = (int((trait.values[used] == value).sum()) for value in (1, 0))
        summary |= {"case": trait.case, "control": trait.control, "cases": cases, "controls": controls}
    return summary


def _encoding(design: Design, options: PhenotypeOptions) -> dict[str, Any]:
    return {
        "version": ENCODING_VERSION,
        "missing": list(options.missing),
        "covariates": list(design.covariate_names),
        "factors": [[term.name, list(term.levels)] for term in design.factors],
    }


def _counts(counts: dict[str, int]) -> str:
    return ", ".join([f"{name} {count:,}" for name, count in counts.items() if count][:_NAMES_SHOWN])


def _log(report: dict[str, Any]) -> None:
    logger.info("%(file)s: %(matched)d of %(samples)d IDs in column %(id_column)s are genotyped", report)
    if dropped := _counts({reason.replace("_", " "): count for reason, count in report["dropped"].items()}):
        logger.info("Records dropped, by reason: %s", dropped)
    terms = [f"{kind} {examples(names, _NAMES_SHOWN)}" for kind, names in report["model"].items() if names]
    logger.info("In the model beside the markers: %s", "; ".join(terms) or "the mean alone")
    for name, trait in report["traits"].items():
        text = "{records:,} records, {genotyped_samples:,} genotyped samples"
        if trait["type"] == "binary":
            text += "; the case is {case} ({cases:,} records) and the control {control} ({controls:,})"
        logger.info("%s: %s", name, text.format(**trait))
