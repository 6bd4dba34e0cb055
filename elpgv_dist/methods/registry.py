"""The list of methods and of stored models. A method's module is imported only when the method is asked for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

from elpgv_dist.errors import InputError

if TYPE_CHECKING:
    from os import PathLike

    from elpgv_dist.methods.protocol import Method, Model

MethodSpec: TypeAlias = "str | Method | tuple[str, Any]"


def _load(path: str) -> Any:
    module, attribute = path.split(":")
    return getattr(import_module(f"elpgv_dist.methods.{module}"), attribute)


@dataclass(frozen=True)
class _Factory:
    """Makes a method from keyword settings. `options` names the run's options that the method takes."""

    path: str
    arguments: tuple[str, ...] = ()
    options: tuple[str, ...] = ()

    def __call__(self, **settings: Any) -> Method:
        return _load(self.path)(*self.arguments, **settings)


METHODS: dict[str, _Factory] = {
    "gblup": _Factory("gblup:Gblup", options=("kinship",)),
    **{
        name: _Factory("bayes:Sampler", (name,), ("iterations", "burn_in"))
        for name in ("bayesa", "bayesb", "bayescpi", "bayesr", "bayeslasso")
    },
    "rkhs": _Factory("rkhs:Rkhs"),
    "boosting": _Factory("boosting:Boosting"),
    "allele_score": _Factory("allele_score:AlleleScore"),
    "ct": _Factory("ct:ClumpThreshold"),
}

DEFAULT_METHODS = ("gblup", "bayesa", "bayesb", "bayescpi", "rkhs", "boosting")

_MODELS = {
    "additive": "additive:Additive",
    "reliability": "gblup:Reliability",
    "kernel": "rkhs:KernelModel",
    "trees": "boosting:Trees",
    "estimator": "custom:FittedEstimator",
}

# The results have a column for each method beside these.
_RESERVED = frozenset(
    {"sample", "trait", "in_training", "n_records", "phenotype_adjusted", "prediction", "probability"}
    | {"ensemble", "gebv", "gblup_reliability", "split", "case"}
)


def resolve_methods(
    specs: Sequence[MethodSpec],
    *,
    iterations: int | None = None,
    burn_in: int | None = None,
    kinship: str | PathLike[str] | None = None,
) -> list[Method]:
    """Turn the user's list of members into methods, in the same order.

    Parameters
    ----------
    specs
        Each is a method's name in any letter case, a `Method`, which keeps its own settings, or a
        `(name, scikit-learn estimator)` pair.
    iterations, burn_in, kinship
        Passed to the named methods that take them.

    Raises
    ------
    InputError
        If there is no method, or a name is unknown or repeated.
    """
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
        factory = METHODS.get(spec.strip().lower())
        if factory is None:
            raise InputError(f"there is no method {spec!r}; choose from {', '.join(METHODS)}")
        return factory(**{option: options[option] for option in factory.options})
    if isinstance(spec, tuple) and len(spec) == 2 and isinstance(spec[0], str):
        spec = _load("custom:Custom")(*spec)
    if isinstance(spec, tuple | type) or not all(hasattr(spec, part) for part in ("name", "additive", "cost", "fit")):
        raise InputError(
            f"{spec!r} is not a method; give a method's name, or a name and a scikit-learn estimator "
            "as a pair, such as ('forest', RandomForestRegressor())"
        )
    return _checked_name(spec)


def _checked_name(method: Any) -> Method:
    """A member's name heads its column of the results, so it can't be that of another column or another method."""
    name = method.name.strip().lower() if isinstance(method.name, str) else ""
    if not name or name in _RESERVED or (name in METHODS and not isinstance(method, _load(METHODS[name].path))):
        raise InputError(f"a member can't be named {method.name!r}, which is empty or taken; choose another name")
    return method


def model_from_arrays(kind: str, arrays: Mapping[str, Any]) -> Model:
    """Rebuild a stored model from its `kind` and its arrays. Raises KeyError if an array is absent."""
    if kind not in _MODELS:
        raise InputError(f"this version can't read models of the kind {kind!r}; upgrade elpgv_dist, or fit again")
    return _load(_MODELS[kind]).from_arrays(arrays)
