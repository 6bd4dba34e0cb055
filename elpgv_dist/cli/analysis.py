"""The commands that train, test and apply models."""

from __future__ import annotations

from typing import Any

import click

import elpgv_dist as ed
from elpgv_dist.cli import options
from elpgv_dist.cli.options import given


@click.command()
@options.folder
@options.seed
@options.resources
def demo(out: str, **chosen: Any) -> None:
    """Simulate a breeding population, fit it, and show the result."""
    from elpgv_dist.commands.demo import demo

    click.echo(demo(out, **given(chosen)))


@click.command()
@options.analysis
def fit(**chosen: Any) -> None:
    """Train, predict every genotyped sample, and save the model.

    GENOTYPES is a Zarr store or a genotype file, or several with the same samples. PHENOTYPES is a table with one row
    a record; it is joined to the genotypes by sample ID.
    """
    _analyse("fit", **chosen)


@click.command()
@options.analysis
@click.option("--folds", type=int, metavar="K", help="K-fold splits; 5 by default.")
@click.option("--test-fraction", type=float, metavar="F", help="Hold out a random share instead.")
@click.option("--repeats", type=int, metavar="R", help="How many times to deal out the samples.")
@options.repeated("--test-on", metavar="COLUMN=VALUE", help="Test on these records, and train on the others.")
@click.option("--forward", metavar="COLUMN", help="Test on each year or date in turn, training on the earlier ones.")
def cv(**chosen: Any) -> None:
    """Measure how well each method and the ensemble predict.

    Whole samples are held out, and the ensemble's weights are fitted inside each training set. GENOTYPES and
    PHENOTYPES are as for `elpgv fit`.
    """
    _analyse("cv", **chosen)


@click.command()
@click.argument("fit_dir", type=click.Path())
@options.genotypes
@options.folder
@click.option(
    "--min-overlap", type=float, metavar="F", help="The share of the model's markers needed; 0.75 by default."
)
@click.option("--same-alleles", is_flag=True, help="Trust that a table without alleles counts the training ones.")
@options.covariate_file
@options.id_column
@options.missing
@options.resources
def predict(fit_dir: str, genotypes: tuple[str, ...], out: str, **chosen: Any) -> None:
    """Score new samples with a saved model.

    FIT_DIR is the folder that `elpgv fit` wrote. Its model.zarr alone gives the breeding value, gebv.
    """
    summary = ed.predict(fit_dir, genotypes, out=out, **given(chosen)).attrs
    _show(f"Scored {summary['samples']:,} sample(s) with {summary['overlap']:.1%} of the model's markers.", out)


@click.command()
@click.argument("fit_dir", type=click.Path())
@click.option("--format", required=True, type=click.Choice(["plink", "pgs"]), help="For plink2, or the PGS Catalog.")
@options.output("FILE", "The scoring file; a name that ends in .gz is compressed.")
@click.option("--trait", metavar="NAME", help="Which trait, if the fit has several.")
@click.option("--genome-build", metavar="NAME", help="Needed for a PGS Catalog file: GRCh38, say, or NR for none.")
@click.option("--chr-set", type=int, metavar="N", help="The number of autosomes, if Y or MT goes by a number.")
def export(fit_dir: str, out: str, **chosen: Any) -> None:
    """Write the breeding value as one weight a marker.

    To apply the plink format: plink2 --bfile NEW --score FILE 1 2 3 header cols=+scoresums
    """
    ed.export(fit_dir, out, **given(chosen))
    click.echo(f"Wrote {out}")


@click.command()
@click.argument("train", type=click.Path())
@click.argument("test", type=click.Path())
@click.option(
    "--ensemble-rule", required=True, type=options.RULES, help="What the training predictions are; see above."
)
@options.folder
@click.option("--trait", metavar="NAME", help="The column of phenotypes; obs by default.")
@options.methods("The columns to combine; by default the numeric ones.")
@options.repeated("--missing", metavar="CODE", help="A code for a missing value, such as -9.")
@options.seed
@options.resources
def combine(train: str, test: str, out: str, **chosen: Any) -> None:
    """Ensemble anyone's predictions, without genotypes.

    TRAIN has the phenotypes and one column of predictions a method; TEST has the same methods' predictions for new
    samples. The tables can't tell how the training predictions were made, so you name the rule:

    \b
    out-of-fold  each was made without that sample's phenotype; the best rule where that is so
    reference    they are fitted values; the rule of the ELPGV paper
    mean         equal weights
    """
    _show(ed.combine(train, test, out=out, **given(chosen)), out)


def _analyse(
    command: str,
    genotypes: tuple[str, ...],
    phenotypes: str,
    out: str | None,
    overwrite: bool,
    dry_run: bool,
    **rest: Any,
) -> None:
    if dry_run:
        click.echo(ed.plan(genotypes, phenotypes, command=command, out=out, **given(rest)))
    elif out is None:
        raise click.UsageError("Missing option '--out'.")
    else:
        run = ed.fit if command == "fit" else ed.cross_validate
        _show(run(genotypes, phenotypes, out=out, overwrite=overwrite, **given(rest)), f"{out}; start with report.html")


def _show(result: object, out: str) -> None:
    click.echo(f"{result}\n\nThe results are in {out}")


COMMANDS = (demo, fit, cv, predict, export, combine)
