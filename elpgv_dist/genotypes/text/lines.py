"""The lines of a text file, compressed or not."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from elpgv_dist import limits
from elpgv_dist.cluster.progress import report
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.reading import damage_reported, uncompressed

_UNPACK: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".bgz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_BLANK = ' \t\n,;|"-\x1a\xa0'
# Added to a line's length, since even an empty line takes as long to handle as so many characters do.
_LINE_COST = 64


def numbered_lines(path: Path, *, progress: bool = False) -> Iterator[tuple[int, str]]:
    """Yield each line that holds more than separators and dashes, with its number and without its line end."""
    size = max(path.stat().st_size, 1)
    expanded, allowed = 0, limits.LINE_BYTES
    with damage_reported(path, "text", OSError, EOFError, zlib.error, lzma.LZMAError), path.open("rb") as raw:
        unpack = _UNPACK.get(path.suffix.lower())
        try:
            with io.TextIOWrapper(unpack(raw) if unpack else raw, encoding="utf-8-sig") as text:
                for number, line in enumerate(iter(partial(text.readline, limits.LINE_CELLS), ""), 1):
                    if len(line) == limits.LINE_CELLS:
                        line = _long_line(path, number, line, text)
                    expanded += len(line) + _LINE_COST
                    if expanded > allowed and expanded > (allowed := _allowed_size(raw.tell())):
                        raise InputError(
                            f"{path} expands to over {limits.TEXT_EXPANSION} times its size by line {number:,}, as "
                            "blank or repeated lines do and genotypes don't. If it is sound, decompress it first"
                        )
                    if progress and number % 64 == 0:
                        report(raw.tell() / size)
                    if line.lstrip(_BLANK):
                        yield number, line.rstrip("\n")
        except UnicodeDecodeError:
            raise InputError(
                f"{path} is not UTF-8 text. Save a table with the UTF-8 encoding ('CSV UTF-8' in a spreadsheet); "
                "give a binary file its usual suffix, such as .bed, .pgen, .bcf, .bgen or .gz"
            ) from None


def _allowed_size(bytes_read: int) -> int:
    return limits.LINE_BYTES + limits.TEXT_EXPANSION * bytes_read


def _long_line(path: Path, number: int, piece: str, text: TextIO) -> str:
    """The whole of a line that starts with `piece`, and that is long enough to be past a limit."""
    remedy = "Check that it is the right file and has line ends; give so many genotypes as .bed, .pgen or .bcf"
    data = bytearray(piece.encode())
    while piece and not piece.endswith("\n") and len(data) <= limits.LINE_BYTES:
        piece = text.readline(limits.LINE_CELLS)
        data += piece.encode()
    if len(data) > limits.LINE_BYTES:
        raise InputError(f"{path}, line {number} is longer than the limit of {limits.LINE_BYTES:,} bytes. {remedy}")
    # In a VCF file, the other separators are parts of a cell.
    separators = [b"\t"] if uncompressed(path).suffix.lower() == ".vcf" else [b"\t ", b",", b";", b"|"]
    if max(sum(map(data.count, characters)) for characters in separators) >= limits.LINE_CELLS:
        raise InputError(f"{path}, line {number} has more than the limit of {limits.LINE_CELLS:,} cells. {remedy}")
    return data.decode()
