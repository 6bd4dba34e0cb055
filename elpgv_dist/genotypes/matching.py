"""Finding a model's markers in a new file, and which allele that file counts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Array, Indices, Mask, Texts
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.calls import PLACEHOLDERS
from elpgv_dist.genotypes.labels import ALL_HETEROZYGOUS

_COMPLEMENT = {"A": "T", "C": "G", "G": "C", "T": "A"}
_SITE = ["position", "contig", "id", "ref"]
# The strand agrees if no more than this share of the sites that can show it are on the other strand.
_STRAY_FLIPS = 0.001

Sum = tuple[tuple[int, ...], int]
"""Some of a file's markers, and the number that their sum is multiplied by."""


class _Fate(IntEnum):
    """What became of a model's marker. Of several candidates, the one with the lowest fate is taken."""

    SAME = 0
    SWAPPED = 1
    STRAND_FLIPPED = 2
    STRAND_FLIPPED_AND_SWAPPED = 3
    ALLELES_UNKNOWN = 4
    STRAND_AMBIGUOUS = 5
    ALLELES_DIFFER = 6
    ABSENT = 7


@dataclass(frozen=True)
class Match:
    """Where each of a model's markers is in a new file.

    Attributes
    ----------
    index
        The new file's marker, or -1 if it is absent or can't be used.
    flip
        True where the new file counts the other allele.
    counts
        The model's markers by what became of them. Those `same`, `swapped`, `strand_flipped`,
        `strand_flipped_and_swapped` and `alleles_unknown` are used;
        those `strand_ambiguous`, `alleles_differ` and `absent` are not.
    assumed
        The model's markers, by number, whose alleles are unknown, so that both sides are taken to count the same one.
    sums
        Further markers, which `index` numbers after the new file's own, and which `views.with_sums` makes.
    """

    index: Indices
    flip: Mask
    counts: dict[str, int]
    assumed: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    sums: tuple[Sum, ...] = ()


def match_markers(model_variants: pd.DataFrame, new_variants: pd.DataFrame) -> Match:
    """Match markers by position and alleles, or by name and alleles where either side has no position.

    A/T and C/G sites look the same on both strands, so they are used only if the other sites show that the
    two files are on one strand. A site at which the new file has seen only one allele matches by that allele.

    Parameters
    ----------
    model_variants, new_variants
        Tables with the columns `id`, `contig`, `position`, `ref` and `alt`. A gVCF also has `block_end`, the last
        position of each of its reference blocks.

    Examples
    --------
    >>> model = pd.DataFrame({"id": "", "contig": "1", "position": [5, 9], "ref": "A", "alt": "G"})
    >>> new = pd.DataFrame({"id": "", "contig": "chr1", "position": [9, 7], "ref": "G", "alt": "A"})
    >>> match = match_markers(model, new)
    >>> match.index, match.flip
    (array([-1,  0]), array([False,  True]))
    """
    model, new = _prepared(model_variants), _prepared(new_variants)
    pairs = _candidates(model, new)
    # A block names only its first base, which may also be the shorter allele of an indel.
    if (is_block := new["block_end"].to_numpy() > 0).any():
        is_indel = (model["ref"] + model["alt"]).str.len().to_numpy() > 2
        pairs = pairs[~(is_indel[pairs["model"]] & is_block[pairs["new"]])].reset_index(drop=True)
    pairs = _best(pairs.join(_compare_all(model, new, pairs, alleles_listed=_lists_alleles(new))))
    pairs.loc[pairs["unseen"], "fate"] = _Fate.SAME
    fates = np.full(len(model), _Fate.ABSENT, np.int64)
    doubtful = pairs["ambiguous"] & (pairs["fate"] != _Fate.ALLELES_DIFFER) & ~_strand_agrees(pairs)
    fates[pairs["model"]] = np.where(doubtful, _Fate.STRAND_AMBIGUOUS, pairs["fate"])
    index = np.full(len(model), -1, np.int64)
    index[pairs["model"]] = pairs["new"]
    index[fates > _Fate.ALLELES_UNKNOWN] = -1
    covered, blocks = _in_reference_blocks(model, new, fates)
    index[covered], fates[covered] = blocks, _Fate.SAME
    flip = np.isin(fates, [_Fate.SWAPPED, _Fate.STRAND_FLIPPED_AND_SWAPPED])
    counts = {fate.name.lower(): int((fates == fate).sum()) for fate in _Fate}
    sums = dict(_sums(model, new, pairs[index[pairs["model"]] >= 0], flip))
    index[list(sums)] = len(new) + np.arange(len(sums))
    return Match(index, flip, counts, np.flatnonzero(fates == _Fate.ALLELES_UNKNOWN), tuple(sums.values()))


