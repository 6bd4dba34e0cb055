"""The lines of a text file, compressed or not."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from elpgv_dist.cluster.progress import report
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.reading import damage_reported

_UNPACK: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".bgz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_BLANK = ' \t\n,;|"-\x1a\xa0'


def numbered_lines(path: Path, *, progress: bool = False) -> Iterator[tuple[int, str]]:
    """Yield each line that holds more than separators and dashes, with its number and without its line end."""
    size = max(path.stat().st_size, 1)
    with damage_reported(path, "text", OSError, EOFError, zlib.error, lzma.LZMAError), path.open("rb") as raw:
        unpack = _UNPACK.get(path.suffix.lower())
        try:
            with io.TextIOWrapper(unpack(raw) if unpack else raw, encoding="utf-8-sig") as text:
                for number, line in enumerate(text, 1):
                    if progress and number % 64 == 0:
                        report(raw.tell() / size)
                    if line.lstrip(_BLANK):
                        yield number, line.rstrip("\n")
        except UnicodeDecodeError:
            raise InputError(
                f"{path} is not UTF-8 text. Save a table with the UTF-8 encoding ('CSV UTF-8' in a spreadsheet); "
                "give a binary file its usual suffix, such as .bed, .pgen, .bcf, .bgen or .gz"
            ) from None
