"""Run elpgv on simulated data that is larger than its workers' memory, and print Markdown tables.

The data and its packed copy are kept in benchmarks/.data. `pack` makes them; otherwise the first run that needs them
does, and `gblup` or `ensemble` would count the packing in its time.
"""

from benchmarks.biobank import commands, sweeps
from benchmarks.datasets import PAPER_METHODS
from benchmarks.harness import name_parser, run_each

RUNS = {
    "pack": sweeps.pack,
    "gblup": commands.gblup,
    "ensemble": commands.ensemble,
    "kinship": commands.kinship,
    "sweeps": sweeps.scaling,
    "scheduler": sweeps.scheduler,
    "small-workers": sweeps.small_workers,
}


def main():
    parser = name_parser(__doc__, RUNS)
    shape = {"type": int, "nargs": 2, "metavar": ("SAMPLES", "MARKERS")}
    parser.add_argument("--shape", default=[100_000, 100_000], **shape)
    parser.add_argument("--kinship-shape", default=[40_000, 20_000], **shape)
    parser.add_argument("--small-shape", default=[16_384, 512], help="for `scheduler`", **shape)
    parser.add_argument("--wide-shape", default=[131_072, 8192], help="for `small-workers`", **shape)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", default="1GB", help="of each worker")
    parser.add_argument("--methods", default=",".join(PAPER_METHODS), help="the members of `ensemble`")
    parser.add_argument("--iterations", type=int, default=200, help="the sweeps of `ensemble`")
    parser.add_argument("--sweeps", type=int, default=3, help="how many sweeps to time")
    parser.add_argument("--scheduler-sweeps", type=int, default=1000)
    parser.add_argument("--small-workers", type=int, default=16)
    parser.add_argument("--small-memory", default="600MB", help="of each small worker")
    options = parser.parse_args()
    run_each(options.names, lambda name: RUNS[name](options))


if __name__ == "__main__":
    main()
