"""Lists of samples and markers to keep or leave out, read as PLINK reads them."""

from __future__ import annotations

import logging
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

from elpgv_dist.arrays import Indices, Mask
from elpgv_dist.errors import InputError, quoted
from elpgv_dist.phenotypes.ids import as_ids, near_misses, positions, refuse_near_misses, unmatched
from elpgv_dist.runtime.files import PathLike
from elpgv_dist.tables.cells import examples
from elpgv_dist.tables.text import read_text

logger = logging.getLogger(__name__)

Listed = PathLike | Iterable[object]
IdList = Listed | None
_WORD = re.compile(r'"([^"]*)"|([^\s,;"]+)')


def select_samples(sample_ids: Collection[str], keep: IdList = None, remove: IdList = None) -> Indices:
    """The sorted rows of the samples that are in `keep`, if it is given, and not in `remove`.

    Each list is a sequence of IDs, or a file with an ID, or a FID and an IID, at the start of each line.
    """
    return _select(sample_ids, {"--keep": keep, "--remove": remove}, _listed_samples, "sample")


def select_markers(variant_ids: Collection[str], extract: IdList = None, exclude: IdList = None) -> Indices:
    """The sorted rows of the markers that are in `extract`, if it is given, and not in `exclude`.

    Each list is a sequence of names, or a file of names separated by white space.
    """
    return _select(variant_ids, {"--extract": extract, "--exclude": exclude}, _listed_markers, "marker")


def listed_records(source: Listed, option: str, ids: pa.Array, samples: pa.Array) -> Mask:
    """Which records a list of samples names. `samples` are the genotyped ones, whose spelling was checked already."""
    if isinstance(source, str | os.PathLike) and not Path(source).is_file():
        raise InputError(f"{option} {source} is needed twice, for the genotypes and the records; give a plain file")
    names, unknown = _listed_samples(source, option, pa.concat_arrays([ids, samples]))
    left = unmatched(unmatched(ids, samples), names)
    refuse_near_misses(_title(source, option), near_misses(unknown, left, families=True))
    return positions(ids, names) >= 0


def as_list(items: Iterable[object], option: str) -> list[str]:
    """The IDs of a list from Python, as text. A table, pairs or a mask would silently match nothing."""
    flat = getattr(items, "ndim", 1) == 1 and isinstance(items, Iterable)
    items = list(items) if flat else []
    if not flat or any(isinstance(item, tuple | list | np.ndarray | bool | np.bool_) for item in items):
        raise InputError(f"{option.lstrip('-')} takes a file or a flat list of IDs, not a table, pairs or a mask")
    return [item.decode() if isinstance(item, bytes) else str(item) for item in items]


def _title(source: Listed, option: str) -> str:
    return f"{option} {source}" if isinstance(source, str | os.PathLike) else option


def _words(text: str) -> list[str]:
    return [enclosed or bare for enclosed, bare in _WORD.findall(text)]


def _listed_samples(source: Listed, option: str, known: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The known samples that a list names, and every spelling of the entries that name none."""
    if not isinstance(source, str | os.PathLike):
        names = as_ids(as_list(source, option))
        return names, unmatched(names, known)
    text = unicodedata.normalize("NFC", read_text(Path(source)))
    lines = [line for line in dict.fromkeys(map(str.strip, text.split("\n"))) if line and not line.startswith("# ")]
    iid_first = bool(lines) and _words(lines[0].lstrip("#").upper())[:1] == ["IID"]
    ids = set(known.to_pylist())
    found, unknown, misplaced, paired = [], [], [], False
    for line in lines:
        words = [word.strip() for word in _words(line)]
        forms = [line, *words[:1]] if iid_first or len(words) < 2 else [line, "_".join(words[:2]), words[1]]
        if len(words) > 2 and len(set(words)) == len(words) and ids.issuperset(words):
            raise _misplaced(source, option, line)
        if matches := [form for form in forms if form in ids]:
            found += [line] if line in ids else matches
            paired |= len(forms) == 3 and line not in ids
        else:
            unknown += forms
            misplaced.append((line, words))
    if not paired and not iid_first:  # Nothing shows that a line's first word is a FID, so it may be the ID.
        for line, words in misplaced:
            if ids.intersection(words[:1] if found else words):
                raise _misplaced(source, option, line)
            unknown += words[:1]
    return as_ids(found), as_ids(unknown)


def _misplaced(source: Listed, option: str, line: str) -> InputError:
    return InputError(
        f"{option} {source} has the line {quoted(line)}. Each line must be an ID alone, or start with a FID and an IID"
    )


def _listed_markers(source: Listed, option: str, known: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The names in a list, and those of them that are not known."""
    if isinstance(source, str | os.PathLike):
        text = read_text(Path(source))
        # A marker's name may itself hold commas or semicolons. A dot is no name.
        names = as_ids(name for name in dict.fromkeys([*text.split(), *_words(text)]) if name != ".")
    else:
        names = as_ids(as_list(source, option))
    return names, unmatched(names, known)


def _select(
    ids: Collection[str],
    lists: dict[str, IdList],
    read: Callable[[Listed, str, pa.Array], tuple[pa.Array, pa.Array]],
    kind: str,
) -> Indices:
    """Apply two lists, by their options' names: first the one to keep, then the one to leave out."""
    if all(source is None for source in lists.values()):
        return np.arange(len(ids))
    known = as_ids(ids)
    kept = np.ones(len(known), dtype=bool)
    for (option, source), wanted in zip(lists.items(), (True, False), strict=True):
        if source is None:
            continue
        title = _title(source, option)
        names, unknown = read(source, option, known)
        listed = positions(known, names) >= 0
        refuse_near_misses(title, near_misses(unknown, known.filter(~listed), families=kind == "sample"), kind)
        if not listed.any():
            message = f"{title} names no {kind} of the genotypes."
            has = examples(dict.fromkeys(unknown[:18].to_pylist())) or "none"
            sides = f"It has {has}; the genotypes have {examples(known[:6].to_pylist())}"
            if wanted:
                raise InputError(f"{message} {sides}")
            logger.warning(message)
            logger.info(sides)
        kept &= listed == wanted
        logger.info("%s leaves %d of %d %ss", option, kept.sum(), len(kept), kind)
    if not kept.any():
        raise InputError(f"no {kind} is left after {' and '.join(lists)}; check the lists")
    return np.flatnonzero(kept)
