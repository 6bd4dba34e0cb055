"""What a trait family provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from elpgv_dist.arrays import Values


class Phenotyped(NamedTuple):
    """Some samples' mean `phenotypes`; the same `adjusted` to average other effects; and their covariates' part."""

    phenotypes: Values
    adjusted: Values
    offsets: Values


class EnsembleFit(NamedTuple):
    """What an ensemble made of its training set.

    Attributes
    ----------
    training, out_of_fold
        Training samples with their fitted genetic values; and with those from inner folds, if there were any.
    mean
        The mean of the records.
    h2
        GBLUP's heritability, which is known if the family `needs_calibration` and there were no inner folds.
    link_share
        The weight of the members that were fitted on the scale of the link, and not linearly.
    """

    training: tuple[Phenotyped, Values]
    out_of_fold: tuple[Phenotyped, Values] | None
    mean: float
    h2: float | None
    link_share: float


class Observed(NamedTuple):
    """How a chain sees a response.

    Attributes
    ----------
    start, unit, variance
        The values that it starts from, what one of them is in the trait's units, and var(y) for its priors.
    signs
        The side of zero on which each record's liability lies. None if the values are observed, and then the residual
        variance is sampled; a liability's is 1.
    fixed_variance
        The prior variance of a fixed effect.
    """

    start: Values
    unit: float
    variance: float
    signs: Values | None
    fixed_variance: float


class Calibration(ABC):
    """What takes genetic values to the trait's own scale. Its fields are plain numbers, to be saved as JSON."""

    uses_covariates: ClassVar[bool] = False

    @abstractmethod
    def prediction(self, values: Values) -> Values:
        """The expected phenotype at average fixed effects."""

    def columns(self, values: Values, offsets: Values | None, phenotypes: Values | None = None) -> dict[str, Values]:
        """Further columns of the results, given each sample's covariates' part and any held-out phenotypes."""
        return {}

    @abstractmethod
    def metrics(self, values: Values, adjusted: Values, test: Phenotyped) -> dict[str, float]:
        """How well genetic values predict a test set. `adjusted` are the same, less what new fixed levels took."""


@dataclass(frozen=True)
class Family(ABC):
    """A kind of trait. `prevalence` is the share of cases in the population, for a family that has cases.

    `fitness` names what the ensemble's weights maximise. The samples of a `sensitive` trait are not named in a report.
    One that `needs_calibration` takes inner folds even for one method or, failing those, the heritability.
    """

    fitness: ClassVar[str]
    sensitive: ClassVar[bool] = False
    needs_calibration: ClassVar[bool] = False
    prevalence: float | None = None

    def cases(self, values: Values) -> Values | None:
        """For each record, 1 for a case and 0 for a control; None if the trait has no cases."""
        return None

    def link_slope(self, mean: float) -> float:
        """What puts a linear model's genetic values on the scale of the link, in a training set with this mean."""
        return 1.0

    def heritability(self, h2: float | None, se: float | None, mean: float) -> dict[str, float | None]:
        """The linear model's heritability and its standard error, on each scale that the family has."""
        return {"h2": h2, "h2_se": se}

    @abstractmethod
    def latent(self, y: Values, variance: float | None) -> Observed:
        """How a chain sees these training values. `variance` replaces var(y) in the priors."""

    @abstractmethod
    def target(self, training: Phenotyped) -> tuple[Values, Values | None]:
        """What the weights are fitted to, and the part of it that covariates explain."""

    @abstractmethod
    def calibrate(self, fit: EnsembleFit) -> Calibration:
        """Fit the calibration to a training set."""
