"""Converting a text file: one pass that spools its cells, and for calls in letters a second that counts alleles."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Array, Floats, Mask, Texts
from elpgv_dist.clusters.progress import report
from elpgv_dist.errors import InputError, quoted
from elpgv_dist.genotypes.converted import CALLS, Coding, Converted, spool_markers
from elpgv_dist.genotypes.labels import split_sites, variant_table
from elpgv_dist.genotypes.non_markers import measurements
from elpgv_dist.genotypes.source import spans
from elpgv_dist.genotypes.spool import BATCH_CELLS, Spool, SpoolWriter
from elpgv_dist.genotypes.text import naming, orientation, signatures
from elpgv_dist.genotypes.text.cells import Cells, read_cells
from elpgv_dist.genotypes.text.layout import Layout, find_layout
from elpgv_dist.genotypes.text.letters import Letters, is_letter_call
from elpgv_dist.genotypes.text.numbers import Hints, Numbers
from elpgv_dist.tables.cells import is_missing, is_plain_number

# Narrow tiles, so that a few markers of all samples can be read back from a file that has samples in rows.
TILE_WIDTH = 1024
_EXAMPLE_SIDE = 1024
# Among fewer markers, calls of nucleotides may show only two letters.
_FEWEST_OF_A_CROSS = 10


@dataclass(frozen=True)
class _Grid:
    """Spooled cells, read as (markers, samples) whichever way the file is turned."""

    spool: Spool
    file: Path
    markers_in_rows: bool

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = int(self.spool.rows[-1]), int(self.spool.columns[-1])
        return (rows, columns) if self.markers_in_rows else (columns, rows)

    def read(self, markers: slice, samples: slice) -> Array:
        if self.markers_in_rows:
            return self.spool.block(self.file, markers, samples)()
        return np.ascontiguousarray(self.spool.block(self.file, samples, markers)().T)

    def strips(self, samples: int) -> Iterator[tuple[slice, Array]]:
        """All the markers, a few at a time, in so many of the first samples."""
        n_markers, samples = self.shape[0], min(samples, self.shape[1])
        for span in spans(n_markers, max(BATCH_CELLS // samples, 1 if self.markers_in_rows else TILE_WIDTH)):
            report(1.0)
            yield span, self.read(span, slice(0, samples))

    def example(self) -> Floats:
        return self.read(*(slice(0, min(size, _EXAMPLE_SIDE)) for size in self.shape)).astype(np.float32)


def convert_text(path: Path, folder: Path, hints: Hints) -> Converted:
    """Spool a ped, tped, raw, HapMap or BIMBAM file, or a table, in bounded memory."""
    layout = find_layout(path, hints)
    if layout.width < 1 or (layout.paired and layout.width % 2):
        raise InputError(f"{path}, line {layout.first_line}: {layout.lead} labels and two alleles a call are expected")
    batches = read_cells(path, layout)
    first = next(batches)
    encoder = (
        Letters(hints.missing)
        if layout.paired or layout.format == "PLINK ped" or _has_letters(first)
        else Numbers(hints)
    )
    spool, labels = _spool_cells(chain([first], batches), layout, encoder.encode, folder / "cells.bin")
    grid = _Grid(spool, folder / "cells.bin", True)
    in_rows = _markers_in_rows(layout, labels, hints, grid, isinstance(encoder, Letters))
    if in_rows is None:
        raise InputError(
            f"{path} may have its markers in rows or in columns; head its first column `marker` or `sample`"
        )
    grid = replace(grid, markers_in_rows=in_rows)
    if layout.format == "table" and not hints.all_calls and not (isinstance(encoder, Letters) and encoder.has_pairs):
        signatures.refuse_allele_pairs(path, labels.get("id", ()) if in_rows else layout.names or ())
    samples, families = naming.name_samples(path, layout, labels, grid.shape[1], in_rows)
    markers = naming.name_markers(path, layout, labels, grid.shape[0], in_rows)
    if isinstance(encoder, Letters):
        spool, coding, variants, details = _count_letters(path, grid, encoder, markers, min(hints.ploidy or 2, 2))
        grid.file.unlink()
    else:
        variants, example = variant_table(grid.shape[0], **markers), grid.example()
        non_markers = _non_markers(grid, encoder, variants, hints) if layout.format == "table" else np.zeros(0, bool)
        if non_markers.any():
            encoder.see_only(strip[~non_markers[span]] for span, strip in grid.strips(grid.shape[1]))
            variants["non_marker"], example = non_markers, example[~non_markers[: len(example)]]
        if layout.format == "table" and not encoder.plain and not hints.all_calls:
            _check_samples(path, grid, samples, non_markers)
        coding, details = encoder.coding(path, example, 2 if layout.format == "PLINK raw" else hints.ploidy)
        coding = replace(coding, transposed=not in_rows)
        grid.file.rename(folder / CALLS)
    return Converted(spool, coding, samples, families, variants, _description(path, layout, in_rows, details))


def _non_markers(grid: _Grid, numbers: Numbers, variants: pd.DataFrame, hints: Hints) -> Mask:
    """Which markers are traits or covariates. For a model's new samples, they are those that were so in training."""
    if hints.markers or numbers.plain:
        return variants["id"].isin(hints.not_markers).to_numpy()
    return measurements(variants, (strip for _, strip in grid.strips(_EXAMPLE_SIDE)))


