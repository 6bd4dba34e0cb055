"""`elpgv cluster`: looking at a cluster file before a run depends on it."""

from __future__ import annotations

from pathlib import Path

import click

from elpgv_dist.errors import RunError

_file = click.argument("file", type=click.Path(dir_okay=False, path_type=Path))


@click.group()
def cluster() -> None:
    """Show or try the SLURM or PBS jobs of a cluster file."""


@cluster.command()
@_file
def script(file: Path) -> None:
    """Print the job script that FILE gives, without submitting it."""
    from elpgv_dist.clusters.scripts import preview_script
    from elpgv_dist.clusters.settings import read_settings

    click.echo(preview_script(read_settings(file)), nl=False)


@cluster.command()
@_file
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--wait",
    type=click.FloatRange(min=1),
    default=300,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for the worker.",
)
def check(file: Path, paths: tuple[Path, ...], wait: float) -> None:
    """Start one worker from FILE, and say what is wrong.

    PATHS are genotypes and folders that the worker must see; by default, the current folder.
    """
    from elpgv_dist.clusters.diagnosis import check_cluster
    from elpgv_dist.clusters.settings import read_settings

    diagnosis = check_cluster(read_settings(file), paths or [Path.cwd()], wait)
    if diagnosis.log:
        click.echo(f"The worker's log ends with:\n{diagnosis.log}")
    for finding in diagnosis.findings:
        click.echo(f"OK: {finding}")
    if diagnosis.problems:
        raise RunError("\n".join(diagnosis.problems))
    click.echo("OK: it has the same package versions, and sees the paths. The cluster file works.")
