"""The trained model, and its two stores.

`model.zarr` holds what describes markers; `training.zarr` holds whatever describes the training samples.
"""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from elpgv_dist.arrays import Array, Values
from elpgv_dist.errors import InputError
from elpgv_dist.methods.protocol import Model
from elpgv_dist.methods.registry import model_from_arrays
from elpgv_dist.results.blend import Blend
from elpgv_dist.results.signatures import Signatures
from elpgv_dist.results.stores import Store, damage_explained, write_arrays

MODEL, TRAINING = "model.zarr", "training.zarr"
FORMAT_VERSION = 3
RELIABILITY = "gblup_reliability"

_MODEL_FORMAT, _TRAINING_FORMAT = "elpgv model", "elpgv training samples"
_VARIANT_COLUMNS = ("id", "contig", "position", "ref", "alt", "mean")
_RECORD_COLUMNS = ("sample", "n_records", "phenotype_adjusted")

Arrays = dict[str, Array]


@dataclass(frozen=True, eq=False)
class TraitModel:
    """One trait's part of a model.

    `models` holds the members by name, and GBLUP's reliability; a loaded model lacks those that could not be rebuilt.
    `fixed` holds the fixed effects that a binary trait's probability needs. `records` has one row a training sample,
    with its `n_records` and `phenotype_adjusted`, and is None without `training.zarr`; with repeated records, it also
    has the `sample_effect` and the `marker_value` that it is added to. `unsaved` names the user's own estimators, which
    a loaded model never has. `percentiles` is for a disease with `--pcs`.
    """

    blend: Blend
    models: dict[str, Model]
    fixed: Arrays = field(default_factory=dict)
    records: pd.DataFrame | None = None
    unsaved: tuple[str, ...] = ()
    percentiles: Arrays = field(default_factory=dict)

    def marker_effects(self) -> dict[str, Values]:
        """The effect of each counted allele, for `gebv` and for each additive member."""
        additive = self.blend.gebv.weights if self.blend.gebv else ()
        effects = self.blend.genetic_values({name: self.models[name].arrays()["effects"] for name in additive})
        return {name: values for name, values in effects.items() if name != "ensemble"}


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """All that scoring new samples needs.

    `variants` has `id`, `contig`, `position`, `ref`, `alt` (the counted allele) and `mean` (the centring). `reading`
    and `encoding` say how the genotypes and the covariates were read. `run` is the fingerprint of the fit, which ties
    the two stores together. `loadings` (markers, k) give the principal components of `--pcs`.
    `signatures` are those of the samples that have a sample effect.
    """

    run: str
    variants: pd.DataFrame
    ploidy: int
    traits: dict[str, TraitModel]
    reading: dict[str, Any]
    encoding: dict[str, Any] | None
    loadings: Array | None = None
    signatures: Signatures | None = None


def write_model(model: TrainedModel, folder: Path) -> None:
    """Write `model.zarr` and `training.zarr` in a folder."""
    arrays = {f"variants/{name}": model.variants[name].to_numpy() for name in _VARIANT_COLUMNS}
    arrays |= {} if model.loadings is None else {"components/loadings": model.loadings}
    if model.signatures:
        arrays |= {f"signatures/training_{name}": values for name, values in vars(model.signatures).items()}
    traits = []
    for number, (name, trait) in enumerate(model.traits.items()):
        kinds = [[member, each.kind] for member, each in trait.models.items()]
        traits.append({"name": name, "blend": trait.blend.to_json(), "models": kinds})
        arrays |= _trait_arrays(trait, f"traits/{number}")
    private = {name for name in arrays if name.rpartition("/")[2].startswith("training_")}
    header = {"format_version": FORMAT_VERSION, "run": model.run}
    attributes = {"format": _MODEL_FORMAT, "ploidy": model.ploidy, "traits": traits}
    attributes |= {"reading": model.reading, "encoding": model.encoding}
    write_arrays(folder / MODEL, header | attributes, {name: arrays[name] for name in arrays if name not in private})
    write_arrays(folder / TRAINING, header | {"format": _TRAINING_FORMAT}, {name: arrays[name] for name in private})


