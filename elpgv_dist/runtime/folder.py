"""The output folder: who holds it, which run it belongs to, and how results appear in it.

A hidden record names the run, and the files that we wrote with their checksums. Only those files are ever deleted,
and only while they are as we wrote them.
"""

from __future__ import annotations

import itertools
import json
import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from elpgv_dist.errors import InputError, RunError, check_version, recorded_warnings
from elpgv_dist.runtime.files import PathLike, atomic, checksum, full_disk_explained, private_folder, remove, sync
from elpgv_dist.runtime.fingerprints import fingerprint
from elpgv_dist.runtime.locks import locked
from elpgv_dist.runtime.ownership import additions, check_no_additions, own_files, read_object

logger = logging.getLogger(__name__)

SUMMARY = "summary.json"
LOG = "elpgv.log"
_RECORD, _RECORD_VERSION = ".elpgv.json", 2
_STAGE = ".elpgv.partial"


@dataclass(frozen=True)
class _Record:
    """`files` has no checksums in version 1, or while one run's results take the place of another's."""

    command: str | None
    run: str
    files: dict[str, str | None]

    @classmethod
    def read(cls, folder: Path) -> _Record | None:
        """None if the record is absent or damaged."""
        match saved := read_object(folder / _RECORD) or {}:
            case {"version": int(version)} if version > _RECORD_VERSION:
                check_version(folder, version, _RECORD_VERSION)
            case {"run": str(run), "files": list(files) | dict(files)}:
                sums = files if isinstance(files, dict) else dict.fromkeys(map(str, files))
                # Results are direct children of the folder, so a damaged record can't point at anything else.
                names = [name for name in sums if name == Path(name).name and name not in ("", "..")]
                return cls(saved.get("command"), run, {name: sums[name] for name in names})
        return None

    def write(self, folder: Path) -> None:
        write_json({"version": _RECORD_VERSION, **vars(self)}, folder / _RECORD)


def _checksum(result: Path) -> str:
    parts = []
    for path in own_files(result) if result.is_dir() else [result]:
        with path.open("rb") as file:
            size = path.stat().st_size
            parts.append((path.relative_to(result).as_posix(), size, checksum(file, size)))
    return fingerprint(parts)


def _present(path: Path) -> bool:
    """An empty file is no result, and nobody's work."""
    return path.is_dir() or (path.exists() and path.stat().st_size > 0)


def _changed(folder: Path, files: Mapping[str, str | None]) -> list[str]:
    """The files that are not as we wrote them. Without a checksum, that is any newer than the summary."""

    def differs(path: Path, expected: str | None) -> bool:
        if expected is not None:
            return _checksum(path) != expected
        return (folder / SUMMARY).exists() and path.stat().st_mtime > (folder / SUMMARY).stat().st_mtime

    return [name for name, expected in files.items() if _present(folder / name) and differs(folder / name, expected)]


def check_unchanged(folder: Path) -> bool:
    """Raise `InputError` if a result fails its checksum, and return whether the folder has checksums."""
    record = _Record.read(folder)
    if record is None and (folder / _RECORD).exists():
        raise InputError(f"{folder / _RECORD} is damaged; copy it again, or delete it to do without its checksums")
    checksums = {name: own for name, own in record.files.items() if own} if record else {}
    if changed := _changed(folder, checksums):
        raise InputError(
            f"{folder}: {', '.join(changed)} has been edited or damaged since it was written; copy it again, or "
            "repeat the run with --overwrite. `predict` and `export` need only the model, and take the folder's path"
        )
    return bool(checksums)


@dataclass
class Output:
    """Where a command's results go, which here is nowhere. `warnings` gathers those of the run."""

    warnings: list[str]
    path: Path | None

    def finished(self, identity: str) -> Path | None:
        """Claim the folder for the run with this fingerprint, and return its path if the results are there already."""
        return None

    def publish(self, summary: Mapping[str, Any], write: Callable[[Path], object]) -> None:
        """Let `write` fill an empty folder; then move its files into the claimed one, the summary last."""


