"""The three rules by which the members of an ensemble are weighted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from elpgv_dist.arrays import Array, Mask, Values
from elpgv_dist.clusters.runner import Runner
from elpgv_dist.ensemble.depso import CONVERGED, PAPER, SearchLength
from elpgv_dist.ensemble.fitness import OBJECTIVES, Moments, SharePrior
from elpgv_dist.ensemble.restarts import average_restarts, refine_by_rank
from elpgv_dist.errors import InputError
from elpgv_dist.evaluation import metrics


@dataclass(frozen=True, eq=False)
class WeightCase:
    """The members' `predictions` (samples, methods) and the `target` that their weighted sum should follow.

    The target is the phenotype under the out-of-fold rule (1 and 0 if `fitness` is "auc"), and the reference method's
    predictions under the reference rule. Samples with a NaN target are left out. `offset` is the part of each
    phenotype that covariates explain: the weights are then fitted to what the members add to it. `erratic` marks
    the methods whose shares have a prior under the out-of-fold rule.
    """

    predictions: Array
    target: Array
    seed: int
    fitness: str = "r"
    offset: Array | None = None
    erratic: Mask | None = None


@dataclass(frozen=True, eq=False)
class Weights:
    """One weight a method, summing to 1, and the `scale` that gives their sum a slope of 1 on the phenotype.

    For a binary trait that slope is a probit's. `signal` is False where the members predicted no better than
    chance, and got equal weights. `fitness` is the r or AUC that was reached; NaN under the mean rule.
    """

    weights: Values
    scale: float = 1.0
    signal: bool = True
    fitness: float = np.nan

    def apply(self, predictions: Array) -> Values:
        """The ensemble of predictions that have the methods on their last axis (Gu et al., equation 2)."""
        return predictions @ (self.scale * self.weights)


RULES = ("out-of-fold", "reference", "mean")

# One-sided 1%, not 5%: the weights were chosen to make the tested correlation large.
SIGNAL_Z = 2.326
# The chance that any member of pure noise is taken to run the other way.
_FALSE_TURNS = 0.001


def check_rule(rule: str) -> None:
    """Raise InputError unless this is the name of a rule."""
    if rule not in RULES:
        raise InputError(f"there is no ensemble rule {rule!r}; choose from {', '.join(RULES)}")


def reference_method(training_predictions: Array, phenotypes: Array) -> int:
    """The column of (samples, methods) that correlates best with the phenotypes, of which NaNs are left out."""
    known = ~np.isnan(phenotypes)
    members = training_predictions[known].T
    return int(np.argmax([metrics.r(each, phenotypes[known]) if metrics.varies(each) else -2 for each in members]))


def opposed_members(out_of_fold: Array, phenotypes: Array) -> Mask:
    """The columns of (samples, methods) that clearly fall as the phenotypes rise, by Fisher's z with Bonferroni."""
    n, methods = out_of_fold.shape
    if n <= 3:
        return np.zeros(methods, bool)
    # A method that knows only the mean of the other folds runs against the phenotypes too: r is -1 if one sample
    # is left out at a time. Where a method has the phenotypes' mean, twice that sample's share of it is put back.
    same_mean = np.abs(out_of_fold.mean(axis=0) - phenotypes.mean()) < out_of_fold.std(axis=0)
    members = out_of_fold + np.outer(phenotypes, same_mean * 2 / n)
    limit = np.tanh(NormalDist().inv_cdf(_FALSE_TURNS / methods) / np.sqrt(n - 3))
    return np.array([metrics.r(member, phenotypes) < limit for member in members.T])


def fit_weights(cases: Sequence[WeightCase], rule: str, runner: Runner | None) -> list[Weights]:
    """Weight the members of each case.

    Parameters
    ----------
    cases
        Independent problems, such as the traits and splits of a run. A result depends on its own case alone.
    rule
        "out-of-fold" searches until it converges, and rescales the result to a slope of 1. "reference" runs
        DE-PSO as the authors' program does. "mean" gives equal weights.
    runner
        Runs the restarts, in batches. With None they run in this thread.
    """
    check_rule(rule)
    if rule == "mean":
        return [Weights(_equal(case)) for case in cases]
    out_of_fold = rule == "out-of-fold"
    problems = [_Problem(case, out_of_fold) for case in cases]
    if out_of_fold:
        _add_priors(problems, runner)
    _search(problems, CONVERGED if out_of_fold else PAPER, runner)
    exact = [
        (each, fitness(each.members, each.target, each.prior))
        for each in problems
        if (fitness := each.objective.exact) and len(each.found) > 1 and each.has_signal()
    ]
    refined = refine_by_rank([(fitness, each.found, each.case.seed) for each, fitness in exact], runner)
    for (problem, _), weights in zip(exact, refined, strict=True):
        problem.found = weights
    return [problem.result() for problem in problems]


