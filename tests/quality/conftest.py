import itertools

import numpy as np
import pandas as pd
import pytest

from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.engine.packing import pack
from elpgv_dist.engine.workspace import Workspace
from elpgv_dist.genotypes.arrays import array_source
from elpgv_dist.quality.filters import run_qc
from elpgv_dist.quality.options import QcOptions


@pytest.fixture(scope="session")
def linked_calls():
    """Draw int8 (markers, samples) in LD, with uneven frequencies, inbreeding and missingness."""

    def draw(n_markers, n_samples, seed=0, missing=0.1):
        rng = np.random.default_rng(seed)
        latent = rng.random((n_markers, 2, n_samples))
        for marker in range(1, n_markers):
            latent[marker] = np.where(rng.random((2, n_samples)) < 0.93, latent[marker - 1], latent[marker])
        inbred = rng.random((n_markers, n_samples)) < rng.beta(0.3, 2, (n_markers, 1))
        latent[:, 1] = np.where(inbred, latent[:, 0], latent[:, 1])
        calls = (latent < rng.beta(0.7, 0.9, (n_markers, 1, 1))).sum(axis=1).astype(np.int8)
        rates = missing * rng.exponential(size=(n_markers, 1)) * rng.exponential(size=n_samples)
        calls[(rng.random(calls.shape) < rates) & (rng.random((n_markers, 1)) < 0.7)] = -1
        return calls

    return draw


@pytest.fixture
def prepare(tmp_path):
    """Pack an array, and give it a fresh workspace."""
    numbers = itertools.count()

    def call(values, ploidy=2, runner=None):
        runner, folder = runner or ThreadRunner(1), tmp_path / f"run{next(numbers)}"
        packed = pack(array_source(values, ploidy=ploidy), folder / "packed", runner)
        return packed, Workspace(runner, folder, 2**30)

    return call


@pytest.fixture
def checked(prepare):
    """Run quality control on an array."""

    def call(values, *, contigs="", positions=0, ploidy=2, controls=None, runner=None, **options):
        packed, workspace = prepare(values, ploidy, runner)
        variants = pd.DataFrame({"contig": contigs, "position": positions}, index=range(len(values)))
        return run_qc(packed, variants, QcOptions(**options), workspace, controls)

    return call
