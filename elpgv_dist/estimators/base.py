"""What all the estimators share: arrays go into `fit` and `predict`, and scikit-learn's conventions come out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self, dataclass_transform

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from elpgv_dist.errors import InputError
from elpgv_dist.files import PathLike
from elpgv_dist.genotypes.arrays import ArraySource
from elpgv_dist.methods.registry import MethodSpec
from elpgv_dist.results.model import RELIABILITY
from elpgv_dist.workflows.fit import fit
from elpgv_dist.workflows.options import DEFAULT_SEED
from elpgv_dist.workflows.partitions import FEWEST_TRAINING_SAMPLES
from elpgv_dist.workflows.predict import predict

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
    workers: int | None = 1
    memory: int | str | None = None
    work_dir: PathLike | None = None

    @abstractmethod
    def _methods(self) -> Sequence[MethodSpec]:
        """The members, as `elpgv_dist.fit` takes them."""

    def _options(self) -> dict[str, Any]:
        """Further options of `elpgv_dist.fit`."""
        return {}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def breeding_values(self, X: ArrayLike) -> NDArray[np.float64]:
        """The additive part of each sample's genetic value, as a departure from the training samples' average."""
        check_is_fitted(self)
        if not self.gebv_weights_:
            raise InputError(f"{self!r} has no additive method, and so no breeding values; use `predict`")
        return self._scores(X, "gebv")

    def _checked(self, X: ArrayLike, y: ArrayLike, **checks: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        return validate_data(self, X, y, ensure_min_samples=FEWEST_TRAINING_SAMPLES, **_GENOTYPES, **checks)

    def _train(self, X: NDArray[Any], y: NDArray[Any], groups: ArrayLike | None, trait_type: str) -> Self:
        source = _source(X)
        table = pd.DataFrame({"sample": source.samples, _TRAIT: y})
        options = {"id": "sample", "traits": [_TRAIT], "trait_type": trait_type, "no_qc": True, "seed": self._seed()}
        if groups is not None:
            check_consistent_length(y, groups)
            table["group"] = pd.Series(column_or_1d(groups)).factorize(use_na_sentinel=False)[0]
            options["group"] = ["group"]
        self.result_ = fit(source, table, methods=self._methods(), **options, **self._options(), **self._resources())
        self._publish(source.variants["id"])
        return self

    def _publish(self, markers: pd.Series) -> None:
        model, summary = self.result_.model, self.result_.summary["traits"][_TRAIT]
        self.weights_, self.gebv_weights_ = summary["weights"], summary["gebv_weights"]
        self.heritability_ = summary["h2"]
        vars(self).pop("effects_", None)
        if self.gebv_weights_:
            effects = pd.Series(model.traits[_TRAIT].marker_effects()["gebv"], model.variants["id"])
            self.effects_ = effects.reindex(markers, fill_value=0.0).to_numpy()

    def _scores(self, X: ArrayLike, column: str) -> NDArray[np.float64]:
        check_is_fitted(self)
        source = _source(validate_data(self, X, reset=False, **_GENOTYPES))
        trait = self.result_.model.traits[_TRAIT]
        # Reliabilities are not returned, and can cost more than all the rest.
        members = replace(trait, models={name: each for name, each in trait.models.items() if name != RELIABILITY})
        model = replace(self.result_.model, traits={_TRAIT: members})
        return predict(model, source, min_overlap=0, **self._resources())[column].to_numpy()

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

    def predict(self, X: ArrayLike) -> NDArray[np.float64]:
        """Each sample's value on the trait's scale."""
        return self._scores(X, "prediction")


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

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """The chance of each of `classes_`, at the training set's share of cases."""
        case = self._scores(X, "probability")
        return np.column_stack([1 - case, case])

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The likelier class."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]


def _source(X: NDArray[Any]) -> ArraySource:
    # Only NaN is missing here, but an ArraySource also takes a negative integer to be, as in the coding -1, 0, 1.
    signed = X.dtype.kind == "i" and X.min() < 0
    return ArraySource((X.astype(np.float32) if signed else X).T)
