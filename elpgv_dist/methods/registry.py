"""The list of methods and of stored models. A method's module is imported only when the method is asked for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

from elpgv_dist.errors import InputError

if TYPE_CHECKING:
    from os import PathLike

    from elpgv_dist.methods.protocol import Method, Model

MethodSpec: TypeAlias = "str | Method | tuple[str, Any]"


def _load(path: str) -> Any:
    module, attribute = path.split(":")
    return getattr(import_module(f".{module}", __package__), attribute)


@dataclass(frozen=True)
class Entry:
    """A method. Calling it with keyword settings makes one.

    Attributes
    ----------
    path, arguments
        Its settings class, as "module:class" under `methods`, and what always comes first in a call of that.
    estimator, parameters
        What the names of its scikit-learn classes start with, and the settings that they take; by default all.
    options
        The options of a run that it takes.
    models
        The stored models of its own that it makes, as "kind": "module:class".
    """

    path: str
    estimator: str
    arguments: tuple[str, ...] = ()
    parameters: tuple[str, ...] | None = None
    options: tuple[str, ...] = ()
    models: Mapping[str, str] = field(default_factory=dict)

    @property
    def settings(self) -> Any:
        return _load(self.path)

    def __call__(self, **settings: Any) -> Method:
        return self.settings(*self.arguments, **settings)


def _sampler(estimator: str, *parameters: str) -> Entry:
    length = "iterations", "burn_in"
    return Entry("bayes:Sampler", estimator, (estimator.lower(),), (*length, "df", "r2", *parameters), length)


METHODS: dict[str, Entry] = {
    "gblup": Entry("gblup:Gblup", "GBLUP", parameters=("solver",), options=("kinship",)),
    "bayesa": _sampler("BayesA"),
    "bayesb": _sampler("BayesB", "nonzero_share"),
    "bayescpi": _sampler("BayesCpi", "nonzero_share"),
    "bayesr": _sampler("BayesR"),
    "bayeslasso": _sampler("BayesLasso"),
    "rkhs": Entry("rkhs:Rkhs", "RKHS", models={"kernel": "rkhs:KernelModel"}),
    "boosting": Entry("boosting:Boosting", "Boosting", models={"trees": "boosting:Trees"}),
    "allele_score": Entry("allele_score:AlleleScore", "AlleleScore"),
    "ct": Entry("ct:ClumpThreshold", "ClumpThreshold"),
}

DEFAULT_METHODS = ("gblup", "bayesa", "bayesb", "bayescpi", "rkhs", "boosting")

_COMMON_MODELS = {
    "additive": "additive:Additive",
    "estimator": "custom:FittedEstimator",
    "reliability": ".mixed.reliability:Reliability",
}

# The results have a column for each method beside these.
_RESERVED = frozenset(
    {"sample", "trait", "in_training", "n_records", "phenotype_adjusted", "prediction", "probability"}
    | {"ensemble", "gebv", "gblup_reliability", "split", "case"}
    | {"sample_effect", "percentile", "cohort", "group_mean", "own_mean"}
)


def resolve_methods(
    specs: Sequence[MethodSpec],
    *,
    iterations: int | None = None,
    burn_in: int | None = None,
    kinship: str | PathLike[str] | None = None,
) -> list[Method]:
    """Turn the `methods` of `fit` into members, in order. Those given by name get the options that they take."""
    options = {"iterations": iterations, "burn_in": burn_in, "kinship": kinship}
    methods = [_resolve(spec, options) for spec in ([specs] if isinstance(specs, str) else specs)]
    if not methods:
        raise InputError(f"no method was chosen; choose from {', '.join(METHODS)}")
    for name, count in Counter(method.name.lower() for method in methods).items():
        if count > 1:
            raise InputError(f"the method {name!r} is listed {count} times; list each name once")
    return methods


def _resolve(spec: MethodSpec, options: Mapping[str, Any]) -> Method:
    if isinstance(spec, str):
        entry = METHODS.get(spec.strip().lower())
        if entry is None:
            raise InputError(f"there is no method {spec!r}; choose from {', '.join(METHODS)}")
        return entry(**{option: options[option] for option in entry.options})
    if isinstance(spec, tuple) and len(spec) == 2 and isinstance(spec[0], str):
        spec = _load("custom:Custom")(*spec)
    if not isinstance(spec, _load("protocol:Method")):
        raise InputError(
            f"{spec!r} is not a method; give a method's name, or a name and a scikit-learn estimator "
            "as a pair, such as ('forest', RandomForestRegressor())"
        )
    return _checked_name(spec)


def _checked_name(method: Any) -> Method:
    """A member's name heads its column of the results, so it can't be that of another column or another method."""
    name = method.name.strip().lower() if isinstance(method.name, str) else ""
    if not name or name in _RESERVED or (name in METHODS and not isinstance(method, METHODS[name].settings)):
        raise InputError(f"a member can't be named {method.name!r}, which is empty or taken; choose another name")
    return method


def model_from_arrays(kind: str, arrays: Mapping[str, Any]) -> Model:
    """Rebuild a stored model from its `kind` and its arrays. Raises KeyError if an array is absent."""
    paths = _COMMON_MODELS | {name: path for entry in METHODS.values() for name, path in entry.models.items()}
    if kind not in paths:
        raise InputError(f"this version can't read models of the kind {kind!r}; upgrade elpgv_dist, or fit again")
    return _load(paths[kind]).from_arrays(arrays)
