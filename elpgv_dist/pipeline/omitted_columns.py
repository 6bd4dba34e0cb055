"""Columns of categories that the model lacks, such as a trial that the user forgot to name.

A column that explains some of the residuals is fitted as a random term beside the markers, so a family takes little
where the markers explain it. What matters is whether the ranking changes. That is tried on a few hundred samples
first, and on all only if the run may have to stop.
"""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Array, Mask, Values
from elpgv_dist.columns import Column, Response
from elpgv_dist.engine.kinship import cross_product
from elpgv_dist.engine.packed import Packed
from elpgv_dist.errors import InputError, quoted
from elpgv_dist.evaluation import metrics
from elpgv_dist.families import Continuous
from elpgv_dist.mixed import cholesky
from elpgv_dist.mixed.gblup import fit_gblup
from elpgv_dist.mixed.model import GENETIC, MixedModel
from elpgv_dist.mixed.plan import SolverOptions
from elpgv_dist.phenotypes.joined import take_records
from elpgv_dist.phenotypes.labels import Unused
from elpgv_dist.phenotypes.loading import Phenotypes
from elpgv_dist.phenotypes.records import Design, Term, is_nested
from elpgv_dist.pipeline.checking import Checked
from elpgv_dist.pipeline.splitting import Partition
from elpgv_dist.quality.flags import Flag
from elpgv_dist.quality.residuals import residuals, share_between
from elpgv_dist.runtime.fingerprints import fingerprint

# A run stops where the rankings with and without the column correlate less than this.
_LEAST_R, _LEAST_R_WITHIN_SAMPLES = 0.9, 0.95
_MARGIN = 0.03
_LEAST_SHARE, _LEAST_SHARE_OF_NUMBERS, _CHANCE = 0.02, 0.05, 0.001
# The likelihood-ratio statistic of one variance, at p = 0.0005.
_SIGNIFICANT = 10.8
_MOST_COLUMNS, _MOST_SAMPLES, _MOST_RECORDS, _RUNS = 8, 600, 6000, 30
_FEWEST_SAMPLES, _FEW_LEVELS = 20, 20


@dataclass(frozen=True, eq=False)
class _Finding:
    """The `share` of the variance that a column explains, and `r` between the rankings with it and without."""

    partition: Partition
    column: Unused
    share: float
    r: float = 1.0
    from_all_records: bool = True

    @cached_property
    def least_r(self) -> float:
        """0 for a column that never stops a run: numbers, or groups of samples that an option names."""
        records = self.partition.training()
        if not is_nested(self.partition.design.individual[records], self.column.term.codes[records]):
            return _LEAST_R_WITHIN_SAMPLES * self.column.text
        return _LEAST_R * (self.column.text and not self.column.named)


def check_omitted_columns(partitions: Sequence[Partition], phenotypes: Phenotypes, checked: Checked) -> list[Flag]:
    """Say what each unused column explains. Raises `InputError` if fitting one would change the ranking."""
    suspects = [each for partition in partitions for each in _suspects(partition, phenotypes.labels.unused)]
    findings, texts = (
        [each for each in suspects if not each.column.text],
        [each for each in suspects if each.column.text],
    )
    subsets = [_subset(each.partition, each.column.term) for each in texts]
    tasks = [
        partial(_fit_subset, checked.structure.survey, *_responses(each, records))
        for each, records in zip(texts, subsets, strict=True)
    ]
    for number, (share, r, likelihood_ratio) in sorted(checked.workspace.runner.run("Trying unused columns", tasks)):
        if likelihood_ratio > _SIGNIFICANT:
            whole = subsets[number].sum() == texts[number].partition.training().sum()
            whole &= checked.structure.survey.n_markers == checked.genotypes.n_markers
            findings.append(replace(texts[number], share=share, r=r, from_all_records=bool(whole)))
    findings.sort(key=lambda each: each.r - each.least_r)
    for number, each in enumerate(findings):
        if each.least_r and each.r < each.least_r + _MARGIN and not each.from_all_records:
            findings[number] = each = _on_all_records(each, checked)
        if each.least_r and each.r < each.least_r:
            raise _refusal(phenotypes.report["file"], each, findings[number + 1 :])
    return [
        Flag("unused column", "", each.partition.trait.name, _detail(each), "not in the model") for each in findings
    ]


def _suspects(partition: Partition, columns: Sequence[Unused]) -> list[_Finding]:
    """The columns that explain most of the residuals, by an analysis of variance."""
    from scipy.special import fdtrc

    if not columns or len(partition.split.training) < _FEWEST_SAMPLES:
        return []
    design, records, found = partition.design, partition.training(), []
    left = residuals(design, partition.trait.values, records)
    for column in columns:
        codes = column.term.codes[records]
        share, between = (
            share_between(codes, left if column.text else _less_trend(column.term, codes, left)),
            len(np.unique(codes)) - 1,
        )
        least = _LEAST_SHARE if column.text else _LEAST_SHARE_OF_NUMBERS
        if share >= least and not is_nested(codes, design.individual[records]):
            f = 1 + share / max(1 - share, 1e-12) * (len(codes) - 1) / between
            found += [_Finding(partition, column, share)] * bool(fdtrc(between, len(codes) - between - 1, f) < _CHANCE)
    return sorted(found, key=lambda each: (not each.column.text, -each.share))[:_MOST_COLUMNS]


