"""The sixth stage: each partition's weights and calibration, from its training records alone."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from elpgv_dist.arrays import Values
from elpgv_dist.clusters.runner import Runner
from elpgv_dist.ensemble.rules import WeightCase, fit_weights, reference_method
from elpgv_dist.families import Calibration, EnsembleFit, Phenotyped
from elpgv_dist.methods.protocol import Method
from elpgv_dist.pipeline.fitted import Predictions, SplitFit
from elpgv_dist.pipeline.options import ModelOptions
from elpgv_dist.pipeline.splitting import reference_rows
from elpgv_dist.results.blend import Blend, Mix


def weight(fits: Sequence[SplitFit], options: ModelOptions, runner: Runner) -> list[Blend]:
    """Weight all the members for the ensemble, and the additive ones for `gebv`."""
    members = options.members()
    additive = [member for member in members if member.additive]
    ensembles = _mixes(fits, members, options, runner)
    gebvs: Sequence[Mix | None] = ensembles if additive else [None] * len(fits)
    if 0 < len(additive) < len(members):
        gebvs = _mixes(fits, additive, options, runner)
    return [
        Blend(fit.units, ensemble, gebv, _calibration(fit, ensemble))
        for fit, ensemble, gebv in zip(fits, ensembles, gebvs, strict=True)
    ]


def _mixes(fits: Sequence[SplitFit], members: Sequence[Method], options: ModelOptions, runner: Runner) -> list[Mix]:
    names = [member.name for member in members]
    if options.inner_folds:
        cases = [_out_of_fold_case(fit, members) for fit in fits]
    elif options.ensemble_rule == "reference" and len(names) > 1:
        cases = [_reference_case(fit, names) for fit in fits]
    else:
        return [Mix(dict.fromkeys(names, 1 / len(names)))] * len(fits)
    return [
        Mix(dict(zip(names, found.weights.tolist(), strict=True)), float(found.scale), bool(found.signal))
        for found in fit_weights(cases, options.ensemble_rule, runner)
    ]


def _matrix(fit: SplitFit, predictions: Predictions, names: Sequence[str]) -> Values:
    units = fit.units
    return np.column_stack([units[name] * predictions.members[name].astype(np.float64) for name in names])


def _out_of_fold_case(fit: SplitFit, members: Sequence[Method]) -> WeightCase:
    assert fit.out_of_fold is not None
    family, samples = fit.column.family, fit.trained(fit.out_of_fold.rows)
    target, offset = family.target(samples._replace(adjusted=fit.link_slope * samples.adjusted))
    predictions = _matrix(fit, fit.out_of_fold, [member.name for member in members])
    erratic = np.array([member.erratic for member in members])
    return WeightCase(predictions, target, fit.column.seed, family.fitness, offset, erratic)


def _reference_case(fit: SplitFit, names: list[str]) -> WeightCase:
    training = fit.partition.split.training
    best = reference_method(_matrix(fit, fit.scored.at(training), names), fit.trained(training).adjusted)
    members = _matrix(fit, fit.scored.at(reference_rows(fit.partition)), names)
    return WeightCase(members, members[:, best], fit.column.seed)


def _calibration(fit: SplitFit, ensemble: Mix) -> Calibration:
    def beside_phenotypes(predictions: Predictions) -> tuple[Phenotyped, Values]:
        members = dict(zip(ensemble.weights, _matrix(fit, predictions, list(ensemble.weights)).T, strict=True))
        return fit.trained(predictions.rows), ensemble.apply(members)

    training = beside_phenotypes(fit.scored.at(fit.partition.split.training))
    out_of_fold = beside_phenotypes(fit.out_of_fold) if fit.out_of_fold else None
    share = sum(weight for name, weight in ensemble.weights.items() if fit.on_link_scale(name))
    return fit.partition.family.calibrate(
        EnsembleFit(training, out_of_fold, fit.mean, fit.model_details.get("h2"), share)
    )
