import itertools
from dataclasses import dataclass, replace

import numpy as np
import pytest

from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.columns import Adjusted, Column, Response
from elpgv_dist.engine.packing import pack
from elpgv_dist.engine.workspace import Workspace
from elpgv_dist.families import Binary, Continuous
from elpgv_dist.genotypes.arrays import array_source
from elpgv_dist.methods.protocol import Problem
from elpgv_dist.phenotypes.records import Design


@dataclass
class Study:
    """Simulated genotypes in families, and a trait with a few causal markers. The last fifth is held out."""

    folder: object
    samples: int = 400
    markers: int = 240
    dosages: bool = False
    missing: float = 0.02

    def __post_init__(self):
        random = np.random.default_rng(7)
        founders = random.random((self.markers, 30)) < random.uniform(0.15, 0.5, (self.markers, 1))
        segments = random.integers(30, size=(2, self.markers // 10 + 1, self.samples)).repeat(10, axis=1)
        calls = sum(np.take_along_axis(founders, own[: self.markers], 1).astype(np.int8) for own in segments)
        gaps = random.random(calls.shape) < self.missing
        blurred = np.clip(calls + random.normal(0, 0.1, calls.shape), 0, 2).astype(np.float32)
        self.calls = np.where(gaps, np.nan, blurred) if self.dosages else np.where(gaps, -1, calls).astype(np.int8)
        self._runs = itertools.count()
        self.genotypes = self.pack(self.calls)
        self.z = self.genotypes.decode(np.arange(self.markers)).T.astype(np.float64)
        self.causal = np.arange(5, self.markers, self.markers // 6)
        self.genetic = self.z[:, self.causal] @ np.resize([1.0, -1.0], len(self.causal))
        self.y = self.genetic + 0.7 * self.genetic.std() * random.normal(size=self.samples)
        self.training, self.test = np.split(np.arange(self.samples), [self.samples * 4 // 5])

    def pack(self, calls):
        return pack(array_source(calls), self.folder / f"packed{next(self._runs)}", ThreadRunner(1))

    def problem(self, memory=2**30, runner=None):
        workspace = Workspace(runner or ThreadRunner(1), self.folder / f"run{next(self._runs)}", memory)
        places = np.arange(self.markers)
        contigs = (places // 100).astype(np.int32)
        return Problem(self.genotypes, workspace, workspace, contigs, 10_000 * places)

    def column(self, y=None, rows=None, weighted=False, binary=False):
        y, rows = self.y if y is None else y, self.training if rows is None else rows
        precision = 0.4 + rows % 4 * 0.4 if weighted else np.ones(len(rows))
        adjusted = Adjusted(rows, y[rows] - y[rows].mean(), precision / precision.mean())
        everyone = np.arange(self.samples)
        design = replace(Design.plain(self.samples), weight=0.4 + everyone % 4 * 0.4 * weighted)
        response = Response.of(design, y, np.isin(everyone, rows))
        return Column("y", Binary() if binary else Continuous(), response, everyone, 11, True, adjusted)

    def fit(self, method, *columns, **resources):
        return type(method).fit([method], self.problem(**resources), columns or [self.column()])[0]

    def accuracy(self, estimate):
        return np.corrcoef(estimate.values[self.test], self.genetic[self.test])[0, 1]


@pytest.fixture(scope="session")
def make_study(tmp_path_factory):
    return lambda **options: Study(tmp_path_factory.mktemp("study"), **options)


@pytest.fixture(scope="session")
def study(make_study):
    return make_study()


@pytest.fixture(scope="session", params=["calls", "dosages"])
def either_study(request, study, make_study):
    return study if request.param == "calls" else make_study(dosages=True)