def _in_reference_blocks(model: pd.DataFrame, new: pd.DataFrame, fates: Indices) -> tuple[Array, Array]:
    """The model's absent markers that lie in a reference block of a gVCF, and those blocks, which give their calls.

    A block doesn't say what the reference is, so the other markers must show that the model never counts it.
    """
    blocks = new[new["block_end"] > 0].reset_index(names="new").sort_values("position")
    absent = model[(fates == _Fate.ABSENT) & model["placed"]].reset_index(names="model").sort_values("position")
    if blocks.empty or absent.empty:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    found = pd.merge_asof(absent[["model", "contig", "position"]], blocks, on="position", by="contig")
    found = found[found["position"] <= found["block_end"]]
    if len(found) and set(fates[fates <= _Fate.ALLELES_UNKNOWN]) != {_Fate.SAME}:
        raise InputError(
            f"{len(found):,} of the model's markers lie in reference blocks of the new genotypes, a gVCF, which "
            "don't show which of the model's alleles is the reference. Give each position a record of its own, with "
            "bcftools convert --gvcf2vcf, or call genotypes at the model's markers"
        )
    return found["model"].to_numpy(), found["new"].to_numpy(np.int64)


def _sums(model: pd.DataFrame, new: pd.DataFrame, pairs: pd.DataFrame, flip: Mask) -> Iterator[tuple[int, Sum]]:
    """The model's markers whose allele no one marker of the new file counts, and what gives their counts.

    An allele that the file doesn't have counts 0. Its reference allele is the flip of the sum of all the others.
    """
    for marker, other in pairs.loc[pairs["unseen"], ["model", "new"]].to_numpy().tolist():
        yield marker, ((other,), 0)
    pairs = pairs[flip[pairs["model"]] & (new["site"].to_numpy()[pairs["new"]] != "")]
    if pairs.empty:
        return
    split = new[new["site"] != ""].drop_duplicates([*_SITE, "alt"])
    sites = {site: split.index[rows] for site, rows in split.groupby(_SITE).indices.items()}
    # PLINK splits a site and may then swap one part's alleles: that part counts "not this alternate allele".
    in_parts = (model["placed"] & (model.groupby(_SITE[:2])["ref"].transform("nunique") > 1)).to_numpy()
    pairs, alts, known = pairs[~in_parts[pairs["model"]]], new["alt"].to_numpy(), model["site"].to_numpy()
    keys = new[_SITE].iloc[pairs["new"]].itertuples(index=False, name=None)
    for marker, other, site in zip(pairs["model"], pairs["new"], keys, strict=True):
        # An indel that starts at a SNP is another variant, unless the model has them as one site.
        rows = [
            row for row in sites[site] if len(alts[row]) == len(alts[other]) or alts[row] in known[marker].split(",")
        ]
        yield marker, (tuple(rows), 1)


