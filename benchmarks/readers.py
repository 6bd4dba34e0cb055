"""Time each genotype reader beside PLINK 2 and bio2zarr, on one core, at a usual size and at ten times it.

    python -m benchmarks.readers [--samples 5000] [--markers 4000] [--scales 1 10] [--formats bed vcf.gz]

Every figure is that of a whole command. `read` opens the file and reads all its calls, as `fit` does; its peer is
`plink2 --make-pgen`. `convert` writes a VCF Zarr store; its peer is bio2zarr with its defaults. Needs plink2 and
bcftools on the path, and bio2zarr.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import ELPGV, measure, print_header, print_row

READ = """
import sys, tempfile
from elpgv_dist.clusters.opening import open_runner
from elpgv_dist.genotypes.opening import open_source
from elpgv_dist.genotypes.source import spans
with tempfile.TemporaryDirectory(dir=".") as work, open_runner(workers=1) as runner:
    source = open_source(sys.argv[1], work, runner)
    for variants in spans(len(source.variants), 4096):
        for samples in spans(len(source.samples), 8192):
            source.block(variants, samples)()
"""
PLINK = ["plink2", "--threads", "1", "--memory", "4000", "--silent"]
# For each format: how PLINK 2 exports it, and how it imports it.
FORMATS = {
    "bed": ([], ["--bfile", "in"]),
    "pgen": (["--make-pgen"], ["--pfile", "in"]),
    "vcf.gz": (["--export", "vcf", "bgz"], ["--vcf", "in.vcf.gz"]),
    "bcf": (["--export", "bcf"], ["--bcf", "in.bcf"]),
    "bgen": (
        ["--export", "bgen-1.2", "bits=8", "ref-first"],
        ["--bgen", "in.bgen", "ref-first", "--sample", "in.sample"],
    ),
    "ped": (["--export", "ped"], ["--pedmap", "in"]),
    "raw": (["--export", "A"], None),
    "traw": (["--export", "Av"], None),
    "hmp.txt": ([], None),
}
BIO2ZARR = {"bed": ["plink2zarr", "convert", "in"], "vcf.gz": ["vcf2zarr", "convert", "in.vcf.gz"]}


def write_hapmap(folder):
    """The exported traw file as HapMap."""
    with (folder / "in.traw").open() as source, (folder / "in.hmp.txt").open("w") as out:
        headings = "rs# alleles chrom pos strand assembly# center protLSID assayLSID panelLSID QCcode"
        print(*headings.split(), *next(source).split()[6:], sep="\t", file=out)
        for line in source:
            contig, name, _, position, counted, other, *counts = line.split()
            letters = {"0": other * 2, "1": other + counted, "2": counted * 2, "NA": "NN"}
            labels = [name, f"{other}/{counted}", contig, position, "+", *["NA"] * 6]
            out.write("\t".join([*labels, *map(letters.get, counts)]) + "\n")


def export(form, folder):
    """Write the simulated bed file in another format."""
    if arguments := FORMATS["traw" if form == "hmp.txt" else form][0]:
        measure([*PLINK, "--bfile", "in", *arguments, "--out", "in"], folder)
    if form == "hmp.txt":
        write_hapmap(folder)
    if form == "vcf.gz":
        measure(["bcftools", "index", "--tbi", "in.vcf.gz"], folder)


def comparisons(form):
    """The job, our command, the peer's name and its command."""
    imports = FORMATS[form][1]
    plink = imports and [*PLINK, *imports, "--make-pgen", "--out", "peer"]
    yield "read", [sys.executable, "-c", READ, f"in.{form}"], "PLINK 2", plink
    if form in BIO2ZARR:
        ours = [*ELPGV, "convert", f"in.{form}", "--out", f"{form}.zarr", "--workers=1"]
        yield "convert", ours, "bio2zarr", [sys.executable, "-m", "bio2zarr", *BIO2ZARR[form], f"{form}.vcz"]


def run(samples, markers, formats, folder):
    """Print a row for each job on one size of data."""
    dummy = ["--dummy", str(samples), str(markers), "0.02", "acgt", "--seed", "1"]
    measure([*PLINK, *dummy, "--make-bed", "--out", "dummy"], folder)
    # PLINK's simulated positions start at 0, which VCF doesn't allow.
    rows = [line.split() for line in (folder / "dummy.bim").read_text().splitlines()]
    (folder / "dummy.bim").write_text("".join(f"{c} {n} 0 {int(p) + 1} {a} {b}\n" for c, n, _, p, a, b in rows))
    measure([*PLINK, "--bfile", "dummy", "--make-bed", "--out", "in"], folder)
    for form in formats:
        export(form, folder)
        for job, ours, peer, theirs in comparisons(form):
            own, beside = measure(ours, folder), [None] * 4
            if theirs:
                other = measure(theirs, folder)
                beside = [peer, other.seconds, other.megabytes, other.seconds / own.seconds]
            print_row(f"{samples:,} x {markers:,}", form, job, own.seconds, own.megabytes, *beside)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--samples", type=int, default=5000)
    parser.add_argument("--markers", type=int, default=4000)
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10], help="multiples of the number of markers")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    options = parser.parse_args()
    peer_columns = ("Peer", "Its seconds", "Its peak MB", "Its time / ours")
    print_header("Samples x markers", "Format", "Job", "Seconds", "Peak MB", *peer_columns)
    for scale in options.scales:
        with tempfile.TemporaryDirectory() as folder:
            run(options.samples, options.markers * scale, options.formats, Path(folder))


if __name__ == "__main__":
    main()
