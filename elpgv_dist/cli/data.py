"""The commands that make or prepare genotypes."""

from __future__ import annotations

from typing import Any

import click

import elpgv_dist as ed
from elpgv_dist.cli import options
from elpgv_dist.cli.options import given

_store = options.output("X.zarr", "The store to write.")


@click.command()
@options.genotypes
@_store
@options.missing
@options.resources
def convert(genotypes: tuple[str, ...], out: str, **chosen: Any) -> None:
    """Convert genotype files to a Zarr store that sgkit reads.

    GENOTYPES is a PLINK bed, pgen, ped or raw file, a VCF, BCF, BGEN, HapMap or BIMBAM file, or a table; or several
    with the same samples.
    """
    ed.convert(genotypes, out, **given(chosen))
    click.echo(f"Wrote {out}")


@click.command()
@options.genotypes
@_store
@options.quality_control
@click.option("--controls", type=click.Path(), metavar="FILE", help="A disease's controls, for --hwe to test.")
@options.lists
@options.missing
@options.resources
def qc(genotypes: tuple[str, ...], out: str, **chosen: Any) -> None:
    """Filter markers and samples into a new store."""
    ed.qc(genotypes, out, **given(chosen))
    click.echo(f"Wrote {out}")


@click.command()
@options.genotypes
@options.output("K.zarr", "The store to write. The same command on the same store resumes.")
@options.quality_control
@options.lists
@options.missing
@options.resources
def kinship(genotypes: tuple[str, ...], out: str, **chosen: Any) -> None:
    """Compute VanRaden's genomic relationship matrix, in tiles."""
    ed.kinship(genotypes, out, **given(chosen))
    click.echo(f"Wrote {out}")


@click.command()
@click.argument("genotypes", nargs=-1, type=click.Path())
@click.option("--samples", type=int, metavar="N", help="How many samples to simulate.")
@click.option("--variants", type=int, metavar="P", help="How many markers to simulate.")
@click.option("--qtl", type=int, metavar="Q", help="How many markers affect the trait; by default up to 100.")
@click.option("--h2", type=float, metavar="H", help="The true heritability; 0.5 by default.")
@options.seed
@options.folder
@click.option("--effects", type=click.Choice(["gamma", "equal", "normal"]), help="The QTL's effects; gamma by default.")
@click.option("--residual-variance", type=float, metavar="V", help="Use this instead of 1 - h2.")
@click.option("--prevalence", type=float, metavar="P", help="Simulate a disease, with this share of cases.")
@click.option("--replicates", type=int, metavar="R", help="How many traits to draw.")
@click.option("--chromosomes", type=int, metavar="N", help="20 by default.")
@click.option("--family-size", type=int, metavar="N", help="Full sibs in a family; 10 by default.")
@click.option("--independent", is_flag=True, help="Unrelated samples, and markers with no LD.")
@click.option("--missing-rate", type=float, metavar="F", help="Hide this share of the calls.")
@click.option("--dosages", is_flag=True, help="Write dosages instead of hard calls.")
@options.resources
def simulate(out: str, **chosen: Any) -> None:
    """Simulate genotypes with LD and families, and a trait.

    Given GENOTYPES instead of --samples and --variants, it puts a trait on those.
    """
    click.echo(f"{ed.simulate(out=out, **given(chosen))}\nWrote {out}")


COMMANDS = (convert, qc, kinship, simulate)
