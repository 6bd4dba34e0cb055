"""Time quality control, pruning and clumping beside PLINK, at the usual size and at ten times it, on one core.

Run as `python -m benchmarks.qc`; it needs plink2, plink1.9 and GNU time. Commands are timed whole, with start-up
and writing. The steps that `fit` and `cv` run on genotypes already packed are also timed alone.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import create_bed

from benchmarks.harness import ELPGV, measure, print_header, print_row, warm_seconds
from elpgv_dist.clusters.opening import open_runner
from elpgv_dist.engine.packing import pack
from elpgv_dist.engine.workspace import Workspace
from elpgv_dist.genotypes.opening import open_source
from elpgv_dist.quality.filters import run_qc
from elpgv_dist.quality.ld import WINDOW, clump
from elpgv_dist.quality.options import QcOptions

FILTERS = {"maf": 0.05, "marker_call_rate": 0.97, "hwe": 1e-4}
PLINK = "plink2 --bfile in --threads 1 --maf 0.05 --geno 0.03 --hwe 1e-4"
CLUMPED = 3000


def simulate(path, n_samples, n_markers):
    """Write a bed file of ten chromosomes in LD, with 1% of the calls missing."""
    rng = np.random.default_rng(0)
    markers = np.arange(n_markers)
    labels = {"chromosome": (1 + markers * 10 // n_markers).astype(str), "bp_position": 1 + markers * 5000}
    latent = rng.random((2, n_samples), np.float32)
    with create_bed(path, n_samples, n_markers, labels) as bed:
        for _ in markers:
            latent.flat[rng.integers(latent.size, size=latent.size // 20)] = rng.random(latent.size // 20)
            calls = (latent < rng.uniform(0.01, 0.5)).sum(axis=0, dtype=np.int8)
            calls[rng.integers(n_samples, size=int(rng.exponential(n_samples / 100)))] = -127
            bed.write(calls)


def command(line, folder):
    """The seconds and peak megabytes of a command."""
    words = line.split()
    return measure([*ELPGV, *words[1:]] if words[0] == "elpgv" else words, folder)[:2]


def step(call):
    """The seconds of a call, which has no peak memory of its own."""
    return warm_seconds(call), None


def clumping_seconds(packed, variants, path):
    """Time the clumping of some random markers, and write their ranking for PLINK."""
    order = np.random.default_rng(1).permutation(packed.n_markers)[:CLUMPED]
    ranking = pd.DataFrame({"SNP": variants["id"].to_numpy()[order], "P": np.linspace(1e-9, 1e-5, len(order))})
    ranking.to_csv(path, sep=" ", index=False)
    where = np.arange(packed.n_samples), variants["contig"].factorize()[0], variants["position"].to_numpy()
    return warm_seconds(lambda: clump(packed, order, *where, 0.1))


def jobs(folder):
    """Yield a job's name, then our seconds and megabytes, then PLINK's."""
    ours = "elpgv qc in.bed --workers 1 --out out.zarr --overwrite"
    ours += "".join(f" --{name.replace('_', '-')} {value}" for name, value in FILTERS.items())
    pruning = f"{PLINK} --indep-pairwise {WINDOW} 1 0.5"
    yield "qc command", *command(ours, folder), *command(f"{PLINK} --make-bed", folder)
    plink_pruning = command(pruning, folder)
    plink_writing = command("plink2 --bfile in --threads 1 --extract plink2.prune.in --make-bed", folder)
    both = plink_pruning[0] + plink_writing[0], max(plink_pruning[1], plink_writing[1])
    yield "qc command, pruning", *command(f"{ours} --ld-prune 0.5", folder), *both

    with open_runner(workers=1) as runner:
        source = open_source(folder / "in.bed", folder, runner)
        packed, variants = pack(source, folder / "packed", runner), source.variants

        def checked(**options):
            workspace = Workspace(runner, Path(tempfile.mkdtemp(dir=folder)), runner.memory)
            return run_qc(packed, variants, QcOptions(**FILTERS, **options), workspace)

        yield "filters alone", *step(checked), *command(f"{PLINK} --write-snplist", folder)
        yield "pruning alone", *step(lambda: checked(ld_prune=0.5)), *plink_pruning

        seconds = clumping_seconds(packed, variants, folder / "ranking")
        theirs = command("plink1.9 --bfile in --threads 1 --clump ranking --clump-r2 0.1", folder)
        yield "clumping alone", seconds, None, *theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=5024)
    parser.add_argument("--markers", type=int, default=42_500)
    size = parser.parse_args()
    for n_samples, n_markers in (size.samples, size.markers), (10 * size.samples, size.markers):
        with tempfile.TemporaryDirectory() as folder:
            simulate(Path(folder) / "in.bed", n_samples, n_markers)
            title = f"{n_samples:,} samples x {n_markers:,} markers"
            print_header("Job", "Seconds", "MB", "PLINK's seconds", "PLINK's MB", "Its time / ours", title=title)
            for job, seconds, peak, theirs, their_peak in jobs(Path(folder)):
                print_row(job, seconds, peak, theirs, their_peak, theirs / seconds)


if __name__ == "__main__":
    main()