def _search(problems: Sequence[_Problem], schedule: SearchLength, runner: Runner | None) -> None:
    contested = [problem for problem in problems if len(problem.found) > 1]
    means = average_restarts([(problem.moments(), problem.case.seed) for problem in contested], schedule, runner)
    for problem, mean in zip(contested, means, strict=True):
        problem.found = mean


def _add_priors(problems: Sequence[_Problem], runner: Runner | None) -> None:
    """Hold erratic members back in favour of the others, but only where those predict something by themselves."""
    marked = [(each, erratic) for each in problems if (erratic := each.case.erratic) is not None and erratic.any()]
    others = [
        _Problem(replace(each.case, predictions=each.case.predictions[:, ~erratic], erratic=None), out_of_fold=True)
        for each, erratic in marked
    ]
    # Equal weights mostly show a signal already, which spares the search.
    _search([rest for rest in others if not rest.has_signal()], CONVERGED, runner)
    for (problem, erratic), rest in zip(marked, others, strict=True):
        if rest.has_signal():
            problem.prior = SharePrior.of(problem.shares, erratic, len(problem.target), problem.objective.case_share)


def _equal(case: WeightCase) -> Array:
    return np.full(case.predictions.shape[1], 1 / case.predictions.shape[1])


def _with_target(case: WeightCase) -> WeightCase:
    known = ~np.isnan(case.target)
    if known.all():
        return case
    offset = None if case.offset is None else case.offset[known]
    return replace(case, predictions=case.predictions[known], target=case.target[known], offset=offset)


def _distinct_members(predictions: Array) -> Array:
    """A (methods, distinct members) matrix that leaves out constant methods and averages identical ones."""
    twins: dict[bytes, list[int]] = {}
    for method in np.flatnonzero(metrics.varies(predictions)):
        twins.setdefault(predictions[:, method].tobytes(), []).append(method)
    shares = np.zeros((predictions.shape[1], len(twins)))
    for member, methods in enumerate(twins.values()):
        shares[methods, member] = 1 / len(methods)
    return shares


class _Problem:
    """A case as the search sees it. `shares` turns the weights `found` for its members into those of the methods."""

    def __init__(self, case: WeightCase, out_of_fold: bool) -> None:
        self.case = case = _with_target(case)
        self.out_of_fold = out_of_fold
        self.objective = OBJECTIVES[case.fitness if out_of_fold else "r"](
            case.target, case.offset if out_of_fold else None
        )
        self.target = self.objective.target
        if not np.isfinite(case.predictions).all():
            raise InputError("a method gave missing or infinite predictions, so it can't be weighted; leave it out")
        informative = len(self.target) > 2 and metrics.varies(self.target)
        self.shares = _distinct_members(case.predictions) if informative else np.empty((case.predictions.shape[1], 0))
        if out_of_fold and self.shares.size:
            # With members of one spread, the search is as easy whatever their units.
            self.shares /= (case.predictions @ self.shares).std(axis=0)
        self.members = self.objective.beyond_offset(case.predictions @ self.shares)
        self.found = np.ones(self.shares.shape[1])
        self.prior: SharePrior | None = None

    def moments(self) -> Moments:
        return replace(self.objective.moments(self.members, self.target), prior=self.prior)

    def has_signal(self) -> bool:
        """Whether the weighted members beat chance, by Fisher's z."""
        df = len(self.target) - 3
        return df > 0 and metrics.r(self.members @ self.found, self.target) > np.tanh(SIGNAL_Z / np.sqrt(df))

    def result(self) -> Weights:
        signal = self.has_signal() if self.out_of_fold else bool(self.found.size)
        weights = self.shares @ self.found if signal else _equal(self.case)
        weights /= weights.sum()
        ensemble = self.case.predictions @ weights
        fitness = self.objective.score(ensemble, self.target)
        if not (signal and self.out_of_fold):
            return Weights(weights, 1.0, bool(signal), fitness)
        scale = self.objective.slope(ensemble)
        return Weights(weights, scale, True, fitness) if scale > 0 else Weights(_equal(self.case), 1.0, False, fitness)
