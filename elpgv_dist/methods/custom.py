"""A user's scikit-learn regressor or classifier as a member of the ensemble."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from elpgv_dist.arrays import Array, Floats, Indices, Values
from elpgv_dist.columns import Adjusted, Column, Cost, Shape
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.source import spans
from elpgv_dist.methods.logistic import case_shares
from elpgv_dist.methods.missing_calls import CallDistribution
from elpgv_dist.methods.protocol import Estimate, Method, Problem
from elpgv_dist.methods.ranking import ranking_seconds, top_markers, top_markers_memory
from elpgv_dist.methods.samples import DECODED_BYTES, SECONDS_A_DECODED_CALL, adjusted_of, piece_rows, seed_for

if TYPE_CHECKING:
    from elpgv_dist.engine.packed import Packed

# Our float32 matrix, and room for the estimator to make two float64 copies of it.
_BYTES_A_CALL = 20
_FEWEST_MARKERS = 20


@dataclass(frozen=True, eq=False)
class FittedEstimator:
    """A fitted estimator, which scores samples in this process. Only pickle could store it, so it has no arrays."""

    kind: ClassVar[str] = "estimator"
    estimator: Any
    calls: CallDistribution
    offset: float

    def score(self, genotypes: Packed, rows: Indices) -> Values:
        values = np.empty(len(rows))
        for piece in spans(len(rows), piece_rows(len(self.calls.markers))):
            values[piece] = self._predict(_allele_counts(genotypes, self.calls, rows[piece]))
        return values - self.offset

    def _predict(self, counts: Floats) -> Array:
        from sklearn.base import is_classifier

        if is_classifier(self.estimator) and hasattr(self.estimator, "predict_proba"):
            return self.estimator.predict_proba(counts)[:, 1]
        if is_classifier(self.estimator) and hasattr(self.estimator, "decision_function"):
            return self.estimator.decision_function(counts)
        return np.ravel(self.estimator.predict(counts))

    def arrays(self) -> dict[str, Array]:
        return {}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        raise KeyError("a scikit-learn estimator is not saved with a model, because loading it would run code")


@dataclass(frozen=True)
class Custom(Method):
    """Fit a clone of `estimator` to allele counts: at all markers if they fit in a task's memory, else at the best."""

    name: str
    estimator: Any

    def __post_init__(self) -> None:
        parts = ("fit", "predict", "get_params", "__sklearn_tags__")
        if isinstance(self.estimator, type) or not all(hasattr(self.estimator, part) for part in parts):
            raise InputError(
                f"{self.name}: {self.estimator!r} is not a scikit-learn regressor or classifier; "
                "give an instance, such as RandomForestRegressor()"
            )

    @classmethod
    def cost(cls, methods: Sequence[Self], shape: Shape) -> Cost:
        markers = min(_markers_within(shape.training_samples, shape.memory), shape.markers)
        seconds = len(methods) * shape.columns * markers * shape.samples * 2 * SECONDS_A_DECODED_CALL
        memory = _BYTES_A_CALL * markers * shape.training_samples + min(2 * DECODED_BYTES, 8 * markers * shape.samples)
        if markers < shape.markers:
            seconds, memory = seconds + ranking_seconds(shape, shape.columns), max(memory, top_markers_memory(shape))
        solver = f"scikit-learn on {markers:,} markers; the estimators' own time is not counted"
        return Cost(solver, seconds, memory, 8 * len(methods) * shape.columns * shape.samples)

    @classmethod
    def fit(cls, methods: Sequence[Self], problem: Problem, columns: Sequence[Column]) -> list[list[Estimate]]:
        targets = [[method._target(column) for column in columns] for method in methods]
        markers = _choose_markers(problem, [adjusted_of(column) for column in columns])
        results = []
        for method, own in zip(methods, targets, strict=True):
            tasks = [
                partial(
                    _fit_column, method._clone(column), problem.genotypes, chosen, target, column.scored, column.keep
                )
                for column, chosen, target in zip(columns, markers, own, strict=True)
            ]
            # Not checkpointed: nothing could tell whether the user has edited the estimator's code since.
            done = dict(problem.workspace.runner.run(f"Fitting {method.name}", tasks))
            results.append([done[position] for position in range(len(tasks))])
        return results

    def _clone(self, column: Column) -> Any:
        """A fresh copy on one core. Every `random_state` that the user left unset follows the column's seed."""
        from sklearn.base import clone

        estimator, changes = clone(self.estimator), {}
        for key, value in estimator.get_params().items():
            setting = key.rpartition("__")[2]
            if setting == "random_state" and value is None:
                changes[key] = seed_for(column, f"{self.name} {key}")
            elif setting == "n_jobs" and value is not None:
                changes[key] = 1
        return estimator.set_params(**changes)

    def _target(self, column: Column) -> Adjusted:
        """Adjusted phenotypes for a regressor. For a classifier, 1 if at least half of a sample's records are cases."""
        from sklearn.base import is_classifier

        response = adjusted_of(column)
        if not is_classifier(self.estimator):
            return response
        if (shares := case_shares(column)) is None:
            raise InputError(f"{self.name} is a classifier, but {column.trait} is not binary; use a regressor")
        cases = shares[response.rows] >= 0.5
        if cases.all() or not cases.any():
            raise InputError(f"{self.name} needs cases and controls of {column.trait} in every training set")
        return replace(response, values=cases.astype(np.float64))


def _markers_within(samples: int, memory: int) -> int:
    return max((memory - min(2 * DECODED_BYTES, memory // 3)) // (_BYTES_A_CALL * samples), _FEWEST_MARKERS)


def _choose_markers(problem: Problem, responses: Sequence[Adjusted]) -> list[Indices]:
    count = _markers_within(max(len(response.rows) for response in responses), problem.workspace.memory)
    if count >= problem.genotypes.n_markers:
        return [np.arange(problem.genotypes.n_markers)] * len(responses)
    rankings = top_markers("Ranking markers for scikit-learn", problem, responses, count)
    return [np.sort(ranking.markers) if len(ranking.markers) else np.arange(count) for ranking in rankings]


def _allele_counts(genotypes: Packed, calls: CallDistribution, rows: Indices) -> Floats:
    """(samples, markers), with a draw from the training calls for a missing one."""
    counts, means = np.empty((len(rows), len(calls.markers)), np.float32), genotypes.means[calls.markers]
    for piece in spans(len(rows), piece_rows(2 * len(calls.markers))):
        values = calls.filled(genotypes, rows[piece]) + means
        counts[piece] = values if genotypes.dosages else np.rint(values)
    return counts


def _fit_column(
    estimator: Any, genotypes: Packed, markers: Indices, target: Adjusted, scored: Indices, keep: bool
) -> Estimate:
    from sklearn.base import is_classifier
    from sklearn.utils.validation import has_fit_parameter

    weighted = bool(np.ptp(target.precision) > 1e-9) and has_fit_parameter(estimator, "sample_weight")
    options = {"sample_weight": target.precision} if weighted else {}
    classifier = is_classifier(estimator)
    values = target.values.astype(np.int64) if classifier else target.values
    calls = CallDistribution.of(genotypes, markers, target.rows)
    estimator.fit(_allele_counts(genotypes, calls, target.rows), values, **options)
    model = FittedEstimator(estimator, calls, 0.0)
    if classifier:  # its output has an intercept, and a genetic value has none
        model = replace(model, offset=float(model.score(genotypes, target.rows).mean()))
    details = {"markers": len(markers), "all_markers": len(markers) == genotypes.n_markers, "weighted": weighted}
    return Estimate(model.score(genotypes, scored), model if keep else None, details=details)
