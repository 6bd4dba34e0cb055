"""scikit-learn regressors and classifiers. X is samples by markers, and NaN is a missing call.

Each method of the registry has a pair, such as `BayesBRegressor` and `BayesBClassifier`, and so has the ensemble.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from typing import Any, ClassVar

from elpgv_dist.estimators.base import Classifier, Estimator, Regressor, parameters
from elpgv_dist.methods.registry import DEFAULT_METHODS, METHODS, MethodSpec
from elpgv_dist.pipeline.options import ModelOptions


@parameters
class _Ensemble(Estimator):
    methods: Sequence[MethodSpec] = DEFAULT_METHODS
    ensemble_rule: str = ModelOptions.ensemble_rule
    iterations: int | None = None
    burn_in: int | None = None

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("methods", "ensemble_rule", "iterations", "burn_in")}


class ELPGVRegressor(Regressor, _Ensemble):
    """The ensemble, for a continuous trait."""


class ELPGVClassifier(Classifier, _Ensemble):
    """The ensemble, for a binary trait."""


class _OneMethod(Estimator):
    _method: ClassVar[str]
    _settings: ClassVar[list[str]]

    def _options(self) -> dict[str, Any]:
        return {"methods": [METHODS[self._method](**{name: getattr(self, name) for name in self._settings})]}


def _estimator_class(method: str, kind: type[Estimator]) -> type:
    """The regressor or the classifier whose parameters are a method's settings."""
    entry = METHODS[method]
    known = {each.name: each for each in fields(entry.settings) if each.name != "name"}
    settings = [known[name] for name in entry.parameters or known]
    namespace = {
        "__module__": __name__,
        "__doc__": f"The method `{method}` as a scikit-learn {kind.__name__.lower()}; see `{entry.settings.__name__}`.",
        "__annotations__": {each.name: each.type for each in settings},
        "_method": method,
        "_settings": [each.name for each in settings],
        **{each.name: each.default for each in settings},
    }
    return parameters(type(entry.estimator + kind.__name__, (kind, _OneMethod), namespace))


_CLASSES = [_estimator_class(method, kind) for method in METHODS for kind in (Regressor, Classifier)]
globals().update({each.__name__: each for each in _CLASSES})
__all__ = ["ELPGVClassifier", "ELPGVRegressor"]
__all__ += [each.__name__ for each in _CLASSES]
