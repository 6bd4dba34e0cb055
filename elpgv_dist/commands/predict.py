"""Scoring new samples with a saved model. Nothing is refitted."""

from __future__ import annotations

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.counted_alleles import check_counted_alleles, check_training_samples, unconfirmed
from elpgv_dist.genotypes.matching import Match, match_markers
from elpgv_dist.genotypes.opening import open_source
from elpgv_dist.genotypes.source import Source
from elpgv_dist.genotypes.views import with_sums
from elpgv_dist.phenotypes.options import as_texts
from elpgv_dist.phenotypes.records import Design
from elpgv_dist.pipeline import identity
from elpgv_dist.pipeline.scoring import covariate_offsets, score
from elpgv_dist.pipeline.session import ResourceOptions, Resources, Session, open_session
from elpgv_dist.results.model import MODEL, RELIABILITY, TRAINING, TrainedModel, as_model
from elpgv_dist.results.predictions import prediction_table
from elpgv_dist.results.tables import read_written_table, write_table
from elpgv_dist.runtime.files import PathLike
from elpgv_dist.runtime.fingerprints import fingerprint
from elpgv_dist.runtime.folder import SUMMARY, open_output, plain

logger = logging.getLogger(__name__)

MIN_OVERLAP = 0.75
_PREDICTIONS = "predictions.csv"


@dataclass(frozen=True)
class _Request:
    min_overlap: float
    same_alleles: bool
    covariate_file: Any
    id: str | None
    missing: Sequence[str]


def predict(
    fit: Any,
    genotypes: Any,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    min_overlap: float = MIN_OVERLAP,
    same_alleles: bool = False,
    covariate_file: Any = None,
    id: str | None = None,
    missing: Sequence[str] = (),
    **resources: Unpack[ResourceOptions],
) -> pd.DataFrame:
    """Score new samples.

    Markers are matched by position and alleles, or by name where there is no map. Absent markers and missing calls
    take the training frequency, so a sample's values don't depend on the other samples.

    Parameters
    ----------
    fit
        A `Fit`, its folder, or its `model.zarr` alone, which gives `gebv` but nothing that needs the training samples.
    genotypes
        A path, several paths with the same samples, or an sgkit Dataset.
    out, overwrite
        A folder for `predictions.csv` and `summary.json`, and whether it may replace another run.
    min_overlap
        The share of the model's markers that must be found.
    same_alleles
        Where a file names no alleles, trust that it counts the training ones, without a check.
    covariate_file, id
        A path or DataFrame with the new samples' covariates, for a binary trait's `probability`; and its ID column.
    missing
        Further codes for missing values in text files.
    **resources
        Where the work runs: `workers`, `memory`, `cluster`, `scheduler` and `work_dir`, as for `fit`.

    Returns
    -------
    One row a sample and trait, with the columns of `Fit.predictions`. Its `attrs` hold the summary: `markers` counts
    how the model's markers were matched, and `notes` says why any column is empty.
    """
    if not 0 <= min_overlap <= 1:
        raise InputError(f"--min-overlap is a share from 0 to 1, such as 0.5 for half the markers, not {min_overlap}")
    model, request = as_model(fit), _Request(min_overlap, same_alleles, covariate_file, id, as_texts(missing))
    notes = _limits(model, request)
    contents = [(name, list(trait.models), trait.blend) for name, trait in model.traits.items()]
    settings = fingerprint(identity.options_fingerprint("predict", vars(request)), model.run, contents)
    files = identity.files_fingerprint(genotypes)
    paths = identity.input_paths(genotypes, vars(request))
    paths += [path / name for path in identity.input_paths(fit) for name in ("", MODEL)]
    with open_output("predict", out, [_PREDICTIONS], overwrite, paths) as output:
        if files and (folder := output.finished(fingerprint(settings, files))):
            table = read_written_table(folder / _PREDICTIONS, ("sample", "trait"))
            table.attrs = json.loads((folder / SUMMARY).read_text(encoding="utf-8"))
            return table
        with open_session(Resources(**resources), output.path) as session:
            table, report = _score(model, genotypes, request, session, settings)
            run = fingerprint(settings, files or identity.table_fingerprint(table))
            summary = identity.recipe("predict", run, genotypes, vars(request)) | {"fit": model.run, "notes": notes}
            summary = plain({"format_version": 1} | summary | report | {"warnings": output.warnings})
            if not output.finished(run):
                output.publish(summary, lambda stage: write_table(table, stage / _PREDICTIONS))
    table.attrs = summary
    return table


