"""A kinship matrix in Zarr: written tile by tile by the workers, and read back for the markers that a fit uses."""

from __future__ import annotations

import logging
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import zarr

from elpgv_dist.arrays import Floats, Indices, Texts
from elpgv_dist.clusters.opening import check_visible
from elpgv_dist.engine.kinship import Tile, cross_product, lower_tiles, tile_costs, tile_edge, vanraden_scale
from elpgv_dist.errors import InputError, RunError, check_version
from elpgv_dist.genotypes.source import spans
from elpgv_dist.runtime.files import PathLike, atomic, check_disk, own_folder, remove
from elpgv_dist.runtime.fingerprints import fingerprint
from elpgv_dist.runtime.locks import locked
from elpgv_dist.runtime.ownership import CHECKSUMS
from elpgv_dist.runtime.zarr_stores import CheckedStore, add_array, codecs, seal

if TYPE_CHECKING:
    from elpgv_dist.clusters.runner import Runner
    from elpgv_dist.engine.packed import Packed

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
MATRIX = "stat_genomic_relationship"
_USED = "variant_used"
_MEANS = "variant_mean_dosage"
_RECORD = "elpgv_kinship"
_CHECKED_ROWS = 32
# Both formats hold the same numbers, so a store of either answers the same request.
_RECIPE_VERSION = 1
_REMAKE = (
    "make it again with `elpgv kinship --overwrite`, from the same files and --keep, --remove, --extract and --exclude"
)


def kinship_recipe(packed: Packed, sample_ids: Texts, markers: Indices) -> str:
    """A fingerprint of all that a stored kinship depends on."""
    return fingerprint(_RECIPE_VERSION, packed.digest, packed.ploidy, sample_ids, markers)


def whole_recipe(store: Path) -> str | None:
    """The recipe of a stored kinship; None if `store` is anything else, or is damaged."""
    try:
        record = _open(store).attributes()[_RECORD]
        return None if _damaged_tiles(store, record["samples"]) else str(record["recipe"])
    except (InputError, KeyError):
        return None


def write_kinship(packed: Packed, sample_ids: Texts, markers: Indices, out: Path, runner: Runner) -> None:
    """Write VanRaden's kinship of all samples at the sorted `markers`, as a store that sgkit opens.

    Tiles gather in a hidden folder beside `out`, where the same call finds them after an interruption. `out`
    appears once all are there.
    """
    recipe = kinship_recipe(packed, sample_ids, markers)
    beside = out.resolve().with_name(f".{out.resolve().name}.tiles")
    private = own_folder(beside)  # Zarr runs the codecs that a draft names, so we resume none that others could write
    folder = private or beside
    draft = folder / recipe
    with locked(folder):
        check_visible(runner, folder)
        for other in folder.iterdir():
            if other.is_dir() and other != draft:
                remove(other)
        if not (private and _can_resume(draft)):
            _create(draft, packed, sample_ids, markers, recipe)
        tiles = _damaged_tiles(draft, packed.n_samples)
        # Zarr would read what is there before it writes a tile at the matrix's edge.
        for tile in (*tiles, *(tile[::-1] for tile in tiles)):
            (draft / MATRIX / _tile_name(tile, packed.n_samples)).unlink(missing_ok=True)
        edge = tile_edge(packed.n_samples)
        check_disk(int(8 * edge**2 * sum(tile_costs(lower_tiles(packed.n_samples, edge)))), draft, "--out")
        for _ in runner.run("Kinship", tile_tasks(packed, markers, draft, tiles), tile_costs(tiles)):
            pass
        if lost := _missing_tiles(draft, packed.n_samples):
            raise RunError(f"{len(lost):,} tiles that workers wrote are not in {draft}; run the same command again")
        for half_written in (draft / MATRIX).glob("*.partial"):
            half_written.unlink()
        with atomic(out.resolve(), folder=True) as target:
            draft.replace(target)
    remove(folder)


def tile_tasks(packed: Packed, markers: Indices, store: Path, tiles: list[Tile]) -> list[Callable[[], None]]:
    """One small call a tile, which computes it and writes it and its mirror image."""
    scale = vanraden_scale(packed.means[markers], packed.ploidy)
    return [partial(_write_tile, packed, store, tile, scale) for tile in tiles]


def _create(draft: Path, packed: Packed, sample_ids: Texts, markers: Indices, recipe: str) -> None:
    n, edge = packed.n_samples, tile_edge(packed.n_samples)
    used = np.zeros(packed.n_markers, bool)
    used[markers] = True
    with atomic(draft, folder=True) as folder:
        root = zarr.open_group(str(folder), mode="w-")
        # Kinships hardly compress.
        plain = codecs("<f4", None)
        matrix = root.create(MATRIX, shape=(n, n), chunks=(edge, edge), dtype="<f4", fill_value=np.nan, **plain)
        matrix.attrs["_ARRAY_DIMENSIONS"] = ["samples_0", "samples_1"]
        add_array(root, "sample_id", np.asarray(sample_ids, object), "samples")
        add_array(root, _USED, used, "variants")
        add_array(root, _MEANS, packed.means, "variants")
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
        seal(folder)


