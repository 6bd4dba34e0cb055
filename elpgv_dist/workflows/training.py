"""From outer splits to predictions and weights. `fit` is one split with nothing held out, and `cv` is many."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.errors import ConvergenceWarning
from elpgv_dist.files import fingerprint
from elpgv_dist.methods.gblup import GblupEstimate
from elpgv_dist.methods.protocol import Estimate, Problem
from elpgv_dist.results.blend import Blend
from elpgv_dist.workflows.blending import fit_blends
from elpgv_dist.workflows.columns import Layout
from elpgv_dist.workflows.evidence import Evidence, Predictions
from elpgv_dist.workflows.options import ModelOptions
from elpgv_dist.workflows.partitions import Partition

Estimates = dict[str, Estimate]


@dataclass(frozen=True, eq=False)
class Training:
    """For each partition, what was learned and the blend fitted to it; and what the user should be warned of."""

    evidence: list[Evidence]
    blends: list[Blend]
    warnings: list[str]


def train(problem: Problem, partitions: Sequence[Partition], layout: Layout, options: ModelOptions) -> Training:
    """Fit every member on every column, then weight the members of each partition from its training records alone."""
    baselines = _fit_gblup(problem, layout)
    estimates = _fit_members(problem, layout, baselines)
    evidence = []
    for partition, outer, inner in zip(partitions, layout.outer, layout.inner, strict=True):
        scored = _predictions(layout, estimates, outer, layout.columns[outer].scored)
        folds = [_predictions(layout, estimates, *fold) for fold in zip(inner, partition.split.inner, strict=False)]
        out_of_fold = Predictions.joined(folds) if folds else None
        seed = layout.columns[outer].seed
        evidence.append(Evidence(partition, seed, estimates[outer], baselines.get(outer), scored, out_of_fold))
    blends = fit_blends(evidence, layout.members, options, problem.workspace.runner)
    every = [({"gblup": baselines[k]} if k in baselines else {}) | own for k, own in enumerate(estimates)]
    doubts = _unconverged(layout, every)
    for doubt in doubts:
        warnings.warn(doubt, ConvergenceWarning, stacklevel=5)
    return Training(evidence, blends, doubts)


def _fit_gblup(problem: Problem, layout: Layout) -> dict[int, GblupEstimate]:
    if not layout.gblup_columns:
        return {}
    (fitted,) = layout.gblup.fit([layout.gblup], problem, [layout.columns[number] for number in layout.gblup_columns])
    return dict(zip(layout.gblup_columns, cast("list[GblupEstimate]", fitted), strict=True))


def _fit_members(problem: Problem, layout: Layout, baselines: dict[int, GblupEstimate]) -> list[Estimates]:
    """Each column's estimates, in the order in which the members were listed."""
    columns = [
        replace(column, adjusted=baselines[number].adjusted) if number in baselines else column
        for number, column in enumerate(layout.columns)
    ]
    by_method: dict[str, Any] = {layout.gblup.name: baselines}
    for batch in layout.batches:
        # Checkpoints go by their labels, which two classes may share, so each class has a folder of its own.
        folder = problem.workspace.folder / f"members-{fingerprint([method.name for method in batch])}"
        own = replace(problem, workspace=replace(problem.workspace, folder=folder))
        fitted = type(batch[0]).fit(batch, own, columns)
        by_method.update(zip((method.name for method in batch), fitted, strict=True))
    return [{each.name: by_method[each.name][number] for each in layout.members} for number in range(len(columns))]


def _predictions(layout: Layout, estimates: list[Estimates], number: int, rows: NDArray[np.int64]) -> Predictions:
    values = {name: estimate.values for name, estimate in estimates[number].items()}
    return Predictions(layout.columns[number].scored, values).at(rows)


def _unconverged(layout: Layout, estimates: list[Estimates]) -> list[str]:
    fits = Counter(column.trait.name for column in layout.columns)
    unstable: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for column, members in zip(layout.columns, estimates, strict=True):
        for name, estimate in members.items():
            if not estimate.details.get("converged", True):
                unstable.setdefault((column.trait.name, name), []).append(estimate.details)
    return [_doubt(trait, name, details, fits[trait]) for (trait, name), details in unstable.items()]


def _doubt(trait: str, method: str, details: list[dict[str, Any]], fits: int) -> str:
    text = f"{method} was not stable in {len(details)} of {fits} fits of {trait!r}"
    if "sweeps" not in details[0]:
        return f"{text}, so its variances are doubtful. The records may be too few to tell the --random terms apart"
    worst = max(details, key=lambda each: each.get("monte_carlo_error") or 0)
    error = f", with a Monte Carlo error of {worst['monte_carlo_error']:.2g}" if worst.get("monte_carlo_error") else ""
    return f"{text} after {worst['sweeps']:,} sweeps{error}; raise --iterations"
