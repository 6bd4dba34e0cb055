"""The cluster file: reading it, and refusing what can't be meant."""

from __future__ import annotations

import difflib
import inspect
import os
import re
import shlex
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from dask.utils import parse_timedelta
from distributed import Scheduler

from elpgv_dist.clusters.machine import parse_memory, require_room
from elpgv_dist.clusters.queues import QUEUES, BatchQueue, Job
from elpgv_dist.errors import InputError
from elpgv_dist.runtime.files import PathLike, cache_folder

_REQUIRED = ("scheduler", "cores", "memory", "walltime")
_OURS = (*_REQUIRED, "jobs", "scratch", "modules", "dashboard")
_CLUSTER_OPTIONS = ("scheduler_options", "shared_temp_directory", "log_directory")
_ALIASES = {
    "n_workers": "jobs",
    "local_directory": "scratch",
    "name": "job_name",
    "project": "account",
    "extra": "worker_extra_args",
    "job_extra": "job_extra_directives",
    "env_extra": "job_script_prologue",
    "header_skip": "job_directives_skip",
}
_SECURITY = ("security", "protocol", "jupyter")
_WORDS = ("queue", "account", "job_name", "interface", "resource_spec", "job_mem")
# YAML would read 12:00:00 as a number in base 60, and the account 0123 as one in base 8.
_TEXTS = (*_WORDS, "scheduler", "walltime", "memory", "scratch", "python", "shared_temp_directory", "log_directory")
_LISTS = ("modules", "job_extra_directives", "job_script_prologue", "job_directives_skip", "worker_extra_args")
_COUNTS = ("cores", "jobs", "processes", "job_cpu")
DASHBOARD_PORT = 8787


@dataclass(frozen=True)
class Settings:
    """What a cluster file asks for. `memory` is a job's, in bytes, and `walltime` is in seconds."""

    queue: BatchQueue
    cores: int
    memory: int
    walltime: int
    jobs: int
    scratch: str | None
    modules: tuple[tuple[str, ...], ...]
    dashboard_port: int | None
    shared_folder: Path
    log_folder: Path | None
    scheduler_options: Mapping[str, Any]
    job_options: Mapping[str, Any]


def read_settings(path: PathLike, *, jobs: int | None = None, memory: int | None = None) -> Settings:
    """Read a cluster file; `jobs` and `memory`, if given, replace the file's."""
    try:
        entries = _read_entries(Path(path))
        entries.update({key: value for key, value in (("jobs", jobs), ("memory", memory)) if value is not None})
        return _settings(entries)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; a cluster is 'local' or the path of a YAML file") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML in UTF-8: {' '.join(str(error).split())}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _read_entries(path: Path) -> dict[str, Any]:
    content = path.expanduser().read_bytes()
    typed, texts = yaml.safe_load(content), yaml.load(content, yaml.BaseLoader)
    if not isinstance(typed, dict) or typed.keys() != texts.keys():
        raise InputError(f"it must hold lines of 'key: value', with at least {', '.join(_REQUIRED)}")
    document: Any = yaml.compose(content, yaml.BaseLoader)
    keys = Counter(_key(key.value) for key, _ in document.value)
    if repeated := [key for key, count in keys.items() if count > 1]:
        raise InputError(f"{repeated[0]!r} is given twice; keep one")
    return {
        _key(key): texts[key] if _key(key) in (*_TEXTS, *_LISTS, *_COUNTS) else value
        for key, value in typed.items()
        if value is not None
    }


def _key(written: str) -> str:
    key = written.replace("-", "_")
    return _ALIASES.get(key, key)


