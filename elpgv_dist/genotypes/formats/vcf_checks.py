"""The faults of a VCF or BCF file that htslib passes over, or reports without their cause."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from elpgv_dist.clusters.progress import report
from elpgv_dist.errors import InputError, damage_reported, quoted
from elpgv_dist.genotypes.labels import sample_labels
from elpgv_dist.limits import LINE_BYTES

_BGZF_START = b"\x1f\x8b\x08\x04"
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_FIRST_SAMPLE = 9
_CALL = re.compile(rb"[/|]?(\d+|\.)([/|](\d+|\.))*")
_NUMBERS = re.compile(rb"[-+.,\deE]*")


def checked_contigs(path: Path) -> Counter[str]:
    """Check a file before htslib reads it, and count the records of each contig; of a BCF file, none."""
    with path.open("rb") as file:
        start = file.read(14)
        file.seek(max(path.stat().st_size - len(_BGZF_END), 0))
        if start.startswith(_BGZF_START) and start.endswith(b"BC") and file.read() != _BGZF_END:
            raise InputError(f"{path} is truncated: its end-of-file block is missing. Copy or export it again")
    contigs: Counter[str] = Counter()
    line = b"\n"
    for line in _records(path):
        names = _shown(line[:1024]).split("\t", 3)[:3]
        contigs[names[0]] += 1
        if "\ufffd" in (shown := " ".join(names)):
            raise InputError(f"{path} has a marker, {quoted(shown)}, whose name is not UTF-8; save the file as UTF-8")
    if not line.endswith((b"\n", b"\r")) and not _ends_in_whole_call(line):
        raise InputError(
            f"{path} seems cut short: its last line has no line end, and stops at {quoted(_shown(line[-30:]))}. "
            "Copy or export it again; or, if that line is whole, add a line end"
        )
    return contigs


def record_fault(path: Path, number: int, n_samples: int) -> str | None:
    """Why htslib can't parse a record, numbered from 1, if its text shows that."""
    line = next(islice(_records(path), number - 1, None), b"").rstrip(b"\r\n")
    if not line:
        return None
    if (columns := line.count(b"\t") + 1) != _FIRST_SAMPLE + n_samples:
        return (
            f"has {columns:,} columns, but the header has {_FIRST_SAMPLE + n_samples:,}. "
            "If it is damaged or cut short, copy or export it again"
        )
    keys, *calls = line.split(b"\t")[_FIRST_SAMPLE - 1 :]
    for column, call in enumerate(calls, _FIRST_SAMPLE + 1):
        for key, value in zip(keys.split(b":"), call.split(b":"), strict=False):
            form = {b"GT": _CALL, b"DS": _NUMBERS, b"GP": _NUMBERS}.get(key)
            if value == b"NA" or (form and not form.fullmatch(value)):
                return (
                    f"has {quoted(_shown(value))} for {quoted(_shown(key))} in column {column}, which VCF does not "
                    "allow. Correct it; a missing value is written as '.'"
                )
    return None


def _ends_in_whole_call(line: bytes) -> bool:
    """Whether a line's last call has all its values. A cut dosage is still a number, so one can't be the last."""
    keys, *calls = line.split(b"\t")[_FIRST_SAMPLE - 1 :] or [b""]
    if not calls or keys.endswith((b"DS", b"GP")) or calls[-1].endswith((b":", b",")):
        return False
    if keys == b"GT":
        return len(calls[-1]) == max(len(b"0/1"), *map(len, calls))
    commas = [call.rpartition(b":")[2].count(b",") for call in calls if call.count(b":") == keys.count(b":")]
    return calls[-1].count(b":") == keys.count(b":") and commas[-1] == max(commas)


def _records(path: Path) -> Iterator[bytes]:
    """The lines below the header, which is checked on the way. They stay bytes, as notes come in any encoding."""
    size, header_bytes, blank, in_records = max(path.stat().st_size, 1), 0, 0, False
    with _opened(path) as (raw, file):
        start = file.peek(9)
        if start.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise InputError(f"{path} starts with a byte-order mark, which VCF forbids; save it as UTF-8 without one")
        if start.startswith(b"BCF") and int.from_bytes(start[5:9], "little") > LINE_BYTES:
            raise _too_long(path, "a header")
        if not start.startswith(b"#"):
            return
        for number, line in enumerate(iter(lambda: file.readline(LINE_BYTES + 1), b""), 1):
            if len(line) > LINE_BYTES:
                raise _too_long(path, "a line")
            if number % 64 == 0:
                report(raw.tell() / size)
            if line.isspace():
                blank = number if in_records else 0
            elif blank:
                raise InputError(f"{path}, line {blank}, is blank, which VCF forbids among its records; delete it")
            elif in_records or not line.startswith(b"#"):
                in_records = True
                yield line
            elif (header_bytes := header_bytes + len(line)) > LINE_BYTES:
                raise _too_long(path, "a header")
            elif line.startswith(b"#CHROM"):
                in_records = True
                with damage_reported(path, "VCF with sample IDs in UTF-8", UnicodeDecodeError):
                    sample_labels(path, line.decode().rstrip().split("\t")[_FIRST_SAMPLE:])


@contextmanager
def _opened(path: Path) -> Iterator[tuple[io.BufferedReader, io.BufferedReader]]:
    """The file, and its content. Like htslib, this goes by the first bytes and not by the name."""
    with damage_reported(path, "VCF or BCF", OSError, EOFError, zlib.error), path.open("rb") as raw:
        packed = raw.peek(2).startswith(b"\x1f\x8b")
        yield raw, io.BufferedReader(gzip.GzipFile(fileobj=raw) if packed else raw, 1 << 16)


def _too_long(path: Path, part: str) -> InputError:
    return InputError(f"{path} has {part} of over {LINE_BYTES >> 20} MB, which is past our limit; export it again")


def _shown(text: bytes) -> str:
    return text.decode(errors="replace")
