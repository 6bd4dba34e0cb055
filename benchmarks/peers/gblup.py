"""GBLUP beside JanusX, rrBLUP and BOLT-REML, and kinship beside BLAS."""

import pandas as pd

from benchmarks.peers import install
from benchmarks.peers.bench import report

RRBLUP = "rrBLUP, one fit, without loading"
_rrblup_runs = []


def _rrblup(bench):
    if not _rrblup_runs:
        _rrblup_runs.append(bench.script("rrblup.R", bench.data("cattle")))
    return _rrblup_runs[0]


def _janusx(bench, data):
    data.traits()["train"].to_csv(bench.folder / "train.tsv", sep="\t", na_rep="NA")
    usage = bench.run(
        install.janusx() / "jx", "gs", "-bfile", data.bed(), "-p", "train.tsv", "-BLUP", "-t", 1, "-o", "jx"
    )
    (path,) = (bench.folder / "jx").rglob("*.gebv.tsv")
    return usage._replace(r=data.accuracy(pd.read_csv(path, sep="\t", index_col=0).iloc[:, 0].rename(index=str)))


def _beside_janusx(bench, name):
    data = bench.data(name)
    source = data.source()
    job = f"`fit --methods gblup`, {len(source.samples):,} x {len(source.variants):,}"
    ours = bench.fit(data, "--methods", "gblup")
    report(job, ours, "2 x", "JanusX", _janusx(bench, data))
    return job, ours


def cattle(bench):
    report(*_beside_janusx(bench, "cattle"), "5 x", RRBLUP, _rrblup(bench))


def square(bench):
    bolt, bed = install.debian("bolt", "bolt-lmm"), bench.data("square").bed()
    job, ours = _beside_janusx(bench, "square")
    inputs = [f"--bfile={bed}", f"--phenoFile={bed}.pheno", "--phenoCol=train"]
    theirs = bench.run(bolt, "--reml", "--remlNoRefine", "--numThreads=1", *inputs)
    report(job, ours, "5 x", "BOLT-REML, which predicts nothing", theirs)


def splits(bench):
    data = bench.data("cattle")
    options = ["--trait", "y", "--methods", "gblup", "--test-fraction", 0.1, "--repeats", 100, "--out", "cv"]
    ours = bench.elpgv("cv", data.store, data.table, *options)
    ours = ours._replace(r=pd.read_csv(bench.folder / "cv/metrics.csv")["r"].mean())
    report("`cv --methods gblup`, 100 splits of cattle (r is their mean)", ours, "1 x", RRBLUP, _rrblup(bench))


def kinship(bench):
    data = bench.data("cattle")
    data.matrix()
    ours, theirs = (bench.inside(side, folder=data.folder) for side in ("kinship", "ssyrk"))
    report("`kinship` of cattle, after start-up", ours, f"{1 / 1.3:.2f} x", "bare ssyrk", theirs)
