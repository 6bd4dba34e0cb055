"""The samplers as a method: planning batches, and running them as tasks or over shards."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from elpgv_dist.clusters.progress import TaskProgress, report
from elpgv_dist.clusters.runner import Runner
from elpgv_dist.columns import Column, Cost, Shape
from elpgv_dist.engine.blocks import packed_bytes
from elpgv_dist.engine.packed import Packed
from elpgv_dist.engine.packing import tile_samples
from elpgv_dist.engine.shards import Shards, block_width, discard_shards
from elpgv_dist.methods.additive import estimates
from elpgv_dist.methods.bayes import batches
from elpgv_dist.methods.bayes.batches import Batch
from elpgv_dist.methods.bayes.chains import Chains
from elpgv_dist.methods.bayes.schedules import STRIP, Schedule, Sharded, in_memory
from elpgv_dist.methods.bayes.settings import Chain, SamplerSettings
from elpgv_dist.methods.protocol import Estimate, Method, Problem

_USUAL_SWEEPS = 2000
# The latent step visits each record once for each term, and a visit costs as much as 8 more lanes.
_LATENT_SECONDS = 0.4e-9
_SHARDED_SLOWDOWN = 1.3  # two passes in place of one, and reading what is not cached
_GRAM_FLOPS = 1e11
_ROUND_TRIP_SECONDS = 0.02


def _pooled(parts: list[dict[str, Any]], chain: Chain) -> dict[str, Any]:
    """The details of the mean of a chain and its repeats."""
    errors = [part["monte_carlo_error"] for part in parts]
    error = None if None in errors else float(np.linalg.norm(errors) / len(parts))
    return {
        **{name: float(np.mean([part[name] for part in parts])) for name in ("residual_variance", "nonzero_share")},
        **{name: max(part[name] for part in parts) for name in ("sweeps", "burn_in")},
        "chains": len(parts),
        "monte_carlo_error": error,
        "converged": None if error is None else error <= chain.settings.tolerance,
    }


def _sample(
    batch: Batch,
    genotypes: Packed,
    schedule: Schedule,
    checkpoint: Path,
    progress: Callable[[float], None],
    runner: Runner | None = None,
) -> list[Estimate]:
    lanes = [*enumerate(batch.chains), *batch.repeats()]
    chains = Chains([chain for _, chain in lanes], batch.width, batch.rows, genotypes.variances)
    chains.run(schedule, checkpoint, progress)
    groups = [[lane for lane, (own, _) in enumerate(lanes) if own == position] for position in range(len(batch.chains))]
    effects = np.column_stack([chains.effects[:, group].mean(axis=1) for group in groups])
    details = [_pooled([chains.details[lane] for lane in group], batch.chains[group[0]]) for group in groups]
    details = [own | {"sharded": batch.sharded} for own in details]
    columns = [chain.column for chain in batch.chains]
    found = estimates(genotypes, columns, effects, details, runner)
    # Only now: a task that died in scoring would start from nothing, and its new checkpoints would pass for progress.
    checkpoint.unlink(missing_ok=True)
    return [dataclasses.replace(own, family=column.family) for own, column in zip(found, columns, strict=True)]


def _fit_in_task(batch: Batch, genotypes: Packed, checkpoint: Path) -> list[Estimate]:
    return _sample(batch, genotypes, in_memory(genotypes.load(batch.rows), batch.width), checkpoint, report)


def _fit_on_shards(batch: Batch, problem: Problem, label: str) -> list[Estimate]:
    workspace = problem.workspace
    with Shards(problem.genotypes, batch.rows, workspace) as shards:
        schedule, checkpoint = Sharded(shards, workspace), workspace.checkpoint(label, "state")
        with TaskProgress(label, 1, None) as progress:
            update = partial(progress.update, 0)
            return _sample(batch, problem.genotypes, schedule, checkpoint, update, workspace.runner)


def _fit_batches(planned: list[Batch], problem: Problem) -> dict[Chain, Estimate]:
    workspace, genotypes = problem.workspace, problem.genotypes
    whole, sharded = ([batch for batch in planned if batch.sharded is kind] for kind in (False, True))
    tasks = [
        partial(_fit_in_task, batch, genotypes, workspace.checkpoint("Sampling", "state", number))
        for number, batch in enumerate(whole)
    ]
    costs = [
        batches.sweep_seconds(batch.width, len(batch.rows), genotypes.n_markers, genotypes.dosages) for batch in whole
    ]
    results = workspace.run("Sampling", tasks, costs)
    for number, batch in enumerate(sharded, 1):
        label = f"Sampling on shards, batch {number} of {len(sharded)}"
        results.append(workspace.remember(label, partial(_fit_on_shards, batch, problem, label)))
        if number == len(sharded) or not np.array_equal(batch.rows, sharded[number].rows):
            discard_shards(workspace)
    return {
        chain: estimate
        for batch, result in zip(whole + sharded, results, strict=True)
        for chain, estimate in zip(batch.chains, result, strict=True)
    }


@dataclass(frozen=True)
class Sampler(SamplerSettings, Method):
    """A Bayesian regression on all markers, fitted by Gibbs sampling. The default priors are BGLR's.

    Parameters
    ----------
    name
        `bayesa`, `bayesb`, `bayescpi`, `bayesr` or `bayeslasso`.
    iterations, burn_in
        Sweeps in all, and those left out of the averages (by default a fifth). Without `iterations`, a chain stops
        when it is stable.
    tolerance, max_iterations
        A chain is stable when the Monte Carlo error of its genetic values is under `tolerance` times their
        standard deviation. One that is not by `max_iterations` is reported.
    df, r2, phenotypic_variance
        The degrees of freedom of every variance's prior, and the share of var(y) that the markers are expected to
        explain. var(y) is that of the training records unless it is given.
    nonzero_share, share_counts
        The share of markers with an effect: fixed in BayesB (0.1), and in BayesCpi the mean (0.5) of a beta prior
        that is worth `share_counts` markers.
    scale_shape
        The shape of the gamma prior on the scale of BayesA and BayesB, and on the LASSO's lambda squared.
    class_variances, class_counts
        BayesR's classes as shares of the genetic variance, and the Dirichlet count of each and of zero.

    Examples
    --------
    >>> Sampler("bayesb", nonzero_share=0.01, iterations=3000).share
    0.01
    """

    additive = fits_records = True

    @classmethod
    def cost(cls, methods: Sequence[Self], shape: Shape) -> Cost:
        n, p, dosages = shape.training_samples, shape.markers, shape.dosages
        sharded = batches.is_sharded(n, p, shape.records, dosages, shape.memory)
        widths = batches.widths(len(methods) * shape.columns, batches.most_alone(n, p, dosages, sharded, True))
        sweeps = max(method.iterations or _USUAL_SWEEPS for method in methods)
        seconds = sweeps * sum(batches.sweep_seconds(width, n, p, dosages) for width in widths)
        visits = shape.records * max(1 + len(own.levels) + own.covariates for own in shape.outlines)
        latent = sweeps * visits * sum(_LATENT_SECONDS * (8 + width) for width in widths)
        state, packed = batches.state_bytes(widths[0], n, p, shape.records), packed_bytes(n, p, dosages)
        plan = f"{len(methods) * shape.columns} chains in {len(widths)} batch{'es' * (len(widths) > 1)}"
        plan += "" if all(method.iterations for method in methods) else f", if stable by {sweeps:,} sweeps"
        if not sharded:
            return Cost(f"{plan}, in memory", seconds + latent, packed + state + (4 * STRIP * p if dosages else 0))
        block = block_width(n, p, dosages)
        seconds *= _SHARDED_SLOWDOWN
        seconds += latent + n * p * block / _GRAM_FLOPS + sweeps * len(widths) * p / block * _ROUND_TRIP_SECONDS
        gram_task = 4 * block * (2 * block + 2 * tile_samples(n))
        return Cost(f"{plan}, on shards", seconds, gram_task, state, packed + 2 * p * (block + STRIP) + state)

    @classmethod
    def fit(cls, methods: Sequence[Self], problem: Problem, columns: Sequence[Column]) -> list[list[Estimate]]:
        genotypes, planned = problem.genotypes, []
        chains = {(k, column): Chain(method, column) for k, method in enumerate(methods) for column in columns}
        for group in batches.alike_columns(columns):
            # Chains of one method stop at about the same sweep, so they go next to each other.
            together: dict[object, list[Chain]] = {}
            for k, method in enumerate(methods):
                together.setdefault(method.run_length, []).extend(chains[k, column] for column in group)
            for own in together.values():
                shape = genotypes.n_markers, genotypes.dosages
                planned += batches.batches(own, *shape, problem.workspace.memory)
        found = _fit_batches(planned, problem)
        return [[found[chains[k, column]] for column in columns] for k in range(len(methods))]
