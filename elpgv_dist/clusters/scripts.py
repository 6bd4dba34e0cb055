"""The job script of a worker."""

from __future__ import annotations

import re
import shlex
import sys
from pathlib import Path

from elpgv_dist.clusters.servers import WORKER_ENVIRONMENT, worker_arguments
from elpgv_dist.clusters.settings import Settings

SHORTEST_MARGIN_SECONDS = 15
LONGEST_MARGIN_SECONDS = 300


def job_script(settings: Settings, *, address: str, folder: Path, log: Path) -> str:
    """The script that starts a job's workers, named after `log`, for the scheduler at `address`.

    dask-jobqueue joins its options with spaces and quotes none, so each is quoted here. Only
    `job_script_prologue` and `job_extra_directives` are written as they are, since they are lines of script.
    """
    options = {**settings.queue.resources(settings.cores, settings.memory), **settings.job_options}
    extra_arguments = shlex.split(" ".join(options.pop("worker_extra_args", ())))
    arguments = [*_lifetime_arguments(settings.walltime), *extra_arguments, *worker_arguments(folder)]
    options.update(
        python=_quote_path(options.get("python", sys.executable)),
        job_extra_directives=[*settings.queue.directives(log.name), *options.get("job_extra_directives", ())],
        job_script_prologue=_prologue(settings, log),
        worker_extra_args=[shlex.quote(argument) for argument in arguments],
        local_directory=_quote_path(settings.scratch or str(folder)),
        walltime=f"{settings.walltime // 3600:02}:{settings.walltime // 60 % 60:02}:{settings.walltime % 60:02}",
    )
    if "death_timeout" in options:
        options["death_timeout"] = shlex.quote(str(options["death_timeout"]))
    options.setdefault("job_name", "elpgv-worker")
    # `module` is a shell function, which only a login shell is sure to have.
    options.setdefault("shebang", "#!/bin/bash -l" if settings.modules else "#!/bin/bash")
    job = settings.queue.job_class(
        shlex.quote(address), name=log.stem, cores=settings.cores, memory=settings.memory, **options
    )
    return str(job.job_script())


def preview_script(settings: Settings) -> str:
    """The job script, with stand-ins for what is chosen when a cluster starts."""
    folder = settings.shared_folder / "elpgv-cluster-XXXXXXXX"
    log = (settings.log_folder or folder) / "elpgv-XXXXXXXX-0.log"
    return job_script(settings, address="tls://SCHEDULER:PORT", folder=folder, log=log)


def _lifetime_arguments(walltime: int) -> list[str]:
    """Retire between one and two margins before walltime, at different times. The stagger is plus or minus."""
    margin = min(max(walltime // 20, SHORTEST_MARGIN_SECONDS), LONGEST_MARGIN_SECONDS)
    return ["--lifetime", f"{walltime - margin - margin // 2}s", "--lifetime-stagger", f"{margin // 2}s"]


def _prologue(settings: Settings, log: Path) -> list[str]:
    return [
        "umask 077",
        f"exec >>{shlex.quote(str(log))} 2>&1",
        'echo "The job started on $(hostname) at $(date)"',
        f"cd {shlex.quote(str(Path.cwd()))}",
        *(f"{shlex.join(command)} || exit 1" for command in settings.modules),
        *settings.job_options.get("job_script_prologue", ()),
        *(f"export {name}={value}" for name, value in WORKER_ENVIRONMENT.items()),
    ]


def _quote_path(path: str) -> str:
    """Quote a path for the shell, but let the job's node fill in ~, $NAME and ${NAME}.

    >>> print(_quote_path("$TMPDIR/my scratch; $(date)"))
    "${TMPDIR}"'/my scratch; $(date)'
    """
    parts = re.split(r"(\$[A-Za-z_]\w*|\$\{[A-Za-z_]\w*\})", re.sub(r"^~(?=/|$)", "${HOME}", path))
    return "".join(
        f'"${{{part.strip("${}")}}}"' if position % 2 else shlex.quote(part)
        for position, part in enumerate(parts)
        if part
    )
