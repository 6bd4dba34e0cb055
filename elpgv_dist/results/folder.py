"""The output folder: who holds it, which run it belongs to, and how results appear in it.

A hidden record names the run and the files that we wrote. Only those files are ever deleted.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from elpgv_dist.errors import InputError
from elpgv_dist.files import PathLike, atomic, locked, private_folder, remove

SUMMARY = "summary.json"
LOG = "elpgv.log"
_RECORD = ".elpgv.json"
_STAGE = ".elpgv.partial"


@dataclass(frozen=True)
class OutputFolder:
    """A locked folder that will receive the files called `names`."""

    path: Path
    names: Collection[str]
    overwrite: bool

    def claim(self, identity: str) -> bool:
        """Take the folder for the run with this fingerprint; return True if that run's results are already here.

        Raises `InputError` if the folder holds another run, or a stranger's file of one of our names,
        unless `overwrite` is set. Earlier results stay until the new ones are whole.
        """
        owner, files = self._record()
        if not self.overwrite:
            self._refuse_conflicts(identity, owner, files)
        if owner is None:
            self._write_record(identity, [])
        return not self.overwrite and SUMMARY in files and all((self.path / name).exists() for name in files)

    @contextmanager
    def publish(self, identity: str, summary: Mapping[str, Any]) -> Iterator[Path]:
        """Yield an empty folder to write the results in; then move them into place, with the summary last."""
        stage = self.path / _STAGE
        remove(stage)
        try:
            yield private_folder(stage)
            new = sorted(path.name for path in stage.iterdir())
            write_json(summary, stage / SUMMARY)
            old = self._record()[1]
            remove(self.path / SUMMARY)
            self._write_record(identity, {*old, *new, SUMMARY})
            for name in {*old, *new}:
                remove(self.path / name)
            for name in new:
                (stage / name).rename(self.path / name)
            self._write_record(identity, [*new, SUMMARY])
            (stage / SUMMARY).rename(self.path / SUMMARY)
        finally:
            remove(stage)

    def protect(self, inputs: Collection[PathLike]) -> None:
        """Refuse to go on if the results would replace one of the run's own inputs."""
        replaced = [self.path.resolve() / name for name in {*self.names, *self._record()[1], SUMMARY}]
        for path in inputs:
            if any(Path(path).resolve().is_relative_to(file) for file in replaced):
                raise InputError(f"writing to {self.path} would replace the input {path}; choose another --out")

    def _refuse_conflicts(self, identity: str, owner: str | None, files: list[str]) -> None:
        remedy = "choose another --out, or give --overwrite to replace"
        if owner not in (None, identity):
            raise InputError(
                f"{self.path} holds a run with other inputs or options, or of another version; {remedy} it"
            )
        foreign = [name for name in (*self.names, SUMMARY) if name not in files and (self.path / name).exists()]
        if foreign:
            raise InputError(f"{self.path} already has {', '.join(foreign)}; {remedy} what is there")

    def _record(self) -> tuple[str | None, list[str]]:
        try:
            record = json.loads((self.path / _RECORD).read_text())
        except FileNotFoundError:
            return None, []
        # Results are direct children of the folder, so a damaged record can't point at anything else.
        return record["run"], [name for name in record["files"] if name == Path(name).name and name not in ("", "..")]

    def _write_record(self, identity: str, files: Collection[str]) -> None:
        write_json({"version": 1, "run": identity, "files": sorted(files)}, self.path / _RECORD)


@contextmanager
def output_folder(
    out: PathLike, names: Collection[str], *, overwrite: bool = False, inputs: Collection[PathLike] = ()
) -> Iterator[OutputFolder]:
    """Create and lock an output folder, and log to a file in it. Bad input leaves the folder as it was found.

    Parameters
    ----------
    out
        The folder.
    names
        The files that the run may write, apart from `summary.json`.
    overwrite
        Whether another run's results may be replaced.
    inputs
        The files that the run reads, which are never replaced.
    """
    path = Path(out).expanduser()
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file, and --out needs a folder; choose another name")
    new_folders = [folder for folder in (path, *path.parents) if not folder.exists()]
    new_files = [path / name for name in (_RECORD, LOG, ".lock") if not (path / name).exists()]
    folder = OutputFolder(private_folder(path), names, overwrite)
    with locked(path):
        try:
            folder.protect(inputs)
            with _logging_to(path / LOG):
                yield folder
        except InputError:
            for file in new_files:
                remove(file)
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
    logger = logging.getLogger("elpgv_dist")
    level = logger.level
    logger.setLevel(min(logger.getEffectiveLevel(), logging.INFO))
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        handler.close()
