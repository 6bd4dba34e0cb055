"""The `elpgv` command. Each subcommand reads its options and calls one function of the package."""

from __future__ import annotations

import gc
import os

import click

from elpgv_dist import __version__
from elpgv_dist.cli import analysis, data
from elpgv_dist.cli.cluster import cluster
from elpgv_dist.cli.console import console
from elpgv_dist.clusters.allocation import shared_allocation

# Libraries size their thread pools when they are first imported. All parallel work goes through `--workers` instead.
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "BLOSC_NTHREADS",
    "RAYON_NUM_THREADS",
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="elpgv")
@click.pass_context
def elpgv(context: click.Context) -> None:
    """Genomic prediction with the ELPGV ensemble, from a laptop to a cluster.

    To see it work, run: elpgv demo --out demo
    """
    context.with_resource(console())
    context.with_resource(shared_allocation())


for command in (*analysis.COMMANDS, *data.COMMANDS, cluster):
    elpgv.add_command(command)


def main() -> None:
    """Run the command line."""
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
    # Importing the libraries makes a million lasting objects, which the collector would go through again and again.
    gc.set_threshold(100_000)
    try:
        elpgv(prog_name="elpgv")
    finally:
        gc.freeze()
