"""Bringing new genotypes to a model's markers, and scoring them on the workers."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.engine.packed import Packed
from elpgv_dist.engine.packing import repack
from elpgv_dist.engine.workspace import Workspace
from elpgv_dist.files import fingerprint
from elpgv_dist.genotypes import Source, subset
from elpgv_dist.genotypes.matching import Match
from elpgv_dist.methods.additive import Additive
from elpgv_dist.methods.protocol import Model
from elpgv_dist.results.model import TrainedModel
from elpgv_dist.workflows.session import Session

_ROWS_A_TASK = 4096

Key = tuple[str, str]
"""A trait, and one of its models."""


def aligned(source: Source, match: Match, means: NDArray[np.float64], session: Session) -> Packed:
    """Pack new genotypes with a model's markers, counted alleles and centring. No other marker is read."""
    found = match.index >= 0
    used = np.unique(match.index[found])
    packed = session.packed(source if len(used) == len(source.variants) else subset(source, variants=used))
    markers = np.where(found, np.searchsorted(used, match.index), -1)
    folder = session.work_dir / f"packed-{fingerprint(packed.folder.name, packed.digest, markers, match.flip, means)}"
    return repack(packed, folder, session.runner, markers=markers, flip=match.flip, means=means)


def usable_models(model: TrainedModel) -> dict[Key, Model]:
    """The models worth scoring. Where a member is lacking there is no ensemble, and only the additive ones count."""
    usable = {}
    for name, trait in model.traits.items():
        whole = trait.models.keys() >= trait.blend.units.keys()
        for member, each in trait.models.items():
            if whole or isinstance(each, Additive) or member not in trait.blend.units:
                usable[name, member] = each
    return usable


def score_models(
    models: Mapping[Key, Model], packed: Packed, workspace: Workspace
) -> dict[str, dict[str, NDArray[Any]]]:
    """Every sample's value by each trait's models. All the additive models share one pass over the genotypes."""
    additive = {key: model.effects for key, model in models.items() if isinstance(model, Additive)}
    scorers: list[tuple[list[Key], Any]] = [
        ([key], partial(model.score, packed)) for key, model in models.items() if key not in additive
    ]
    if additive:
        scorers.append((list(additive), partial(packed.multiply, np.column_stack(list(additive.values())))))
    pieces = np.split(np.arange(packed.n_samples), range(_ROWS_A_TASK, packed.n_samples, _ROWS_A_TASK))
    results = iter(workspace.run("Scoring", [partial(score, rows) for _, score in scorers for rows in pieces]))
    scores: dict[str, dict[str, NDArray[Any]]] = {}
    for keys, _ in scorers:
        values = np.concatenate([next(results).reshape(len(rows), -1) for rows in pieces])
        for (trait, member), column in zip(keys, values.T, strict=True):
            scores.setdefault(trait, {})[member] = column
    return scores