def _check_samples(path: Path, grid: _Grid, samples: Texts, non_markers: Mask) -> None:
    """Stop at a statistic of the markers that would pass for a sample."""
    markers = slice(0, min(grid.shape[0], _EXAMPLE_SIDE, max(BATCH_CELLS // len(samples), 16)))
    block = grid.read(markers, slice(0, len(samples)))[~non_markers[markers]].T
    suspects = samples[measurements(variant_table(len(samples), id=samples), [block])]
    if names := [name for name in suspects if not any(map(str.isdigit, name))]:
        raise InputError(
            f"{path}: {quoted(names[0])} has values unlike the whole calls of the samples. If it is a statistic of the "
            "markers, remove it; if it is a sample, give --missing call=none"
        )


def _has_letters(cells: Cells) -> bool:
    """Whether more of the cells are calls in letters than are numbers."""
    kinds = [
        0 if is_missing(text) else -1 if is_plain_number(text) else int(is_letter_call(text)) for text in cells.texts
    ]
    return max(kinds) > 0 and np.array(kinds, np.int8).take(cells.codes).sum() > 0


def _spool_cells(
    batches: Iterator[Cells], layout: Layout, encode: Callable[[Cells], Array], target: Path
) -> tuple[Spool, naming.Labels]:
    labels: dict[str, list[str]] = {role: [] for role in layout.roles}
    with target.open("wb") as file:
        writer = SpoolWriter(file, layout.width // (1 + layout.paired) - len(layout.skipped), TILE_WIDTH)
        for cells in batches:
            writer.append(encode(cells))
            for role, place in layout.roles.items():
                labels[role] += [row[place] for row in cells.labels]
        return writer.finish(), labels


def _markers_in_rows(layout: Layout, labels: naming.Labels, hints: Hints, grid: _Grid, letters: bool) -> bool | None:
    rows, columns = labels.get("id", [""]), layout.names or [""]
    known = orientation.by_known_markers(rows, columns, hints.markers) if layout.format == "table" else None
    for answer in (known, layout.markers_in_rows):
        if answer is not None:
            return answer
    example = grid.example()
    example[(example == 0) if letters else (example < -1)] = np.nan
    return orientation.by_appearance(rows, columns, example)


def _count_letters(
    path: Path, grid: _Grid, letters: Letters, markers: dict[str, Any], least_ploidy: int
) -> tuple[Spool, Coding, Any, dict[str, Any]]:
    n_markers, n_samples = grid.shape
    declared = naming.declared_alleles(markers, n_markers)
    ploidy = letters.finish(path, least_ploidy, n_markers >= _FEWEST_OF_A_CROSS and not any(declared))
    alleles = []

    def blocks() -> Iterator[Array]:
        for span, strip in grid.strips(n_samples):
            for codes, listed in zip(strip, declared[span], strict=True):
                found, counts = letters.count(codes, listed)
                alleles.append(found)
                yield counts

    spool, whole = spool_markers(path, grid.file.parent, blocks(), n_samples)
    places = {key: np.asarray(markers[key], object) for key in ("id", "contig", "position") if key in markers}
    variants = split_sites(alleles, **places)[0]
    details = {
        "coding": "letters",
        "counted_allele": "the second that the file lists" if any(declared) else "minor",
        "missing_codes": sorted(letters.missing_codes - {""}),
        "markers_from_further_alleles": len(variants) - n_markers,
    }
    return spool, Coding(ploidy, not whole or ploidy > 2), variants, details


def _description(path: Path, layout: Layout, markers_in_rows: bool, details: dict[str, Any]) -> dict[str, Any]:
    table = "table of letters" if details["coding"] == "letters" else "numeric table"
    description = {
        "format": table if layout.format == "table" else layout.format,
        "layout": "markers in rows" if markers_in_rows else "samples in rows",
        **details,
    }
    if skipped := [heading[:40] for heading in layout.skipped.values() if heading]:
        description["note"] = f"no calls in {', '.join(skipped[:10])}{', ...' * (len(skipped) > 10)}"
    if layout.format == "BIMBAM" and not naming.sample_file(path, layout):
        description["note"] = "with no .fam, .sample or .ids file beside it, its samples are sample_1, sample_2, ..."
    return description
