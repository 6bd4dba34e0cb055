"""The options that several commands share. Defaults live in the library: an option left out is not passed on."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import click

from elpgv_dist.methods.registry import METHODS

Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    """One decorator for several options, which the help lists in this order."""

    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the user gave."""
    return {name: value for name, value in options.items() if value is not None and value is not False and value != ()}


def repeated(*names: str, metavar: str, help: str) -> Decorator:
    """An option that may be given several times."""
    return click.option(*names, multiple=True, metavar=metavar, help=f"{help} May repeat.")


def _file(name: str, help: str) -> Decorator:
    return click.option(name, type=click.Path(), metavar="FILE", help=help)


def _comma_separated(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for value in values for name in value.split(","))


def methods(help: str) -> Decorator:
    """`--methods`, a list with commas."""
    return click.option("--methods", multiple=True, callback=_comma_separated, metavar="A,B", help=help)


def output(metavar: str, help: str, required: bool = True) -> Decorator:
    """`--out` and `--overwrite`."""
    return together(
        click.option("--out", required=required, type=click.Path(), metavar=metavar, help=help),
        click.option("--overwrite", is_flag=True, help="Replace what an earlier run wrote there."),
    )


_FOLDER = "The folder for the results. The same command on the same folder resumes."
RULES = click.Choice(["out-of-fold", "reference", "mean"])

genotypes = click.argument("genotypes", nargs=-1, required=True, type=click.Path())
folder = output("DIR", _FOLDER)
seed = click.option("--seed", type=click.IntRange(min=0), metavar="N", help="The seed of all draws; fixed by default.")
missing = repeated(
    "--missing", metavar="CODE", help="A missing-value code, such as -9; age=0 for a column, call=2 for genotypes."
)
id_column = click.option("--id", metavar="COLUMN", help="The sample IDs; by default the column that matches.")
covariate_file = _file("--covariate-file", "Covariates and factors by sample ID; all, unless --covariate picks some.")

resources = together(
    click.option("--workers", type=click.IntRange(min=1), metavar="N", help="Workers to use; by default one a core."),
    click.option("--memory", metavar="SIZE", help="The memory to plan for on each worker, such as 4GB."),
    click.option("--cluster", metavar="local|FILE.yaml", help="Start worker processes here, or on SLURM or PBS."),
    click.option("--scheduler", metavar="ADDRESS|FILE", help="Attach to a running Dask cluster."),
    click.option("--work-dir", type=click.Path(), metavar="DIR", help="Keep converted files and checkpoints here."),
)

lists = together(
    _file("--keep", "Use only these samples."),
    _file("--remove", "Leave out these samples."),
    _file("--extract", "Use only these markers."),
    _file("--exclude", "Leave out these markers."),
)

quality_control = together(
    click.option("--maf", type=float, metavar="F", help="Drop markers with a lower minor allele frequency."),
    click.option("--marker-call-rate", type=float, metavar="F", help="Drop markers with a lower call rate."),
    click.option("--sample-call-rate", type=float, metavar="F", help="Don't train on samples with a lower call rate."),
    click.option("--hwe", type=float, metavar="P", help="Drop markers with a lower Hardy-Weinberg p; off by default."),
    click.option("--ld-prune", type=float, metavar="R2", help="Prune nearby markers until no r2 exceeds this."),
    click.option("--no-qc", is_flag=True, help="Keep every marker that varies."),
)

phenotypes = together(
    repeated("--trait", "traits", metavar="NAME", help="A column to predict."),
    id_column,
    missing,
    repeated("--where", metavar="COLUMN=VALUE", help="Use only these records; != < <= > >= serve too."),
    repeated("--covariate", "covariates", metavar="NAME", help="A numeric fixed effect, or a pattern such as 'PC*'."),
    repeated("--factor", "factors", metavar="NAME", help="A categorical fixed effect; a:b nests or crosses."),
    repeated("--random", metavar="NAME", help="A random effect, such as cage or block; a:b nests or crosses."),
    repeated("--ignore", metavar="COLUMN", help="A column that is left out of the model on purpose, or all."),
    click.option("--pcs", type=int, metavar="N", help="Adjust for this many principal components."),
    click.option("--keep-outliers", is_flag=True, help="Use every record as it is, even gross outliers and copies."),
    covariate_file,
    click.option("--record-weight", metavar="NAME", help="A column that divides each record's residual variance."),
    repeated("--lower-is-better", metavar="TRAIT", help="Rank this trait's lowest values first."),
    click.option("--trait-type", type=click.Choice(["continuous", "binary"]), help="By default, told from the values."),
    click.option("--case", metavar="VALUE", help="The value that marks a case."),
    click.option("--control", metavar="VALUE", help="The value that marks a control."),
    click.option("--prevalence", type=float, metavar="P", help="The share of cases in the population."),
    repeated("--group", metavar="COLUMN", help="Families, or trials, that stay together in a fold."),
    click.option("--by", metavar="COLUMN", help="Also give the accuracy within each level: family, ancestry, site."),
    _file("--relatives", "Pairs of samples that stay together in outer and inner folds."),
)

model = together(
    methods(f"Any of {', '.join(METHODS)}."),
    click.option("--ensemble-rule", type=RULES, help="How the methods are weighted; out-of-fold by default."),
    click.option("--preset", type=click.Choice(["gu2024"]), help="The ELPGV paper's protocol; options override it."),
    click.option("--iterations", type=int, metavar="N", help="Sweeps of each chain; by default, until it is stable."),
    click.option("--burn-in", type=int, metavar="N", help="How many of those sweeps to discard."),
    seed,
    click.option("--kinship", type=click.Path(), metavar="K.zarr", help="A matrix from `elpgv kinship`, for GBLUP."),
)

analysis = together(
    genotypes,
    click.argument("phenotypes", type=click.Path()),
    output("DIR", f"{_FOLDER} Required, except with --dry-run.", required=False),
    phenotypes,
    model,
    lists,
    quality_control,
    click.option("--report-ids", is_flag=True, help="Show sample IDs in the report of a disease trait."),
    click.option("--dry-run", is_flag=True, help="Print the plan, with memory, disk and time, and stop."),
    resources,
)
