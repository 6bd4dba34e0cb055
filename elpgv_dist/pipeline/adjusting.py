"""The fourth stage: the mixed model takes out of each column's records what is not genetic."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from elpgv_dist.columns import Adjusted, Column
from elpgv_dist.engine.workspace import Workspace
from elpgv_dist.mixed.effects import OtherEffects
from elpgv_dist.mixed.gblup import Blup, fit_gblup
from elpgv_dist.pipeline.checking import Checked
from elpgv_dist.pipeline.options import ModelOptions
from elpgv_dist.pipeline.splitting import Splits


def modelled_columns(splits: Splits, options: ModelOptions) -> list[int]:
    """The columns that need the mixed model. Members that fit the records themselves spare most of them."""
    if not all(member.fits_records for member in options.members()):
        return list(range(len(splits.columns)))
    first = splits.columns[0]
    heritability = any(
        each.family.needs_calibration and not options.has_inner_folds(each.family) for each in splits.partitions
    )
    return sorted(set(splits.outer)) if first.keep or heritability or not first.response.design.is_plain else []


def adjust(checked: Checked, splits: Splits, options: ModelOptions, workspace: Workspace) -> dict[Column, Blup | None]:
    """Each column, in order and with its adjusted phenotypes, and the fit that gave them."""
    numbers, fits = modelled_columns(splits, options), {}
    if chosen := [splits.columns[number] for number in numbers]:
        found = fit_gblup(checked.genotypes, chosen, workspace, options.solver_options(), checked.kinship)
        fits = dict(zip(numbers, found, strict=True))
    return {
        replace(column, adjusted=fits[number].adjusted) if number in fits else column: fits.get(number)
        for number, column in enumerate(splits.columns)
    }


def mean_alone(column: Column) -> tuple[Adjusted, OtherEffects]:
    """The adjustment of a design that has nothing to adjust for."""
    response = column.response
    rows, mean = response.rows, float(response.values.mean())
    means = response.design.sample_means(response.by_record, response.training)[rows]
    return Adjusted(rows, means - mean, np.ones(len(rows))), OtherEffects(mean)
