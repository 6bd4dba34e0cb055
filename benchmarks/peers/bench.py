"""How one comparison runs its two sides and reports them."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.datasets import prepared, read_predictions
from benchmarks.harness import ELPGV, Usage, measure, print_row
from benchmarks.peers import install

HERE = Path(__file__).parent
COLUMNS = ("Job", "Peer", "Ours", "Peer's", "Ratio", "Target", "Our MB", "Peer's MB", "Our r", "Peer's r")


@dataclass(frozen=True)
class Bench:
    """The scale of a comparison, and its scratch folder."""

    scale: float
    folder: Path

    def data(self, name):
        return prepared(name, self.scale)

    def run(self, *command):
        return measure(command, self.folder)

    def elpgv(self, *arguments, cores=1):
        """A whole command of ours."""
        return measure([*ELPGV, *arguments, "--workers", cores], self.folder, cores)

    def fit(self, data, *options):
        """A whole `fit` on the training samples, with its accuracy."""
        usage = self.elpgv("fit", data.store, data.table, "--trait", "train", "--out", "fit", "--overwrite", *options)
        return usage._replace(r=data.accuracy(read_predictions(self.folder / "fit")["ensemble"]))

    def inside(self, function, **arguments):
        """A function of `inside.py`, in a process of its own, with the seconds and accuracy that it reports."""
        usage = self.run(sys.executable, "-m", "benchmarks.peers.inside", function, json.dumps(arguments, default=str))
        return usage._replace(**json.loads(usage.output.splitlines()[-1]))

    def script(self, name, data, *arguments):
        """A peer's script, which reads the centred genotypes, and writes its seconds and then its predictions."""
        program = install.rscript() if name.endswith(".R") else install.janusx() / "python"
        usage = self.run(program, HERE / name, data.matrix(), data.table, "result.txt", *arguments)
        seconds, *predictions = np.loadtxt(self.folder / "result.txt")
        return Usage(float(seconds), usage.megabytes, data.accuracy(predictions))


def report(job, ours, target=None, peer=None, theirs=None):
    """Print one row."""

    def duration(seconds):
        return f"{seconds:,.2f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"

    beside = [duration(theirs.seconds), theirs.seconds / ours.seconds] if theirs else [None, None]
    theirs = theirs or Usage(0)
    print_row(job, peer, duration(ours.seconds), *beside, target, ours.megabytes, theirs.megabytes, ours.r, theirs.r)
