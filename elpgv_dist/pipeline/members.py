"""The fifth stage: every member on every column."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.columns import Column
from elpgv_dist.engine.workspace import Workspace
from elpgv_dist.methods.protocol import Estimate, Method, Problem
from elpgv_dist.mixed.gblup import Blup
from elpgv_dist.pipeline.checking import Checked
from elpgv_dist.runtime.fingerprints import fingerprint

Estimates = dict[str, Estimate]


def by_class(members: Sequence[Method]) -> list[list[Method]]:
    """The members that are fitted together."""
    classes: dict[type, list[Method]] = {}
    for member in members:
        classes.setdefault(type(member), []).append(member)
    return list(classes.values())


def fit_members(
    checked: Checked, adjusted: Mapping[Column, Blup | None], members: Sequence[Method], workspace: Workspace
) -> list[Estimates]:
    """Each column's estimates, in the order in which the members were listed."""
    contigs = pd.factorize(checked.variants["contig"])[0].astype(np.int32)
    positions = checked.variants["position"].to_numpy(np.int64)
    by_name: dict[str, list[Estimate]] = {}
    blups = {column: blup for column, blup in adjusted.items() if blup}
    for batch in by_class(members):
        names = [member.name for member in batch]
        own = workspace.within(f"members-{fingerprint(names)}")
        problem = Problem(checked.genotypes, own, workspace, contigs, positions, blups)
        by_name |= dict(zip(names, type(batch[0]).fit(batch, problem, list(adjusted)), strict=True))
    return [{each.name: by_name[each.name][number] for each in members} for number in range(len(adjusted))]


def unstable_fits(adjusted: Mapping[Column, Blup | None], estimates: Sequence[Estimates]) -> list[str]:
    """A warning for each trait and method with fits that ended before they were stable."""
    fits, messages = Counter(column.trait for column in adjusted), []
    unstable: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for (column, blup), members in zip(adjusted.items(), estimates, strict=True):
        for name, details in diagnostics(blup, members).items():
            if not details.get("converged", True):
                unstable.setdefault((column.trait, name), []).append(details)
    for (trait, name), found in unstable.items():
        text = f"{name} was not stable in {len(found)} of {fits[trait]} fits of {trait!r}"
        worst = max(found, key=lambda each: each.get("monte_carlo_error") or 0)
        if "sweeps" not in worst:
            text += ", so its variances are doubtful. The records may be too few to tell the --random terms apart"
        else:
            error = worst.get("monte_carlo_error")
            text += f" after {worst['sweeps']:,} sweeps{f', with a Monte Carlo error of {error:.2g}' if error else ''}"
            text += "; raise --iterations"
        messages.append(text)
    return messages


def diagnostics(blup: Blup | None, members: Estimates) -> dict[str, dict[str, Any]]:
    """The details of one column's fits: the mixed model's, whether or not it is a member, and the members'."""
    return ({"gblup": blup.details} if blup else {}) | {name: each.details for name, each in members.items()}