def _limits(model: TrainedModel, request: _Request) -> list[str]:
    """Say what this model can't give, and why. Raises `InputError` if that is everything."""
    notes = []
    for name, trait in model.traits.items():
        lacking = [member for member in trait.blend.units if member not in trait.models]
        cause = f"needs the training samples; give the fit's whole folder, with its {TRAINING}"
        if own := [member for member in lacking if member in trait.unsaved]:
            cause = f"is your own estimator, which is never saved; predict from the Fit object that holds {own[0]}"
        if lacking and trait.blend.gebv is None:
            raise InputError(f"{name!r} has no additive member, and {(own or lacking)[0]} {cause}")
        if lacking:
            notes.append(f"{name}: only gebv and its members are given, since {(own or lacking)[0]} {cause}.")
        elif trait.fixed and model.encoding and request.covariate_file is None:
            notes.append(f"{name}: probability is at average covariates; give the samples' own with --covariate-file.")
    if any(RELIABILITY not in trait.models or trait.records is None for trait in model.traits.values()):
        notes.append(f"{RELIABILITY} and in_training are empty, since they need the fit's {TRAINING}.")
    if request.covariate_file is not None and model.encoding is None:
        raise InputError("--covariate-file only serves a binary trait that was fitted with covariates; leave it out")
    for note in notes:
        logger.info("%s", note)
    return notes


def _score(
    model: TrainedModel, genotypes: Any, request: _Request, session: Session, settings: str
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The predictions, and the account of the samples and markers."""
    source = open_source(genotypes, session.work_dir, session.runner, missing=request.missing, like=model.reading)
    match = _match(model, source, request.min_overlap)
    means = model.variants["mean"].to_numpy()
    confirmed = request.same_alleles or check_counted_alleles(source, match, means, session.runner)
    if not confirmed and not _has_training_samples(model, source):
        raise unconfirmed(source, match)
    design = _covariates(model, source, request)
    scores, called, components, known = score(model, with_sums(source, match.sums), match, session, settings)
    tables = [
        prediction_table(
            name, trait, source.samples, scores[name], covariate_offsets(trait, design, components), components, known
        )
        for name, trait in model.traits.items()
    ]
    if not confirmed:
        pairs = [(table["gebv"].fillna(table["ensemble"]), table["phenotype_adjusted"]) for table in tables]
        check_training_samples(source, match, [(values.to_numpy(), known.to_numpy()) for values, known in pairs])
    if model.signatures and (others := int(np.sum(pd.Index(source.samples).isin(model.signatures.samples) & ~known))):
        logger.warning(
            "%d sample(s) have a training sample's ID but other genotypes, so they get no sample effect.", others
        )
    sparse = int(np.sum(called < request.min_overlap * len(model.variants)))
    if sparse:
        text = "%d sample(s) have calls at under %.0f%% of the model's markers, so their values are drawn to the mean."
        logger.warning(text, sparse, 100 * request.min_overlap)
    report = {
        "samples": len(source.samples),
        "samples_with_few_calls": sparse,
        "samples_with_covariates": 0 if design is None else len(np.unique(design.individual)),
        "model_markers": len(model.variants),
        "overlap": np.mean(match.index >= 0),
        "markers": match.counts,
        "genotypes": source.description,
    }
    return pd.concat(tables, ignore_index=True), report


def _has_training_samples(model: TrainedModel, source: Source) -> bool:
    records = [trait.records for trait in model.traits.values() if trait.records is not None]
    return any(table["sample"].isin(source.samples).any() for table in records)


def _match(model: TrainedModel, source: Source, min_overlap: float) -> Match:
    if source.ploidy != model.ploidy:
        raise InputError(
            f"the new genotypes count up to {source.ploidy} alleles a call, and the training ones up to "
            f"{model.ploidy}; code them as the training genotypes were"
        )
    match = match_markers(model.variants, source.variants)
    used, wanted = int(np.sum(match.index >= 0)), len(model.variants)
    account = ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in match.counts.items() if count)
    if not used or used < min_overlap * wanted:
        remedy = ", or lower --min-overlap to score with what there is" if used else ""
        raise InputError(
            f"the new genotypes have {used:,} of the model's {wanted:,} markers ({used / wanted:.1%}; {account}), and "
            f"{min_overlap:.0%} are needed. The model has {_example(model.variants)}, and they have "
            f"{_example(source.variants)}. Check the genome build and the marker names, impute{remedy}"
        )
    logger.info("Using %s of the model's %s markers: %s", f"{used:,}", f"{wanted:,}", account)
    return match


def _example(variants: pd.DataFrame) -> str:
    first = variants.iloc[0]
    return repr(first["id"]) + (f" at {first['contig']}:{first['position']}" if first["position"] else "")


def _covariates(model: TrainedModel, source: Source, request: _Request) -> Design | None:
    """The new samples' covariates, if they are given."""
    if request.covariate_file is None or model.encoding is None:
        return None
    from elpgv_dist.phenotypes.loading import encode_new

    design = encode_new(model.encoding, request.covariate_file, source.samples, id=request.id, missing=request.missing)
    if lacking := len(source.samples) - len(np.unique(design.individual)):
        logger.warning("%d sample(s) have no covariates, and are taken to be average.", lacking)
    return design
