"""GBLUP: the mixed model whose genetic term has the markers' covariance, solved for the marker effects."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from elpgv_dist.arrays import Array, Values
from elpgv_dist.clusters.progress import report
from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.columns import Adjusted, Column, Shape, training_rows
from elpgv_dist.engine.scoring import additive_values, by_rows
from elpgv_dist.engine.workspace import Workspace
from elpgv_dist.mixed.covariances import CrossProducts, VanRaden, stored_matrix
from elpgv_dist.mixed.dense import dual_matrix, fit_dense
from elpgv_dist.mixed.effects import OtherEffects, adjusted_phenotypes, mean_noise, other_effects
from elpgv_dist.mixed.matrix_free import MarkerFit, fit_matrix_free
from elpgv_dist.mixed.model import GENETIC, RESIDUAL
from elpgv_dist.mixed.plan import MatrixFreePlan, SolverOptions, plan_gblup, reliability_size
from elpgv_dist.mixed.reliability import Reliability, from_precision
from elpgv_dist.mixed.reml import DenseFit
from elpgv_dist.mixed.standard_errors import standard_errors

if TYPE_CHECKING:
    from elpgv_dist.clusters.runner import Runner
    from elpgv_dist.engine.kinship_store import StoredKinship
    from elpgv_dist.engine.packed import Packed

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Blup:
    """One column's fit: the genetic `values` of its scored rows, and its `details` as plain JSON values.

    `mean_errors` are the variances of the adjusted means about the samples' own values. The marker effects, the
    reliabilities with the model that gives them, and any `standard_errors` of the effects come with `Column.keep`.
    """

    values: Array
    details: dict[str, Any]
    adjusted: Adjusted
    effects: OtherEffects
    mean_errors: Values
    sample_variance: float
    marker_effects: Array | None = None
    reliability: Array | None = None
    reliability_model: Reliability | None = None
    standard_errors: Values | None = None


def fit_gblup(
    genotypes: Packed,
    columns: Sequence[Column],
    workspace: Workspace,
    options: SolverOptions,
    stored: StoredKinship | None = None,
) -> list[Blup]:
    """Fit every column, by the solver that `plan_gblup` chooses. `stored` is the kinship that `options` names."""
    shape = Shape.of(columns, genotypes.n_markers, genotypes.dosages, workspace.memory)
    plan, scale = plan_gblup(shape, options), float(genotypes.variances.sum()) or 1.0
    # The plan follows the memory, and no plan may read the checkpoints of another.
    own = workspace.within(f"gblup-{options.solver}-{workspace.memory}")
    if isinstance(plan, MatrixFreePlan):
        if stored is not None:
            logger.info("GBLUP is matrix-free here, so it works from the genotypes and not the stored kinship")
        return fit_matrix_free(genotypes, scale, columns, plan, partial(_finish, genotypes, "matrix-free"), own)
    if stored is None:
        products = CrossProducts.compute(genotypes, training_rows(columns), None, workspace)
        kinship = partial(products.matrix, VanRaden(scale))
    else:
        kinship = partial(stored_matrix, stored, VanRaden(scale))
    if plan.on_driver:
        own = replace(own, runner=ThreadRunner(1))
    finish = partial(_finish_dense, genotypes, scale, reliability_size(shape))
    return fit_dense("GBLUP", {GENETIC: kinship}, columns, plan, finish, own)


def _finish_dense(
    genotypes: Packed, scale: float, size: int, columns: Sequence[Column], fits: Sequence[DenseFit]
) -> list[Blup]:
    """Back-solve for the marker effects, Z'u / scale for the dual coefficients u."""
    rows, solved = training_rows(columns), []
    effects = genotypes.project(dual_matrix(fits, rows) / scale, rows)
    for k, (column, fit) in enumerate(zip(columns, fits, strict=True)):
        report(k / len(columns))
        factor = fit.variances.ratios[GENETIC] / scale
        reliability = from_precision(genotypes, fit.model.rows, fit.precision, factor, size) if column.keep else None
        solved.append(MarkerFit(fit.model, fit.variances, effects[:, k], reliability))
    return [
        replace(blup, standard_errors=standard_errors(fit, genotypes, scale)) if column.keep else blup
        for blup, column, fit in zip(_finish(genotypes, "dense", columns, solved), columns, fits, strict=True)
    ]


def _finish(
    genotypes: Packed, solver: str, columns: Sequence[Column], fits: Sequence[MarkerFit], runner: Runner | None = None
) -> list[Blup]:
    """Score some fits in one pass over the genotypes, here or on a runner, and solve for the other effects."""
    wanted = [np.union1d(column.scored, fit.model.rows) for column, fit in zip(columns, fits, strict=True)]
    scores = additive_values(genotypes, np.column_stack([fit.marker_effects for fit in fits]), wanted, runner)
    results = []
    for column, fit, rows, values in zip(columns, fits, wanted, scores, strict=True):
        y, ratios = column.response.by_record, fit.variances.ratios
        others = other_effects(fit.model, y, ratios, values[np.searchsorted(rows, fit.model.rows)].astype(np.float64))
        adjusted = adjusted_phenotypes(fit.model, y, ratios, others)
        residual, scored = fit.variances.residual, values[np.searchsorted(rows, column.scored)]
        variances = residual * mean_noise(fit.model, ratios, others), residual * fit.model.sample_ratio(ratios)
        blup = Blup(scored, _details(fit, solver), adjusted, others, *variances)
        if (model := fit.reliability) is not None:
            score = partial(model.score_with_errors, genotypes)
            reliability, errors = by_rows("Reliabilities", score, column.scored, runner).T
            blup.details["reliability_error"] = float(np.sqrt(np.sum(errors**2) / max(len(errors), 1)))
            kept = fit.marker_effects.copy()
            blup = replace(blup, marker_effects=kept, reliability=reliability, reliability_model=model)
        results.append(blup)
    return results


def _details(fit: MarkerFit, solver: str) -> dict[str, Any]:
    found, model = fit.variances, fit.model
    others = [term.name for term in reversed(model.independent)]
    variances = {name: found.variance(name) for name in (*model.genetic, RESIDUAL, *others)}
    record = "a record of average weight" if np.ptp(model.design.weight) else "a single record"
    details = {
        "h2": found.h2,
        "h2_se": found.h2_se,
        "h2_of": f"the variance of {record}, after fixed effects: {' + '.join(variances)}",
        "variances": variances,
        "aliased": model.fixed.aliased,
        "solver": solver,
        "converged": found.converged,
    }
    return details if found.monte_carlo_error is None else details | {"h2_monte_carlo_error": found.monte_carlo_error}
