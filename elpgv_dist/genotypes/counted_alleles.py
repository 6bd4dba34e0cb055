"""Telling from allele frequencies whether a file counts the alleles that a model does, where no names say so."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from elpgv_dist.arrays import Array, Indices, Values
from elpgv_dist.clusters.runner import Runner
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.matching import Match
from elpgv_dist.genotypes.source import Read, Source, as_dosages, spans_holding

# More samples are read only if the first can't tell.
_SAMPLES_READ = (1024, 8192)
_MARKERS_READ = 16384
_MARKERS_A_READ = 256
# A marker can tell only if its training frequency is at least this far from a half.
_TELLING = 0.2
# Where a smaller share of the markers is, as in a biparental family, those few are so by chance.
_FEWEST_TELLING = 0.2
# Linked markers repeat each other, so a genome counts as no more than this many independent ones.
_SEGMENTS = 300
_STANDARD_ERRORS = 4
# Frequencies near a half tell only all together, by a likeness that a genome of 30 segments doesn't give by chance.
_MIRROR_LIKENESS, _FEWEST_MARKERS = 0.7, 30
# Training samples' genetic values follow their phenotypes with a correlation well above this.
_LEAST_CORRELATION = 0.2


def check_counted_alleles(source: Source, match: Match, means: Values, runner: Runner) -> bool:
    """Refuse a source whose frequencies mirror the training `means` at markers that were matched without alleles.

    Returns False if the frequencies can't tell.
    """
    if not len(match.assumed):
        return True
    for samples in sorted({min(count, len(source.samples)) for count in _SAMPLES_READ}):
        new = _frequencies(source, match.index[match.assumed], slice(0, samples), runner)
        seen = ~np.isnan(new)
        old, new = means[match.assumed][seen] / source.ploidy - 0.5, new[seen] - 0.5
        if finding := _reversal(old, new):
            raise _refusal(source, finding)
        # The training samples themselves have the very same frequencies.
        if _reversal(old, -new) or ((np.abs(old) > 1e-3).any() and np.allclose(old, new, rtol=0, atol=1e-6)):
            return True
    return False


def check_training_samples(source: Source, match: Match, traits: Sequence[tuple[Array, Array]]) -> None:
    """Refuse a source unless the values that it gives the training samples follow their phenotypes.

    `traits` holds each trait's values and phenotypes, which are NaN for other samples.
    """
    confirmed = False
    for values, phenotypes in traits:
        known = ~np.isnan(values + phenotypes)
        values, phenotypes = values[known], phenotypes[known]
        if len(values) > 3 and values.std() and phenotypes.std():
            r = np.corrcoef(values, phenotypes)[0, 1]
            least = max(_LEAST_CORRELATION, math.tanh(_STANDARD_ERRORS / math.sqrt(len(values) - 3)))
            confirmed |= r > least
            if r < -least:
                finding = f"{len(values):,} have IDs of training samples, and values opposed to their phenotypes"
                raise _refusal(source, f"{finding} (r = {r:.2f})")
    if not confirmed:
        raise unconfirmed(source, match)


def unconfirmed(source: Source, match: Match) -> InputError:
    """The error for a source whose counted alleles nothing can check."""
    return InputError(
        f"the new genotypes ({_files(source)}) and the training ones don't both name their alleles at "
        f"{len(match.assumed):,} marker(s), and frequencies can't show that they count the same ones, as is usual in "
        "biparental families or with few markers. If they don't, the predictions would be reversed. Use a format that "
        "names alleles (VCF, PLINK, HapMap) for both; or add a few hundred training samples under their IDs, coded "
        "with the new ones; or, if you know that the files are coded alike, give --same-alleles"
    )


def _files(source: Source) -> str:
    return ", ".join(source.description.get("files", ["the array"])[:3])


def _refusal(source: Source, finding: str) -> InputError:
    return InputError(
        f"the new genotypes ({_files(source)}) seem to count other "
        f"alleles than the training ones did, and the files don't both name their alleles: {finding}. Code them as "
        "the training genotypes were, or use a format that names alleles (VCF, PLINK, HapMap) for both. If they are "
        "coded alike and only come from a distant population, give --same-alleles"
    )


def _reversal(old: Array, new: Array) -> str | None:
    """What shows that other alleles are counted, if anything does. Frequencies are given less a half.

    Markers whose counted allele was the rare one, and those where it was the common one, are also judged apart, since
    a table that counts its own minor alleles differs from the training one only at the second kind.
    """
    weight, telling = min(1, _SEGMENTS / max(len(old), 1)), np.abs(old) >= _TELLING
    if telling.sum() >= _FEWEST_TELLING * len(old):
        for chosen in (telling, telling & (old > 0), telling & (old < 0)):
            mirrored, allowed = _mirrored(old[chosen], new[chosen], weight)
            if mirrored > allowed:
                return (
                    f"at {mirrored:.0%} of {chosen.sum():,} markers that can tell, the allele that was rare in "
                    f"training is now the common one, where chance explains up to {allowed:.0%}"
                )
    if len(old) >= _FEWEST_MARKERS and old @ new < -_MIRROR_LIKENESS * np.linalg.norm(old) * np.linalg.norm(new):
        return "their allele frequencies are the mirror image of the training ones"
    return None


def _mirrored(old: Array, new: Array, weight: float) -> tuple[float, float]:
    """The share of markers well over on the other side of a half, and the most that drift and sampling explain.

    How far the frequencies have moved is measured in a way that no change of allele alters:
    it is large for one sample or one family, and small for many samples of the training population. However far
    they have moved, mirrored markers can't well outnumber those that stayed on their side.
    """
    if not len(old):
        return 0, 1
    markers = weight * len(old)
    drift = min(2 * float(np.mean(np.abs(np.abs(new) - np.abs(old)))), 0.4)
    mirrored, alike = float(np.mean(new / old < -0.5)), float(np.mean(new / old > 0.5))
    by_drift = drift + _STANDARD_ERRORS * math.sqrt(drift * (1 - drift) / markers)
    by_symmetry = alike + _STANDARD_ERRORS * math.sqrt((mirrored + alike) / markers)
    return mirrored, min(by_drift, by_symmetry) + 1 / markers


def _frequencies(source: Source, markers: Indices, samples: slice, runner: Runner) -> Values:
    """The counted alleles' frequencies in some samples. Of many markers, only some stretches are read."""
    step = max(_MARKERS_A_READ // source.chunks[0], 1) * source.chunks[0]
    spans = spans_holding(markers, len(source.variants), step)
    spans = spans[:: math.ceil(len(spans) / max(_MARKERS_READ // step, 4))]
    means = np.full(len(source.variants), np.nan)
    for number, part in runner.run("Checking alleles", [partial(_means, source.block(s, samples)) for s in spans]):
        means[spans[number]] = part
    return means[markers] / source.ploidy


def _means(read: Read) -> Values:
    return np.ma.masked_invalid(as_dosages(read())).mean(axis=1).filled(np.nan)
