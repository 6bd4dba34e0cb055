import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import elpgv_dist as ed
from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.engine.packing import pack
from elpgv_dist.engine.workspace import Workspace
from elpgv_dist.genotypes.arrays import array_source
from elpgv_dist.quality.batches import find_batches
from elpgv_dist.quality.components import principal_components
from elpgv_dist.quality.duplicates import duplicate_sets


def packed(calls, folder, memory=2**30):
    return pack(array_source(calls), folder / "packed", ThreadRunner(1)), Workspace(ThreadRunner(1), folder, memory)


def test_components_equal_those_of_plink(data, require, tmp_path):
    require(shutil.which("plink2"), "plink2")
    command = [
        "plink2",
        "--bfile",
        data / "mice/mice",
        "--autosome",
        "--make-bed",
        "--pca",
        "10",
        "--out",
        tmp_path / "m",
    ]
    subprocess.run(command, check=True, capture_output=True)
    expected = pd.read_csv(tmp_path / "m.eigenvec", sep="\t").filter(like="PC") * np.sqrt(1814)
    table = pd.read_csv(data / "mice/mice_pheno.csv")[["SUBJECT.NAME", "Biochem.HDL"]][:100]
    found = ed.fit(tmp_path / "m.bed", table, methods=["gblup"], pcs=10, no_qc=True).predictions.filter(like="PC")
    np.testing.assert_allclose(found * np.sign((found * expected).sum()), expected, atol=0.01)


@pytest.mark.parametrize(
    ("samples", "markers", "memory"), [(300, 500, 2**30), (300, 500, 10**5), (12, 500, 2**30), (300, 4, 2**30)]
)
def test_components_equal_an_exact_decomposition_in_a_task_and_on_shards(tmp_path, samples, markers, memory):
    calls = np.random.default_rng(0).binomial(2, 0.4, (markers, samples))
    genotypes, workspace = packed(calls, tmp_path, memory)
    found, means = principal_components(genotypes, 5, workspace).scores, calls.mean(axis=1)
    expected = np.linalg.svd((calls.T - means) / np.sqrt(means * (2 - means)), full_matrices=False)[0][:, :5]
    np.testing.assert_allclose(np.abs(found[:, :markers]), np.abs(expected) * np.sqrt(samples), atol=0.03)
    assert not found[:, markers:].any()


def test_duplicates_are_found_despite_errors_and_gaps_and_sibs_are_not(tmp_path):
    random = np.random.default_rng(1)
    calls = ed.simulate(samples=4000, variants=2000).genotypes.block(slice(None), slice(None))()
    original = np.r_[:4000, 100:300, [7] * 30]
    calls = np.where(
        random.random((2000, len(original))) < 0.005, random.integers(3, size=(2000, 1)), calls[:, original]
    )
    calls[random.random(calls.shape) < 0.05] = -1
    genotypes, workspace = packed(calls, tmp_path)
    assert duplicate_sets(genotypes, workspace).tolist() == original.tolist()
    assert not find_batches(genotypes)


def test_a_small_batch_shows_among_scattered_gaps(tmp_path):
    random = np.random.default_rng(2)
    calls = np.where(
        random.random((1000, 2000)) < random.beta(1, 9, (1000, 1)), -1, random.integers(3, size=(1000, 2000))
    )
    calls[:40, 500:596] = -1
    (batch,) = find_batches(packed(calls, tmp_path)[0])
    assert (batch.example, batch.samples) == (500, 96)
    assert batch.share == pytest.approx(0.04, abs=0.01)
