"""A kinship matrix in Zarr: written tile by tile by the workers, and read back for the markers that a fit uses."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr
from numcodecs import VLenUTF8
from numpy.typing import NDArray

from elpgv_dist.cluster import check_visible
from elpgv_dist.engine.kinship import Tile, cross_product, lower_tiles, tile_costs, tile_edge, vanraden_scale
from elpgv_dist.errors import InputError, RunError
from elpgv_dist.files import PathLike, atomic, fingerprint, locked, private_folder, remove
from elpgv_dist.genotypes.reading import spans

if TYPE_CHECKING:
    from elpgv_dist.cluster.runner import Runner
    from elpgv_dist.engine.packed import Packed

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
MATRIX = "stat_genomic_relationship"
_USED = "variant_used"
_MEANS = "variant_mean_dosage"
_RECORD = "elpgv_kinship"
_CHECKED_ROWS = 32


def kinship_recipe(packed: Packed, sample_ids: NDArray[np.object_], markers: NDArray[np.int64]) -> str:
    """A fingerprint of all that a stored kinship depends on."""
    return fingerprint(FORMAT_VERSION, packed.digest, packed.ploidy, sample_ids, markers)


def whole_recipe(store: Path) -> str | None:
    """The recipe of a stored kinship; None if `store` is anything else, or has lost tiles."""
    record = _read_record(store)
    if record is None or record.get("format_version") != FORMAT_VERSION or _missing_tiles(store, record["samples"]):
        return None
    return str(record["recipe"])


def _read_record(path: Path) -> dict[str, Any] | None:
    """What a stored kinship says that it was made from; None if `path` is anything else."""
    try:
        record: dict[str, Any] = zarr.open_group(str(path), mode="r").attrs[_RECORD]
    except (OSError, KeyError, ValueError):
        return None
    return record


def write_kinship(
    packed: Packed, sample_ids: NDArray[np.object_], markers: NDArray[np.int64], out: Path, runner: Runner
) -> None:
    """Write VanRaden's kinship of all samples at the sorted `markers`, as a store that sgkit opens.

    Tiles gather in a hidden folder beside `out`, where the same call finds them after an interruption. `out`
    appears once all are there.
    """
    recipe = kinship_recipe(packed, sample_ids, markers)
    folder = private_folder(out.resolve().with_name(f".{out.resolve().name}.tiles"))
    draft = folder / recipe
    with locked(folder):
        check_visible(runner, folder)
        for other in folder.iterdir():
            if other.is_dir() and other != draft:
                remove(other)
        if not draft.exists():
            _create(draft, packed, sample_ids, markers, recipe)
        tiles = _missing_tiles(draft, packed.n_samples)
        _check_disk(draft, tiles, packed.n_samples)
        for _ in runner.run("Kinship", tile_tasks(packed, markers, draft, tiles), tile_costs(tiles)):
            pass
        if lost := _missing_tiles(draft, packed.n_samples):
            raise RunError(f"{len(lost):,} tiles that workers wrote are not in {draft}; run the same command again")
        for half_written in (draft / MATRIX).glob("*.partial"):
            half_written.unlink()
        with atomic(out.resolve(), folder=True) as target:
            draft.replace(target)
    remove(folder)


def tile_tasks(packed: Packed, markers: NDArray[np.int64], store: Path, tiles: list[Tile]) -> list[Callable[[], None]]:
    """One small call a tile, which computes it and writes it and its mirror image."""
    scale = vanraden_scale(packed.means[markers], packed.ploidy)
    return [partial(_write_tile, packed, store, tile, scale) for tile in tiles]


def _create(
    draft: Path, packed: Packed, sample_ids: NDArray[np.object_], markers: NDArray[np.int64], recipe: str
) -> None:
    n, edge = packed.n_samples, tile_edge(packed.n_samples)
    used = np.zeros(packed.n_markers, bool)
    used[markers] = True
    with atomic(draft, folder=True) as folder:
        root = zarr.open_group(str(folder), mode="w-")
        # Kinships hardly compress, and a plain chunk's size tells whether it is whole.
        matrix = root.create(MATRIX, shape=(n, n), chunks=(edge, edge), dtype="<f4", compressor=None, fill_value=np.nan)
        matrix.attrs["_ARRAY_DIMENSIONS"] = ["samples_0", "samples_1"]
        ids = root.array("sample_id", np.asarray(sample_ids, object), object_codec=VLenUTF8(), fill_value=None)
        ids.attrs["_ARRAY_DIMENSIONS"] = ["samples"]
        for name, values in ((_USED, used), (_MEANS, packed.means)):
            root.array(name, values, fill_value=None).attrs["_ARRAY_DIMENSIONS"] = ["variants"]
        root.attrs[_RECORD] = {
            "format_version": FORMAT_VERSION,
            "estimator": "VanRaden",
            "samples": n,
            "genotypes": packed.digest,
            "counts": _counts_digest(packed),
            "ploidy": int(packed.ploidy),
            "scale": vanraden_scale(packed.means[markers], packed.ploidy),
            "recipe": recipe,
        }
        zarr.consolidate_metadata(str(folder))


def _missing_tiles(store: Path, n_samples: int) -> list[Tile]:
    edge = tile_edge(n_samples)
    whole = {file.name for file in (store / MATRIX).glob("*[0-9]") if file.stat().st_size == 4 * edge * edge}

    def written(band: slice, other: slice) -> bool:
        return f"{band.start // edge}.{other.start // edge}" in whole

    return [tile for tile in lower_tiles(n_samples, edge) if not (written(*tile) and written(*tile[::-1]))]


def _check_disk(store: Path, tiles: list[Tile], n_samples: int) -> None:
    needed = 8 * tile_edge(n_samples) ** 2 * sum(tile_costs(tiles))
    free = shutil.disk_usage(store).free
    if needed > free:
        raise RunError(
            f"the kinship of {n_samples:,} samples needs {needed / 1e9:,.2f} GB more in {store.parents[1]}, where "
            f"{free / 1e9:,.2f} GB is free; free some space, or choose another --out"
        )


def _write_tile(packed: Packed, store: Path, tile: Tile, scale: float) -> None:
    root = zarr.open_group(str(store), mode="r+")
    used = root[_USED][:]
    band, other = tile
    rows, columns = np.arange(band.start, band.stop), None if band == other else np.arange(other.start, other.stop)
    values = cross_product(packed, rows, columns, None if used.all() else np.flatnonzero(used))
    values /= scale
    root[MATRIX][band, other] = values
    if band != other:
        root[MATRIX][other, band] = values.T


@dataclass(frozen=True, eq=False)
class StoredKinship:
    """A picklable handle on the kinship K = Z Z' / `scale` of the markers that a fit uses.

    The store may have been made from a few markers more or fewer; `load` corrects for them exactly.
    """

    path: Path
    scale: float
    stored_scale: float
    genotypes: Packed
    added: NDArray[np.int64]
    dropped: NDArray[np.int64]

    def load(self, rows: NDArray[np.int64], columns: NDArray[np.int64] | None = None) -> NDArray[np.float32]:
        """K between sorted samples; without `columns`, between `rows` and themselves."""
        matrix = zarr.open_array(str(self.path / MATRIX), mode="r")
        values: NDArray[np.float32] = matrix.oindex[rows, rows if columns is None else columns]
        values *= self.stored_scale / self.scale
        for markers, sign in ((self.added, 1), (self.dropped, -1)):
            for band in spans(len(rows) if len(markers) else 0, matrix.chunks[0]):
                change = cross_product(self.genotypes, rows[band], rows if columns is None else columns, markers)
                change *= sign / self.scale
                values[band] += change
        return values


def open_kinship(path: PathLike, genotypes: Packed, markers: NDArray[np.int64] | None = None) -> StoredKinship:
    """Open a stored kinship, having checked that it was made from these very genotypes.

    Parameters
    ----------
    genotypes
        The genotypes before quality control.
    markers
        The sorted markers that quality control kept; by default all.

    Raises
    ------
    InputError
        If the store is damaged, or is of other samples, markers or calls.
    """
    store = Path(path).resolve()
    record = _checked_record(store)
    root = zarr.open_group(str(store), mode="r")
    remake = "make it again with `elpgv kinship`, from the same files and --keep, --remove, --extract and --exclude"
    try:
        n_samples, used = root[MATRIX].shape[0], root[_USED][:]
    except (KeyError, ValueError, RuntimeError):
        raise InputError(f"{path} is damaged; {remake}") from None
    if (n_samples, len(used)) != (genotypes.n_samples, genotypes.n_markers):
        raise InputError(
            f"{path} was made from {n_samples:,} samples and {len(used):,} markers, but these genotypes have "
            f"{genotypes.n_samples:,} and {genotypes.n_markers:,}; {remake}"
        )
    if lost := _missing_tiles(store, n_samples):
        raise InputError(f"{path} is damaged, as {len(lost):,} of its tiles are absent or cut short; {remake}")
    if not _made_from(root, genotypes):
        raise InputError(f"{path} was made from other genotypes, or from these in another order; {remake}")
    wanted = np.arange(len(used)) if markers is None else markers
    added, dropped = wanted[~used[wanted]], np.setdiff1d(np.flatnonzero(used), wanted)
    if len(added) + len(dropped) > len(wanted) / 4:
        logger.info(
            "%s differs from this run's quality control by %s markers. The result is corrected for them; to save "
            "that time, give `elpgv kinship` the same filters.",
            path,
            f"{len(added) + len(dropped):,}",
        )
    scale = vanraden_scale(genotypes.means[wanted], genotypes.ploidy)
    return StoredKinship(store, scale, record["scale"], genotypes, added, dropped)


def _made_from(root: zarr.Group, genotypes: Packed) -> bool:
    """The same calls have another digest when they come from another format: then recompute some rows of K."""
    record = root.attrs[_RECORD]
    if (record["counts"], record["ploidy"]) != (_counts_digest(genotypes), genotypes.ploidy):
        return False
    if record["genotypes"] == genotypes.digest:
        return True
    if not np.allclose(root[_MEANS][:], genotypes.means, rtol=0, atol=1e-7):
        return False
    rows = np.arange(min(_CHECKED_ROWS, genotypes.n_samples))
    calls = genotypes.decode(np.arange(genotypes.n_markers), rows) * root[_USED][:][:, None]
    return np.allclose(genotypes.multiply(calls).T / record["scale"], root[MATRIX][: len(rows)], rtol=1e-5, atol=1e-5)


def _counts_digest(packed: Packed) -> str:
    return fingerprint(packed.marker_counts, packed.sample_missing)


def _checked_record(store: Path) -> dict[str, Any]:
    if not store.exists():
        raise InputError(f"there is no kinship at {store}; make one with `elpgv kinship`")
    record = _read_record(store)
    if record is None:
        raise InputError(
            f"{store} was not written by `elpgv kinship`, so the markers behind it are unknown; "
            "make one with that command, or leave --kinship out"
        )
    if record.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{store} has format version {record.get('format_version')}, but this release reads version "
            f"{FORMAT_VERSION}; make it again with `elpgv kinship`"
        )
    return record