def _settings(entries: dict[str, Any]) -> Settings:
    queue = QUEUES.get(str(entries.get("scheduler")).lower())
    if queue is None:
        raise InputError(f"it needs a line 'scheduler:' with one of {', '.join(QUEUES)}")
    _check_keys(entries, queue)
    for key, value in entries.items():
        entries[key] = _checked(key, value)
    cores, memory, processes = entries["cores"], parse_memory(entries["memory"]), entries.setdefault("processes", 1)
    if cores % processes:
        raise InputError(f"{cores} cores can't be shared equally by {processes} processes")
    require_room(memory // processes, cores // processes)
    options = dict(entries.get("scheduler_options", {}))
    return Settings(
        queue=queue,
        cores=cores,
        memory=memory,
        walltime=_seconds(entries["walltime"]),
        jobs=entries.get("jobs", 1),
        scratch=entries.get("scratch"),
        modules=tuple(_module_command(line) for line in entries.get("modules", ())),
        dashboard_port=_dashboard_port(entries.get("dashboard"), options.pop("dashboard_address", None)),
        shared_folder=_folder(entries.get("shared_temp_directory")) or cache_folder(),
        log_folder=_folder(entries.get("log_directory")),
        scheduler_options=options,
        job_options={key: value for key, value in entries.items() if key not in (*_OURS, *_CLUSTER_OPTIONS)},
    )


def _check_keys(entries: Mapping[str, Any], queue: BatchQueue) -> None:
    theirs = {*inspect.signature(Job).parameters, *inspect.signature(queue.job_class).parameters}
    known = {*_OURS, *_CLUSTER_OPTIONS, *theirs} - {"base_class_kwargs", *_ALIASES, *_SECURITY}
    options = entries.get("scheduler_options", {})
    if not isinstance(options, dict):
        raise InputError("'scheduler_options' must hold lines of 'key: value'")
    for key in _SECURITY:
        if key in entries or key in options:
            raise InputError(f"{key!r} can't be set: the cluster always uses TLS, with keys of its own")
    _refuse_unknown(entries, known)
    _refuse_unknown(options, {*inspect.signature(Scheduler).parameters} - {"kwargs"})
    if missing := [key for key in _REQUIRED if key not in entries]:
        raise InputError(f"it needs {' and '.join(map(repr, missing))}, for each worker job")


def _refuse_unknown(entries: Mapping[str, Any], known: set[str]) -> None:
    for key in sorted(map(str, entries.keys() - known)):
        close = difflib.get_close_matches(key, known, n=1)
        advice = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(sorted(known))}"
        raise InputError(f"unknown key {key!r}; {advice}")


def _checked(key: str, value: Any) -> Any:
    if key in _COUNTS:
        if not str(value).isdecimal() or int(value) < 1:
            raise InputError(f"{key!r} must be a whole number from 1 up, not {value!r}")
        return int(value)
    if key in _LISTS:
        value = value.splitlines() if isinstance(value, str) else value
        if not isinstance(value, list) or not all(isinstance(line, str) for line in value):
            raise InputError(f"{key!r} must be a list of lines; put a line that holds ': ' in quotes")
    if key in _TEXTS and (isinstance(value, list | dict) or not str(value).isprintable()):
        raise InputError(f"{key!r} must be one line of text")
    # Schedulers differ in how a directive may be quoted, so what would need quotes is refused.
    if key in _WORDS and not re.fullmatch(r"[\w@][\w.,:@=+/-]*", value):
        raise InputError(f"{key!r} may hold only letters, digits and . , : @ = + / - _, not {value!r}")
    return value


def _seconds(walltime: str) -> int:
    seconds = 0
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)", walltime):
        seconds = sum(int(part or 0) * unit for part, unit in zip(clock.groups(), (86400, 3600, 60, 1), strict=True))
    elif re.fullmatch(r"[\d.]+ ?[a-z]+", walltime):
        with suppress(KeyError, ValueError):
            seconds = int(parse_timedelta(walltime))
    if seconds < 60:
        raise InputError(f"walltime must be a minute or more, as HH:MM:SS, D-HH:MM:SS or 90m; not {walltime!r}")
    return seconds


def _module_command(line: str) -> tuple[str, ...]:
    words = tuple(shlex.split(line))
    return words if words[:1] in (("module",), ("ml",)) else ("module", "load", *words)


def _dashboard_port(dashboard: object, address: object) -> int | None:
    if address is not None:
        dashboard = int(str(address).rpartition(":")[2])
    if dashboard is None or isinstance(dashboard, bool):
        return DASHBOARD_PORT if dashboard else None
    if not isinstance(dashboard, int) or not 0 <= dashboard < 2**16:
        raise InputError(f"'dashboard' must be true, false or a port, not {dashboard!r}")
    return dashboard


def _folder(text: str | None) -> Path | None:
    return None if text is None else Path(os.path.expandvars(text)).expanduser().absolute()
