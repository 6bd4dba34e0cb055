"""Four kinds of chart. However many values they are given, they draw a bounded number of marks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Indices, Values
from elpgv_dist.report.svg import BLUE, INK, LETTER_WIDTH, MUTED, ORANGE, RULE, Canvas, Scale

WIDTH, WIDE = 420, 880
MOST_POINTS = 1500
_MOST_IN_A_ROW = 200
_ROW, _AXIS, _TOP = 30, 46, 28
_LONGEST_LABEL = 20


@dataclass(frozen=True)
class Row:
    """A labelled `value`, and the `parts` that it is the mean of."""

    label: str
    value: float
    parts: Values
    strong: bool = False


def dot_rows(rows: Sequence[Row], label: str) -> Canvas:
    """Each value as a large dot, among small ones for its parts."""
    canvas, x, heights = _rows(rows, label, "{:z.3f}")
    for row, y in zip(rows, heights, strict=True):
        canvas.dots(x(_thinned(row.parts, _MOST_IN_A_ROW)), y, MUTED, 3, 0.4)
        canvas.dots(x(row.value), y, BLUE if row.strong else INK, 6.5 if row.strong else 5)
    return canvas


def bar_rows(rows: Sequence[Row], label: str) -> Canvas:
    """Each percentage as a bar, with small dots for its parts."""
    canvas, x, heights = _rows(rows, label, "{:.0f}%")
    for row, y in zip(rows, heights, strict=True):
        canvas.lines([(x(0), y, x(row.value), y)], BLUE, 16)
        canvas.dots(x(_thinned(row.parts, _MOST_IN_A_ROW)), y, ORANGE, 3, 0.85)
    return canvas


def scatter(points: Values, means: Values, labels: tuple[str, str], *, diagonal: bool) -> Canvas:
    """Faint `points` and bold `means`, each with the columns x and y, and perhaps the line where x equals y."""
    canvas, points = Canvas(WIDTH, 340), _thinned(points, MOST_POINTS)
    every = np.concatenate([points, means])
    y = Scale.around(every[:, 1], canvas.height - _AXIS, _TOP)
    x = Scale.around(every[:, 0], _left_margin(y), WIDTH - 20)
    canvas.x_axis(x, y.end, y.start, labels[0])
    canvas.y_axis(y, x.start, x.end, labels[1])
    canvas.dots(x(points[:, 0]), y(points[:, 1]), BLUE, 2.2, 0.3)
    low, high = max(x.low, y.low), min(x.high, y.high)
    if diagonal and low < high:
        canvas.lines([(x(low), y(low), x(high), y(high))], MUTED, 1.2, "5 4")
    for colour, radius in ((INK, 5.5), (ORANGE, 4.2)):
        canvas.dots(x(means[:, 0]), y(means[:, 1]), colour, radius)
    return canvas


def boxes(quantiles: Mapping[str, Sequence[float]], labels: tuple[str, str]) -> Canvas:
    """For each name, its five quantiles: a line between the outer two, a bar between the next, and the median."""
    canvas, values = Canvas(WIDTH, 340), np.array(list(quantiles.values()))
    y = Scale.around(values, canvas.height - _AXIS, _TOP)
    x = Scale(-0.5, len(values) - 0.5, _left_margin(y), WIDTH - 20)
    canvas.y_axis(y, x.start, x.end, labels[1])
    at, width = x(np.arange(len(values))), min(0.6 * (x.end - x.start) / len(values), 24)
    for low, high, colour, thickness in (0, 4, MUTED, 1), (1, 3, BLUE, width):
        canvas.lines(
            np.column_stack([at, y(values[:, low]), at, y(values[:, high])]).tolist(), colour, round(thickness, 1)
        )
    canvas.dots(at, y(values[:, 2]), ORANGE, round(min(width / 2, 3.5), 1))
    _name_places(canvas, dict(zip(at.tolist(), quantiles, strict=True)), x, y, labels[0])
    return canvas


def spikes(
    places: Values, values: Values, bands: Indices, names: Mapping[float, str], labels: tuple[str, str], width: int
) -> Canvas:
    """Values along a line, as the highest and lowest in each column of pixels.

    `places`, and the keys of `names`, run from 0 to 1. Odd and even `bands` differ in colour.
    """
    canvas = Canvas(width, 260)
    y = Scale.around([min(values.min(), 0), max(values.max(), 0)], canvas.height - _AXIS, _TOP)
    x = Scale(0, 1, _left_margin(y), width - 20)
    canvas.y_axis(y, x.start, x.end, labels[1])
    cells = x(places).astype(np.int64) + width * (bands % 2)
    lowest, highest = np.zeros((2, 2 * width))
    np.minimum.at(lowest, cells, values)
    np.maximum.at(highest, cells, values)
    for colour, low, high in zip((BLUE, ORANGE), lowest.reshape(2, -1), highest.reshape(2, -1), strict=True):
        at = np.flatnonzero(high > low)
        canvas.lines(np.column_stack([at, y(low[at]), at, y(high[at])]).tolist(), colour, 1.4)
    _name_places(canvas, {x(place): name for place, name in names.items()}, x, y, labels[0])
    return canvas


def _name_places(canvas: Canvas, names: Mapping[float, str], x: Scale, y: Scale, label: str) -> None:
    """Below the axis, those of the names that have room at their pixels."""
    free = 0.0
    for place, name in names.items():
        half = len(_shortened(name)) * LETTER_WIDTH / 2 + 5
        if place - half >= free:
            canvas.text(min(place, canvas.width - half), y.start + 12, _shortened(name))
            free = place + half
    canvas.text((x.start + x.end) / 2, y.start + 33, label)


def _rows(rows: Sequence[Row], label: str, style: str) -> tuple[Canvas, Scale, list[float]]:
    """The axis, with each row's label on its left and its value on its right."""
    bottom = 6 + _ROW * len(rows)
    canvas = Canvas(WIDTH, bottom + _AXIS)
    left = 14 + LETTER_WIDTH * max(len(_shortened(row.label)) for row in rows)
    x = Scale.around(np.concatenate([[0], *([row.value, *row.parts] for row in rows)]), left, WIDTH - 58)
    heights = [6 + _ROW * (number + 0.5) for number in range(len(rows))]
    canvas.x_axis(x, 6, bottom, label)
    canvas.lines([(x.start, y, x.end, y) for y in heights], RULE, dash="1 3")
    canvas.lines([(x(0), 6, x(0), bottom)], MUTED)
    for row, y in zip(rows, heights, strict=True):
        canvas.text(2, y, _shortened(row.label), "start", strong=row.strong)
        canvas.text(WIDTH - 2, y, style.format(row.value), "end", strong=row.strong)
    return canvas, x, heights


