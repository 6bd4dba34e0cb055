"""The dry run: what `fit` or `cv` would do."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from elpgv_dist.clusters.machine import local_processes, parse_memory, task_memory
from elpgv_dist.pipeline.options import Options
from elpgv_dist.pipeline.plan import Plan, Workload
from elpgv_dist.pipeline.reading import read
from elpgv_dist.pipeline.run import check_order
from elpgv_dist.pipeline.session import WORK_FOLDER, Resources, open_session
from elpgv_dist.pipeline.splitting import partitions_of, split
from elpgv_dist.runtime.files import PathLike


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
    check_order(phenotypes)
    chosen = Options.of(command, options)
    resources = chosen.resources
    capacity = None if resources.cluster is None else _cluster_capacity(resources)
    with open_session(Resources(work_dir=resources.work_dir) if capacity else resources) as session:
        cores, memory = capacity or (session.runner.cores, session.runner.memory)
        inputs = read(genotypes, phenotypes, chosen, session)
        splits = split(list(partitions_of(inputs, np.ones(len(inputs.source.samples), bool), chosen)), chosen)
        work_dir = session.work_dir if out is None or resources.work_dir else Path(out).absolute() / WORK_FOLDER
        return Workload.of(inputs, len(inputs.source.variants), splits, chosen.model).feasible_plan(
            cores, memory, work_dir
        )


def _cluster_capacity(resources: Resources) -> tuple[int, int]:
    """The cores of a cluster that has not been started, and the bytes that a task could use there."""
    size = None if resources.memory is None else parse_memory(resources.memory)
    if resources.cluster == "local":
        workers, _, planned = local_processes(resources.workers, size)
        return workers, planned
    from elpgv_dist.clusters.settings import read_settings

    settings = read_settings(str(resources.cluster), jobs=resources.workers)
    processes = settings.job_options["processes"]
    room = task_memory(settings.memory // processes, settings.cores // processes)
    return settings.jobs * settings.cores, min(room, size or room)
