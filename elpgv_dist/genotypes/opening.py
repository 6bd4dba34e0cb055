"""From whatever the user gave as genotypes to a `Source`."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from elpgv_dist.clusters.runner import Runner
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.converted import VERSION, Converted, is_converted, open_converted
from elpgv_dist.genotypes.formats.bed import open_bed
from elpgv_dist.genotypes.formats.oxford import convert_bgen
from elpgv_dist.genotypes.formats.pgen import open_pgen
from elpgv_dist.genotypes.formats.vcf import convert_vcf
from elpgv_dist.genotypes.formats.vcf_zarr import open_dataset, open_store
from elpgv_dist.genotypes.source import Source, came_from, find_companion
from elpgv_dist.genotypes.store import is_store
from elpgv_dist.genotypes.text.numbers import CENTRED, USUAL_CALLS, Hints
from elpgv_dist.genotypes.text.tables import convert_text
from elpgv_dist.genotypes.views import at_ploidy, concatenate
from elpgv_dist.runtime.files import atomic
from elpgv_dist.runtime.fingerprints import file_fingerprint, fingerprint
from elpgv_dist.tables.text import uncompressed

logger = logging.getLogger(__name__)

_IN_PLACE = {".bed": open_bed, ".pgen": open_pgen}
_CONVERTERS = {".vcf": convert_vcf, ".bcf": convert_vcf, ".bgen": convert_bgen}
# The files that label genotypes, and the files that they label.
_LABELS = {
    ".bim": (".bed", ".pgen"),
    ".fam": (".bed", ".pgen"),
    ".pvar": (".pgen",),
    ".psam": (".pgen",),
    ".map": (".ped", ".raw"),
    ".tfam": (".tped",),
    ".sample": (".bgen",),
}
_EXAMPLES = 10


def open_source(
    genotypes: Any,
    work_dir: Path,
    runner: Runner,
    *,
    missing: Sequence[str] = (),
    like: Mapping[str, Any] | None = None,
) -> Source:
    """Open genotypes in any supported form.

    Stores, bed and pgen files are read in place. Other files are converted into `work_dir`, one task a file,
    and are not converted again until they change or the conversion is damaged.

    Parameters
    ----------
    genotypes
        A path, several paths with the same samples, an sgkit Dataset or a `Source`.
    work_dir
        A folder that the workers can see.
    runner
        Runs the conversions.
    missing
        Further codes for a missing call in text files. A code that is one of the calls of a numeric table is an
        error, unless it is written as "call=2", or "call=none" says that it is for the phenotypes alone.
    like
        The `description` of the genotypes that a model was trained on. The new ones are then read with that coding
        and ploidy, which a few samples may not show.
    """
    if hasattr(genotypes, "data_vars"):
        return _described([open_dataset(genotypes)], ["the Dataset"], like)
    if hasattr(genotypes, "block"):
        return genotypes
    paths = _paths(genotypes)
    missing = [missing] if isinstance(missing, str) else missing
    hints = Hints.of(missing, like)
    sources = _open_files(paths, Path(work_dir).absolute(), runner, hints)
    tables = [source for source in sources if source.description["format"] == "numeric table"]
    if like is None and len(set(map(_coding_rank, tables))) > 1:
        # One chromosome's table may lack the values that show the coding of all.
        widest = max(tables, key=_coding_rank)
        hints = replace(hints, ploidy=widest.ploidy, centred=widest.description["coding"] == CENTRED)
        sources = _open_files(paths, Path(work_dir).absolute(), runner, hints)
    source = _described(sources, [str(path) for path in paths], like)
    if _from_numbers(source):
        _check_kept_codes(source, Hints.of(missing, None))
    return source


def _check_kept_codes(source: Source, hints: Hints) -> None:
    """Stop where a code for a missing value is one of the calls of a numeric table, or of its store."""
    description = source.description
    lowest = -(description["coding"] == CENTRED)
    calls = {str(lowest + count) for count in range(source.ploidy + 1)}
    for code in sorted(calls.intersection(hints.missing, USUAL_CALLS).difference(description.get("missing_codes", ()))):
        remedy = "write NA for it" if code in ("0", "1") else f"give --missing call={code}"
        if "converted_from" in description:
            remedy = f"convert its table again, and {remedy}"
        other = "" if code in hints.certain else ". If the code is for the phenotypes alone, add --missing call=none"
        raise InputError(
            f"{description['files'][0]} has {code} as a call, though --missing names it. "
            f"If it marks a missing call, {remedy}{other}"
        )


def _coding_rank(table: Source) -> tuple[bool, int, bool]:
    return "2" in table.description["missing_codes"], table.ploidy, table.description["coding"] != CENTRED


def is_genotypes(given: Any) -> bool:
    """Whether something is a Dataset, or a path whose name marks a format that holds genotypes alone."""
    if not isinstance(given, str | os.PathLike):
        return hasattr(given, "data_vars")
    return (
        uncompressed(Path(given))
        .name.lower()
        .endswith((*_IN_PLACE, *_CONVERTERS, ".zarr", ".vcz", ".zarr.zip", ".vcz.zip", ".hmp.txt"))
    )


def files_fingerprint(genotypes: Any) -> str:
    """Digest genotype files, and the files that label them, without reading them."""
    return fingerprint([_key(path, Hints()) for path in _paths(genotypes)])


def _paths(genotypes: Any) -> list[Path]:
    given = [genotypes] if isinstance(genotypes, str | os.PathLike) else genotypes
    if not isinstance(given, Sequence) or not given or not all(isinstance(path, str | os.PathLike) for path in given):
        raise InputError(f"genotypes must be one or more paths, or an sgkit Dataset, not {type(genotypes).__name__}")
    paths = [_main_file(Path(path).expanduser().absolute()) for path in given]
    # A pattern such as `herd.*` names one set of files several times.
    return list(dict.fromkeys(paths))


def _main_file(path: Path) -> Path:
    """The file with the calls, given it, a file that labels it, or PLINK's prefix for them all."""
    if not path.exists():
        found = find_companion(path.with_name(path.name + ".bed"), ".bed", ".pgen", ".ped", ".tped")
    elif (suffix := uncompressed(path).suffix.lower()) in _LABELS and path.is_file():
        found = find_companion(path, *_LABELS[suffix])
        if found is None:
            raise InputError(f"{path} holds labels, not genotypes; give the {_LABELS[suffix][0]} file that it is for")
    else:
        found = path
    if found is None:
        raise InputError(f"{path} does not exist; check the path of the genotypes")
    if not os.access(found, os.R_OK) or not (found.is_file() or found.is_dir()):
        raise InputError(f"{found} can't be read; give an ordinary file or a store that you have permission to read")
    return found


