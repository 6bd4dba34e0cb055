import shutil
import subprocess
import sys
from fractions import Fraction
from math import factorial

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

from elpgv_dist.errors import InputError
from elpgv_dist.quality.filters import marker_statistics
from elpgv_dist.quality.hardy_weinberg import hardy_weinberg_p
from elpgv_dist.quality.options import QcOptions

SGKIT = """
import sys, numba, numpy as np
# Compile sgkit's kernels for int8 calls only, which takes seconds instead of a minute.
compile_all = numba.guvectorize
numba.guvectorize = lambda signatures, *args, **options: compile_all(
    [text for text in signatures if text.startswith("void(int8")] or signatures[:1], *args, **options
)
import sgkit
from sgkit.stats.hwe import hardy_weinberg_p_value
calls = np.load(sys.argv[1])
ds = sgkit.simulate_genotype_call_dataset(*calls.shape)
alleles = np.where(calls[..., None] < 0, -1, calls[..., None] > np.arange(2)).astype("i1")
ds["call_genotype"] = ds.call_genotype.dims, alleles
ds["call_genotype_mask"] = ds.call_genotype.dims, alleles < 0
stats = sgkit.variant_stats(ds).compute(scheduler="synchronous")
counts = zip(*(stats[f"variant_n_{kind}"].values.tolist() for kind in ("het", "hom_ref", "hom_alt")))
p = [hardy_weinberg_p_value(*row) for row in counts]
np.savez(sys.argv[2], frequency=stats.variant_allele_frequency[:, 1], call_rate=stats.variant_call_rate, p=p)
"""


def as_dosages(calls):
    return np.where(calls < 0, np.nan, calls).astype(np.float32)


@pytest.fixture
def plink(tmp_path, require):
    """The markers and samples that PLINK 2 keeps."""
    require(shutil.which("plink2"), "plink2 is not installed")

    def call(calls, *flags):
        n_markers, n_samples = calls.shape
        labels = {"sid": range(n_markers), "iid": range(1, n_samples + 1), "chromosome": ["1"] * n_markers}
        to_bed(tmp_path / "in.bed", as_dosages(calls).T, {k: [str(v) for v in labels[k]] for k in labels})
        command = ["plink2", "--bfile", "in", "--threads", "1", "--memory", "640", "--write-snplist", "--write-samples"]
        subprocess.run([*command, *map(str, flags)], cwd=tmp_path, check=True, capture_output=True)
        samples = pd.read_csv(tmp_path / "plink2.id", sep="\t").iloc[:, -1].to_numpy() - 1
        return np.loadtxt(tmp_path / "plink2.snplist", int), samples

    return call


@pytest.mark.parametrize("convert", [np.asarray, as_dosages])
@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"maf": 0.05}, ["--maf", 0.05]),
        ({"marker_call_rate": 0.95}, ["--geno", 0.05]),
        ({"hwe": 1e-3}, ["--hwe", 1e-3]),
        (
            {"maf": 0.1, "marker_call_rate": 0.9, "sample_call_rate": 0.9, "hwe": 0.05},
            ["--maf", 0.1, "--geno", 0.1, "--mind", 0.1, "--hwe", 0.05],
        ),
    ],
)
def test_the_same_markers_and_samples_as_plink(linked_calls, checked, plink, options, flags, convert):
    calls = linked_calls(1500, 200)
    markers, samples = plink(calls, "--mac", 1, *flags)
    result = checked(convert(calls), no_qc=True, **options)
    assert 100 < len(markers) < 1400
    np.testing.assert_array_equal(result.markers, markers)
    np.testing.assert_array_equal(np.flatnonzero(result.samples), samples)
    for part in result.report["markers"], result.report["samples"]:
        assert part["kept"] + sum(part["removed"].values()) == part["total"]
    assert result.report["markers"]["total"] == 1500


def test_statistics_agree_with_sgkit(linked_calls, prepare, tmp_path):
    calls = linked_calls(120, 150, seed=1)
    np.save(tmp_path / "calls.npy", calls)
    command = [sys.executable, "-c", SGKIT, tmp_path / "calls.npy", tmp_path / "sgkit.npz"]
    subprocess.run(command, check=True)
    theirs = np.load(tmp_path / "sgkit.npz")
    packed, workspace = prepare(calls)
    ours = marker_statistics(packed, np.arange(150), workspace, "counts")
    np.testing.assert_allclose(ours.frequency, theirs["frequency"])
    np.testing.assert_allclose(ours.call_rate, theirs["call_rate"])
    np.testing.assert_allclose(hardy_weinberg_p(ours.counts[:, :3]), theirs["p"], rtol=1e-9)


