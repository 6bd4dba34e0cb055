"""Axes and marks as SVG text. A plotting library would take longer to import than a small fit takes to run."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from elpgv_dist.errors import InputError
from elpgv_dist.runtime.files import PathLike, atomic

# Blue and orange differ in lightness too, so they stay apart in grey print and for colour-blind readers.
INK, MUTED, RULE, BLUE, ORANGE = "#1c2530", "#5b6673", "#e1e5ea", "#155a92", "#e08a1e"
LETTER_WIDTH = 7.4
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@dataclass(frozen=True, repr=False)
class Plot:
    """A picture, which a notebook displays. `svg` is its text."""

    title: str
    svg: str

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write an SVG file. One that exists is replaced only with `overwrite`."""
        target = Path(path).expanduser()
        if target.suffix.lower() != ".svg":
            raise InputError(f"{target}: a plot is saved as SVG; give a name that ends in .svg")
        if target.is_dir() or (target.exists() and not overwrite):
            raise InputError(f"{target} exists; choose another name or, for a file, give overwrite=True")
        with atomic(target) as draft:
            draft.write_text(self.svg, encoding="utf-8")

    def __repr__(self) -> str:
        return f"<Plot: {self.title}>"

    def _repr_svg_(self) -> str:
        return self.svg


@dataclass(frozen=True)
class Scale:
    """Maps the values from `low` to `high` onto the pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    @classmethod
    def around(cls, values: ArrayLike, start: float, end: float) -> Scale:
        """A scale with a little room beyond the finite values."""
        finite = np.asarray(values, float)[np.isfinite(values)]
        low, high = (finite.min(), finite.max()) if finite.size else (0.0, 1.0)
        room = 0.05 * (high - low) if high - low > 1e-9 * abs(high) else 0.05 * abs(high) or 1.0
        return cls(low - room, high + room, start, end)

    def __call__(self, values: Any) -> Any:
        return self.start + (values - self.low) * ((self.end - self.start) / (self.high - self.low))

    def ticks(self) -> list[tuple[float, str]]:
        """The pixels and labels of a few round values.

        >>> [label for _, label in Scale(-0.1, 0.9, 0, 300).ticks()]
        ['0.0', '0.2', '0.4', '0.6', '0.8']
        """
        rough = (self.high - self.low) / 6
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        style = f",.{max(0, -math.floor(math.log10(step) + 1e-9))}f" if 1e-5 < step < 1e5 else ".4g"
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self(k * step), format(k * step, style)) for k in multiples]


class Canvas:
    """Collects marks, whose places are in pixels from the top left."""

    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height
        self._marks: list[str] = []

    def text(self, x: float, y: float, words: str, anchor: str = "middle", *, strong: bool = False) -> None:
        """Words that are centred on the height `y`."""
        style = f'fill="{INK}" font-weight="600"' if strong else f'fill="{MUTED}"'
        self._marks.append(f'<text x="{x:.1f}" y="{y + 4.5:.1f}" text-anchor="{anchor}" {style}>{_safe(words)}</text>')

    def lines(self, segments: Iterable[Iterable[float]], colour: str, width: float = 1, dash: str = "none") -> None:
        """Straight lines, each given as x, y, x, y."""
        path = "".join("M{:.1f} {:.1f}L{:.1f} {:.1f}".format(*segment) for segment in segments)
        self._marks.append(f'<path d="{path}" stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dash}"/>')

    def dots(self, x: ArrayLike, y: ArrayLike, colour: str, radius: float, opacity: float = 1) -> None:
        """A disc at each finite place."""
        places = np.column_stack(np.broadcast_arrays(x, y))
        finite = places[np.isfinite(places).all(axis=1)].tolist()
        discs = "".join(f'<circle cx="{a:.1f}" cy="{b:.1f}" r="{radius}"/>' for a, b in finite)
        self._marks.append(f'<g fill="{colour}" fill-opacity="{opacity}">{discs}</g>')

    def x_axis(self, x: Scale, top: float, bottom: float, label: str) -> None:
        """Grid lines, with their values and the label below."""
        ticks = x.ticks()
        self.lines([(at, top, at, bottom) for at, _ in ticks], RULE)
        for at, value in ticks:
            self.text(at, bottom + 12, value)
        self.text((x.start + x.end) / 2, bottom + 33, label)

    def y_axis(self, y: Scale, left: float, right: float, label: str) -> None:
        """Grid lines, with their values on the left and the label above."""
        ticks = y.ticks()
        self.lines([(left, at, right, at) for at, _ in ticks], RULE)
        for at, value in ticks:
            self.text(left - 6, at, value, "end")
        self.text(2, 10, label, "start")

    def plot(self, title: str) -> Plot:
        """The finished picture. Screen readers say its `title`."""
        return Plot(
            title,
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {self.width} {self.height}" width="{self.width}" '
            f'height="{self.height}" role="img" font-family="system-ui, sans-serif" font-size="13">'
            f'<title>{_safe(title)}</title><rect width="100%" height="100%" fill="#fff"/>{"".join(self._marks)}</svg>',
        )


def _safe(words: str) -> str:
    return escape(_NOT_XML.sub("\ufffd", words))
