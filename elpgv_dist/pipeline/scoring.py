"""Bringing new genotypes to a model's markers, and scoring them on the workers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from elpgv_dist.arrays import Array, Indices, Mask, Values
from elpgv_dist.engine.packed import Packed
from elpgv_dist.engine.packing import repack
from elpgv_dist.engine.scoring import stream_scores
from elpgv_dist.engine.workspace import Workspace
from elpgv_dist.genotypes.matching import Match
from elpgv_dist.genotypes.source import Source
from elpgv_dist.genotypes.views import subset
from elpgv_dist.methods.additive import Additive
from elpgv_dist.methods.protocol import Model
from elpgv_dist.phenotypes.records import Design
from elpgv_dist.pipeline.session import Session
from elpgv_dist.results.model import TrainedModel, TraitModel
from elpgv_dist.runtime.fingerprints import fingerprint

ROWS_A_TASK = 4096

Key = tuple[str, str]
"""A trait, and one of its models."""


class Scores(NamedTuple):
    """Each sample's `values` by trait and model, the markers that it is `called` at, and any principal `components`.

    It is `known` if it has the ID and the genotypes of a training sample that has a sample effect.
    """

    values: dict[str, dict[str, Array]]
    called: Indices
    components: Array | None
    known: Mask


def score(model: TrainedModel, source: Source, match: Match, session: Session, key: str) -> Scores:
    """Score every sample.

    All the additive models share one pass over the genotypes. `key` is the model's fingerprint, for the checkpoints.
    """
    models, means = _usable_models(model), model.variants["mean"].to_numpy()
    additive = {name: each.effects for name, each in models.items() if isinstance(each, Additive)}
    others = {name: each for name, each in models.items() if name not in additive}
    none = np.empty((len(means), 0), np.float32)
    loadings, probes = (
        none if model.loadings is None else model.loadings,
        model.signatures.probes if model.signatures else none,
    )
    effects = np.column_stack([loadings, probes, *additive.values()])
    if others:
        packed = _aligned(source, match, means, session)
        scorers: list[Callable[..., Array]] = [partial(packed.multiply, effects)]
        scorers += [partial(each.score, packed) for each in others.values()]
        workspace = session.workspace(fingerprint(key, packed.digest), lambda _: 0)
        values, called = _in_pieces(scorers, packed.n_samples, workspace), packed.n_markers - packed.sample_missing
    else:
        values, called = stream_scores(source, match, means, effects, session.runner)
    components, signed, values = np.split(values, np.cumsum([loadings.shape[1], probes.shape[1]]), axis=1)
    known = model.signatures.recognise(source.samples, signed) if model.signatures else np.zeros(len(values), bool)
    scores: dict[str, dict[str, Array]] = {}
    for (trait, member), column in zip([*additive, *others], values.T, strict=True):
        scores.setdefault(trait, {})[member] = column
    return Scores(scores, called, None if model.loadings is None else components, known)


def covariate_offsets(trait: TraitModel, design: Design | None, components: Array | None) -> Values | None:
    """What the samples' covariates and components add to a binary trait."""
    if not trait.fixed or (design is None and components is None):
        return None
    from elpgv_dist.mixed.effects import OtherEffects

    return OtherEffects.from_arrays(trait.fixed).offsets_with(design, components)


def _aligned(source: Source, match: Match, means: Values, session: Session) -> Packed:
    """Pack new genotypes with a model's markers, counted alleles and centring. No other marker is read."""
    found = match.index >= 0
    used = np.unique(match.index[found])
    packed = session.packed(source if len(used) == len(source.variants) else subset(source, variants=used))
    markers = np.where(found, np.searchsorted(used, match.index), -1)
    folder = session.work_dir / f"packed-{fingerprint(packed.folder.name, packed.digest, markers, match.flip, means)}"
    return repack(packed, folder, session.runner, markers=markers, flip=match.flip, means=means)


def _usable_models(model: TrainedModel) -> dict[Key, Model]:
    """The models worth scoring. Where a member is lacking there is no ensemble, and only the additive ones count."""
    usable = {}
    for name, trait in model.traits.items():
        whole = trait.models.keys() >= trait.blend.units.keys()
        for member, each in trait.models.items():
            if whole or isinstance(each, Additive) or member not in trait.blend.units:
                usable[name, member] = each
    return usable


def _in_pieces(scorers: Sequence[Callable[..., Array]], samples: int, workspace: Workspace) -> Array:
    """Apply each scorer to all the rows, a range a task. The result has the columns of one scorer after another."""
    pieces = np.split(np.arange(samples), range(ROWS_A_TASK, samples, ROWS_A_TASK))
    results = iter(workspace.run("Scoring", [partial(scorer, rows) for scorer in scorers for rows in pieces]))
    return np.column_stack([np.concatenate([next(results) for _ in pieces]) for _ in scorers])
