"""The pipeline from end to end, in a folder that can resume."""

from __future__ import annotations

import logging
import os
import time
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from elpgv_dist.errors import ConvergenceWarning, InputError
from elpgv_dist.genotypes.opening import is_genotypes
from elpgv_dist.pipeline import identity
from elpgv_dist.pipeline.adjusting import adjust
from elpgv_dist.pipeline.checking import check
from elpgv_dist.pipeline.fitted import by_partition
from elpgv_dist.pipeline.members import fit_members, unstable_fits
from elpgv_dist.pipeline.options import Options
from elpgv_dist.pipeline.plan import Workload
from elpgv_dist.pipeline.reading import read
from elpgv_dist.pipeline.screening import screen
from elpgv_dist.pipeline.session import open_session
from elpgv_dist.pipeline.splitting import partitions_of, split
from elpgv_dist.pipeline.structure import with_structure
from elpgv_dist.pipeline.summarising.study import Study
from elpgv_dist.pipeline.weighting import weight
from elpgv_dist.results.analyses import Analysis
from elpgv_dist.runtime.files import PathLike, remove
from elpgv_dist.runtime.fingerprints import fingerprint
from elpgv_dist.runtime.folder import open_output

logger = logging.getLogger(__name__)

Result = TypeVar("Result", bound=Analysis)


def analyse(
    kind: type[Result],
    summarise: Callable[[Study], Result],
    genotypes: Any,
    phenotypes: Any,
    options: Options,
    out: PathLike | None,
    overwrite: bool,
) -> Result:
    """Run the stages in turn, and save the result in `out`; or load it, if `out` has it already."""
    check_order(phenotypes)
    model, members = options.model, options.model.members()  # a wrong name stops before any folder or cluster is made
    given = {"phenotypes": phenotypes} | options.decisive()
    settings, files = identity.options_fingerprint(options.command, given), identity.files_fingerprint(genotypes)
    with open_output(options.command, out, kind.files(), overwrite, identity.input_paths(genotypes, given)) as output:
        if files and (folder := output.finished(fingerprint(settings, files))):
            return kind.read(folder)
        started = time.monotonic()
        with open_session(options.resources, output.path) as session:
            cores = session.runner.cores
            inputs = read(genotypes, phenotypes, options, session)
            Workload.unsplit(inputs, options).feasible_plan(cores, session.runner.memory, session.work_dir)
            packed = session.packed(inputs.source)
            content = identity.content_fingerprint(inputs.source, packed)
            if not files and (folder := output.finished(fingerprint(settings, content))):
                return kind.read(folder)
            checked = check(inputs, packed, content, options, session)
            inputs = replace(inputs, phenotypes=with_structure(inputs.phenotypes, checked.structure, model))
            partitions = list(partitions_of(inputs, checked.passed, options))
            partitions, flags = screen(partitions, inputs.phenotypes, checked, model)
            splits = split(partitions, options)
            workload = Workload.of(inputs, checked.genotypes.n_markers, splits, model)
            workspace = session.workspace(
                fingerprint(settings, content), lambda size: workload.plan(cores, size).task_memory
            )
            logger.info("%s", chosen := workload.feasible_plan(cores, workspace.memory, session.work_dir))
            adjusted = adjust(checked, splits, model, workspace)
            estimates = fit_members(checked, adjusted, members, workspace)
            fits = by_partition(splits, adjusted, estimates)
            blends = weight(fits, model, session.runner)
            for message in (unstable := unstable_fits(adjusted, estimates)):
                warnings.warn(message, ConvergenceWarning, stacklevel=3)
            record = identity.recipe(options.command, fingerprint(settings, files or content), genotypes, given) | {
                "seed": model.seed,
                "methods": [member.name for member in members],
                "ensemble_rule": model.ensemble_rule,
                "samples": checked.genotypes.n_samples,
                "markers": checked.genotypes.n_markers,
                **inputs.report,
                "qc": checked.report,
                "flagged": Counter(flag.kind for flag in flags),
                "plan": chosen.to_json(),
                "warnings": output.warnings + unstable,
                "seconds": round(time.monotonic() - started, 2),
            }
            result = summarise(Study(inputs, checked, options, flags, list(zip(fits, blends, strict=True)), record))
            output.publish(result.summary, result._write)
            remove(workspace.folder)  # or a named work folder would tie the next such run to this plan
            return result


def check_order(phenotypes: Any) -> None:
    """Refuse genotypes in the place of the phenotypes."""
    if is_genotypes(phenotypes):
        name = phenotypes if isinstance(phenotypes, str | os.PathLike) else "the Dataset"
        raise InputError(f"{name} holds genotypes; give the genotypes first, and the phenotypes last")