def _open_files(paths: Sequence[Path], work_dir: Path, runner: Runner, hints: Hints) -> list[Source]:
    opened: dict[Path, Source] = {}
    folders: dict[Path, Path] = {}
    for path in paths:
        if is_store(path):
            opened[path] = open_store(path)
        elif path.suffix.lower() in _IN_PLACE:
            opened[path] = _IN_PLACE[path.suffix.lower()](path)
        else:
            folders[path] = work_dir / f"converted-{_key(path, hints)}"
    new = [path for path, folder in folders.items() if not is_converted(folder)]
    if new:
        tasks = [partial(_convert, path, folders[path], hints) for path in new]
        for _ in runner.run("Reading genotypes", tasks, [path.stat().st_size + 1 for path in new]):
            pass
    return [opened[path] if path in opened else open_converted(folders[path]) for path in paths]


def _key(path: Path, hints: Hints) -> str:
    labels = [find_companion(path, suffix) for suffix in (*_LABELS, ".ids")]
    return fingerprint(VERSION, hints, [file_fingerprint(file) for file in (path, *labels) if file])


def _convert(path: Path, folder: Path, hints: Hints) -> None:
    convert: Callable[[Path, Path], Converted] = partial(convert_text, hints=hints)
    convert = _CONVERTERS.get(uncompressed(path).suffix.lower(), convert)
    with atomic(folder, folder=True) as draft:
        convert(path, draft).save(draft)


def _described(sources: Sequence[Source], names: Sequence[str], like: Mapping[str, Any] | None) -> Source:
    """Join the files at one ploidy, and say how they were read."""
    ploidy = max(source.ploidy for source in sources)
    if ploidy == 1 and like:
        ploidy = like.get("ploidy", 1)
    # A numeric table with no call above 1 is not thereby haploid, so its values stay as they are.
    parts = [replace(part, ploidy=ploidy) if _from_numbers(part) else at_ploidy(part, ploidy) for part in sources]
    source = parts[0] if len(parts) == 1 else concatenate(parts, names)
    if not len(source.samples) or not len(source.variants):
        raise InputError(f"{names[0]} holds {len(source.samples)} samples and {len(source.variants)} markers")
    description = {"coding": "dosages" if source.dosages else "/".join(map(str, range(ploidy + 1)))}
    description |= _merged([part.description for part in sources])
    ids = source.variants["id"]
    totals = {
        "files": [Path(name).name for name in names],
        "samples": len(source.samples),
        "markers": len(ids),
        "ploidy": ploidy,
        "marker_examples": [name for name in ids.iloc[:: -(-len(ids) // _EXAMPLES)] if name],
    }
    logger.info(
        "Genotypes: %s samples x %s markers (%s)",
        f"{len(source.samples):,}",
        f"{len(ids):,}",
        "; ".join(_remarks(description)),
    )
    return replace(source, description={**description, **totals})


def _from_numbers(source: Source) -> bool:
    return came_from(source, "numeric table", "BIMBAM")


def _merged(descriptions: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The first file's description, with the counts and lists of all."""
    merged: dict[str, Any] = {}
    for description in descriptions:
        for key, value in description.items():
            if key not in merged:
                merged[key] = value
            elif isinstance(value, list):
                merged[key] = list(dict.fromkeys(merged[key] + value))
            elif isinstance(value, int):
                merged[key] += value
    return merged


def _remarks(description: Mapping[str, Any]) -> list[str]:
    codes = ", ".join(description.get("missing_codes", ()))
    remarks = [description["format"], description.get("layout"), f"coded as {description['coding']}"]
    return [remark for remark in (*remarks, codes and f"{codes} read as missing", description.get("note")) if remark]
