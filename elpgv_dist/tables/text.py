"""The text of a file, compressed or not, within the limits on its size."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

from elpgv_dist import limits
from elpgv_dist.clusters.progress import report
from elpgv_dist.errors import InputError, damage_reported


def _by_arrow(codec: str) -> Callable[[Any], Any]:
    def unpack(file: Any) -> Any:
        import pyarrow as pa

        return pa.input_stream(file, codec)

    return unpack


_UNPACK: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".bgz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_UNPACK |= {".zst": _by_arrow("zstd"), ".lz4": _by_arrow("lz4")}
_BLANK = ' \t,;|"-\x1a\xa0'
_BLOCK = 1 << 16
# Added to a line's length, since even an empty line takes as long to handle as so many characters do.
_LINE_COST = 64


def uncompressed(path: Path) -> Path:
    """A path without its suffix of compression, if it has one."""
    return path.with_suffix("") if path.suffix.lower() in _UNPACK else path


def read_text(path: Path) -> str:
    """The whole text, with LF line ends."""
    return "".join(block for _, block in _blocks(path, progress=False))


def numbered_lines(path: Path, *, progress: bool = False) -> Iterator[tuple[int, str]]:
    """Yield each line that holds more than separators and dashes, with its number and without its line end."""
    for first, block in _blocks(path, progress):
        yield from ((number, line) for number, line in enumerate(block.split("\n"), first) if line.lstrip(_BLANK))


def check_expansion(path: Path, expanded: int, compressed: int) -> None:
    """Refuse a file of which so many bytes grew to so many."""
    if expanded > limits.LINE_BYTES + limits.EXPANSION * compressed:
        raise InputError(
            f"{path} expands to over {limits.EXPANSION} times its size, which is the limit, as blank or repeated lines "
            "do and data don't. If it is sound, give it as uncompressed text"
        )


def _blocks(path: Path, progress: bool) -> Iterator[tuple[int, str]]:
    """Runs of whole lines, each with the number of its first."""
    number, expanded, unpack = 1, 0, _UNPACK.get(path.suffix.lower())
    if not path.exists():
        raise InputError(f"{path} does not exist; check its path")
    with damage_reported(path, "text", OSError, EOFError, zlib.error, lzma.LZMAError), ExitStack() as stack:
        raw = stack.enter_context(path.open("rb"))
        text = stack.enter_context(io.TextIOWrapper(unpack(raw) if unpack else raw, encoding="utf-8-sig"))
        try:
            while block := text.read(min(_BLOCK, limits.LINE_CELLS // 2)):
                if not expanded and "\0" in block[:2]:  # UTF-16 without a byte-order mark passes for UTF-8.
                    raise UnicodeError
                lines, last = block.count("\n"), block.rfind("\n") + 1
                block = block[:last] + _whole_line(path, number + lines, block[last:], text)
                expanded += len(block) + _LINE_COST * lines
                if raw.seekable():
                    check_expansion(path, expanded, raw.tell())
                if progress:
                    report(raw.tell() / path.stat().st_size)
                yield number, block
                number += lines + 1
        except UnicodeError:
            raise InputError(
                f"{path} is not UTF-8 text. Save a table with the UTF-8 encoding ('CSV UTF-8' in a spreadsheet); "
                "give a binary file its usual suffix, such as .bed, .pgen, .bcf, .bgen or .gz"
            ) from None


def _whole_line(path: Path, number: int, start: str, text: TextIO) -> str:
    piece = start + text.readline(limits.LINE_CELLS - len(start))
    if len(piece) < limits.LINE_CELLS:
        return piece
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
