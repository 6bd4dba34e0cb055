"""Lists of samples and markers to keep or leave out, read as PLINK reads them."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.errors import InputError
from elpgv_dist.files import PathLike
from elpgv_dist.phenotypes.cells import examples
from elpgv_dist.phenotypes.ids import as_ids, positions
from elpgv_dist.phenotypes.tables import read_text

logger = logging.getLogger(__name__)

IdList = PathLike | Iterable[object] | None
_WORD = re.compile(r'"([^"]*)"|([^\s,;"]+)')


def select_samples(sample_ids: Iterable[str], keep: IdList = None, remove: IdList = None) -> NDArray[np.int64]:
    """The sorted rows of the samples that are in `keep`, if it is given, and not in `remove`.

    Each list is a sequence of IDs, or a file with an ID, or a FID and an IID, at the start of each line.
    """
    return _select(sample_ids, {"--keep": keep, "--remove": remove}, listed_samples, "sample")


def select_markers(variant_ids: Iterable[str], extract: IdList = None, exclude: IdList = None) -> NDArray[np.int64]:
    """The sorted rows of the markers that are in `extract`, if it is given, and not in `exclude`.

    Each list is a sequence of names, or a file of names separated by white space.
    """
    return _select(variant_ids, {"--extract": extract, "--exclude": exclude}, _listed_markers, "marker")


def listed_samples(source: PathLike | Iterable[object]) -> list[str]:
    """Every ID by which the samples of a list may be known in the genotypes."""
    if not isinstance(source, str | os.PathLike):
        return [str(item) for item in source]
    lines = [line.strip() for line in read_text(Path(source)).split("\n") if line.strip()]
    iid_first = bool(lines) and _words(lines[0].lstrip("#").upper())[:1] == ["IID"]
    ids = []
    for line in lines:
        words = _words(line)
        ids += [line, *words[:1]] if iid_first or len(words) < 2 else [line, words[1], "_".join(words[:2])]
    return ids


def _words(text: str) -> list[str]:
    return [quoted or bare for quoted, bare in _WORD.findall(text)]


def _listed_markers(source: PathLike | Iterable[object]) -> list[str]:
    if not isinstance(source, str | os.PathLike):
        return [str(item) for item in source]
    text = read_text(Path(source))
    # A marker's name may itself hold commas or semicolons. A dot is no name.
    return [name for name in dict.fromkeys([*text.split(), *_words(text)]) if name != "."]


def _select(
    ids: Iterable[str], lists: dict[str, IdList], read: Callable[[PathLike | Iterable[object]], list[str]], kind: str
) -> NDArray[np.int64]:
    """Apply two lists, by their options' names: first the one to keep, then the one to leave out."""
    known = as_ids(ids)
    kept = np.ones(len(known), dtype=bool)
    for (option, source), wanted in zip(lists.items(), (True, False), strict=True):
        if source is None:
            continue
        names = read(source)
        listed = positions(known, as_ids(names)) >= 0
        if not listed.any():
            file = isinstance(source, str | os.PathLike)
            message = (
                f"{option}{f' {source}' if file else ''} names no {kind} of the genotypes. It has "
                f"{examples(dict.fromkeys(names)) or 'none'}; the genotypes have {examples(known[:6].to_pylist())}"
            )
            if file and (positions(known, as_ids(_listed_markers(source))) >= 0).any():
                raise InputError(f"{message}. Each line must be an ID alone, or start with a FID and an IID")
            if wanted:
                raise InputError(message)
            logger.warning(message)
        kept &= listed == wanted
        logger.info("%s leaves %d of %d %ss", option, kept.sum(), len(kept), kind)
    if not kept.any():
        raise InputError(f"no {kind} is left after {' and '.join(lists)}; check the lists")
    return np.flatnonzero(kept)
