"""What the genotypes alone show of the samples: their ancestry, their duplicates and their batches."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from elpgv_dist.arrays import Floats, Indices, Texts, evenly
from elpgv_dist.columns import Cost
from elpgv_dist.engine.blocks import packed_bytes
from elpgv_dist.engine.packed import Packed
from elpgv_dist.engine.packing import repack
from elpgv_dist.engine.shards import fits_in_task
from elpgv_dist.engine.workspace import Workspace
from elpgv_dist.errors import InputError, quoted
from elpgv_dist.mixed.plan import pass_seconds
from elpgv_dist.phenotypes.groups import merged_groups
from elpgv_dist.phenotypes.loading import Phenotypes
from elpgv_dist.pipeline.options import ModelOptions
from elpgv_dist.quality.batches import find_batches, markers_with_gaps
from elpgv_dist.quality.components import ROUGH_SAMPLES, Components, basis_bytes, principal_components
from elpgv_dist.quality.duplicates import duplicate_sets
from elpgv_dist.quality.flags import KEPT, Flag

LEADING_COMPONENTS = 10
_SURVEY_MARKERS, _SURVEY_CALLS = 4096, 20_000_000
_SURVEY_PASSES, _COMPONENT_PASSES, _SECONDS_A_SAMPLE = 40, 100, 2e-5
# A larger set of duplicates would leave folds of very unequal size.
_LARGEST_SET = 1 / 3


@dataclass(frozen=True, eq=False)
class Structure:
    """What was found in the `survey`, a copy of the genotypes with a few thousand evenly spaced markers.

    Attributes
    ----------
    leading, components
        The scores on the survey's leading principal components; and those of `--pcs`, from all the markers.
    duplicates
        For each sample, the first row with near-identical genotypes.
    """

    survey: Packed
    leading: Floats
    components: Components | None
    duplicates: Indices
    flags: list[Flag]


def survey_markers(samples: int, markers: int) -> int:
    """How many of the markers the survey has."""
    return min(markers, max(_SURVEY_MARKERS, _SURVEY_CALLS // samples))


def checks_cost(samples: int, markers: int, dosages: bool, components: int, memory: int) -> Cost:
    """The survey, and the components of `--pcs`. Checks of records and columns are brief beside the fits."""
    surveyed = survey_markers(samples, markers)
    seconds = _SURVEY_PASSES * pass_seconds(samples, surveyed, dosages) + _SECONDS_A_SAMPLE * samples
    seconds += bool(components) * _COMPONENT_PASSES * (1 + components // 25) * pass_seconds(samples, markers, dosages)
    rows, widest = (samples, markers) if components else (min(samples, ROUGH_SAMPLES), surveyed)
    basis = basis_bytes(rows, max(components, LEADING_COMPONENTS))
    whole = fits_in_task(rows, widest, dosages, memory - basis)
    sizes = (packed_bytes(rows, widest, dosages) + basis, 0) if whole else (0, basis)
    solver = "blockwise" + (f", with {components} principal components" if components else "")
    return Cost(solver, seconds, *sizes, packed_bytes(samples, surveyed, dosages) * (surveyed < markers))


def check_components(count: int, samples: int, markers: int) -> None:
    """Refuse more components than the genotypes can spare."""
    if count > min(samples // 4, markers):
        raise InputError(
            f"--pcs {count} is too many for {samples:,} samples and {markers:,} markers; "
            f"give at most {min(samples // 4, markers)}"
        )


def find_structure(genotypes: Packed, ids: Texts, options: ModelOptions, workspace: Workspace) -> Structure:
    n, p = genotypes.n_samples, genotypes.n_markers
    survey = repack(genotypes, workspace.folder / "survey", workspace.runner, markers=evenly(p, survey_markers(n, p)))
    leading = principal_components(survey, LEADING_COMPONENTS, workspace.within("leading"), rough=True).scores
    components = principal_components(genotypes, options.pcs, workspace) if options.pcs else None
    duplicates, flags = duplicate_sets(survey, workspace), []
    grouped = _grouped(duplicates, options)
    for row in np.flatnonzero(duplicates != np.arange(n)):
        action = "kept in one fold" if grouped[row] == duplicates[row] else KEPT
        flags.append(
            Flag(
                "duplicate sample", ids[row], "", f"has nearly the genotypes of {quoted(ids[duplicates[row]])}", action
            )
        )
    if len(markers_with_gaps(survey)):
        for batch in workspace.run("Looking for batches", [partial(find_batches, survey)])[0]:
            detail = (
                f"about {batch.samples:,} samples, such as this one, lack the same {batch.share:.1%} of the markers"
            )
            flags.append(Flag("genotyping batch", ids[batch.example], "", detail, KEPT))
    return Structure(survey, leading, components, duplicates, flags)


def with_structure(phenotypes: Phenotypes, structure: Structure, options: ModelOptions) -> Phenotypes:
    """Put duplicates in one group, and the components of `--pcs` among the covariates."""
    design, groups = phenotypes.design, merged_groups(phenotypes.groups, _grouped(structure.duplicates, options))
    if structure.components is not None:
        # An ungenotyped individual has a fixed effect of its own, which stands for its components too.
        scores = np.vstack([structure.components.scores, np.zeros(options.pcs)])
        covariates = np.hstack([design.covariates, scores[np.minimum(design.individual, design.n_genotyped)]])
        names = (*design.covariate_names, *(f"PC{number + 1}" for number in range(options.pcs)))
        design = replace(design, covariates=covariates, covariate_names=names)
    return replace(phenotypes, design=design, groups=groups)


def _grouped(duplicates: Indices, options: ModelOptions) -> Indices:
    """The sets that share a fold. A preset follows a protocol, whose splits know nothing of them."""
    small = np.bincount(duplicates)[duplicates] <= max(_LARGEST_SET * len(duplicates), 2)
    return np.where(small & (options.preset is None), duplicates, np.arange(len(duplicates)))
