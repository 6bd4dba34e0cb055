"""What all the estimators share: arrays go into `fit`, and scikit-learn's conventions come out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self, dataclass_transform

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from elpgv_dist.arrays import Array, Values
from elpgv_dist.commands.fit import fit
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.arrays import array_source
from elpgv_dist.genotypes.matching import Match
from elpgv_dist.genotypes.source import Source
from elpgv_dist.pipeline.options import DEFAULT_SEED
from elpgv_dist.pipeline.scoring import covariate_offsets, score
from elpgv_dist.pipeline.session import Resources, open_session
from elpgv_dist.pipeline.splitting import FEWEST_TRAINING_SAMPLES
from elpgv_dist.results.model import RELIABILITY, TraitModel
from elpgv_dist.runtime.files import PathLike, private_folder

_TRAIT = "y"
_GENOTYPES = {"dtype": (np.float32, np.float64, np.int8, np.uint8), "ensure_all_finite": "allow-nan"}


@dataclass_transform(kw_only_default=True, eq_default=False)
def parameters(cls: type) -> Any:
    """Write the `__init__` that scikit-learn expects, from the fields of a class and of its parents."""
    return dataclass(cls, kw_only=True, eq=False, repr=False)


@parameters
class Estimator(BaseEstimator, ABC):
    """A method, or an ensemble, on an array of samples by markers.

    Parameters
    ----------
    random_state
        The seed, as in `elpgv_dist.fit`; or a `RandomState` or None, from which one is drawn.
    pcs, keep_outliers
        As in `elpgv_dist.fit`. A regressor predicts at average components, and a classifier at each sample's own.
    workers, memory, work_dir
        As in `elpgv_dist.fit`. There is one worker by default, since searches run their own fits side by side.

    Attributes
    ----------
    effects_
        The breeding value's effect of one unit of each marker, 0 for a constant one. Absent if no method is additive.
    weights_, gebv_weights_
        By method, its weight in the ensemble and in the breeding value.
    heritability_
        GBLUP's estimate.
    result_
        The whole `Fit`, with its summary and its out-of-fold predictions.
    """

    random_state: int | np.random.RandomState | None = DEFAULT_SEED
    pcs: int = 0
    keep_outliers: bool = False
    workers: int | None = 1
    memory: int | str | None = None
    work_dir: PathLike | None = None

    @abstractmethod
    def _options(self) -> dict[str, Any]:
        """The `methods`, and further options of `elpgv_dist.fit`."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def breeding_values(self, X: ArrayLike) -> Values:
        """The additive part of each sample's genetic value, as a departure from the training samples' average."""
        check_is_fitted(self)
        if not self.gebv_weights_:
            raise InputError(f"{self!r} has no additive method, and so no breeding values; use `predict`")
        return self._genetic_values(X)["gebv"]

    def _checked(self, X: ArrayLike, y: ArrayLike, **checks: Any) -> tuple[Array, Array]:
        return validate_data(self, X, y, ensure_min_samples=FEWEST_TRAINING_SAMPLES, **_GENOTYPES, **checks)

    def _train(self, X: Array, y: Array, groups: ArrayLike | None, trait_type: str) -> Self:
        source = _source(X)
        table = pd.DataFrame({"sample": source.samples, _TRAIT: y})
        options: dict[str, Any] = {"seed": self._seed(), "pcs": self.pcs, "keep_outliers": self.keep_outliers}
        options |= self._options() | self._resources()
        if groups is not None:
            check_consistent_length(y, groups)
            table["group"] = column_or_1d(groups)
            options["group"] = ["group"]
        self.result_ = fit(source, table, id="sample", traits=[_TRAIT], trait_type=trait_type, no_qc=True, **options)
        self._markers = pd.Index(source.variants["id"]).get_indexer(self.result_.model.variants["id"])
        self._publish(X.shape[1])
        return self

    def _publish(self, n_markers: int) -> None:
        summary = self.result_.summary["traits"][_TRAIT]
        self.weights_, self.gebv_weights_ = summary["weights"], summary["gebv_weights"]
        self.heritability_ = summary["h2"]
        if self.gebv_weights_:
            self.effects_ = np.zeros(n_markers)
            self.effects_[self._markers] = self._trait.marker_effects()["gebv"]
        elif hasattr(self, "effects_"):  # those of an earlier fit
            del self.effects_

    def _genetic_values(self, X: ArrayLike) -> dict[str, Values]:
        """Markers go by their place in X, so there is nothing to match."""
        check_is_fitted(self)
        source = _source(validate_data(self, X, reset=False, **_GENOTYPES))
        model, match = self.result_.model, Match(self._markers, np.zeros(len(self._markers), bool), {})
        # Reliabilities are not returned, and can cost more than all the rest.
        members = {name: each for name, each in self._trait.models.items() if name != RELIABILITY}
        model = replace(model, traits={_TRAIT: replace(self._trait, models=members)})
        with open_session(Resources(**self._resources())) as session:
            scores = score(model, source, match, replace(session, work_dir=private_folder(session.scratch())), "")
        values = self._trait.blend.genetic_values(scores.values[_TRAIT])
        offsets = covariate_offsets(self._trait, None, scores.components)
        return values | self._trait.blend.calibration.columns(values["ensemble"], offsets)

    @property
    def _trait(self) -> TraitModel:
        return self.result_.model.traits[_TRAIT]

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(np.iinfo(np.int32).max))

    def _resources(self) -> dict[str, Any]:
        return {"workers": self.workers, "memory": self.memory, "work_dir": self.work_dir}


class Regressor(RegressorMixin, Estimator):
    """Predicts a continuous trait."""

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train on genotypes (samples, markers). Samples of one of the `groups` stay together in the inner folds."""
        X, y = self._checked(X, y, y_numeric=True)
        return self._train(X, y.astype(np.float64), groups, "continuous")

    def predict(self, X: ArrayLike) -> Values:
        """Each sample's value on the trait's scale."""
        ensemble = self._genetic_values(X)["ensemble"]
        return self._trait.blend.calibration.prediction(ensemble)


class Classifier(ClassifierMixin, Estimator):
    """Predicts a trait of two classes. The second of `classes_` is the case, whose liability the effects raise."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train on genotypes (samples, markers). Samples of one of the `groups` stay together in the inner folds."""
        X, y = self._checked(X, y)
        check_classification_targets(y)
        classes, cases = np.unique(y, return_inverse=True)
        if len(classes) != 2:
            raise InputError(f"Only binary classification is supported. y has {len(classes)} class(es), and needs 2")
        self.classes_ = classes
        return self._train(X, cases, groups, "binary")

    def predict_proba(self, X: ArrayLike) -> Values:
        """The chance of each of `classes_`, at the training set's share of cases."""
        case = self._genetic_values(X)["probability"]
        return np.column_stack([1 - case, case])

    def predict(self, X: ArrayLike) -> Array:
        """The likelier class."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]


def _source(X: Array) -> Source:
    # Only NaN is missing here, but `array_source` also takes a negative integer to be, as in the coding -1, 0, 1.
    signed = X.dtype.kind == "i" and X.min() < 0
    return array_source((X.astype(np.float32) if signed else X).T)