def as_model(fit: Any, *, training: bool = True) -> TrainedModel:
    """The model of a `Fit`, or the one that `read_model` finds at a path."""
    if isinstance(fit, str | os.PathLike):
        return read_model(Path(fit).expanduser(), training=training)
    model = getattr(fit, "model", fit)
    if not isinstance(model, TrainedModel):
        raise InputError(f"a model is needed, as the result of `fit` or as its folder; this is a {type(fit).__name__}")
    return model


def read_model(path: Path, *, training: bool = True) -> TrainedModel:
    """Read a model store alone, or the model of a fit's folder with, if wanted and present, its `training.zarr`."""
    alone = (path / ".zgroup").exists()
    if not alone and not (path / MODEL).exists():
        raise InputError(f"{path} has no {MODEL}; give the folder that `elpgv fit` wrote, or its {MODEL}")
    stores = [Store.open(path if alone else path / MODEL, _MODEL_FORMAT, FORMAT_VERSION)]
    saved = stores[0].attributes
    if training and not alone and (path / TRAINING).exists():
        stores.append(Store.open(path / TRAINING, _TRAINING_FORMAT, FORMAT_VERSION))
        if stores[1].attributes.get("run") != saved.get("run"):
            raise InputError(f"{path}: {MODEL} and {TRAINING} come from different fits; copy both from the same one")
    with damage_explained(path):
        variants = pd.DataFrame(stores[0].group("variants"))[list(_VARIANT_COLUMNS)]
        traits = {each["name"]: _read_trait(stores, each, f"traits/{k}") for k, each in enumerate(saved["traits"])}
        _check_markers(variants, traits)
        loadings, signed = stores[0].group("components").get("loadings"), stores[-1].group("signatures")
        signatures = Signatures(*(signed[f"training_{each.name}"] for each in fields(Signatures))) if signed else None
        how = saved["reading"], saved["encoding"]
        return TrainedModel(saved["run"], variants, saved["ploidy"], traits, *how, loadings, signatures)


def _check_markers(variants: pd.DataFrame, traits: dict[str, TraitModel]) -> None:
    """Version 1 has no checksums, so this is what shows some damage to it."""
    models = [model for trait in traits.values() for model in trait.models.values() if model.kind == "additive"]
    for values in (variants["mean"], *(model.arrays()["effects"] for model in models)):
        if len(values) != len(variants) or not np.isfinite(values).all():
            raise ValueError("some markers lack a finite mean or effect")


def _trait_arrays(trait: TraitModel, prefix: str) -> Arrays:
    groups = {f"models/{number}": model.arrays() for number, model in enumerate(trait.models.values())}
    groups |= {"fixed": trait.fixed, "percentiles": trait.percentiles}
    if trait.records is not None:
        groups["records"] = {f"training_{name}": trait.records[name].to_numpy() for name in trait.records}
    return {f"{prefix}/{group}/{name}": values for group, arrays in groups.items() for name, values in arrays.items()}


def _read_trait(stores: list[Store], saved: dict[str, Any], prefix: str) -> TraitModel:
    def group(name: str) -> Arrays:
        return {key: values for store in stores for key, values in store.group(f"{prefix}/{name}").items()}

    models = {}
    for number, (name, kind) in enumerate(saved["models"]):
        # Without training.zarr some models lack arrays, and a user's own estimator is never stored.
        may_lack = kind == "estimator" or (kind != "additive" and len(stores) == 1)
        with suppress(*((KeyError,) if may_lack else ())):
            models[name] = model_from_arrays(kind, group(f"models/{number}"))
    records = group("records")
    columns = [*_RECORD_COLUMNS, *(("sample_effect", "marker_value") if len(records) > len(_RECORD_COLUMNS) else ())]
    table = pd.DataFrame({name: records[f"training_{name}"] for name in columns}) if records else None
    unsaved = tuple(name for name, kind in saved["models"] if kind == "estimator")
    return TraitModel(Blend.from_json(saved["blend"]), models, group("fixed"), table, unsaved, group("percentiles"))