def _left_margin(y: Scale) -> float:
    return 10 + LETTER_WIDTH * max(len(label) for _, label in y.ticks())


def _thinned(values: Values, most: int) -> Values:
    return values if len(values) <= most else values[np.random.default_rng(0).choice(len(values), most, replace=False)]


def _shortened(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"


@dataclass(frozen=True, eq=False)
class Genome:
    """Each marker's place from 0 to 1 and its chromosome's number; the `names` of places; and the axis's `label`."""

    places: Values
    chromosomes: Indices
    names: dict[float, str]
    label: str


def lay_out(variants: pd.DataFrame) -> Genome:
    """Put the chromosomes end to end, and markers with no position after them. Without a map, keep the file's order."""
    positions = variants["position"].to_numpy(np.float64, copy=True)
    unplaced, count = positions <= 0, len(variants)
    if unplaced.mean() > 0.5:
        names = {(k + 0.5) / count: f"{k + 1:,}" for k in np.linspace(0, count - 1, 5).astype(int).tolist()}
        places = (np.arange(count) + 0.5) / count
        return Genome(places, np.zeros(count, np.int64), names, "Marker, in the order of the file")
    codes, contigs = pd.factorize(variants["contig"])
    codes[unplaced] = len(contigs)
    lengths = np.zeros(len(contigs) + 1)
    np.maximum.at(lengths, codes, positions)
    lengths[-1] = lengths.sum() * unplaced.mean()
    positions[unplaced] = np.linspace(0, lengths[-1], unplaced.sum())
    starts, total = np.cumsum(lengths) - lengths, lengths.sum()
    middles = ((starts + lengths / 2) / total).tolist()
    names = {at: str(name) for at, name, size in zip(middles, [*contigs, "unplaced"], lengths, strict=True) if size}
    return Genome((starts[codes] + positions) / total, np.cumsum(lengths > 0)[codes] - 1, names, "Chromosome")
