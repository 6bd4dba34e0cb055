"""The settings of each method, and its regressor and classifier."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from typing import Any, ClassVar

from elpgv_dist.estimators.base import Classifier, Estimator, Regressor, parameters
from elpgv_dist.methods.allele_score import AlleleScore
from elpgv_dist.methods.bayes import Sampler
from elpgv_dist.methods.boosting import Boosting
from elpgv_dist.methods.ct import ClumpThreshold
from elpgv_dist.methods.registry import DEFAULT_METHODS, METHODS, MethodSpec
from elpgv_dist.methods.rkhs import Rkhs
from elpgv_dist.workflows.options import ModelOptions


class _OneMethod(Estimator):
    """The parameters that a subclass adds are settings of the method that it names."""

    _name: ClassVar[str]

    def _methods(self) -> Sequence[MethodSpec]:
        shared = {each.name for each in fields(Estimator)}
        settings = {name: value for name, value in self.get_params(deep=False).items() if name not in shared}
        return [METHODS[self._name](**settings)]


@parameters
class _Gblup(_OneMethod):
    _name = "gblup"
    solver: str | None = None


@parameters
class _Sampler(_OneMethod):
    iterations: int | None = None
    burn_in: int | None = None
    df: float = Sampler.df
    r2: float = Sampler.r2


@parameters
class _SparseSampler(_Sampler):
    nonzero_share: float | None = None


@parameters
class _Rkhs(_OneMethod):
    _name = "rkhs"
    bandwidths: tuple[float, ...] = Rkhs.bandwidths
    landmarks: int | None = None


@parameters
class _Boosting(_OneMethod):
    _name = "boosting"
    markers: int = Boosting.markers
    trees: int = Boosting.trees
    leaves: int = Boosting.leaves
    learning_rate: float = Boosting.learning_rate
    marker_share: float = Boosting.marker_share


@parameters
class _AlleleScore(_OneMethod):
    _name = "allele_score"
    ensemble: bool = AlleleScore.ensemble
    weighted: bool = AlleleScore.weighted
    max_markers: int = AlleleScore.max_markers
    folds: int = AlleleScore.folds


@parameters
class _ClumpThreshold(_OneMethod):
    _name = "ct"
    thresholds: tuple[float, ...] = ClumpThreshold.thresholds
    folds: int = ClumpThreshold.folds


@parameters
class _Ensemble(Estimator):
    methods: Sequence[MethodSpec] = DEFAULT_METHODS
    ensemble_rule: str = ModelOptions.ensemble_rule
    iterations: int | None = None
    burn_in: int | None = None

    def _methods(self) -> Sequence[MethodSpec]:
        return self.methods

    def _options(self) -> dict[str, Any]:
        return {"ensemble_rule": self.ensemble_rule, "iterations": self.iterations, "burn_in": self.burn_in}


class GBLUPRegressor(Regressor, _Gblup):
    """GBLUP, for a continuous trait."""


class GBLUPClassifier(Classifier, _Gblup):
    """GBLUP, for a binary trait."""


class BayesARegressor(Regressor, _Sampler):
    """BayesA, for a continuous trait."""

    _name = "bayesa"


class BayesAClassifier(Classifier, _Sampler):
    """BayesA, for a binary trait."""

    _name = "bayesa"


class BayesBRegressor(Regressor, _SparseSampler):
    """BayesB, for a continuous trait."""

    _name = "bayesb"


class BayesBClassifier(Classifier, _SparseSampler):
    """BayesB, for a binary trait."""

    _name = "bayesb"


class BayesCpiRegressor(Regressor, _SparseSampler):
    """BayesCpi, for a continuous trait."""

    _name = "bayescpi"


class BayesCpiClassifier(Classifier, _SparseSampler):
    """BayesCpi, for a binary trait."""

    _name = "bayescpi"


class BayesRRegressor(Regressor, _Sampler):
    """BayesR, for a continuous trait."""

    _name = "bayesr"


class BayesRClassifier(Classifier, _Sampler):
    """BayesR, for a binary trait."""

    _name = "bayesr"


class BayesLassoRegressor(Regressor, _Sampler):
    """The Bayesian lasso, for a continuous trait."""

    _name = "bayeslasso"


class BayesLassoClassifier(Classifier, _Sampler):
    """The Bayesian lasso, for a binary trait."""

    _name = "bayeslasso"


class RKHSRegressor(Regressor, _Rkhs):
    """Kernel regression, for a continuous trait."""


class RKHSClassifier(Classifier, _Rkhs):
    """Kernel regression, for a binary trait."""


class BoostingRegressor(Regressor, _Boosting):
    """Boosted trees, for a continuous trait."""


class BoostingClassifier(Classifier, _Boosting):
    """Boosted trees, for a binary trait."""


class AlleleScoreRegressor(Regressor, _AlleleScore):
    """Milton's allele scores, for a continuous trait."""


class AlleleScoreClassifier(Classifier, _AlleleScore):
    """Milton's allele scores, for a binary trait."""


class ClumpThresholdRegressor(Regressor, _ClumpThreshold):
    """Single-marker effects up to a p value, for a continuous trait."""


class ClumpThresholdClassifier(Classifier, _ClumpThreshold):
    """Single-marker effects up to a p value, for a binary trait."""


class ELPGVRegressor(Regressor, _Ensemble):
    """The ensemble, for a continuous trait."""


class ELPGVClassifier(Classifier, _Ensemble):
    """The ensemble, for a binary trait."""
