"""The other commands and members, each beside its peer."""

import sys

import numpy as np
import pandas as pd

from benchmarks.datasets import PAPER_METHODS, read_predictions, simulated
from benchmarks.harness import ELPGV
from benchmarks.peers import install
from benchmarks.peers.bench import report

TRAINED_ON = 1000


def convert(bench):
    bed = bench.data("cattle").bed()
    ours = bench.elpgv("convert", f"{bed}.bed", "--out", "ours.zarr")
    theirs = bench.run(sys.executable, "-m", "bio2zarr", "plink2zarr", "convert", bed, "theirs.vcz")
    report("`convert` of cattle's bed file", ours, "2 x", "bio2zarr", theirs)


def _write_predictions(folder, rows):
    random = np.random.default_rng(0)
    for name in ("train", "test"):
        value = random.normal(size=rows)
        table = {column: value + random.normal(size=rows) for column in ("obs", *PAPER_METHODS)}
        pd.DataFrame(table).round(6).to_csv(folder / f"{name}.csv", index=False)


def combine(bench):
    _write_predictions(bench.folder, 500)
    for rule in ("reference", "out-of-fold"):
        report(f"`combine`, 500 rows, {rule} rule, after imports", bench.inside("combine", rule=rule), "100 ms")
    _write_predictions(bench.folder, rows := round(1e6 * bench.scale))
    ours = bench.inside("combine", rule="reference")
    for library in ("pandas", "pyarrow"):
        theirs = bench.inside("read_and_write", library=library)
        report(f"`combine`, {rows:,} rows, after imports", ours, "near 1 x", f"{library}, reading and writing", theirs)


def predict(bench):
    """Scoring costs the same whatever the weights, so the model is trained on a few samples."""
    plink = install.debian("plink2", "plink2")
    for name in ("cattle", "square"):
        data = bench.data(name)
        bed, samples = data.bed(), data.traits().index
        (bench.folder / "few").write_text("\n".join(samples[:TRAINED_ON]) + "\n")
        options = ["--trait", "train", "--methods", "gblup", "--keep", "few", "--out", name]
        bench.elpgv("fit", data.store, data.table, *options)
        bench.run(*ELPGV, "export", name, "--format", "plink", "--out", f"{name}.txt")
        # Apart from training.zarr, the model gives gebv and no reliabilities, as plink2 does.
        (bench.folder / name / "model.zarr").rename(bench.folder / f"{name}.zarr")
        ours = bench.elpgv("predict", f"{name}.zarr", f"{bed}.bed", "--out", "scores", "--overwrite")
        ours = ours._replace(r=data.accuracy(read_predictions(bench.folder / "scores")["gebv"]))
        score = ["--score", f"{name}.txt", 1, 2, 3, "header", "cols=+scoresums"]
        theirs = bench.run(plink, "--bfile", bed, "--threads", 1, *score)
        sums = pd.read_csv(bench.folder / "plink2.sscore", sep="\t")["SCORE1_SUM"].to_numpy()
        job = f"`predict` of gebv from a bed file, {len(samples):,} x {len(data.source().variants):,}"
        report(job, ours, "2 x", "plink2 --score", theirs._replace(r=data.accuracy(sums)))


def clumping(bench):
    plink, data = install.debian("plink1.9", "plink1.9"), bench.data("cattle")
    ours = bench.inside("clumping", folder=data.folder)
    theirs = bench.run(plink, "--bfile", data.bed(), "--threads", 1, "--clump", "ranking", "--clump-r2", 0.1)
    report("clumping on cattle, from packed genotypes", ours, "2 x", "PLINK --clump, the whole command", theirs)


def boosting(bench):
    data = bench.data("mice")
    data.matrix()
    ours, theirs = (bench.inside(side, folder=data.folder) for side in ("boosting", "bare_lightgbm"))
    report("boosting on mice, ranking included", ours, None, "bare LightGBM, on markers already chosen", theirs)


def start_up(bench):
    """The best of three. A whole run on a tiny set bounds the fixed cost from above."""
    data = simulated(200, 300)
    inputs = [data.store, data.table, "--trait", "y", "--workers", 1]
    commands = {
        "`elpgv --help`": ("300 ms", ["--help"]),
        "`fit --dry-run`": ("3 s", ["fit", *inputs, "--dry-run"]),
        "a whole `fit` of the paper's four on 200 x 300, 10 sweeps": (
            "3 s",
            ["fit", *inputs, "--methods", ",".join(PAPER_METHODS), "--iterations", 10],
        ),
    }
    for number, (job, (target, arguments)) in enumerate(commands.items()):
        outs = [["--out", f"{number}-{attempt}"] if "fit" in arguments else [] for attempt in range(3)]
        report(job, min((bench.run(*ELPGV, *arguments, *out) for out in outs), key=lambda run: run.seconds), target)
