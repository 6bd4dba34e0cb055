"""Genotype files as an sgkit store."""

from __future__ import annotations

import atexit
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.opening import open_source
from elpgv_dist.genotypes.store import STORE_VERSION, is_store, load_store, write_store
from elpgv_dist.pipeline.identity import input_paths
from elpgv_dist.pipeline.session import ResourceOptions, Resources, open_session
from elpgv_dist.pipeline.targets import Target, is_sound
from elpgv_dist.runtime.files import PathLike, remove
from elpgv_dist.runtime.fingerprints import fingerprint

if TYPE_CHECKING:
    import xarray as xr


def convert(
    genotypes: Any,
    out: PathLike,
    *,
    missing: Sequence[str] = (),
    overwrite: bool = False,
    **resources: Unpack[ResourceOptions],
) -> dict[str, Any]:
    """Write genotypes as a VCF Zarr store that sgkit opens, block by block.

    Parameters
    ----------
    genotypes
        A file in any supported format, several with the same samples, a store or an sgkit Dataset.
    out
        The store to write. It appears whole or not at all, and only its owner can read it.
    missing
        Further codes for a missing call in text files.
    overwrite
        Whether to replace a store that `convert` wrote at `out`, and that nobody added to.
    **resources
        `workers`, `memory`, `cluster`, `scheduler` and `work_dir`.

    Returns
    -------
    dict
        How the genotypes were read, with their numbers of `samples` and `markers`.
    """
    target = Target.claim("convert", out, input_paths(genotypes), overwrite)
    with target.session(Resources(**resources)) as session:
        source = open_source(genotypes, session.work_dir, session.runner, missing=missing)
        target.check()
        write_store(source, target.path, session.runner)
    return source.description


def open_genotypes(
    *paths: PathLike | Sequence[PathLike], missing: Sequence[str] = (), **resources: Unpack[ResourceOptions]
) -> xr.Dataset:
    """Open genotypes as the lazy Dataset that `sgkit.load_dataset` gives.

    A store, zipped or not, is opened where it is. Files are first converted to a store in `work_dir`, which is
    used again until they change; without `work_dir`, to a private temporary folder that is removed when Python exits.

    Parameters
    ----------
    *paths
        A store, or one or more files with the same samples.
    missing
        Further codes for a missing call in text files.
    **resources
        `workers`, `memory`, `cluster`, `scheduler` and `work_dir`. On a cluster, `work_dir` must be a folder
        that the workers can see.

    Returns
    -------
    xarray.Dataset
        With `call_genotype` (variants, samples, ploidy), where allele 1 is the counted one and -1 is missing;
        and `call_dosage` if the genotypes are dosages or polyploid.
    """
    files = [Path(file) for path in paths for file in (path if isinstance(path, list | tuple) else [path])]  # type: ignore[arg-type]
    if not files:
        raise InputError("open_genotypes needs the path of a store, or of one or more genotype files")
    if len(files) == 1 and is_store(files[0].expanduser()):
        return load_store(files[0].expanduser())
    if resources.get("work_dir") is None:
        resources["work_dir"] = temporary = Path(tempfile.mkdtemp(prefix="elpgv-"))
        atexit.register(remove, temporary)
    with open_session(Resources(**resources)) as session:
        source = open_source(files, session.work_dir, session.runner, missing=missing)
        store = session.work_dir / f"store-{fingerprint(source.fingerprint, STORE_VERSION)}.zarr"
        if not is_sound(store):
            write_store(source, store, session.runner)
    return load_store(store)
