"""Simulate a population, traits on it, or traits on the user's own genotypes."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from elpgv_dist import __version__, limits
from elpgv_dist.errors import InputError, check_count
from elpgv_dist.genotypes.opening import open_source
from elpgv_dist.genotypes.source import Source
from elpgv_dist.pipeline import identity
from elpgv_dist.pipeline.options import DEFAULT_SEED
from elpgv_dist.pipeline.session import ResourceOptions, Resources, Session, open_session
from elpgv_dist.quality.options import flag
from elpgv_dist.results.tables import write_table
from elpgv_dist.runtime.files import PathLike, check_disk
from elpgv_dist.runtime.fingerprints import fingerprint
from elpgv_dist.runtime.folder import open_output
from elpgv_dist.simulation.population import Population
from elpgv_dist.simulation.traits import Architecture, Panel, Replicate, simulate_traits

STORE, PHENOTYPES, QTL = "genotypes.zarr", "phenotypes.csv", "qtl.csv"
DEFAULT_QTL = 100


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """Simulated traits and the genotypes that they rest on, ready for `fit` and `cross_validate`.

    Attributes
    ----------
    genotypes
        Those that were given, or the store that was written, or else a recipe that makes them block by block.
    phenotypes, true_values
        The column `sample`, then one column a replicate. Simulated phenotypes end with `family`.
    traits
        The names of the replicates' columns: `trait`, or `trait_1`, `trait_2` and so on.
    qtl
        One row a QTL: `trait`, `marker` (its place in the genotypes, from 0), `id` and the `effect` of one allele.
    summary
        The settings and the seed.
    """

    genotypes: Any
    phenotypes: pd.DataFrame
    true_values: pd.DataFrame
    traits: list[str]
    qtl: pd.DataFrame
    summary: dict[str, Any]

    def __repr__(self) -> str:
        text = "{replicates} simulated trait(s) on {samples:,} samples x {variants:,} markers: {qtl} QTL, h2 {h2:.3g}"
        return text.format(**self.summary)


def simulate(
    genotypes: Any = None,
    *,
    samples: int | None = None,
    variants: int | None = None,
    qtl: int | None = None,
    h2: float = 0.5,
    effects: str = "gamma",
    residual_variance: float | None = None,
    prevalence: float | None = None,
    replicates: int = 1,
    chromosomes: int | None = None,
    family_size: int | None = None,
    independent: bool = False,
    missing_rate: float | None = None,
    dosages: bool = False,
    seed: int = DEFAULT_SEED,
    out: PathLike | None = None,
    overwrite: bool = False,
    **resources: Unpack[ResourceOptions],
) -> Simulation:
    """Simulate additive traits, on given genotypes or on a simulated population.

    Parameters
    ----------
    genotypes
        Any genotypes that `fit` takes. Without them, give `samples` and `variants`.
    samples, variants
        The size of the population to simulate. It is made block by block, so it may exceed memory.
    qtl
        How many markers affect each trait; by default 100, or a tenth of the markers if that is fewer.
    h2
        The true heritability: the genetic variance is `h2`, and the residual variance `1 - h2`.
    effects
        "gamma" (shape 0.4, as in Gu et al.), "equal" (each QTL explains as much, as in Milton et al.) or "normal".
    residual_variance
        Replaces `1 - h2`, so that the heritability becomes `h2 / (h2 + residual_variance)`.
    prevalence
        Makes a disease: this share of the samples, those of the highest liability, get 1 and the rest get 0.
    replicates
        How many traits to draw, each with its own QTL, effects and residuals.
    chromosomes, family_size
        By default 20 chromosomes, and families of 10 full sibs.
    independent
        Unrelated samples and markers with no LD, as in Milton et al.
    missing_rate, dosages
        Hide this share of the calls, and blur them into dosages. Traits rest on the true calls.
    seed
        One seed gives one result, on any number of workers.
    out, overwrite
        A folder for `phenotypes.csv`, `qtl.csv` and, if simulated, `genotypes.zarr`; `overwrite` replaces another run.
    **resources
        Where the work runs; see `Resources`.

    Examples
    --------
    >>> simulate(samples=200, variants=500, qtl=5, h2=0.2, replicates=3).traits
    ['trait_1', 'trait_2', 'trait_3']
    """
    check_count("--replicates", replicates, 1, limits.REPEATS)
    check_count("--seed", seed, 0)
    trait = Architecture(1 if qtl is None else qtl, h2, effects, residual_variance, prevalence)
    population = _population(
        genotypes is not None,
        seed,
        samples=samples,
        variants=variants,
        chromosomes=chromosomes,
        family_size=family_size,
        independent=independent,
        missing_rate=missing_rate,
        dosages=dosages,
    )
    names = [PHENOTYPES, QTL, STORE] if population else [PHENOTYPES, QTL]
    with (
        open_output("simulate", out, names, overwrite, identity.input_paths(genotypes)) as output,
        open_session(Resources(**resources), output.path) as session,
    ):
        if population:  # checked before its labels are made
            trait = _sized(trait, qtl, population.n_samples, population.n_variants, replicates)
            if output.path:
                check_disk(_stored_bytes(population), output.path, "--out")
            genotypes = source = population.source()
            panel, digest = Panel(population.calls, population.n_samples, population.n_variants), source.fingerprint
        else:
            source = open_source(genotypes, session.work_dir, session.runner)
            trait = _sized(trait, qtl, len(source.samples), len(source.variants), replicates)
            packed = session.packed(source)
            panel, digest = Panel(packed.decode, packed.n_samples, packed.n_markers), packed.digest
        finished = output.finished(
            fingerprint("simulate", digest, source.samples, trait, replicates, seed, __version__)
        )
        drawn = simulate_traits(panel, trait, replicates, seed, session.runner)
        summary = _summary(source, panel, trait, replicates, seed) | {"warnings": output.warnings}
        result = _tabulate(genotypes, source, drawn, summary)
        if not finished:
            output.publish(result.summary, partial(_write, result, population, session))
    return replace(result, genotypes=output.path / STORE) if output.path and population else result


def _population(have_genotypes: bool, seed: int, **options: Any) -> Population | None:
    """The population that the options describe; None if the user brought genotypes."""
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    if have_genotypes:
        if given:
            option = flag(next(iter(given)))
            raise InputError(f"{option} is for simulated genotypes; leave it out, or give no genotypes")
        return None
    if not {"samples", "variants"} <= set(given):
        raise InputError("give --samples and --variants to simulate genotypes, or give genotypes to put a trait on")
    if {"independent", "family_size"} <= set(given):
        raise InputError("--independent samples have no families; leave out --family-size")
    return Population(given.pop("samples"), given.pop("variants"), seed, **given)


def _sized(trait: Architecture, qtl: int | None, samples: int, markers: int, replicates: int) -> Architecture:
    """The trait with its default number of QTL, if it fits these genotypes."""
    trait = replace(trait, qtl=qtl or min(DEFAULT_QTL, max(1, markers // 10)))
    trait.check_fits(samples, markers, replicates)
    return trait


def _stored_bytes(population: Population) -> int:
    """The least that a store takes: about a bit a call, or a byte a dosage."""
    return population.n_samples * population.n_variants // (1 if population.dosages else 8)


def _summary(source: Source, panel: Panel, trait: Architecture, replicates: int, seed: int) -> dict[str, Any]:
    return {
        "format_version": 1,
        "command": "simulate",
        "version": __version__,
        "seed": seed,
        "samples": panel.n_samples,
        "variants": panel.n_markers,
        "replicates": replicates,
        **asdict(trait),
        "h2": trait.h2 / (trait.h2 + trait.noise),
        "genetic_variance": trait.h2,
        "residual_variance": trait.noise,
        "genotypes": source.description,
    }


def _tabulate(genotypes: Any, source: Source, drawn: list[Replicate], summary: dict[str, Any]) -> Simulation:
    names = ["trait"] if len(drawn) == 1 else [f"trait_{number}" for number in range(1, len(drawn) + 1)]
    traits, ids = dict(zip(names, drawn, strict=True)), {"sample": source.samples}
    families = {"family": source.families} if source.description["format"] == "simulated" else {}
    markers = np.concatenate([each.qtl for each in drawn])
    qtl = {
        "trait": np.repeat(np.array(names, dtype=object), summary["qtl"]),
        "marker": markers,
        "id": source.variants["id"].to_numpy()[markers],
        "effect": np.concatenate([each.effects for each in drawn]),
    }
    phenotypes = pd.DataFrame(ids | {name: each.phenotypes for name, each in traits.items()} | families)
    true_values = pd.DataFrame(ids | {name: each.true_values for name, each in traits.items()})
    return Simulation(genotypes, phenotypes, true_values, names, pd.DataFrame(qtl), summary)


def _write(result: Simulation, population: Population | None, session: Session, stage: Path) -> None:
    from elpgv_dist.genotypes.store import write_store

    truth = result.true_values[result.traits].rename(columns=lambda name: name.replace("trait", "true_value"))
    after = 1 + len(result.traits)
    table = pd.concat([result.phenotypes.iloc[:, :after], truth, result.phenotypes.iloc[:, after:]], axis=1)
    if population is not None:
        write_store(result.genotypes, stage / STORE, session.runner)
    write_table(table, stage / PHENOTYPES)
    write_table(result.qtl, stage / QTL)