def _prepared(variants: pd.DataFrame) -> pd.DataFrame:
    table = variants[["id", "contig", "position", "ref", "alt"]].reset_index(drop=True)
    numbers, contigs = pd.factorize(table["contig"])
    names = pd.Series(contigs, dtype=str).str.upper().str.replace(r"^(CHR(OM(OSOME)?)?[_. ]?)?0*", "", regex=True)
    table["contig"] = names.replace("M", "MT").to_numpy()[numbers]
    # Chromosome 0 is PLINK's mark of an unplaced marker.
    table["placed"] = (table["contig"] != "") & (table["position"] > 0)
    table["block_end"] = variants["block_end"].fillna(0).to_numpy() if "block_end" in variants else 0
    if (placeholder := table["alt"].isin(PLACEHOLDERS)).any():
        alone = placeholder & ~table.duplicated(_SITE, keep=False)
        table.loc[alone, "alt"], table.loc[alone, "block_end"] = "", table["position"]
    table["site"] = _site_alleles(table)
    return table


def _site_alleles(table: pd.DataFrame) -> Texts:
    """For the markers that one site was split into, all its alleles, joined by commas; "" for other markers."""
    split = table[table.duplicated(_SITE, keep=False) & (table["ref"] != "") & (table["placed"] | (table["id"] != ""))]
    alleles: dict[Any, set[str]] = {}
    sites = list(split[_SITE].itertuples(index=False, name=None))
    for site, alt in zip(sites, split["alt"], strict=True):
        alleles.setdefault(site, {site[-1]}).add(alt)
    joined = np.full(len(table), "", object)
    joined[split.index] = [",".join(sorted(alleles[site])) if len(alleles[site]) > 2 else "" for site in sites]
    return joined


def _lists_alleles(table: pd.DataFrame) -> bool:
    return bool((table["ref"] != "").any() or (table["alt"] != "").any())


