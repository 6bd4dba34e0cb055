"""What `fit` and `cv` share: from files and options to trained members, in a folder that can resume."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from elpgv_dist.cluster.machine import local_processes, parse_memory, task_memory
from elpgv_dist.engine.packed import Packed
from elpgv_dist.engine.packing import repack
from elpgv_dist.engine.workspace import Workspace
from elpgv_dist.errors import InputError, recorded_warnings
from elpgv_dist.files import PathLike, fingerprint, remove
from elpgv_dist.genotypes import Source
from elpgv_dist.genotypes.opening import is_genotypes
from elpgv_dist.genotypes.strays import without_phenotypes
from elpgv_dist.methods.protocol import Problem
from elpgv_dist.phenotypes.loading import Phenotypes, load_phenotypes
from elpgv_dist.phenotypes.tables import plain_name
from elpgv_dist.qc.filters import run_qc
from elpgv_dist.results.folder import output_folder, write_json
from elpgv_dist.workflows import identity
from elpgv_dist.workflows.columns import Layout, lay_out
from elpgv_dist.workflows.derived import open_chosen
from elpgv_dist.workflows.options import Options
from elpgv_dist.workflows.outcomes import Outcome
from elpgv_dist.workflows.partitions import Partition, partitions_of
from elpgv_dist.workflows.planner import Job, Plan
from elpgv_dist.workflows.session import WORK_FOLDER, Resources, Session, full_disk_explained, open_session
from elpgv_dist.workflows.training import Training, train

logger = logging.getLogger(__name__)

Result = TypeVar("Result", bound=Outcome)


@dataclass(frozen=True, eq=False)
class Study:
    """A trained study. `variants` are the markers that passed quality control, with their centring as `mean`."""

    options: Options
    source: Source
    phenotypes: Phenotypes
    variants: pd.DataFrame
    training: Training
    summary: dict[str, Any]


@dataclass(frozen=True, eq=False)
class _Inputs:
    """The chosen samples and markers, joined to their phenotypes and split, before any genotype is read."""

    source: Source
    phenotypes: Phenotypes
    partitions: list[Partition]
    layout: Layout
    report: dict[str, Any]

    @property
    def job(self) -> Job:
        return Job.of(self.source, self.phenotypes.design, self.layout)


def run_study(
    kind: type[Result],
    conclude: Callable[[Study], Result],
    genotypes: Any,
    phenotypes: Any,
    options: Options,
    out: PathLike | None,
    overwrite: bool,
) -> Result:
    """Train, let `conclude` make the result, and save that in `out`; or load it, if `out` has it already."""
    _check_order(phenotypes)
    options.model.members()  # a wrong name stops the run before any folder or cluster is made
    given = {"phenotypes": phenotypes} | options.decisive()
    settings, files = identity.options_fingerprint(options.command, given), identity.files_fingerprint(genotypes)
    with full_disk_explained(), recorded_warnings() as warned, ExitStack() as stack:
        folder = None
        if out is not None:
            paths = identity.input_paths(genotypes, given)
            folder = stack.enter_context(output_folder(options.command, out, kind.files(), overwrite, paths))
        if folder and files and folder.claim(fingerprint(settings, files)):
            return _finished(kind, folder.path)
        started = time.monotonic()
        session = stack.enter_context(open_session(options.resources, folder.path if folder else None))
        inputs = _read_inputs(genotypes, phenotypes, options, session)
        inputs.job.feasible_plan(session.runner.cores, session.runner.memory, session.work_dir)
        packed = session.packed(inputs.source)
        content = identity.content_fingerprint(inputs.source, packed)
        run = fingerprint(settings, files or content)
        if folder and not files and folder.claim(run):
            return _finished(kind, folder.path)
        job, cores = inputs.job, session.runner.cores
        workspace = session.workspace(fingerprint(settings, content), lambda size: job.plan(cores, size).task_memory)
        study = _train(inputs, packed, options, session, workspace)
        summary = identity.recipe(options.command, run, genotypes, given) | study.summary
        summary |= {"warnings": warned + study.training.warnings, "seconds": round(time.monotonic() - started, 2)}
        result = conclude(replace(study, summary=summary))
        if folder:
            result._publish(folder)
        remove(workspace.folder)  # or a named work folder would tie the next such run to this plan
        return result


def plan(genotypes: Any, phenotypes: Any, *, command: str = "fit", out: PathLike | None = None, **options: Any) -> Plan:
    """Say how a run would go, with its memory, disk and estimated time, without starting it or its cluster.

    No genotype is read from a store, a bed or a pgen file. Other formats state no size, and are read once to find it.

    Parameters
    ----------
    genotypes, phenotypes, out, **options
        As for `fit` or `cross_validate`. Nothing is written in `out`, but its disk is checked for space.
    command
        "fit" or "cv".

    Raises
    ------
    InputError
        If the run can't fit; the message gives the memory that would do.
    """
    _check_order(phenotypes)
    chosen = Options.of(command, options)
    resources = chosen.resources
    capacity = None if resources.cluster is None else _cluster_capacity(resources)
    with open_session(Resources(work_dir=resources.work_dir) if capacity else resources) as session:
        cores, memory = capacity or (session.runner.cores, session.runner.memory)
        job = _read_inputs(genotypes, phenotypes, chosen, session).job
        work_dir = session.work_dir if out is None or resources.work_dir else Path(out).absolute() / WORK_FOLDER
        return job.feasible_plan(cores, memory, work_dir)


def _check_order(phenotypes: Any) -> None:
    if is_genotypes(phenotypes):
        name = phenotypes if isinstance(phenotypes, str | os.PathLike) else "the Dataset"
        raise InputError(f"{name} holds genotypes; give the genotypes first, and the phenotypes last")


def _cluster_capacity(resources: Resources) -> tuple[int, int]:
    """The cores of a cluster that has not been started, and the bytes that a task could use there."""
    size = None if resources.memory is None else parse_memory(resources.memory)
    if resources.cluster == "local":
        workers, _, planned = local_processes(resources.workers, size)
        return workers, planned
    from elpgv_dist.cluster.settings import read_settings

    settings = read_settings(str(resources.cluster), jobs=resources.workers)
    processes = settings.job_options["processes"]
    room = task_memory(settings.memory // processes, settings.cores // processes)
    return settings.jobs * settings.cores, min(room, size or room)


def _finished(kind: type[Result], folder: Path) -> Result:
    logger.info("%s already holds the results of this run; give --overwrite to repeat it.", folder)
    return kind.read(folder)


def _read_inputs(genotypes: Any, phenotypes: Any, options: Options, session: Session) -> _Inputs:
    lists = options.lists
    source, left_out = open_chosen(genotypes, session, options.qc, options.phenotypes.missing, lists)
    records = load_phenotypes(phenotypes, source.samples, options.phenotypes, keep=lists.keep, remove=lists.remove)
    _check_trait_options(records, options)
    source = without_phenotypes(source, records.used, plain_name)
    partitions = partitions_of(records, source.samples, np.ones(len(source.samples), bool), options)
    report = {"genotypes": source.description, "left_out_by_lists": left_out, "phenotypes": records.report}
    return _Inputs(source, records, partitions, lay_out(partitions, options), report)


def _check_trait_options(phenotypes: Phenotypes, options: Options) -> None:
    names = [trait.name for trait in phenotypes.traits]
    for name in options.model.lower_is_better:
        if not is_listed(name, names):
            raise InputError(f"--lower-is-better names {name!r}, which is not among the traits: {', '.join(names)}")
    if options.model.prevalence is not None and not any(trait.binary for trait in phenotypes.traits):
        raise InputError("--prevalence describes a binary trait, and this run has none; leave it out")


def is_listed(name: str, names: Collection[str]) -> bool:
    """Whether a trait is among these, in any letter case."""
    return name.casefold() in map(str.casefold, names)


def _train(inputs: _Inputs, packed: Packed, options: Options, session: Session, workspace: Workspace) -> Study:
    chosen = inputs.job.plan(session.runner.cores, workspace.memory)
    write_json(chosen.to_json(), workspace.folder / "plan.json")
    logger.info("%s", chosen)
    quality = run_qc(packed, inputs.source.variants, options.qc, workspace, _controls(inputs.phenotypes, options))
    if not quality.samples.all():
        partitions = partitions_of(inputs.phenotypes, inputs.source.samples, quality.samples, options)
        inputs = replace(inputs, partitions=partitions, layout=lay_out(partitions, options))
    inputs = replace(inputs, layout=_with_kinship(inputs.layout, packed, quality.markers))
    kept = session.work_dir / f"packed-{fingerprint(packed.folder.name, packed.digest, quality.markers)}"
    packed = repack(packed, kept, session.runner, markers=quality.markers)
    variants = inputs.source.variants.iloc[quality.markers].reset_index(drop=True).assign(mean=packed.means)
    training = train(_problem(packed, inputs, variants, workspace), inputs.partitions, inputs.layout, options.model)
    summary = {
        "seed": options.model.seed,
        "methods": [method.name for method in inputs.layout.members],
        "ensemble_rule": options.model.ensemble_rule,
        "samples": packed.n_samples,
        "markers": packed.n_markers,
        **inputs.report,
        "qc": quality.report,
        "plan": chosen.to_json(),
    }
    return Study(options, inputs.source, inputs.phenotypes, variants, training, summary)


def _with_kinship(layout: Layout, packed: Packed, markers: NDArray[np.int64]) -> Layout:
    """Open a stored kinship against the genotypes before quality control, so that it is corrected to `markers`."""
    if not isinstance(layout.gblup.kinship, str | os.PathLike):
        return layout
    from elpgv_dist.engine.kinship_store import open_kinship

    gblup = replace(layout.gblup, kinship=open_kinship(layout.gblup.kinship, packed, markers))
    members = [gblup if method is layout.gblup else method for method in layout.members]
    return replace(layout, gblup=gblup, members=members)


def _problem(packed: Packed, inputs: _Inputs, variants: pd.DataFrame, workspace: Workspace) -> Problem:
    contigs = pd.factorize(variants["contig"])[0].astype(np.int32)
    return Problem(packed, inputs.phenotypes.design, workspace, contigs, variants["position"].to_numpy(np.int64))


def _controls(phenotypes: Phenotypes, options: Options) -> NDArray[np.int64] | None:
    """The samples of the Hardy-Weinberg test: a control for a disease and a case for none. None means all."""
    diseases = np.array([trait.values for trait in phenotypes.traits if trait.binary])
    if not len(diseases) or not options.qc.hwe:
        return None
    if options.splits is not None and phenotypes.test_records is None:
        logger.warning("--hwe tests cases and controls alike here, so that no held-out status chooses the markers.")
        return None
    known = True if phenotypes.test_records is None else ~phenotypes.test_records
    controls, cases = (phenotypes.design.genotyped_rows((diseases == code).any(axis=0) & known) for code in (0, 1))
    return np.setdiff1d(controls, cases)
