"""Time elpgv beside its peers, on the same data and the same core, and print a Markdown table.

The ratio is the peer's time over ours. Accuracy, r, is for the same hidden tenth of the samples. Peers are installed
in benchmarks/.peers on first use, which needs micromamba; data is kept in benchmarks/.data. `prepare` does both for
every comparison, and measures nothing.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.datasets import CACHE, prepared
from benchmarks.harness import name_parser, print_header, run_each
from benchmarks.peers import commands, gblup, install, samplers
from benchmarks.peers.bench import COLUMNS, Bench


def prepare(bench):
    install.rscript()
    install.janusx()
    for name in samplers.SWEEPS:
        prepared(name, bench.scale).matrix()
    for name in ("cattle", "square"):
        prepared(name, bench.scale).bed()


COMPARISONS = {
    "prepare": prepare,
    **{f"cv-{name}": partial(samplers.cross_validation, name=name) for name in samplers.SWEEPS},
    **{f"alone-{name}": partial(samplers.alone, name=name) for name in ("mice", "cattle")},
    **{name: partial(samplers.further, name=name) for name in samplers.FURTHER},
    "default-fit": samplers.default_fit,
    "cv-memory": samplers.memory,
    "workers": samplers.workers,
    "gblup-cattle": gblup.cattle,
    "gblup-square": gblup.square,
    "gblup-splits": gblup.splits,
    "kinship": gblup.kinship,
    "convert": commands.convert,
    "combine": commands.combine,
    "predict": commands.predict,
    "clumping": commands.clumping,
    "boosting": commands.boosting,
    "start-up": commands.start_up,
}


def main():
    parser = name_parser(__doc__, COMPARISONS)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies sweeps, and simulated samples and markers")
    parser.add_argument("--warm", action="store_true", help="the kernels are already compiled, so don't warm them up")
    options = parser.parse_args()
    CACHE.mkdir(exist_ok=True)

    def run(comparison):
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            comparison(Bench(options.scale, Path(folder)))

    if not options.warm:
        print("Compiling the kernels", file=sys.stderr)
        run(lambda bench: bench.inside("warm_up"))
    print_header(*COLUMNS)
    run_each(options.names, lambda name: run(COMPARISONS[name]))


if __name__ == "__main__":
    main()