def _can_resume(draft: Path) -> bool:
    try:
        return CHECKSUMS in _open(draft)
    except InputError:
        return False


def _tile_name(tile: Tile, n_samples: int) -> str:
    return ".".join(str(band.start // tile_edge(n_samples)) for band in tile)


def _tiles_lacking(whole: Container[str], n_samples: int) -> list[Tile]:
    tiles = lower_tiles(n_samples, tile_edge(n_samples))
    return [tile for tile in tiles if not all(_tile_name(each, n_samples) in whole for each in (tile, tile[::-1]))]


def _missing_tiles(store: Path, n_samples: int) -> list[Tile]:
    """The tiles that are absent or cut short."""
    size = 4 * tile_edge(n_samples) ** 2
    return _tiles_lacking(
        {file.name for file in (store / MATRIX).glob("*[0-9]") if file.stat().st_size >= size}, n_samples
    )


def _damaged_tiles(store: Path, n_samples: int) -> list[Tile]:
    """The tiles that are absent or fail their checks. This reads them all."""
    files, whole = CheckedStore(store), set()
    for name in files.listdir(MATRIX):
        with suppress(ValueError, OSError):
            files.chunk(MATRIX, name)
            whole.add(name)
    return _tiles_lacking(whole, n_samples)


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
    added: Indices
    dropped: Indices

    def load(self, rows: Indices, columns: Indices | None = None) -> Floats:
        """K between sorted samples; without `columns`, between `rows` and themselves."""
        store = CheckedStore(self.path, remedy=_REMAKE)
        with store.damage_explained():
            matrix = store.array(MATRIX)
            values: Floats = matrix.oindex[rows, rows if columns is None else columns]
            if CHECKSUMS not in store:
                _check_values(values, symmetric=columns is None)
        values *= self.stored_scale / self.scale
        for markers, sign in ((self.added, 1), (self.dropped, -1)):
            for band in spans(len(rows) if len(markers) else 0, matrix.chunks[0]):
                change = cross_product(self.genotypes, rows[band], rows if columns is None else columns, markers)
                change *= sign / self.scale
                values[band] += change
        return values


def _check_values(values: Floats, symmetric: bool) -> None:
    """Version 1 has no checksums, but it holds each kinship twice."""
    for band in spans(len(values), 128):
        own = values[band]
        if not np.isfinite(own).all() or (symmetric and not np.allclose(own, values[:, band].T, atol=1e-5)):
            raise ValueError("its matrix is not finite and symmetric")


def open_kinship(path: PathLike, genotypes: Packed, markers: Indices | None = None) -> StoredKinship:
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
    files = _open(store)
    with files.damage_explained():
        record = files.attributes()[_RECORD]
        n_samples, used = files.array(MATRIX).shape[0], files.array(_USED)[:]
    if (n_samples, len(used)) != (genotypes.n_samples, genotypes.n_markers):
        raise InputError(
            f"{path} was made from {n_samples:,} samples and {len(used):,} markers, but these genotypes have "
            f"{genotypes.n_samples:,} and {genotypes.n_markers:,}; {_REMAKE}"
        )
    if lost := _missing_tiles(store, n_samples):
        raise InputError(f"{path} is damaged, as {len(lost):,} of its tiles are absent or cut short; {_REMAKE}")
    with files.damage_explained():
        if not _made_from(files, genotypes):
            raise InputError(f"{path} was made from other genotypes, or from these in another order; {_REMAKE}")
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


def _made_from(store: CheckedStore, genotypes: Packed) -> bool:
    """The same calls have another digest when they come from another format: then recompute some rows of K."""
    record = store.attributes()[_RECORD]
    if (record["counts"], record["ploidy"]) != (_counts_digest(genotypes), genotypes.ploidy):
        return False
    if record["genotypes"] == genotypes.digest:
        return True
    if not np.allclose(store.array(_MEANS)[:], genotypes.means, rtol=0, atol=1e-7):
        return False
    rows = np.arange(min(_CHECKED_ROWS, genotypes.n_samples))
    calls = genotypes.decode(np.arange(genotypes.n_markers), rows) * store.array(_USED)[:][:, None]
    stored = store.array(MATRIX)[: len(rows)]
    return np.allclose(genotypes.multiply(calls).T / record["scale"], stored, rtol=1e-5, atol=1e-5)


def _counts_digest(packed: Packed) -> str:
    return fingerprint(packed.marker_counts, packed.sample_missing)


def _open(path: Path) -> CheckedStore:
    """Open a stored kinship, and check all but its tiles."""
    if not path.exists():
        raise InputError(f"there is no kinship at {path}; make one with `elpgv kinship`")
    store = CheckedStore(path, remedy=_REMAKE)
    record = store.attributes().get(_RECORD) if path.is_dir() else None
    if record is None:
        raise InputError(
            f"{path} was not written by `elpgv kinship`, so the markers behind it are unknown; "
            "make one with that command, or leave --kinship out"
        )
    with store.damage_explained():
        check_version(path, record["format_version"], FORMAT_VERSION)
        if record["format_version"] > 1:
            store.check_metadata()
        for name in ("sample_id", _USED, _MEANS):
            store.check_array(name)
            store.array(name)[:]
    return store
