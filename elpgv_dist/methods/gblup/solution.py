"""From a solver's variances and marker effects to the estimates that the workflows use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from elpgv_dist.methods.additive import estimates
from elpgv_dist.methods.gblup.effects import OtherEffects, adjusted_phenotypes, other_effects
from elpgv_dist.methods.gblup.equations import Array
from elpgv_dist.methods.gblup.reliability import Reliability
from elpgv_dist.methods.gblup.reml import Variances
from elpgv_dist.methods.gblup.training import Training
from elpgv_dist.methods.protocol import Adjusted, Column, Estimate

if TYPE_CHECKING:
    from elpgv_dist.cluster.runner import Runner
    from elpgv_dist.engine.packed import Packed
    from elpgv_dist.phenotypes.records import Design

_ROWS_A_TASK = 16384


@dataclass(frozen=True, eq=False, kw_only=True)
class GblupEstimate(Estimate):
    """An estimate with what the other methods and the results need. Reliabilities come with `Column.keep`."""

    adjusted: Adjusted
    effects: OtherEffects
    reliability: Array | None = None
    reliability_model: Reliability | None = None


@dataclass(frozen=True, eq=False)
class Setting:
    """What a task needs of the problem. K = ZZ' / `scale`. A reliability model may hold so many `numbers`."""

    genotypes: Packed
    design: Design
    folder: Path
    scale: float
    numbers: int


@dataclass(frozen=True, eq=False)
class Solution:
    """One column as a solver leaves it."""

    column: Column
    training: Training
    variances: Variances
    marker_effects: Array
    reliability: Reliability | None = None


def finish(
    genotypes: Packed, solutions: Sequence[Solution], solver: str, runner: Runner | None = None
) -> list[GblupEstimate]:
    """Score some solutions in one pass over the genotypes, here or on a runner, and solve for the other effects."""
    widened = [replace(own.column, scored=np.union1d(own.column.scored, own.training.rows)) for own in solutions]
    effects = np.column_stack([own.marker_effects for own in solutions])
    scored = estimates(genotypes, widened, effects, [_details(own, solver) for own in solutions], runner)
    results = []
    for own, wide, estimate in zip(solutions, widened, scored, strict=True):
        response, ratios = own.column.response, own.variances.ratios
        genetic = estimate.values[np.searchsorted(wide.scored, own.training.rows)].astype(np.float64)
        others = other_effects(own.training, response, ratios, genetic)
        reliability = None
        if own.reliability is not None:
            reliability, errors = _reliabilities(genotypes, own.reliability, own.column, runner)
            estimate.details["reliability_error"] = float(np.sqrt(np.sum(errors**2) / max(len(errors), 1)))
        results.append(
            GblupEstimate(
                estimate.values[np.searchsorted(wide.scored, own.column.scored)],
                estimate.model,
                details=estimate.details,
                adjusted=adjusted_phenotypes(own.training, response, ratios, others),
                effects=others,
                reliability=reliability,
                reliability_model=own.reliability,
            )
        )
    return results


def _reliabilities(genotypes: Packed, model: Reliability, column: Column, runner: Runner | None) -> Array:
    if runner is None:
        return model.score_with_errors(genotypes, column.scored)
    parts = np.split(column.scored, range(_ROWS_A_TASK, len(column.scored), _ROWS_A_TASK))
    done = dict(runner.run("Reliabilities", [partial(model.score_with_errors, genotypes, part) for part in parts]))
    return np.hstack([done[position] for position in range(len(parts))])


def _details(solution: Solution, solver: str) -> dict[str, Any]:
    fit, training = solution.variances, solution.training
    variances = {"genetic": float(fit.ratios[0] * fit.residual), "residual": fit.residual}
    for term, ratio in zip(training.terms[::-1], fit.ratios[:0:-1], strict=True):
        variances[f"random {term.name}" if term.name in variances else term.name] = float(ratio * fit.residual)
    record = "a record of average weight" if np.ptp(training.design.weight) else "a single record"
    details = {
        "h2": fit.h2,
        "h2_se": fit.h2_se,
        "h2_of": f"the variance of {record}, after fixed effects: {' + '.join(variances)}",
        "variances": variances,
        "aliased": training.fixed.aliased,
        "solver": solver,
        "converged": fit.converged,
    }
    return details if fit.monte_carlo_error is None else details | {"h2_monte_carlo_error": fit.monte_carlo_error}