@dataclass
class _Folder(Output):
    """A locked folder that will receive a command's files, called `names`. It is `used` if a run was here before."""

    path: Path
    command: str
    names: Collection[str]
    overwrite: bool
    used: bool
    held: Callable[[], bool]
    identity: str = ""

    def finished(self, identity: str) -> Path | None:
        """Refuses another command's results and strangers' files; and, unless `overwrite`, other or changed runs."""
        self.identity = identity
        record = _Record.read(self.path)
        files = record.files if record else {}
        unknown = [name for name in (*self.names, SUMMARY) if name not in files and _present(self.path / name)]
        self._refuse_strangers(record, unknown)
        if not self.overwrite:
            self._refuse_conflicts(identity, record, unknown)
            if SUMMARY in files and all(own and _present(self.path / name) for name, own in files.items()):
                logger.info("%s already holds the results of this run; give --overwrite to repeat it.", self.path)
                return self.path
        for name in files:
            if (self.path / name).is_dir():
                check_no_additions(self.path / name)
        if record is None and not unknown:
            _Record(self.command, identity, {}).write(self.path)
        return None

    def publish(self, summary: Mapping[str, Any], write: Callable[[Path], object]) -> None:
        if not self.held():
            raise RunError(f"another run took over {self.path} while this one was stalled, so nothing was saved")
        stage = self.path / _STAGE
        remove(stage)
        try:
            write(private_folder(stage))
            write_json(summary, stage / SUMMARY)
            new: dict[str, str | None] = {path.name: _checksum(path) for path in sorted(stage.iterdir())}
            old = record.files if (record := _Record.read(self.path)) else {}
            self._set_aside(old, new)
            remove(self.path / SUMMARY)
            _Record(self.command, self.identity, dict.fromkeys(old | new)).write(self.path)
            for name in old | new:
                remove(self.path / name)
            for name in new.keys() - {SUMMARY}:
                (stage / name).rename(self.path / name)
            _Record(self.command, self.identity, new).write(self.path)
            (stage / SUMMARY).rename(self.path / SUMMARY)
            sync(self.path)
        finally:
            remove(stage)

    def protect(self, inputs: Collection[PathLike]) -> None:
        """Refuse to go on if the results would replace one of the run's own inputs."""
        old = record.files if (record := _Record.read(self.path)) else {}
        replaced = [self.path.resolve() / name for name in {*self.names, *old, SUMMARY}]
        for path in inputs:
            if any(Path(path).resolve().is_relative_to(file) for file in replaced):
                raise InputError(f"writing to {self.path} would replace the input {path}; choose another --out")

    def _refuse_strangers(self, record: _Record | None, unknown: list[str]) -> None:
        summary = read_object(self.path / SUMMARY) or {}
        command = (record and record.files and record.command) or (self.used and summary.get("command"))
        if command and command != self.command:
            raise InputError(
                f"{self.path} holds the results of `{command}`, which `{self.command}` won't replace even with "
                "--overwrite; choose another --out, or move or delete them yourself"
            )
        if unknown and (record or not self.used):
            raise InputError(
                f"{self.path} already has {', '.join(unknown)}, which elpgv did not write and won't replace; "
                "choose another --out, or move or delete it yourself"
            )

    def _refuse_conflicts(self, identity: str, record: _Record | None, unknown: list[str]) -> None:
        remedy = "choose another --out, or give --overwrite"
        if unknown:
            raise InputError(f"{self.path} has results whose record, {_RECORD}, is lost or damaged; {remedy}")
        if record and record.run != identity:
            raise InputError(
                f"{self.path} holds a run with other inputs or options, or of another version; {remedy} to replace it"
            )
        if record and (changed := _changed(self.path, record.files)):
            raise InputError(
                f"{self.path}: {', '.join(changed)} has been edited or damaged since it was written; "
                f"{remedy}, which keeps such files in a subfolder"
            )

    def _set_aside(self, old: Mapping[str, str | None], new: Collection[str]) -> None:
        """Move away what would be replaced and may hold someone's work: an edit can't be told from damage."""
        names = {*_changed(self.path, old), *(name for name in new if name not in old and _present(self.path / name))}
        names |= {name for name in old if (self.path / name).is_dir() and additions(self.path / name)}
        if names:
            kept = next(path for n in itertools.count(1) if not (path := self.path / f"replaced-{n}").exists())
            for name in names:
                (self.path / name).rename(private_folder(kept) / name)
            logger.warning("%s may have been edited, and is kept in %s.", ", ".join(sorted(names)), kept)


@contextmanager
def open_output(
    command: str,
    out: PathLike | None,
    names: Collection[str],
    overwrite: bool = False,
    inputs: Collection[PathLike] = (),
) -> Iterator[Output]:
    """Create and lock the folder `out`, if there is one, and log to a file in it. Bad input leaves it as it was.

    The command may write the files `names`, beside `summary.json`, and never replaces one of its `inputs`.
    """
    with full_disk_explained(), recorded_warnings() as warnings:
        if out is None:
            yield Output(warnings, None)
            return
        with _locked_folder(out) as (path, used, held):
            folder = _Folder(warnings, path, command, names, overwrite, used, held)
            folder.protect(inputs)
            with _logging_to(path / LOG):
                yield folder


@contextmanager
def _locked_folder(out: PathLike) -> Iterator[tuple[Path, bool, Callable[[], bool]]]:
    path = Path(out).expanduser()
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file, and --out needs a folder; choose another name")
    new_folders = [folder for folder in (path, *path.parents) if not folder.exists()]
    new_files = [path / name for name in (_RECORD, LOG, ".lock") if not (path / name).exists()]
    used = (path / _RECORD).exists() or (path / LOG).exists()
    try:
        with locked(private_folder(path)) as held:
            try:
                yield path, used, held
            except InputError:
                for file in new_files:
                    remove(file)
                raise
    except InputError:
        with suppress(OSError):
            for empty in new_folders:
                empty.rmdir()
        raise


def write_json(content: Mapping[str, Any], path: Path) -> None:
    """Write strict JSON, whole or not at all."""
    with atomic(path) as draft:
        draft.write_text(json.dumps(plain(content), indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def plain(content: Any) -> Any:
    """Turn NumPy values, tuples and paths into JSON's own types, and numbers that are not finite into None."""
    text = json.dumps(content, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value))
    return json.loads(text, parse_constant=lambda _: None)


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    path.touch(mode=0o600)
    handler = logging.FileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    package = logging.getLogger("elpgv_dist")
    level = package.level
    package.setLevel(min(package.getEffectiveLevel(), logging.INFO))
    package.addHandler(handler)
    try:
        yield
    finally:
        package.removeHandler(handler)
        package.setLevel(level)
        handler.close()
