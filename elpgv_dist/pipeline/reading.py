"""The first stage: the chosen samples and markers, joined to their records. No genotype is read yet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from elpgv_dist.errors import InputError
from elpgv_dist.families import FAMILIES, Family
from elpgv_dist.genotypes.non_markers import without_phenotypes
from elpgv_dist.genotypes.opening import open_source
from elpgv_dist.genotypes.source import Source
from elpgv_dist.genotypes.views import subset
from elpgv_dist.phenotypes.lists import select_markers, select_samples
from elpgv_dist.phenotypes.loading import Phenotypes, load_phenotypes
from elpgv_dist.phenotypes.options import as_texts
from elpgv_dist.pipeline.options import ListOptions, Options
from elpgv_dist.pipeline.session import Session
from elpgv_dist.quality.filters import check_ploidy
from elpgv_dist.quality.options import QcOptions
from elpgv_dist.tables.cells import plain_name


@dataclass(frozen=True, eq=False)
class Inputs:
    """`families` has each trait's family, and `report` says how the files were read."""

    source: Source
    phenotypes: Phenotypes
    families: dict[str, Family]
    report: dict[str, Any]


def read(genotypes: Any, phenotypes: Any, options: Options, session: Session) -> Inputs:
    lists, model = options.lists, options.model
    source, left_out = open_chosen(genotypes, session, options.qc, options.phenotypes.missing, lists)
    records = load_phenotypes(phenotypes, source.samples, options.phenotypes, keep=lists.keep, remove=lists.remove)
    families = {trait.name: FAMILIES[trait.family](model.prevalence) for trait in records.traits}
    for name in model.lower_is_better:
        if name.casefold() not in map(str.casefold, families):
            raise InputError(f"--lower-is-better names {name!r}, which is not among the traits: {', '.join(families)}")
    if model.prevalence is not None and all(trait.case is None for trait in records.traits):
        raise InputError("--prevalence describes a binary trait, and this run has none; leave it out")
    source = without_phenotypes(source, records.used, plain_name)
    report = {"genotypes": source.description, "left_out_by_lists": left_out, "phenotypes": records.report}
    return Inputs(source, records, families, report)


def open_chosen(
    genotypes: Any, session: Session, options: QcOptions, missing: str | Sequence[str], lists: ListOptions
) -> tuple[Source, dict[str, int]]:
    """Open genotypes and apply the lists. Also returns how many `samples` and `markers` those left out."""
    whole = open_source(genotypes, session.work_dir, session.runner, missing=as_texts(missing))
    check_ploidy(options, whole.ploidy)
    samples = select_samples(whole.samples, lists.keep, lists.remove)
    markers = select_markers(whole.variants["id"], lists.extract, lists.exclude)
    left_out = {"samples": len(whole.samples) - len(samples), "markers": len(whole.variants) - len(markers)}
    return subset(whole, variants=markers, samples=samples) if any(left_out.values()) else whole, left_out