def _candidates(model: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """The pairs of row numbers that may be one marker, and whether the two have one name."""
    left, right = model.reset_index(names="model"), new.reset_index(names="new")
    placed = left[left["placed"]].merge(right[right["placed"]], on=["contig", "position"])
    placed["named"] = (placed["id_x"] == placed["id_y"]) & (placed["id_x"] != "")
    # Two assays may share a position, and one that the model knows by name doesn't stand in for the other.
    placed = placed[placed["named"] | ~placed["new"].isin(placed.loc[placed["named"], "new"])]
    rest = left[(left["id"] != "") & ~left["model"].isin(placed["model"])]
    named = rest.merge(right[right["id"] != ""], on="id").assign(named=True)
    # One name at one position is one marker, even if its chromosome is called X here and 23 there.
    named = named[~(named["placed_x"] & named["placed_y"]) | (named["position_x"] == named["position_y"])]
    return pd.concat([pairs[["model", "new", "named"]] for pairs in (placed, named)], ignore_index=True)


def _compare_all(model: pd.DataFrame, new: pd.DataFrame, pairs: pd.DataFrame, alleles_listed: bool) -> pd.DataFrame:
    """`_compare` for each pair, worked out once for each distinct set of alleles."""
    sides = [(model, "model"), (new, "new")]
    alleles = [table[key].to_numpy()[pairs[side]] for table, side in sides for key in ("ref", "alt", "site")]
    sets: dict[Any, int] = {}
    numbers = [sets.setdefault(texts, len(sets)) for texts in zip(*alleles, strict=True)]
    uppers = [[text.upper() for text in texts] for texts in sets]
    results = [(*_compare(alleles_listed, *texts), _unseen(*texts), bool(texts[2] or texts[5])) for texts in uppers]
    kinds = {"fate": np.int64, "ambiguous": bool, "shows_strand": bool, "unseen": bool, "split": bool}
    found = pd.DataFrame(results, columns=list(kinds)).astype(kinds).iloc[numbers].reset_index(drop=True)
    # With no alleles to go by, the markers of one site pair up only if both sides have as many.
    left, right = (np.bincount(pairs[side])[pairs[side]] for _, side in sides)
    found.loc[found["split"] & (found["fate"] == _Fate.ALLELES_UNKNOWN) & (left != right), "fate"] = (
        _Fate.ALLELES_DIFFER
    )
    return found


def _unseen(ref: str, alt: str, site: str, new_ref: str, new_alt: str, new_site: str) -> bool:
    """Whether the new file has this SNP with other of its alleles, so that no sample there has the counted one."""
    alleles, found = site.split(","), {new_ref, new_alt}
    snp = all(len(allele) == 1 for allele in (ref, alt, *found))
    return snp and found <= set(alleles) and alt not in {*found, *new_site.split(",")}


def _compare(
    alleles_listed: bool, ref: str, alt: str, site: str, new_ref: str, new_alt: str, new_site: str
) -> tuple[_Fate, bool, bool]:
    """A pair's fate; whether that holds only on one strand; and whether it shows the strand. "" is unknown."""
    if not (ref or alt) or not alleles_listed:
        return _Fate.ALLELES_UNKNOWN, False, False
    if new_ref == ALL_HETEROZYGOUS and not site:
        return _Fate.SAME, False, False
    if not (new_ref or new_alt):
        return _Fate.ALLELES_DIFFER, False, False
    direct = _relation((ref, alt), (new_ref, new_alt))
    within = {new_ref, new_alt} - {""} <= set(site.split(","))
    if direct is None and (within or {ref, alt} - {""} <= set(new_site.split(","))):
        # The files share a site with more than two alleles, and chose different ones as its reference.
        if alt == new_ref:
            return _Fate.SWAPPED if within else _Fate.ALLELES_DIFFER, True, False
        return _Fate.SAME if new_alt in (alt, "") else _Fate.ALLELES_DIFFER, True, False
    snp = all(allele in _COMPLEMENT for allele in (ref, alt, new_ref, new_alt) if allele)
    other = _relation((ref, alt), (_COMPLEMENT.get(new_ref, ""), _COMPLEMENT.get(new_alt, ""))) if snp else None
    complete = bool(ref and alt) or bool(new_ref and new_alt)
    if not complete:
        # One allele is known on each side, as in two PLINK raw files: only a complement leaves real doubt.
        doubtful = snp and _COMPLEMENT[ref or alt] == (new_ref or new_alt)
        return direct if direct is not None else _Fate.ALLELES_DIFFER, doubtful, False
    if direct is not None:
        return direct, other is not None, snp and other is None
    return (_Fate.ALLELES_DIFFER, False, False) if other is None else (_Fate(other + _Fate.STRAND_FLIPPED), False, True)


def _relation(old: tuple[str, str], new: tuple[str, str]) -> _Fate | None:
    """SAME or SWAPPED if the two can be the same pair of alleles on one strand."""
    for fate, order in ((_Fate.SAME, new), (_Fate.SWAPPED, new[::-1])):
        merged = [mine or theirs for mine, theirs in zip(old, order, strict=True)]
        fits = all(theirs in ("", allele) for theirs, allele in zip(order, merged, strict=True))
        if fits and merged[0] != merged[1]:
            return fate
    return None


def _best(pairs: pd.DataFrame) -> pd.DataFrame:
    """One pair a model marker: usable alleles first, then the same name. Exact repeats pair up in their order."""
    unusable = (pairs["fate"] == _Fate.ALLELES_DIFFER) * (2 - pairs["unseen"])
    pairs = pairs.assign(rank=pairs["fate"] + 8 * ~pairs["named"] + 16 * unusable)
    pairs = pairs[pairs["rank"] == pairs.groupby("model")["rank"].transform("min")].sort_values(["model", "new"])
    distance = (pairs.groupby("model").cumcount() - pairs.groupby("new").cumcount()).abs()
    return pairs.loc[distance.sort_values(kind="stable").index].drop_duplicates("model")


def _strand_agrees(pairs: pd.DataFrame) -> np.bool_:
    witnesses = pairs.loc[pairs["shows_strand"], "fate"]
    if len(witnesses):
        return np.bool_((witnesses >= _Fate.STRAND_FLIPPED).mean() <= _STRAY_FLIPS)
    # With no other kind of site, a change of strand would show as a change of some site's alleles.
    return np.bool_((pairs.loc[pairs["fate"] <= _Fate.SWAPPED, "fate"] == _Fate.SAME).all())
