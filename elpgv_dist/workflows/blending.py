"""Fitting each partition's weights and probabilities, by one of the three rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.cluster.runner import Runner
from elpgv_dist.ensemble import WeightCase, fit_weights, reference_method
from elpgv_dist.ensemble.calibration import Calibration, calibrate
from elpgv_dist.methods.protocol import Method
from elpgv_dist.results.blend import Blend, Mix
from elpgv_dist.workflows.columns import reference_rows
from elpgv_dist.workflows.evidence import Evidence, Predictions
from elpgv_dist.workflows.options import ModelOptions

_HIGHEST_LIABILITY_H2 = 0.8


def fit_blends(
    evidence: Sequence[Evidence], members: Sequence[Method], options: ModelOptions, runner: Runner
) -> list[Blend]:
    """Weight all the members for the ensemble, and the additive ones for `gebv`."""
    additive = [member for member in members if member.additive]
    ensembles = _mixes(evidence, members, options, runner)
    gebvs: Sequence[Mix | None] = ensembles if additive else [None] * len(evidence)
    if 0 < len(additive) < len(members):
        gebvs = _mixes(evidence, additive, options, runner)
    return [
        _anchored(Blend(each.units, ensemble, gebv), each, options.prevalence)
        for each, ensemble, gebv in zip(evidence, ensembles, gebvs, strict=True)
    ]


def _mixes(evidence: Sequence[Evidence], members: Sequence[Method], options: ModelOptions, runner: Runner) -> list[Mix]:
    names = [member.name for member in members]
    if options.inner_folds:
        erratic = np.array([getattr(member, "erratic", False) for member in members])
        cases = [replace(_out_of_fold_case(each, names, options.linear), erratic=erratic) for each in evidence]
    elif options.ensemble_rule == "reference" and len(names) > 1:
        cases = [_reference_case(each, names) for each in evidence]
    else:
        return [Mix(dict.fromkeys(names, 1 / len(names)))] * len(evidence)
    return [
        Mix(dict(zip(names, found.weights.tolist(), strict=True)), float(found.scale), bool(found.signal))
        for found in fit_weights(cases, options.ensemble_rule, runner)
    ]


def _matrix(evidence: Evidence, predictions: Predictions, names: list[str]) -> NDArray[np.float64]:
    units = evidence.units
    return np.column_stack([units[name] * predictions.members[name].astype(np.float64) for name in names])


def _out_of_fold_case(evidence: Evidence, names: list[str], linear: bool) -> WeightCase:
    assert evidence.out_of_fold is not None
    rows, members = evidence.out_of_fold.rows, _matrix(evidence, evidence.out_of_fold, names)
    if linear or not evidence.partition.trait.binary:
        return WeightCase(members, evidence.unit * evidence.adjusted(rows), evidence.seed)
    records = evidence.partition.training()
    return WeightCase(members, evidence.phenotypes(records)[rows], evidence.seed, True, evidence.offsets(records)[rows])


def _reference_case(evidence: Evidence, names: list[str]) -> WeightCase:
    training = evidence.partition.split.training
    best = reference_method(_matrix(evidence, evidence.scored.at(training), names), evidence.adjusted(training))
    members = _matrix(evidence, evidence.scored.at(reference_rows(evidence.partition)), names)
    return WeightCase(members, members[:, best], evidence.seed)


def _anchored(blend: Blend, evidence: Evidence, prevalence: float | None) -> Blend:
    """Add what takes the ensemble to the trait's scale."""
    if evidence.partition.trait.binary:
        return replace(blend, calibration=_calibration(blend, evidence, prevalence))
    return replace(blend, intercept=evidence.average + training_shifts(blend, evidence)["ensemble"])


def training_shifts(blend: Blend, evidence: Evidence) -> dict[str, float]:
    """What gives the ensemble, `gebv` and each member the mean of the adjusted phenotypes in the training samples.

    Markers are centred on all samples, so the training samples' mean value is not 0, and differs by member.
    """
    training = evidence.partition.split.training
    values = blend.genetic_values(evidence.scored.at(training).members)
    return {name: float(np.mean(evidence.adjusted(training) - own)) for name, own in values.items()}


def _calibration(blend: Blend, evidence: Evidence, prevalence: float | None) -> Calibration:
    records = evidence.partition.training()
    classes, offsets = evidence.phenotypes(records), evidence.offsets(records)
    if (held_out := evidence.out_of_fold) is not None:
        scores = blend.genetic_values(held_out.members)["ensemble"]
        return calibrate(scores, classes[held_out.rows], offsets[held_out.rows], prevalence)
    # With no inner folds, the liability model is taken at its word. A probit on the covariates alone is flatter
    # than one that also holds the genetic values, by their spread.
    rows = evidence.partition.split.training
    marginal = calibrate(np.zeros(len(rows)), classes[rows], offsets[rows], prevalence)
    scores = blend.genetic_values(evidence.scored.at(rows).members)["ensemble"]
    covariate_variance = float(np.var(marginal.offset_slope * offsets[rows]))
    slope = 1 / np.sqrt(_unpredicted_variance(blend, evidence, float(scores.var()), covariate_variance))
    widening = np.sqrt(1 + slope**2 * scores.var())
    intercept = marginal.intercept * widening - slope * scores.mean()
    return Calibration(float(intercept), float(slope), float(marginal.offset_slope * widening), marginal.log_odds_shift)


def _unpredicted_variance(blend: Blend, evidence: Evidence, predicted: float, covariate_variance: float) -> float:
    """The variance of the liability that neither the covariates nor the scores explain, in the scores' units.

    A probit member's liability has a residual variance of 1. A linear member's has a total variance of 1, of which
    the covariates take their part: `covariate_variance` for each unit that they leave.
    """
    assert evidence.gblup is not None
    share = sum(weight for name, weight in blend.ensemble.weights.items() if evidence.estimates[name].liability)
    h2 = evidence.gblup.details["h2"] * evidence.unit**2 * evidence.mean * (1 - evidence.mean)
    h2 = min(h2, _HIGHEST_LIABILITY_H2)
    variance = (share / np.sqrt(1 - h2) + (1 - share) / np.sqrt(1 + covariate_variance)) ** 2
    return float(max(variance - predicted, variance * (1 - h2)))