def exact_p(zeros, hets, twos):
    n, alleles = zeros + hets + twos, hets + 2 * twos

    def ways(h):
        homozygotes = (alleles - h) // 2
        return Fraction(2**h, factorial(h) * factorial(homozygotes) * factorial(n - h - homozygotes))

    weights = [ways(h) for h in range(alleles % 2, min(alleles, 2 * n - alleles) + 1, 2)]
    return float(sum(weight for weight in weights if weight <= ways(hets)) / sum(weights))


def test_hardy_weinberg_equals_exact_arithmetic():
    small = [(a, b, c) for a in range(9) for b in range(9) for c in range(9)]
    counts = np.array([*small, (300, 100, 200), (0, 400, 0), (500, 30, 0), (140, 320, 150)])
    np.testing.assert_allclose(hardy_weinberg_p(counts), [exact_p(*row) for row in counts.tolist()], rtol=1e-9)


def test_hardy_weinberg_at_biobank_size():
    p = hardy_weinberg_p(np.array([[125_000, 250_000, 125_000], [125_346, 249_308, 125_346], [250_000, 0, 250_000]]))
    np.testing.assert_allclose(p, [1, 0.05, 0], atol=0.002)


def test_hardy_weinberg_uses_controls_and_spares_sex_chromosomes(checked):
    balanced, inbred = np.repeat([0, 1, 1, 2], 25), np.repeat([0, 2], 50)
    calls = np.array([[*balanced, *inbred], [*inbred, *balanced], [*inbred, *inbred], [*balanced, *balanced]], np.int8)
    options = {"hwe": 1e-6, "contigs": ["1", "1", "chrX", "2"]}
    assert checked(calls, **options).markers.tolist() == [2, 3]
    result = checked(calls, controls=np.arange(100), **options)
    assert result.markers.tolist() == [0, 2, 3]
    assert result.report["hwe"] == {"samples": 100, "markers_not_tested": 1, "controls_only": True}
    with pytest.raises(InputError, match="no genotyped control"):
        checked(calls, controls=np.arange(0), **options)


@pytest.mark.parametrize("ploidy", [1, 4])
def test_other_ploidies_have_frequencies_but_no_hardy_weinberg_test(checked, ploidy):
    calls = np.zeros((3, 20), np.float32 if ploidy > 2 else np.int8)
    calls[0, :1], calls[1, :10], calls[2, :19] = ploidy, ploidy, ploidy
    assert checked(calls, ploidy=ploidy, maf=0.05).markers.tolist() == [0, 1, 2]
    assert checked(calls, ploidy=ploidy, maf=0.06).markers.tolist() == [1]
    with pytest.raises(InputError, match=f"diploid.*ploidy {ploidy}"):
        checked(calls, ploidy=ploidy, hwe=1e-6)


@pytest.mark.parametrize("convert", [np.asarray, lambda calls: as_dosages(calls) * np.float32(0.3)])
def test_no_qc_keeps_every_marker_that_varies(checked, convert):
    calls = np.zeros((5, 2000), np.int8)
    calls[0], calls[1], calls[2, 0], calls[3, 2:], calls[3, 0] = 1, -1, 1, -1, 2
    result = checked(convert(calls), no_qc=True)
    assert result.markers.tolist() == [2, 3]
    assert result.samples.all()
    assert result.report["markers"]["removed"]["invariant"] == 3


def test_a_marker_that_varies_only_in_a_failed_sample_goes(checked):
    calls = np.array([[2, 1, 1, 1], [-1, 0, 1, 2], [-1, 2, 0, 1]], np.int8)
    for values in calls, as_dosages(calls):
        result = checked(values, sample_call_rate=0.5)
        assert (result.markers.tolist(), result.samples.tolist()) == ([1, 2], [False, True, True, True])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"maf": 0.49}, "no marker.*--maf 0.49"),
        ({"marker_call_rate": 1, "no_qc": True}, "no marker.*0.975.*--marker-call-rate 1"),
        ({"sample_call_rate": 1, "values": -np.eye(3, dtype=np.int8)}, "no sample.*--sample-call-rate 1"),
        ({"hwe": 1e-3}, "no marker.*inbred"),
        ({"values": np.ones((3, 4), np.int8)}, "none varies"),
    ],
)
def test_a_filter_that_leaves_nothing_is_named(checked, options, message):
    calls = np.tile(np.repeat(np.array([0, 2, -1], np.int8), [25, 14, 1]), (3, 1))
    with pytest.raises(InputError, match=message):
        checked(**{"values": calls, **options})


@pytest.mark.parametrize(
    "options", [{"maf": 5}, {"hwe": -1}, {"marker_call_rate": 95}, {"ld_prune": 0}, {"maf": np.nan}, {"maf": "0.1"}]
)
def test_impossible_thresholds_are_refused(options):
    with pytest.raises(InputError, match="--" + next(iter(options)).replace("_", "-")):
        QcOptions(**options)
