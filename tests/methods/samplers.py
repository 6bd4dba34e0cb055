"""Small problems for the samplers' tests."""

from dataclasses import dataclass

import numpy as np

from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.columns import Column, Outline, Response, Shape
from elpgv_dist.engine.packing import pack
from elpgv_dist.engine.workspace import Workspace
from elpgv_dist.families import Binary, Continuous
from elpgv_dist.genotypes.arrays import array_source
from elpgv_dist.methods.protocol import Problem
from elpgv_dist.phenotypes.records import Design

TOO_LITTLE_FOR_A_BATCH = 50_000


def random_calls(markers, samples, seed=0, missing=0.0):
    random = np.random.default_rng(seed)
    calls = random.binomial(2, random.uniform(0.1, 0.9, (markers, 1)), (markers, samples)).astype(np.int8)
    calls[(random.random(calls.shape) < missing) & (np.arange(markers) % 8 < 4)[:, None]] = -1
    return calls


@dataclass(frozen=True, eq=False)
class DesignedProblem(Problem):
    design: Design = None


def plain_shape(samples, markers, columns, memory):
    """Columns with one record for each sample, all trained on."""
    outlines = tuple(Outline(samples, samples, key=str(number)) for number in range(columns))
    return Shape(
        samples, markers, False, samples, samples, samples, outlines, (True, *[False] * (columns - 1)), int(memory)
    )


def problem_of(calls, folder, design=None, runner=None, memory=10**9):
    runner = runner or ThreadRunner()
    genotypes = pack(array_source(calls), folder / "packed", runner)
    design = design or Design.plain(calls.shape[1])
    workspace = Workspace(runner, folder, memory)
    return DesignedProblem(genotypes, workspace, workspace, None, None, design=design)


def column_of(problem, y, seed=0, binary=False):
    rows = np.arange(problem.genotypes.n_samples)
    return Column(
        "y", Binary() if binary else Continuous(), Response.of(problem.design, y, ~np.isnan(y)), rows, seed, True
    )


def polygenic(problem, seed=0, held_out=0.2):
    random, z = np.random.default_rng(seed), problem.genotypes.load().decode()
    genetic = random.normal(size=len(z)) @ z
    y = 3 + genetic / genetic.std() + random.normal(size=len(genetic))
    return np.where(random.random(len(y)) < held_out, np.nan, y)