def _less_trend(term: Term, codes: Array, left: Values) -> Values:
    """Many numbers may be another trait's, which explains the residuals by a smooth curve. A herd's number does not."""
    numbers = pd.to_numeric(pd.Series(term.levels).str.replace(",", "."), errors="coerce")
    if len(numbers) <= _FEW_LEVELS:
        return left
    places, known = numbers.rank(pct=True).fillna(0).to_numpy()[codes], numbers.notna().to_numpy()[codes]
    curve = np.column_stack([np.vander(places, 6), known])
    return left - curve @ np.linalg.lstsq(curve, left)[0]


def _subset(partition: Partition, term: Term) -> Mask:
    """The records of a few hundred samples, taken in runs so that small levels stay whole."""
    design, rows, records = partition.design, partition.split.training, partition.training()
    count = min(_MOST_SAMPLES, max(_MOST_RECORDS * len(rows) // int(records.sum()), 2 * _RUNS))
    if len(rows) <= count:
        return records
    level = np.zeros(design.n_genotyped, np.int64)
    level[design.individual[records & design.genotyped]] = term.codes[records & design.genotyped]
    ordered = rows[np.lexsort((np.random.default_rng(0).random(len(rows)), level[rows]))]
    chosen = np.concatenate([part[: count // _RUNS] for part in np.array_split(ordered, _RUNS)])
    return design.informative(records & np.isin(design.individual, chosen))


def _responses(finding: _Finding, records: Mask) -> tuple[Response, Response]:
    """Some records alone, in the design as it is and with the column as its last random term."""
    design, values, rows = finding.partition.design, finding.partition.trait.values, np.flatnonzero(records)

    def response(whole: Design) -> Response:
        return Response(take_records(whole, rows), np.ones(len(rows), bool), values[rows])

    return response(design), response(replace(design, random=(*design.random, finding.column.term)))


def _fit_subset(survey: Packed, *responses: Response) -> tuple[float, float, float]:
    """The column's share of the variance, the correlation of the two rankings, and the likelihood-ratio statistic."""
    if len(rows := responses[0].rows) < _FEWEST_SAMPLES:
        return 0.0, 1.0, 0.0
    kinship = cross_product(survey, rows) / (survey.variances.sum() or 1.0)
    models = [MixedModel(response) for response in responses]
    plain, fuller = (cholesky.solve(model, {GENETIC: kinship}, model.contrasts(responses[0])) for model in models)
    share = fuller.variances.ratios[models[1].random[-1].name] / (1 + sum(fuller.variances.ratios.values()))
    return share, metrics.r(kinship @ plain.projected, kinship @ fuller.projected), plain.deviance() - fuller.deviance()


def _on_all_records(finding: _Finding, checked: Checked) -> _Finding:
    values = []
    for response in _responses(finding, finding.partition.training()):
        design = response.design
        key = fingerprint(response.values, design.individual, design.weight, design.covariates)
        key = fingerprint(key, [term.codes for term in design.factors], [term.codes for term in design.random])
        column = Column("", Continuous(), response, response.rows, 0)
        values.append(fit_gblup(checked.genotypes, [column], checked.workspace.within(key), SolverOptions())[0].values)
    return replace(finding, r=metrics.r(*values), from_all_records=True)


def _detail(finding: _Finding) -> str:
    text = f"the column {quoted(finding.column.term.name)} explains {finding.share:.0%} of the variance"
    if not finding.column.text:
        return f"{text} that the model's effects leave; if its numbers are batches or trials, make it a --factor"
    return f"{text} beside the markers, and rankings with it and without correlate {finding.r:.2f}"


def _refusal(file: str, finding: _Finding, others: Sequence[_Finding]) -> InputError:
    name = finding.column.term.name
    rest = dict.fromkeys(each.column.term.name for each in others if each.r < each.least_r and each.least_r)
    also = ", ".join(quoted(other) for other in rest if other != name)
    return InputError(
        f"{file}: the model of {finding.partition.trait.name!r} lacks a column that matters: {_detail(finding)}. "
        + (f"The same may hold for {also}. " if also else "")
        + "If it is a trial, a batch or a sex, give --factor {0}, or --random {0} if it has many small levels. Give "
        "--ignore {0} if it is a consequence of the trait, such as a grade or a horn type, since fitting that would "
        "remove the genetic differences; or if you mean to leave it out".format(shlex.quote(name))
    )
