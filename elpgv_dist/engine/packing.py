"""Writing packed folders: each task reads its own markers from the source, and writes one file."""

from __future__ import annotations

import dataclasses
import hashlib
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Array, Indices, Mask, Values
from elpgv_dist.clusters.runner import Runner
from elpgv_dist.engine import codes
from elpgv_dist.engine.blocks import PAIR, Block, Dosages, HardCalls, packed_bytes, stored_rows
from elpgv_dist.engine.packed import Packed
from elpgv_dist.engine.patterns import GROUP, MISSING
from elpgv_dist.engine.workspace import save_checkpoint
from elpgv_dist.genotypes.source import Read, Source, spans
from elpgv_dist.runtime.files import is_intact, load_checkpoint, private_folder, write_cache
from elpgv_dist.runtime.fingerprints import fingerprint

LARGEST_TILE = 2048  # 32 lanes of residuals for so many samples stay in a core's cache
_SPAN = 2048
_READ_BYTES = 1 << 25
_HELD_BYTES = 1 << 26


def tile_samples(n_samples: int) -> int:
    """The samples in a tile, and so in a shard. Small sets get four tiles, so that they can be spread too."""
    return min(max(-(-n_samples // 64) * 16, 64), LARGEST_TILE)


def _strip(readers: list[Read], n_markers: int, dosages: bool) -> Array:
    """The stored array of one file's markers, for one range of samples."""
    out, done = None, 0
    for read in readers:
        values = read()
        if out is None:
            out = np.zeros((stored_rows(n_markers, dosages), values.shape[1]), np.float32 if dosages else np.uint8)
        if dosages:
            out[done : done + len(values)] = values
        else:
            codes.encode(np.require(values, np.int8, ["C", "W"]), out[done // GROUP :])
        done += len(values)
    assert out is not None
    return out


def _tiles(strips: Iterator[Array], tile: int) -> Iterator[Array]:
    """Cut strips of any width into tiles."""
    rest = None
    for strip in strips:
        rest = strip if rest is None or not rest.size else np.hstack([rest, strip])
        while rest.shape[1] >= tile:
            yield rest[:, :tile].copy()
            rest = rest[:, tile:]
    if rest is not None and rest.size:
        yield rest.copy()


def _write_file(packed: Packed, number: int, strips: list[list[Read]]) -> dict[str, Array]:
    """Pack one file, unless an earlier run left it whole, and return its statistics."""
    record = packed.file(number).with_suffix(".statistics")
    if is_intact(record) and is_intact(packed.file(number)):
        return dict(load_checkpoint(record))
    n_markers = min(packed.span, packed.n_markers - number * packed.span)
    kind: Callable[..., Block] = Dosages if packed.dosages else HardCalls
    counts, moments = np.zeros((n_markers, 4), np.int64), np.zeros((n_markers, 2))
    missing, digest = [], hashlib.sha256()
    with write_cache(packed.file(number)) as file:
        for tile in _tiles((_strip(readers, n_markers, packed.dosages) for readers in strips), packed.tile):
            file.write(tile.data)
            digest.update(tile.data)
            complete = ~np.isnan(tile.sum(axis=1)) if packed.dosages else np.zeros(n_markers, bool)
            block = kind(tile, np.zeros(n_markers), complete)
            counts += block.counts()
            moments += block.moments()
            missing.append(block.missing_by_sample())
    statistics: dict[str, Array] = {"counts": counts, "moments": moments, "missing": np.concatenate(missing)}
    statistics["digest"] = np.array(digest.hexdigest())
    save_checkpoint(record, statistics)
    return statistics


def _geometry(n_samples: int, chunks: tuple[int, int], dosages: bool) -> tuple[int, int, int]:
    """The markers of a file, and the markers and samples of one read, all on the source's chunk edges."""
    unit, cell = math.lcm(chunks[0], PAIR), 4 if dosages else 1
    if unit > 8 * _SPAN:  # awkward or huge chunks are cut, and so read more than once
        unit = 4 * _SPAN
    span = unit * max(_SPAN // unit, 1)
    across = max(_READ_BYTES // (span * cell) // chunks[1], 1) * chunks[1]
    across = min(across, n_samples)
    span = unit * max(min(span, _HELD_BYTES * span // packed_bytes(across, span, dosages)) // unit, 1)
    down = unit * max(min(span, _READ_BYTES // (across * cell)) // unit, 1)
    return span, down, across


def _save_statistics(packed: Packed, parts: list[dict[str, Array]], means: Array | None) -> str:
    counts, moments = (np.concatenate([part[name] for part in parts]) for name in ("counts", "moments"))
    called = packed.n_samples - counts[:, MISSING]
    own = moments[:, 0] / np.maximum(called, 1)
    means = own if means is None else np.asarray(means, np.float64)
    spread = moments[:, 1] - called * own**2
    spread[spread < 1e-10 * moments[:, 1]] = 0  # what rounding leaves of a constant dosage
    variances = (spread + called * (own - means) ** 2) / packed.n_samples
    for name, values in ("means", means), ("variances", variances), ("marker_counts", counts):
        np.save(packed.folder / f"{name}.npy", values)
    return fingerprint(packed.n_samples, [str(part["digest"]) for part in parts], means)


def pack(source: Source, folder: Path, runner: Runner, means: Values | None = None) -> Packed:
    """Pack genotypes into a folder that is theirs alone, centred on `means` or else on their own.

    What an earlier call left whole in the folder is used again, so its name must follow the source's content.
    """
    private_folder(folder)
    n_markers, n_samples = len(source.variants), len(source.samples)
    span, down, across = _geometry(n_samples, source.chunks, source.dosages)
    tile = tile_samples(n_samples)
    packed = Packed(folder.resolve(), n_samples, n_markers, int(source.ploidy), bool(source.dosages), span, tile)
    tasks = []
    for number, markers in enumerate(spans(n_markers, span)):
        pieces = spans(markers.stop, down, first=markers.start)
        strips = [[source.block(piece, samples) for piece in pieces] for samples in spans(n_samples, across)]
        tasks.append(partial(_write_file, packed, number, strips))
    parts, missing = {}, np.zeros(n_samples, np.int64)
    for number, part in runner.run("Packing genotypes", tasks):
        missing += part.pop("missing")
        parts[number] = part
    np.save(folder / "sample_missing.npy", missing)
    digest = _save_statistics(packed, [parts[number] for number in sorted(parts)], means)
    return dataclasses.replace(packed, digest=digest)


def _read_selection(packed: Packed, markers: Indices, rows: Indices, flip: Mask) -> Array:
    present = markers >= 0
    if packed.dosages:
        values = packed.raw(np.where(present, markers, markers.max(initial=0)), rows)
        values[flip] = packed.ploidy - values[flip]
        values[~present] = np.nan
        return values
    counts = np.tile(np.array([0, 1, 2, -1], np.int8), (len(markers), 1))
    counts[flip, :MISSING] = np.maximum(packed.ploidy - counts[flip, :MISSING], 0)
    counts[~present] = -1
    return packed.recode(np.where(present, markers, markers.max(initial=0)), counts, rows)


def repack(
    packed: Packed,
    folder: Path,
    runner: Runner,
    *,
    markers: Indices | None = None,
    rows: Indices | None = None,
    flip: Mask | None = None,
    means: Values | None = None,
) -> Packed:
    """Pack some markers and samples into a new folder; a request for everything as it is returns `packed`.

    Parameters
    ----------
    markers
        The markers in their new order. -1 stands for an absent marker, whose calls are all missing.
    flip
        For each new marker, whether to count its other allele.
    means
        The new centring. By default each marker keeps its own.
    """
    markers = np.arange(packed.n_markers) if markers is None else np.asarray(markers, np.int64)
    rows = np.arange(packed.n_samples) if rows is None else rows
    flip = np.zeros(len(markers), bool) if flip is None else flip
    if means is None:
        means = np.where(flip, packed.ploidy - packed.means[markers], packed.means[markers])
    unchanged = len(rows) == packed.n_samples and np.array_equal(markers, np.arange(packed.n_markers))
    if unchanged and not flip.any() and np.array_equal(means, packed.means):
        return packed

    def locate(variants: slice, samples: slice) -> Read:
        return partial(_read_selection, packed, markers[variants], rows[samples], flip[variants])

    labels = np.empty(len(rows), object), pd.DataFrame(index=range(len(markers)))
    return pack(
        Source(*labels, locate, packed.ploidy, packed.dosages, (PAIR, tile_samples(len(rows)))), folder, runner, means
    )
